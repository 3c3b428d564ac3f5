"""The guard: decides whether a tool's body may run, from what the journal remembers of the call.

The guard writes a note before the body starts, and another when it ends. It writes them to the task's `Ledger`, which
is the thread's journal if the graph has a checkpointer. A run that is resumed meets the same call under the same key
(see `keys.py`), reads the call's last state, and looks it up in `VERDICTS`.

    NEW         there is no note
    AWAITING    a person was asked for approval. `approval.py` writes this, and enforces the decision
    STARTED     the body was entered, and has not been left
    PAUSED      the body asked a question
    FAILED      the body raised an exception other than `ToolException`
    DONE        the call has its result: from the body, or from a rejection

A call that is found STARTED was in flight when its process died or its run was cancelled. Nobody can know whether it
had its effect, so the model is told just that, and the body does not run again.

`call.py` also uses a guard to keep what the hooks made of a call. That entry is only ever DONE.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, StrEnum, auto
from typing import Any, NamedTuple, TypedDict, Unpack, cast

from toolbind.concurrency.drivers import Driver
from toolbind.control import Command, GraphInterrupt, Interrupt, ParentCommand
from toolbind.errors import ResumeError, ThreadBusyError
from toolbind.messages.calls import AnyCall, ToolCall, is_whole
from toolbind.messages.tool_results import error_result, refusal, unknown_outcome
from toolbind.messages.types import ToolMessage
from toolbind.runtime.scope import Scope
from toolbind.tools.results import Outcome
from toolbind.util.values import as_list

OUTCOME_UNKNOWN = (
    "Error: outcome unknown. The run stopped while this call was in progress, so it may or may not have taken "
    "effect. It was not run again. Check before you repeat it."
)
SUPERSEDED = "This call was rejected and not run: the user sent a new message instead."
UNANSWERED = "This call was stopped at a question that the user did not answer. It may have partly run."


class CallState(StrEnum):
    NEW = "new"  # Never stored: the call has no note
    AWAITING = "awaiting"
    STARTED = "started"
    PAUSED = "paused"
    FAILED = "failed"
    DONE = "done"


class Verdict(Enum):
    RUN = auto()  # Go on to approval, if the call needs it, and then to the body
    WAIT = auto()  # Run once one of the body's questions has an answer. Until then, ask them again
    REPORT = auto()  # Do not run. Give the outcome that is on record


class Rule(NamedTuple):
    """The verdict on a call in one state, for each kind of attempt."""

    ordinary: Verdict
    retry: Verdict  # The call failed in this very run, so the program asked for another try. No approval was spent
    idempotent: Verdict  # The tool says that running it twice does no harm


RUN, WAIT, REPORT = Verdict

# fmt: off
VERDICTS = {
    #                    ordinary  retry   idempotent
    CallState.NEW:      Rule(RUN,      RUN,    RUN),
    CallState.AWAITING: Rule(RUN,      RUN,    RUN),
    CallState.STARTED:  Rule(REPORT,   REPORT, RUN),
    CallState.PAUSED:   Rule(WAIT,     WAIT,   WAIT),
    CallState.FAILED:   Rule(REPORT,   RUN,    RUN),
    CallState.DONE:     Rule(REPORT,   REPORT, REPORT),
}
# fmt: on


class Details(TypedDict, total=False):
    """What a note says beside the state."""

    # AWAITING
    approval: str  # The id of the question
    values: dict[str, Any] | None  # The arguments that were shown, if they can be stored
    args: str  # A digest of those arguments
    preview: str  # A digest of the preview that was shown
    # STARTED
    attempt: int
    tool: str
    idempotent: bool
    # PAUSED
    interrupts: Sequence[Interrupt]
    # FAILED
    error: str
    # DONE
    result: Outcome
    to_parent: bool  # The result is the `Command`s that a subgraph sent up through the tool


class CallNote(Details, total=False):
    """All of a call's notes, added up."""

    state: str
    # Where the call is, so that new input can close it from outside its task
    task: str
    call: str | None
    ns: str


class Guard:
    """One call's entry in the journal. Without a ledger there is none, and every call is new."""

    def __init__(self, scope: Scope, path: str, call: ToolCall) -> None:
        self.scope = scope
        self.call = call
        self.key = scope.key_of(path)
        self.ledger = scope.task.ledger
        self.note: CallNote = {}
        if self.ledger is not None:
            self.note = cast(CallNote, dict(self.ledger.read(self.key) or {}))
        self.attempt = self.note.get("attempt", 0) + 1

    @property
    def has_begun(self) -> bool:
        """Whether the call may have had its effect, or has an outcome."""
        return has_begun(self.note)

    def may_run(self, *, idempotent: bool) -> bool:
        """False if the call has an outcome to report. Pauses the run if the call still waits for an answer."""
        if self.ledger is None:
            return True
        rule = VERDICTS[CallState(self.note.get("state", CallState.NEW))]
        if idempotent:
            verdict = rule.idempotent
        elif self.key in self.ledger.failed_in_this_run and "approval" not in self.note:
            verdict = rule.retry
        else:
            verdict = rule.ordinary
        if verdict is WAIT:
            questions = self.note["interrupts"]
            if questions and not any(self.ledger.is_answered(question.id) for question in questions):
                raise GraphInterrupt(questions)
        return verdict is not REPORT

    def report(self) -> Outcome:
        if self.note.get("to_parent"):
            raise ParentCommand(*cast(list[Command], as_list(self.note["result"])))
        return recorded_outcome(self.note, self.call)

    async def record(self, driver: Driver, state: CallState, **details: Unpack[Details]) -> None:
        """A call's notes add up, so each holds only what is new."""
        if self.ledger is None:
            return
        note = cast(CallNote, {"state": state.value, **details})
        if not self.note:
            task = self.scope.task
            note["task"] = task.id
            note["call"] = self.call["id"]
            if "|" in task.ns:  # It is inside a subgraph
                note["ns"] = task.ns
        # The start must be on the disk before the effect is in the world
        try:
            await self.ledger.write(driver, self.key, note, flush=state is CallState.STARTED)
        except ThreadBusyError:
            if not self.scope.is_in_background:  # Such work goes on unrecorded once its run has ended
                raise
        self.note.update(note)

    async def record_start(self, driver: Driver, *, idempotent: bool) -> None:
        """With all that a person must be told if the call never ends."""
        details = Details(attempt=self.attempt, tool=self.call["name"])
        if idempotent:
            details["idempotent"] = True
        await self.record(driver, CallState.STARTED, **details)

    async def record_exception(self, driver: Driver, error: Exception) -> CallState:
        """Record how the body was left, and return the state that this puts the call in."""
        if isinstance(error, GraphInterrupt):
            await self.record(driver, CallState.PAUSED, interrupts=error.interrupts)
            return CallState.PAUSED
        if isinstance(error, ResumeError):  # An agent inside the body refused its answer, and is still paused
            await self.record(driver, CallState.PAUSED, interrupts=())
            return CallState.PAUSED
        if isinstance(error, ParentCommand):
            await self.record(driver, CallState.DONE, result=list(error.commands), to_parent=True)
            return CallState.DONE
        await self.record(driver, CallState.FAILED, error=f"{type(error).__name__}: {error!s:.1000}")
        if self.ledger is not None:
            self.ledger.failed_in_this_run.add(self.key)
        return CallState.FAILED


def has_begun(note: CallNote) -> bool:
    return note.get("state", CallState.NEW) not in (CallState.NEW, CallState.AWAITING)


def recorded_outcome(note: CallNote, call: AnyCall) -> Outcome:
    """What there is to say of a call that will not run any more: on resume, or when its task is dropped."""
    match note.get("state"):
        case CallState.DONE:
            result = note["result"]
            if isinstance(result, ToolMessage):
                result.tool_call_id = str(call["id"])
            return result
        case CallState.STARTED:
            return unknown_outcome(call, OUTCOME_UNKNOWN)
        case CallState.FAILED:
            return error_result(call, f"Error: {note['error']}. The call was not run again.")
        case CallState.PAUSED:
            return unknown_outcome(call, UNANSWERED)
    if is_whole(call):  # It never started, and new input has overtaken it
        result = error_result(call, SUPERSEDED)
        result.response_metadata["declined"] = "reject"
        return result
    return refusal(call)
