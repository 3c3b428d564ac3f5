"""Makes the step that a thread stopped in safe to go on with, and says where a person must look first.

LangGraph records a task when it ends, pauses or fails, but not when it starts, and it records no single tool call. So
each call that an unfinished task may have reached gets a note for the guard:

    it has a result                                   DONE
    it waits for a review                             AWAITING
    it is known to be the one that asked a question   PAUSED
    its step waits at a known breakpoint              no note: it has not begun
    anything else                                     STARTED, so its outcome is unknown and it does not run again

A note belongs to one task. Under a node that turns out not to run the calls, it holds none of them back.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from toolbind.control import START, Command, Interrupt
from toolbind.engine.program import node_of
from toolbind.errors import StorageError
from toolbind.graph.subgraphs import subgraph_in
from toolbind.messages.types import AIMessage, ToolMessage
from toolbind.migration.stored.calls import TOOLS, PlacedCall, calls_of, is_conversation, is_tool_node
from toolbind.migration.stored.graphs import Settings, is_agents_node, node_in
from toolbind.migration.stored.history import StoredStep
from toolbind.migration.stored.records import Records
from toolbind.migration.stored.reviews import approvals_for, is_review
from toolbind.migration.stored.steps import Attempt
from toolbind.runtime.approvals import group_reviews
from toolbind.runtime.runnable import unbound
from toolbind.tools.guard import CallNote, CallState
from toolbind.tools.results import Outcome
from toolbind.util.values import as_list, digest

_EDITS = "hitl_edited_tool_calls"


class WaitingSteps:
    """`cares` gets a sentence or two for each thing that a person should know before the thread goes on."""

    def __init__(self, records: Records, settings: Settings, head: StoredStep) -> None:
        self.records = records
        self.settings = settings
        self.cares: list[str] = []
        self.questions: dict[str, list[Interrupt]] = {}  # By LangGraph's id, which a subgraph's callers repeat
        # The last answer is stored when it arrives, and again by the task that took it, unless that task was killed
        self.was_cut_off = any(answer not in _answers_used(head) for answer in head.step.command.answers)

    def secure(self, stored: StoredStep) -> None:
        step = stored.step
        if stored.lacks_update:
            raise StorageError(
                "A Command has updated its state in mid-step, and only the graph's reducers can apply that. "
                + self.settings.how_to_name_the_graph
            )
        if step.is_legacy:
            self.cares.append(
                "An early LangGraph wrote it last, so what was to run next is not known. New input starts a turn."
            )
        elif step.strays:
            self._report_strays(stored)
        if step.tasks and step.values.get(_EDITS):
            self.cares.append("A reviewer had edited a call. The edit is not carried over, so review it again.")
        for index, task in enumerate(step.tasks):
            if not task.is_finished:
                _WaitingTask(self, stored, index).secure()

    def _report_strays(self, stored: StoredStep) -> None:
        if [task.name for task in stored.step.tasks] == [START]:
            raise StorageError("An @entrypoint wrote it. Only the threads of graphs and agents can be imported.")
        if stored.step.tasks:
            self.cares.append(
                "Its last step has work on record that belongs to none of its nodes, such as a @task's. "
                "That work runs again if the step goes on: check its effects first."
            )

    def is_at_breakpoint(self, stored: StoredStep) -> bool:
        step = stored.step
        if any(attempt.has_record for task in step.tasks for attempt in task.attempts) or self.was_cut_off:
            return False
        before = set(self.settings.breakpoints)
        after: frozenset[str] = frozenset()
        if stored.program:
            before |= stored.program.breakpoints.before
            after = stored.program.breakpoints.after
        if any(task.name in before for task in step.tasks):
            return True
        while stored.parent and stored.step.source in ("update", "fork"):
            stored = stored.parent
        return stored.parent is not None and any(task.name in after for task in stored.parent.step.tasks)


class _WaitingTask:
    def __init__(self, steps: WaitingSteps, stored: StoredStep, index: int) -> None:
        self._steps = steps
        self._records = steps.records
        self._stored = stored
        self._index = index
        self._task = stored.step.tasks[index]
        self._id = stored.task_ids[index]
        self._node = node_in(stored.program, self._task.name)
        self._calls = calls_of(self._task, stored.step)
        if self._leaves_calls_to_others():
            self._calls = []
        self._asked: list[Interrupt] = []

    def _leaves_calls_to_others(self) -> bool:
        """A subgraph's own steps say what became of them. A node before a `ToolNode` only looks at them."""
        program = self._stored.program
        if program is None or self._node is None or is_tool_node(self._task, program):
            return False
        served = {name for node in program.nodes.values() if node.toolset for name in node.toolset.by_name}
        return self._node.graph is not None or all(each.call["name"] in served for each in self._calls)

    def secure(self) -> None:
        task = self._task
        if self._stored.program and self._node is None:
            self._care(
                f"It waits for the node {task.name!r}, which the graph lacks. "
                "Route it on with update_state(config, None, as_node=<the node before it>)."
            )
        for attempt in task.attempts:
            if not attempt.is_finished:
                self._secure_subgraphs(attempt)
        if task.replaces_review:
            self._secure_review()
        elif task.name == START or (not self._stored.subgraphs and self._steps.is_at_breakpoint(self._stored)):
            return
        elif is_tool_node(task, self._stored.program) and len(self._calls) == len(task.attempts):
            for placed, attempt in zip(self._calls, task.attempts, strict=True):
                self._secure_call(placed, attempt)
        else:
            self._secure_node(task.attempts[0])
        error = next((each.error for each in task.attempts if each.error and not each.is_finished), None)
        if any(attempt.questions for attempt in task.attempts):
            self._records.add_stop(self._stored.checkpoint, self._index, self._asked, error)

    # Subgraphs

    def _subgraphs_of(self, attempt: Attempt) -> list[StoredStep]:
        return list(self._stored.subgraphs.get(attempt.id, {}).values())

    def _secure_subgraphs(self, attempt: Attempt) -> None:
        for head in self._subgraphs_of(attempt):
            self._steps.secure(head)
            if _has_called_tools(head):
                # The engine never starts a subgraph over once a call is on record in its namespace
                note = {"state": CallState.DONE.value, "call": None, "ns": f"{head.checkpoint.ns}|imported"}
                self._records.add_note(f"imported/{head.checkpoint.caller}", note)

    # A review

    def _secure_review(self) -> None:
        if self._task.attempts[0].answers or self._steps.was_cut_off:
            self._care(
                "Its review was decided, but the run stopped before the next step was stored. "
                "Check whether the calls took effect before you decide it again."
            )
        reviews = [question for question in self._task.attempts[0].questions if is_review(question)]
        if self._task.name != TOOLS or not reviews:
            self._care("Its review is not carried over. invoke(None, config) goes on, and asks for it again.")
            return
        self._await_review(reviews[0], self._calls)
        if self._stored.program is None:
            self._care(
                "Its review waits in 'tools', so any after_model hook that was to follow the review is skipped. "
                + self._steps.settings.how_to_name_the_graph
            )

    def _await_review(self, review: Interrupt, calls: Sequence[PlacedCall]) -> None:
        approvals = approvals_for(review, calls, self._id, self._node)
        for approval in approvals:
            self._note(approval.placed, approval.placed.execution_path, approval.note)
        questions = [approval.question for approval in approvals]
        self._asked += group_reviews(questions)
        self._steps.questions[review.id] = self._asked.copy()

    # A task of which it is known what became of each call

    def _secure_call(self, placed: PlacedCall, attempt: Attempt) -> None:
        if attempt.is_finished:
            self._note(placed, placed.path, CallNote(state=CallState.DONE.value, result=self._outcome_of(attempt)))
        elif not self._is_paused(attempt):
            self._mark_unknown([placed], self._how_it_stopped(attempt))
        elif self._subgraphs_of(attempt) or self._is_only_asker(placed):
            self._pause(placed, self._ask(attempt, placed.execution_path))
        else:
            # An answer must not reach a question that it was not given for
            self._pause(placed, self._ask(replace(attempt, answers=[]), f"{placed.path}/imported"))
            advice = "" if self._node else f" {self._steps.settings.how_to_name_the_graph}"
            self._care(
                f"Its call to {placed.call['name']} is paused at a question, which the tool or a hook around it may "
                f"have asked. So once that is answered, the call's questions are asked again from the first.{advice}"
            )

    def _is_only_asker(self, placed: PlacedCall) -> bool:
        """Whether nothing but the tool's body can have asked. LangGraph does not record who did."""
        node = self._node
        if node is None or node.toolset is None or placed.call["name"] in node.toolset.reviews:
            return False
        return not getattr(unbound(node.source), "wrappers", None)

    def _pause(self, placed: PlacedCall, questions: list[Interrupt]) -> None:
        self._note(placed, placed.execution_path, CallNote(state=CallState.PAUSED.value, interrupts=questions))

    def _outcome_of(self, attempt: Attempt) -> Outcome:
        writes = self._records.without_dropped(attempt.writes)
        values = [item for _, value in writes for item in as_list(value)]
        # The agent's own routes are among the targets, and toolbind's agent takes those itself
        targets = [each for each in attempt.targets if not is_agents_node(node_of(each))]
        if len(values) == 1 and isinstance(values[0], ToolMessage) and not targets:
            return values[0]
        return Command(update=dict(writes), goto=targets)

    # Any other task

    def _secure_node(self, attempt: Attempt) -> None:
        name = self._task.name
        subgraphs = self._subgraphs_of(attempt)
        is_paused = self._is_paused(attempt)
        self._ask(attempt, "", is_waiting=is_paused)
        if not is_paused:
            if self._calls:
                self._mark_unknown(self._calls, self._how_it_stopped(attempt))
            elif attempt.error or not any(head.step.tasks for head in subgraphs):  # Or the subgraph has said it
                self._care(
                    f"{self._how_it_stopped(attempt)} invoke(None, config) runs the node from its first line, "
                    "so check its effects first."
                )
        elif len(self._calls) > 1 or (self._calls and subgraphs):
            self._mark_unknown(self._calls, f"The node {name!r} is paused, and may have run calls before it asked.")
        elif self._calls and self._node is None:
            self._care(
                f"The node {name!r} is paused with a call open. If the tool asked, the question will be asked again. "
                + self._steps.settings.how_to_name_the_graph
            )
        if any(map(_has_called_tools, subgraphs)) and not (self._node and subgraph_in(self._node)):
            advice = "" if self._node else f" {self._steps.settings.how_to_name_the_graph}"
            self._care(
                f"A subgraph of the node {name!r} has called tools. It goes on where it was if the node itself calls "
                f"it, but starts over if the node calls it through a tool.{advice}"
            )

    # What they share

    def _is_paused(self, attempt: Attempt) -> bool:
        """A question stays on record after its answer, so an error or an unused answer means that the task ran on."""
        return bool(attempt.questions) and not attempt.error and not self._steps.was_cut_off

    def _ask(self, attempt: Attempt, scope_path: str, *, is_waiting: bool = True) -> list[Interrupt]:
        """Record the answers under the ids that toolbind gives their questions. Returns the questions that wait."""

        def id_of(number: int) -> str:
            return digest(f"{self._id}{scope_path}/?#{number}")

        self._records.add_answers({id_of(number): answer for number, answer in enumerate(attempt.answers)})
        waiting = []
        for question in attempt.questions if is_waiting else ():
            if self._subgraphs_of(attempt) and question.id in self._steps.questions:
                waiting += self._steps.questions[question.id]
            else:
                waiting.append(replace(question, id=id_of(len(attempt.answers))))
                self._steps.questions[question.id] = waiting[-1:]
        if not is_waiting:
            self._steps.questions |= {question.id: [] for question in attempt.questions}
        self._asked += waiting
        return waiting

    def _how_it_stopped(self, attempt: Attempt) -> str:
        name = self._task.name
        if attempt.error:
            return f"The node {name!r} failed with {attempt.error:.200}."
        if attempt.questions:
            return f"The node {name!r} was given its answer, and did not finish."
        if self._stored.program:
            return f"It stopped before or in the node {name!r}. If that was a breakpoint, use --breakpoint {name}."
        return (
            f"It stopped before or in the node {name!r}. "
            f"If that was a breakpoint, import again with FILE or with --breakpoint {name}."
        )

    def _mark_unknown(self, calls: Sequence[PlacedCall], cause: str) -> None:
        for placed in calls:
            self._note(placed, placed.path, CallNote(state=CallState.STARTED.value, attempt=1))
        names = ", ".join(f"{each.call['name']} ({each.call['id']})" for each in calls)
        self._care(
            f"{cause} Check whether these calls took effect: {names}. "
            'This node will not run them again, and reports "outcome unknown" instead.'
        )

    def _note(self, placed: PlacedCall, path: str, note: Mapping[str, object]) -> None:
        place = {"task": self._id, "call": placed.call["id"]}
        if self._stored.checkpoint.ns:
            place["ns"] = self._stored.ns_of(self._index)
        self._records.add_note(digest(self._id + path), {**note, **place})

    def _care(self, text: str) -> None:
        self._steps.cares.append(text)


def _answers_used(stored: StoredStep) -> list[object]:
    """By the step's tasks, and in any step of their subgraphs."""
    used = [answer for task in stored.step.tasks for attempt in task.attempts for answer in attempt.answers]
    for head in stored.subgraph_heads:
        for inner in head.lineage():
            used += _answers_used(inner)
    return used


def _has_called_tools(head: StoredStep) -> bool:
    conversations = filter(is_conversation, head.step.values.values())
    if any(isinstance(each, AIMessage) and each.tool_calls for messages in conversations for each in messages):
        return True
    return any(_has_called_tools(inner) for stored in head.lineage() for inner in stored.subgraph_heads)
