"""New input or an edit drops tasks that were waiting. Their calls first get the results that are on record."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TypeGuard

from toolbind.control import Command
from toolbind.engine.program import Program
from toolbind.engine.state import Channels, Values
from toolbind.engine.task_ids import PlannedTask
from toolbind.journal.records import Encoded
from toolbind.journal.thread import Thread
from toolbind.messages.calls import AnyCall
from toolbind.messages.pairing import Round, last_round
from toolbind.messages.reducer import add_messages
from toolbind.messages.tool_results import call_done, results_in
from toolbind.messages.types import BaseMessage, ToolMessage
from toolbind.tools.guard import CallNote, has_begun, recorded_outcome
from toolbind.tools.results import Outcome, items_of


def close_tasks(
    program: Program,
    thread: Thread,
    tasks: list[PlannedTask],
    values: Values,
    *,
    given: object = None,
    rejects_the_rest: bool,
) -> Values:
    """The state with what the tasks' calls did. It never fails, since that would block the thread for good.

    `given` is an update that is about to follow, whose results take precedence. `rejects_the_rest` gives the calls
    that have not begun a result too.
    """
    notes = notes_of(thread, tasks)
    # Only a ToolNode records every call that it starts, so only there does "no record" mean "not run"
    records_all_calls = any(task.name in program.nodes and program.nodes[task.name].toolset for task in tasks)
    conversation_keys = [key for key, value in values.items() if _is_conversation(value)]
    for key in conversation_keys:
        if program.channels.reducers.get(key) is add_messages:
            for task in tasks:
                values = {**values, key: _with_subgraph_messages(thread, task, key, values[key])}
        for call in _open_calls(values[key], results_in(given)):
            note = notes.get(call["id"], CallNote())
            is_known = bool(note) or (records_all_calls and key == "messages")
            if has_begun(note) or (is_known and rejects_the_rest):
                outcome = recorded_outcome(note, call)
                values = _with_outcome(program.channels, values, key, call, outcome)
    return values


def notes_of(thread: Thread, tasks: list[PlannedTask]) -> dict[str | None, CallNote]:
    """`call_notes_of`, by call id."""
    return {note["call"]: note for note in call_notes_of(thread, tasks)}


def call_notes_of(thread: Thread, tasks: list[PlannedTask]) -> list[CallNote]:
    """What is recorded of the calls in these tasks and their subgraphs."""
    task_ids = {task.id for task in tasks}
    namespaces = tuple(f"{task.ns}|" for task in tasks)

    def is_theirs(note: Mapping[str, Encoded]) -> bool:
        ns = thread.codec.decode(note.get("ns", ""))
        ids_above = {part.partition(":")[2] for part in ns.split("|")}  # The node's name there may be a former one
        return note.get("task") in task_ids or ns.startswith(namespaces) or not ids_above.isdisjoint(task_ids)

    return [thread.codec.decode(note, lenient=True) for note in thread.notes.values() if is_theirs(note)]


def _is_conversation(value: object) -> TypeGuard[list[BaseMessage]]:
    return isinstance(value, list) and bool(value) and all(isinstance(item, BaseMessage) for item in value)


def _open_calls(messages: Sequence[BaseMessage], given_results: list[ToolMessage]) -> list[AnyCall]:
    reply, results = last_round(messages)
    return Round(reply, [*results, *given_results]).open_calls()


def _with_subgraph_messages(
    thread: Thread, task: PlannedTask, key: str, messages: list[BaseMessage]
) -> list[BaseMessage]:
    """A subgraph that took this conversation on and called tools hands it back, or the model would repeat them."""
    for ns in sorted(ns for ns in thread.heads if f"{ns}|".startswith(f"{task.ns}|")):
        head = thread.heads[ns]
        if key not in head.versions or not thread.has_called_tools(head) or _open_calls(messages, []):
            continue
        inner = thread.values({key: head.versions[key]}, lenient=True)[key]
        if _is_conversation(inner) and {each.id for each in messages} & {each.id for each in inner}:
            messages = add_messages(messages, inner)
    return messages


def _with_outcome(channels: Channels, values: Values, key: str, call: AnyCall, outcome: Outcome) -> Values:
    for update in _as_updates(key, call, outcome):
        if key in update and key not in channels.reducers:
            update = {key: values[key] + update[key]}
        with suppress(Exception):
            values = channels.apply(values, channels.writes_in(update, "A tool's update", quiet=True))
    return values


def _as_updates(key: str, call: AnyCall, outcome: Outcome) -> Iterator[Values]:
    """The result goes by itself, so that a faulty update cannot take it down too."""
    results = []
    for item in items_of(outcome):
        if not isinstance(item, Command):
            results += results_in(item)
            continue
        results += results_in(item.update)
        if isinstance(item.update, dict) and not item.graph:
            yield {name: value for name, value in item.update.items() if name != key}
    own_results = [result for result in results if result.tool_call_id == call["id"]]
    yield {key: own_results[:1] or [call_done(call)]}
