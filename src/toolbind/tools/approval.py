"""Asking a person whether a call may run, and holding the call to what that person was shown."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from toolbind.concurrency.drivers import Driver
from toolbind.control import GraphInterrupt, Interrupt
from toolbind.errors import ApprovalRequiredError, ResumeError, StorageError, ToolArgumentsError, ToolDefinitionError
from toolbind.messages.calls import ToolCall
from toolbind.messages.tool_results import error_result
from toolbind.messages.types import ToolMessage
from toolbind.runtime.approvals import Decision
from toolbind.runtime.ledger import Ledger
from toolbind.tools.definition import ToolDefinition, signature_of
from toolbind.tools.guard import CallState, Guard
from toolbind.tools.injection import ToolRuntime
from toolbind.tools.signature import Arguments
from toolbind.tools.toolset import Review
from toolbind.util.functions import parameters_of
from toolbind.util.values import canonical_json, digest, strict_json, to_json

REJECTED = "The user rejected this call. It was not run."


class Ruling(NamedTuple):
    """A decision, and the arguments that it covers."""

    decision: Decision
    values: Arguments


async def seek_approval(
    driver: Driver, guard: Guard, tool: ToolDefinition, values: Arguments, runtime: ToolRuntime, review: Review | None
) -> Ruling:
    """The ruling on a call. Pauses the run while the call needs a decision and has none."""
    question_id = guard.note.get("approval")
    # Once asked, always asked: a predicate that changes its mind must not undo a rejection
    if not (question_id or await needs_approval(driver, tool, guard.call, values, runtime, review)):
        return Ruling({"type": "approve"}, values)
    ledger = _durable_ledger(guard, tool)

    decision: Decision | None = None
    if question_id and ledger.is_answered(question_id):
        decision = ledger.answer(question_id)
    if decision and decision["type"] in ("reject", "respond"):
        return Ruling(decision, values)

    if question_id and _fingerprint(values) != guard.note["args"]:
        # A hook or a default has given other arguments this time. Those that were shown are the ones that run
        values = guard.note.get("values") or values

    if decision is None or guard.note["state"] == CallState.AWAITING:
        preview = await _preview(driver, tool, values, runtime)
        if (_fingerprint(values), _fingerprint(preview)) != (guard.note.get("args"), guard.note.get("preview")):
            await _record_question(driver, guard, values, preview)
            decision = None
        if decision is None:
            details = review.describe(guard.call, runtime.state) if review else {}
            raise GraphInterrupt([_question(guard, values, preview, details)])

    if decision["type"] == "edit":
        try:
            values = signature_of(tool).validate(decision["args"])
        except ToolArgumentsError as error:
            await ledger.retract(driver, guard.note["approval"])
            raise ResumeError(f"The edited arguments for {tool.name!r} are invalid: {error}") from None
    return Ruling(decision, values)


def declined(call: ToolCall, decision: Decision) -> ToolMessage:
    """The result of a call that a person rejected, or answered in the tool's place."""
    message = decision.get("message")
    if decision["type"] == "respond":
        result = ToolMessage(message or "", tool_call_id=call["id"], name=call["name"])
    else:
        result = error_result(call, f"{REJECTED} Their reason: {message}" if message else REJECTED)
    result.response_metadata["declined"] = decision["type"]
    return result


async def needs_approval(
    driver: Driver, tool: ToolDefinition, call: ToolCall, values: Arguments, runtime: ToolRuntime, review: Review | None
) -> bool:
    if review and (review.when is None or await review.when(driver, call, tool, runtime)):
        return True
    if isinstance(tool.approval, bool):
        return tool.approval
    return bool(await _call_by_names(driver, tool.approval, tool, values, runtime))


async def _preview(driver: Driver, tool: ToolDefinition, values: Arguments, runtime: ToolRuntime) -> object:
    if not tool.preview:
        return None
    return await _call_by_names(driver, tool.preview, tool, values, runtime)


def _durable_ledger(guard: Guard, tool: ToolDefinition) -> Ledger:
    if guard.ledger is None or not guard.ledger.durable:
        raise ApprovalRequiredError(
            f"The tool {tool.name!r} needs approval, so it did not run. "
            "Run it in a graph or an agent that has a checkpointer, with a thread_id."
        )
    return guard.ledger


def _fingerprint(value: object) -> str:
    return digest(canonical_json(value))


async def _record_question(driver: Driver, guard: Guard, values: Arguments, preview: object) -> None:
    """Each new question has a new id, so no earlier answer can count for it."""
    question_id = digest(guard.key + guard.note.get("approval", ""))
    args = _fingerprint(values)
    shown = _fingerprint(preview)
    try:
        await guard.record(driver, CallState.AWAITING, approval=question_id, values=values, args=args, preview=shown)
    except StorageError:  # An argument cannot be stored. If it then changes, the question is asked again
        await guard.record(driver, CallState.AWAITING, approval=question_id, values=None, args=args, preview=shown)


def _question(guard: Guard, values: Arguments, preview: object, details: Mapping[str, object]) -> Interrupt:
    question_id = guard.note["approval"]
    value = {
        "type": "approval",
        "id": question_id,
        "tool": guard.call["name"],
        "args": strict_json(to_json(values)),
        "preview": preview,
        "tool_call_id": guard.call["id"],
        **details,
    }
    return Interrupt(value, question_id, kind="approval")


async def _call_by_names(
    driver: Driver, function: Callable[..., object], tool: ToolDefinition, values: Arguments, runtime: ToolRuntime
) -> object:
    """Call a predicate or a preview, with each of its parameters filled by name."""
    values = _with_defaults(tool, values)
    offered = {"args": values, "state": runtime.state, "runtime": runtime, **values}
    parameters = parameters_of(function).values()
    arguments = {each.name: offered[each.name] for each in parameters if each.name in offered}
    if any(each.kind is each.VAR_KEYWORD for each in parameters):
        return await driver.call(function, **{**values, **arguments})
    unknown = [each.name for each in parameters if each.name not in offered and each.default is each.empty]
    if unknown:
        raise ToolDefinitionError(
            f"The approval or preview function of {tool.name!r} has the parameter {unknown[0]!r}. "
            f"It can have: {', '.join(offered)}."
        )
    return await driver.call(function, **arguments)


def _with_defaults(tool: ToolDefinition, values: Arguments) -> Arguments:
    """Every argument that the model is shown. One that it left out has the body's default, or else `None`."""
    complete = dict.fromkeys(signature_of(tool).schema.get("properties", {}))
    for parameter in parameters_of(tool.__body__()).values():
        if parameter.name in complete and parameter.default is not parameter.empty:
            complete[parameter.name] = parameter.default
    return complete | values
