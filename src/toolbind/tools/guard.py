"""Decides whether a call's body may run, from what the journal remembers of it.

    what the journal says    what happens
    nothing                  ask for approval if the tool needs it, record "started", run
    awaiting                 approval was asked for: obey the decision, or ask again
    paused                   the body asked a question: start it again once there is an answer
    started                  in flight at a crash or a cancel: outcome unknown, unless idempotent
    failed                   the body raised: tell the model, unless idempotent or retried within the same run
    done                     give the recorded result

A call is known by its task, by the name and arguments that the model wrote, and by how many equal calls came before
it. Its id plays no part in that, because models reuse ids; nor does what a hook makes of the call.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeAlias

from toolbind.concurrency.drivers import Driver
from toolbind.control import GraphInterrupt, Interrupt, ParentCommand
from toolbind.errors import ApprovalRequiredError, ResumeError, StorageError, ToolArgumentsError
from toolbind.messages.calls import ToolCall
from toolbind.messages.tool_results import error_result, refusal, unknown_outcome
from toolbind.messages.types import ToolMessage
from toolbind.runtime.ledger import Ledger
from toolbind.runtime.scope import RunningTask, Scope
from toolbind.util.values import canonical_json, digest, new_id, strict_json, to_json

if TYPE_CHECKING:
    from toolbind.tools.base import BaseTool
    from toolbind.tools.injection import ToolRuntime

Note: TypeAlias = dict[str, Any]
Values: TypeAlias = dict[str, Any]

OUTCOME_UNKNOWN = (
    "Error: outcome unknown. The run stopped while this call was in progress, so it may or may not have taken "
    "effect. It was not run again. Check before you repeat it."
)
REJECTED = "The user rejected this call. It was not run."
SUPERSEDED = "This call was rejected and not run: the user sent a new message instead."
UNANSWERED = "This call was stopped at a question that the user did not answer. It may have partly run."


class CallScope(Scope):
    """The scope that a `ToolNode` opens for one call.

    `serving` is the tool that the node is handing the call to, as opposed to one that a hook invokes by itself.
    `review` is set if middleware wants the call approved: what to add to the question.
    """

    __slots__ = ("review", "serving", "state", "tools")

    def __init__(self, task: RunningTask, path: str, state: Any, tools: Sequence[Any]) -> None:
        super().__init__(task, path)
        self.state, self.tools = state, tools
        self.serving: BaseTool | None = None
        self.review: dict[str, Any] | None = None


def call_label(call: Any) -> str:
    try:
        return digest(canonical_json([call["name"], call["args"]]))
    except (TypeError, ValueError, RecursionError):
        return digest(repr(call["name"]))


def whereabouts(scope: Scope, call: Any) -> Note:
    """What lets a call's note be found from outside its task."""
    task = scope.task
    return {"task": task.id, "call": call["id"], **({"ns": task.ns} if "|" in task.ns else {})}


def recorded_outcome(note: Note, call: Any) -> Any:
    """What there is to say of a call that will not run any more."""
    match note.get("state"):
        case "done":
            if isinstance(result := note["result"], ToolMessage):
                result.tool_call_id = str(call["id"])
            return result
        case "started":
            return unknown_outcome(call, OUTCOME_UNKNOWN)
        case "failed":
            return error_result(call, f"Error: {note['error']}. The call was not run again.")
        case "paused":
            return unknown_outcome(call, UNANSWERED)
    return refusal(call) if "error" in call else error_result(call, SUPERSEDED)


class Guard:
    """One call, from the decision to run it to the record of how it ended."""

    def __init__(self, tool: BaseTool, call: ToolCall, scope: Scope | None) -> None:
        self.tool, self.call, self.scope = tool, call, scope
        self.ledger: Ledger | None = scope.task.ledger if scope else None
        is_served = isinstance(scope, CallScope) and scope.serving is tool
        self.review = scope.review if isinstance(scope, CallScope) and is_served else None
        self.label = f"call:{tool.name}" if is_served else call_label(call)
        self.path = scope.claim(self.label) if scope else ""
        self.key = digest(scope.task.id + self.path if scope else new_id())
        self.note: Note = dict((self.ledger and self.ledger.read(self.key)) or {})
        self.attempt: int = self.note.get("attempt", 0) + 1

    def known_outcome(self) -> Any:
        """The result of a call that must not run now, or `None`."""
        note, state = self.note, self.note.get("state")
        if self.ledger is None or state in (None, "awaiting"):
            return None
        if state == "paused":
            if note["interrupts"] and not any(self.ledger.is_answered(each.id) for each in note["interrupts"]):
                raise GraphInterrupt(note["interrupts"])
            return None
        if note.get("to_parent"):
            raise ParentCommand(note["result"])
        is_retry = state == "failed" and self.key in self.ledger.failed_in_this_run and "approval" not in note
        return None if state != "done" and (self.tool.idempotent or is_retry) else recorded_outcome(note, self.call)

    async def approve(self, driver: Driver, values: Values, runtime: ToolRuntime) -> tuple[dict[str, Any], Values]:
        """The decision on this call, and the arguments that it covers. Pauses the run while there is no decision."""
        tool, ledger, asked = self.tool, self.ledger, self.note.get("approval")
        # Once asked, always asked: a predicate that changes its mind must not undo a rejection
        if not (asked or self.review is not None or await tool._needs_approval(driver, values, runtime)):
            return {"type": "approve"}, values
        if ledger is None or not ledger.durable:
            raise ApprovalRequiredError(
                f"The tool {tool.name!r} needs approval, so it did not run. "
                "Run it in a graph or an agent that has a checkpointer, with a thread_id."
            )
        decision = ledger.answer(asked) if asked and ledger.is_answered(asked) else None
        if decision and decision["type"] in ("reject", "respond"):
            return decision, values
        if asked and digest(canonical_json(values)) != self.note["args"]:
            values = self.note.get("values") or values  # A hook or a default gave others. What was shown is what runs
        if not decision or self.note["state"] == "awaiting":
            preview = await tool._build_preview(driver, values, runtime)
            shown = {
                "args": digest(canonical_json(values)),
                "preview": digest(canonical_json(preview)),
            }
            if not shown.items() <= self.note.items():
                asked, decision = await self._record_question(driver, shown, values), None
            if not decision:
                value = {"type": "approval", "id": asked, "tool": tool.name, "args": strict_json(to_json(values))}
                value |= {"preview": preview, "tool_call_id": self.call["id"], **(self.review or {})}
                raise GraphInterrupt([Interrupt(value, str(asked), kind="approval")])
        try:
            return decision, tool._signature.validate(decision["args"]) if decision["type"] == "edit" else values
        except ToolArgumentsError as error:
            await ledger.retract(driver, str(asked))
            raise ResumeError(f"The edited arguments for {tool.name!r} are invalid: {error}") from None

    async def _record_question(self, driver: Driver, shown: dict[str, str], values: Values) -> str:
        """Each new question has a new id, so no earlier answer can count for it."""
        approval_id = digest(self.key + self.note.get("approval", ""))
        with suppress(StorageError):
            await self.record(driver, "awaiting", approval=approval_id, values=values, **shown)
            return approval_id
        await self.record(driver, "awaiting", approval=approval_id, values=None, **shown)
        return approval_id

    async def record(self, driver: Driver, state: str, **details: Any) -> None:
        """A call's notes add up, so each holds only what is new."""
        if self.scope is None or self.ledger is None:
            return
        note = {"state": state, **details}
        if not self.note:
            note |= whereabouts(self.scope, self.call)
        # The start must be on the disk before the effect is in the world
        await self.ledger.write(driver, self.key, note, flush=state == "started")
        self.note |= note

    async def record_exception(self, driver: Driver, error: Exception) -> None:
        if self.scope is None:
            return
        if isinstance(error, GraphInterrupt | ResumeError):  # A refused answer leaves a nested agent paused
            await self.record(driver, "paused", interrupts=getattr(error, "interrupts", ()))
        elif isinstance(error, ParentCommand):
            await self.record(driver, "done", result=error.command, to_parent=True)
        else:
            self.scope.release(self.label)
            await self.record(driver, "failed", error=f"{type(error).__name__}: {error!s:.1000}")
            if self.ledger is not None:
                self.ledger.failed_in_this_run.add(self.key)


def declined(call: ToolCall, decision: dict[str, Any]) -> ToolMessage:
    message = decision.get("message")
    if decision["type"] == "respond":
        return ToolMessage(message or "", tool_call_id=str(call["id"]), name=call["name"])
    return error_result(call, f"{REJECTED} Their reason: {message}" if message else REJECTED)
