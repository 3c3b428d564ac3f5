"""Turns a thread's steps into checkpoints, oldest first, with the results of their tasks.

A subgraph's checkpoints get the namespace and the caller that toolbind would have given them, so that the task which
started the subgraph finds it again. What the newest step needs beyond that is in `waiting.py`.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from toolbind.control import END, START, Interrupt, Send
from toolbind.engine.program import Program
from toolbind.engine.start import input_as_stored
from toolbind.engine.state import Channels, MessagesState, Shape, Values, Writes
from toolbind.engine.task_ids import origin_of, send_numbers, subgraph_path, task_id, task_ns
from toolbind.errors import InvalidUpdateError, StorageError
from toolbind.graph.subgraphs import subgraph_in
from toolbind.journal.records import CheckpointRecord, Metadata
from toolbind.journal.thread import Checkpoint
from toolbind.messages.convert import convert_to_messages, to_message
from toolbind.migration.stored.calls import calls_of, is_conversation, is_tool_node, join_agent_calls
from toolbind.migration.stored.graphs import Settings, node_in
from toolbind.migration.stored.records import Records
from toolbind.migration.stored.reviews import REVIEW_NODE, is_review_step, leave_review_node
from toolbind.migration.stored.steps import Attempt, Step, Task
from toolbind.util.values import as_list, digest

_CONVERSATION = Channels([Shape(MessagesState)])


@dataclass(eq=False)
class StoredStep:
    """A step, and what it has become in the journal."""

    step: Step
    checkpoint: Checkpoint
    program: Program | None
    parent: StoredStep | None
    task_ids: list[str]
    delta_keys: set[str]  # LangGraph keeps the writes to these, and their values only now and then
    lacks_update: bool  # A `Command` changed the state here, and only the graph's reducers could say to what
    # By the id of LangGraph's task: the newest step of each subgraph that it ran, by that run's number
    subgraphs: dict[str, dict[int, StoredStep]] = field(default_factory=dict)

    @property
    def subgraph_heads(self) -> list[StoredStep]:
        return [head for runs in self.subgraphs.values() for head in runs.values()]

    def lineage(self) -> Iterator[StoredStep]:
        """This step, and those before it in its run, newest first."""
        stored: StoredStep | None = self
        while stored and stored.checkpoint.caller == self.checkpoint.caller:
            yield stored
            stored = stored.parent

    def ns_of(self, index: int) -> str:
        return task_ns(self.checkpoint.ns, self.step.tasks[index].name, self.task_ids[index])


class _Caller(NamedTuple):
    stored: StoredStep
    position: int  # Of the task in its step
    attempt: Attempt


class _Place(NamedTuple):
    """Where a step belongs in the journal."""

    ns: str
    program: Program | None = None
    identity: str | None = None
    runs: dict[int, StoredStep] | None = None
    number: int = 0


class History:
    """`newest` has the id of the newest checkpoint in each of LangGraph's namespaces."""

    def __init__(self, records: Records, program: Program | None, settings: Settings, newest: dict[str, str]) -> None:
        self.heads: dict[str, StoredStep] = {}  # By LangGraph's namespace
        self._records = records
        self._program = program
        self._settings = settings
        self._newest = newest
        self._steps: dict[tuple[str, str], StoredStep] = {}
        self._callers: dict[str, _Caller] = {}  # By the id of LangGraph's task

    def add(self, step: Step) -> None:
        place = self._place_of(step)
        previous = self.heads.get(step.ns)
        parent = self._steps.get((step.ns, step.parent_id or ""))
        if parent is None and step.parent_id:  # It was pruned, or `durability="exit"` never stored it
            parent = previous
        delta_keys = self._fill_in_deltas(step, parent, place.program)
        lacks_update = not self._apply_command(step, place.program)
        self._arrange_tasks(step, parent, place)

        record = self._record_of(step, parent, place)
        targets = [task.target for task in step.tasks]
        checkpoint = self._records.add_checkpoint(record, parent.checkpoint if parent else None, step.values, targets)
        origin = origin_of(self._records.thread, checkpoint)
        numbers = send_numbers(targets)
        ids = [task_id(origin, task.name, number) for task, number in zip(step.tasks, numbers, strict=True)]
        stored = StoredStep(step, checkpoint, place.program, parent, ids, delta_keys, lacks_update)
        for index, task in enumerate(step.tasks):
            self._add_task(stored, index, task)

        self._steps[step.ns, step.id] = stored
        self.heads[step.ns] = stored
        if place.runs is not None:
            place.runs[place.number] = stored
        if previous:
            previous.step.values = {}  # Or a long thread would be in memory once for each of its steps

    # Subgraphs

    def _place_of(self, step: Step) -> _Place:
        if not step.ns:
            return _Place("", self._program)
        *_, before_last, last = ["", *step.ns.split("|")]
        number = 0
        if last.isdecimal():  # The task's second subgraph, or a later one
            number = int(last)
            last = before_last
        name, _, their_task_id = last.partition(":")
        caller = self._callers.get(their_task_id) if their_task_id else self._caller_by_name(step, name)
        if caller is None:  # The step that called it was not stored, so nothing can go on with it
            return _Place(step.ns)

        stored, index, attempt = caller
        scope_path = _scope_path(stored, index, attempt)
        identity = digest(stored.task_ids[index] + subgraph_path(scope_path, number))
        ns = stored.ns_of(index)
        if not their_task_id:
            ns = step.ns
        elif number or scope_path:
            ns = f"{ns}|{identity[:8]}"
        node = node_in(stored.program, name)
        graph = subgraph_in(node) if node else None
        program = graph.program if graph else None
        if program and not step.nodes_run - {REVIEW_NODE} <= program.nodes.keys():  # The node calls several graphs
            program = None
        return _Place(ns, program, identity, stored.subgraphs.setdefault(attempt.id, {}), number)

    def _caller_by_name(self, step: Step, name: str) -> _Caller | None:
        """The namespace of a subgraph with `checkpointer=True` names no task."""
        parents: dict[str, str] = step.metadata.get("parents") or {}
        for ns in sorted(parents.keys() - {step.ns}, key=len, reverse=True):
            stored = self._steps.get((ns, parents[ns]))
            for task in stored.step.tasks if stored else ():
                if task.name == name:
                    return self._callers[task.attempts[0].id]
        return None

    # The state

    def _fill_in_deltas(self, step: Step, parent: StoredStep | None, program: Program | None) -> set[str]:
        """Give each `DeltaChannel` the value that the writes before this step lead to. Returns their keys."""
        keys = set(step.metadata.get("counters_since_delta_snapshot") or ())
        if parent:
            keys |= parent.delta_keys
        for key in (keys & step.keys_written) - step.values.keys() - set(self._settings.dropped_keys):
            if parent is None or parent.step.id != step.parent_id:
                raise StorageError(f"The state key {key!r} is a DeltaChannel whose earlier checkpoints are gone.")
            before = parent.step.values or self._records.thread.values(parent.checkpoint.versions)
            writes = parent.step.writes.copy()
            if not parent.lacks_update:  # These are in its values already
                for write in parent.step.command.writes:
                    writes.remove(write)
            updates = [value for name, value in writes if name == key]
            step.values |= self._reduced(key, before, updates, program)
        return keys

    def _reduced(self, key: str, before: Values, updates: list[object], program: Program | None) -> Values:
        values = {key: before[key]} if key in before else {}
        if not updates:
            return values
        writes: Writes = [(key, update) for update in updates]
        if program and key in program.channels.reducers:
            return {key: program.channels.apply(program.channels.start(values), writes)[key]}
        if key == "messages":
            return _CONVERSATION.apply(_CONVERSATION.start(values), writes)
        advice = "Give it a reducer in the graph." if program else self._settings.how_to_name_the_graph
        raise StorageError(f"The state key {key!r} is a DeltaChannel, whose value only its reducer can tell. {advice}")

    def _apply_command(self, step: Step, program: Program | None) -> bool:
        """LangGraph keeps the update of a `Command` beside the checkpoint. False if it cannot be applied."""
        writes = self._records.without_dropped(step.command.writes)
        if not writes:
            return True
        if program is None:
            return False
        for write in writes:  # One by one, as they may come from several commands
            step.values = program.channels.apply(program.channels.start(step.values), [write])
        return True

    # The tasks

    def _arrange_tasks(self, step: Step, parent: StoredStep | None, place: _Place) -> None:
        program = place.program
        join_agent_calls(step, program)
        if self._newest[step.ns] == step.id and is_review_step(step):
            leave_review_node(step, _nodes_since_model(parent), program)
        if program:
            order = {name: position for position, name in enumerate(program.nodes)}
            step.tasks.sort(key=lambda task: order.get(task.name, 0) if isinstance(task.target, str) else -1)
        for task in step.tasks:
            if place.identity and isinstance(task.target, Send) and task.name == START:
                task.target = Send(START, _subgraph_input(task.target.arg, task.attempts[0], program))

    def _add_task(self, stored: StoredStep, index: int, task: Task) -> None:
        for attempt in task.attempts:
            self._callers[attempt.id] = _Caller(stored, index, attempt)
        questions = [question for attempt in task.attempts for question in attempt.questions]
        error = next((attempt.error for attempt in task.attempts if attempt.error), None)
        if questions or error:
            # These are for the history. If the task still waits, a later record gives its questions their real ids
            asked = [_in_history(stored.task_ids[index], question) for question in questions]
            self._records.add_stop(stored.checkpoint, index, asked, error)
        if task.is_finished:
            targets = [target for attempt in task.attempts for target in attempt.targets]
            self._records.add_result(stored.checkpoint, index, _writes_of(task), targets)

    # The rest of a checkpoint

    def _record_of(self, step: Step, parent: StoredStep | None, place: _Place) -> CheckpointRecord:
        record: CheckpointRecord = {"at": step.time_ms - self._records.thread.created_ms}
        if place.ns:
            record["ns"] = place.ns
        if place.identity and (parent is None or parent.checkpoint.caller != place.identity):
            record["caller"] = place.identity
        if step.joins:
            record["joins"] = step.joins
        if step.deferred:
            record["deferred"] = sorted(step.deferred)
        _set_source(record, step, parent)
        metadata = _metadata_of(step, record, parent)
        if metadata != (parent.checkpoint.metadata if parent else {}):
            record["m"] = metadata
        return record


def _set_source(record: CheckpointRecord, step: Step, parent: StoredStep | None) -> None:
    """`update_state` writes as the node that ran last. Where the parent cannot say which, the record names one."""
    if step.source == "input":
        record["by"] = "input"
    elif step.source == "fork":
        record["by"] = "fork"
    elif step.source == "update" or (parent and is_review_step(parent.step)):
        record["by"] = "update"
        record["node"] = END  # It stands for the node before
    elif parent is None or not parent.step.tasks or parent.step.number + 1 != step.number:
        record["by"] = "update"
        record["node"] = "model" if step.last_node == REVIEW_NODE else step.last_node


def _metadata_of(step: Step, record: CheckpointRecord, parent: StoredStep | None) -> Metadata:
    """The journal derives `source` and `step`, so they are kept only where it would derive something else."""
    derived = {"source": record.get("by", "loop"), "step": -1}
    if parent:
        derived["step"] = parent.checkpoint.step + 1
    elif record.get("by") == "update":
        derived["step"] = 0
    plain = {key: value for key, value in step.metadata.items() if isinstance(value, str | int | float)}
    return {key: value for key, value in plain.items() if key not in derived or derived[key] != value}


def _scope_path(stored: StoredStep, index: int, attempt: Attempt) -> str:
    """Where in its task a subgraph was called: in a tool, if it is certain which, or else in the node."""
    task = stored.step.tasks[index]
    calls = calls_of(task, stored.step)
    if is_tool_node(task, stored.program) and len(calls) == len(task.attempts):
        return calls[task.attempts.index(attempt)].execution_path
    return ""


def _subgraph_input(input: object, attempt: Attempt, program: Program | None) -> object:
    """A subgraph's run is found again by its input, of which toolbind keeps the known keys, with whole messages."""
    if not attempt.is_finished:
        return input
    if program:
        with suppress(InvalidUpdateError):  # It holds an object that could not be read, which is reported later
            return input_as_stored(program, input)
    if not isinstance(input, dict):
        return input
    written = {key for key, _ in attempt.writes}
    known = {key: value for key, value in input.items() if key in written}
    given = known.get("messages")
    if given and not is_conversation(given):
        with suppress(ValueError):
            known["messages"] = convert_to_messages(given) if isinstance(given, list) else to_message(given)
    return known or input


def _writes_of(task: Task) -> Writes:
    writes = [write for attempt in task.attempts for write in attempt.writes]
    if not task.calls:
        return writes
    results = [message for key, value in writes if key == "messages" for message in as_list(value)]
    return [("messages", results), *(write for write in writes if write[0] != "messages")]


def _in_history(task_id: str, question: Interrupt) -> Interrupt:
    return replace(question, id=digest(task_id + question.id))


def _nodes_since_model(stored: StoredStep | None) -> set[str]:
    names: set[str] = set()
    while stored and "model" not in names:
        names.update(task.name for task in stored.step.tasks)
        stored = stored.parent
    return names
