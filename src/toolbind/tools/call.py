"""The one path for a tool call, from top to bottom:

    1. resolve     find the tool, and refuse a call that is not whole
    2. hooks       middleware may change, repeat or answer the call
    3. guard       ask the journal whether this call may run, or has an outcome already
    4. validate    fit the arguments to the tool's schema, and have a person approve them if the tool needs that
    5. run         record the start, and call the body
    6. record      store the outcome, so that the body never runs for this call again

A `ToolNode` and `runtime.call_tool` enter at `run_call`. A program that invokes a tool itself has chosen the tool and
has no hooks, so it enters at step 3. Nothing reaches a body by any other way.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from types import NoneType

from toolbind.concurrency.drivers import Driver
from toolbind.control import Command, GraphSignal
from toolbind.errors import (
    ApprovalRequiredError,
    ResumeError,
    StorageError,
    ToolArgumentsError,
    ToolException,
    ToolTimeoutError,
)
from toolbind.messages.calls import AnyCall, ToolCall, is_whole
from toolbind.messages.tool_results import error_result, mark_unknown, refusal, unknown_outcome
from toolbind.messages.types import ToolMessage
from toolbind.runtime.adapter import adapter, is_langchain_loaded
from toolbind.runtime.config import Config, merge_configs
from toolbind.runtime.invocations import ToolRun
from toolbind.runtime.observe import is_watched
from toolbind.runtime.runnable import overrides_invoke
from toolbind.runtime.scope import Scope, current_scope, ensure_config, scope_for
from toolbind.tools.approval import declined, needs_approval, seek_approval
from toolbind.tools.definition import ToolDefinition, signature_of
from toolbind.tools.guard import CallState, Guard
from toolbind.tools.injection import ToolRuntime
from toolbind.tools.keys import call_label, execution_label
from toolbind.tools.nested import NestedCalls
from toolbind.tools.results import EDITED_ARGS, IS_SCALAR, Outcome, items_of, mention_edit, results_of, to_outcome
from toolbind.tools.scope import CallHooks, CallScope, scope_of_body
from toolbind.tools.signature import Arguments
from toolbind.tools.skips import skipped
from toolbind.tools.toolset import Review

NEVER_HANDLED = (GraphSignal, StorageError, ResumeError, ApprovalRequiredError)  # The run's business, not the model's
_MARKS = ("outcome", "declined", "refused", EDITED_ARGS, IS_SCALAR)  # In a result's `response_metadata`


# 1. Resolve


async def run_call(driver: Driver, call: AnyCall, scope: CallScope) -> Outcome:
    """The outcome of a call, in the scope that its caller has claimed for it."""
    if not is_whole(call):
        return skipped(call, refusal(call))
    pipeline = scope.pipeline
    tool = pipeline.toolset.by_name.get(call["name"])

    # What hooks make of a call is on record too, since they may have redacted its result or performed it themselves.
    # So is a nested call's failure, since its caller must get the same result when it starts again
    is_nested = scope.depth > 0
    if scope.task.ledger is not None:
        earlier = Guard(scope, scope.path, call)
        if earlier.has_begun:
            return earlier.report()

    forgery = _forgery(tool, call["args"])
    if forgery:
        return _refuse(scope, call, forgery)

    token = current_scope.set(scope)
    try:
        if pipeline.hooks is None:
            return await _hand_to_tool(scope, driver, call, tool, scope.state)
        return await _through_hooks(driver, call, tool, scope, pipeline.hooks)
    except NEVER_HANDLED:
        raise
    except Exception as error:
        explanation = pipeline.explain(error)
        if explanation is None and not is_nested:
            raise
        result = error_result(call, f"Error: {error!r}" if explanation is None else explanation)
        _mark_if_abandoned(scope, result)
        if is_nested:
            _with_marks(scope.last_outcome, result)
            await _record(driver, Guard(scope, scope.path, call), result)
        return result
    finally:
        current_scope.reset(token)


# 2. Hooks


async def _through_hooks(
    driver: Driver, call: ToolCall, tool: ToolDefinition | None, scope: CallScope, hooks: CallHooks
) -> Outcome:
    guard = Guard(scope, scope.path, call)
    runtime = _runtime_for(scope, None, call["id"], guard.key)
    runtime.config = scope.config_for_program()
    nested = NestedCalls(driver, scope, run_call)
    runtime.__caller__ = nested
    rest = partial(_from_hooks, scope, dict(call["args"]))
    outcome = await nested.around(driver, hooks(driver, call, tool, runtime, rest))
    _mark_if_abandoned(scope, outcome)
    if scope.depth:
        outcome = _with_marks(scope.last_outcome, outcome)
    return await _record(driver, guard, nested.with_updates(nested.as_own(outcome, call)))


async def _from_hooks(
    scope: CallScope, written: Arguments, driver: Driver, call: ToolCall, tool: ToolDefinition | None, state: object
) -> Outcome:
    """`written` are the arguments that the call had before the hooks."""
    untouched = [name for name, value in written.items() if name in call["args"] and call["args"][name] is value]
    forgery = _forgery(tool, untouched)  # A hook may have supplied the tool
    if forgery:
        return _refuse(scope, call, forgery)
    scope.unfinished += 1  # A cancel is no `Exception`, and leaves it counted
    try:
        outcome = await _hand_to_tool(scope, driver, call, tool, state)
    except Exception:
        scope.unfinished -= 1
        raise
    scope.unfinished -= 1
    scope.last_outcome = outcome
    return outcome


def _with_marks(before_hooks: Outcome | None, outcome: Outcome) -> Outcome:
    """A hook may build a new result. The code that made the call must still learn what became of it."""
    if not isinstance(before_hooks, ToolMessage):
        return outcome
    marks = {key: value for key, value in before_hooks.response_metadata.items() if key in _MARKS}
    results = results_of(outcome)
    for result in results:
        result.response_metadata = {**result.response_metadata, **marks}
    if marks and not results:
        return [*items_of(outcome), before_hooks]
    return outcome


def _mark_if_abandoned(scope: CallScope, outcome: Outcome) -> None:
    """A hook with a time limit of its own has cancelled the tool, or left it running on a thread."""
    if scope.unfinished and isinstance(outcome, ToolMessage) and outcome.status == "error":
        mark_unknown(outcome)


async def _hand_to_tool(
    scope: CallScope, driver: Driver, call: ToolCall, tool: ToolDefinition | None, state: object
) -> Outcome:
    if tool is None:  # Refused only now, since a hook may supply a tool that the node lacks
        return _refuse(scope, call, scope.pipeline.toolset.why_not_found(call["name"]))
    scope = scope.handing_to(tool, state)
    if not overrides_invoke(tool):
        return await scope.outlasting_a_pause(driver, _execute(driver, tool, call, scope, None))
    # A subclass's own `invoke` comes first. Its `super().invoke` rejoins the path at `invoke_with_call`
    token = current_scope.set(scope)
    try:
        outcome: Outcome = await driver.invoke(tool, {**call, "type": "tool_call"}, scope.config)
        return outcome
    finally:
        current_scope.reset(token)


# 3 to 6


async def invoke_with_call(driver: Driver, tool: ToolDefinition, call: ToolCall, config: Config) -> Outcome:
    scope = scope_for(config)
    return await scope.as_child(lambda: scope.outlasting_a_pause(driver, _execute(driver, tool, call, scope, config)))


async def _execute(driver: Driver, tool: ToolDefinition, call: ToolCall, scope: Scope, config: Config) -> Outcome:
    call = {"name": tool.name, "args": call["args"], "id": call.get("id"), "type": "tool_call"}

    # 3. Guard. It comes first, since what is on record stands even if the tool's schema has changed since
    label = _label_for(tool, call, scope)
    path = scope.claim(label)
    guard = Guard(scope, path, call)
    if not guard.may_run(idempotent=tool.idempotent):
        return guard.report()

    # 4. Validate and approve
    signature = signature_of(tool)
    try:
        values = signature.validate_call(call["args"])
    except ToolArgumentsError as error:
        return skipped(call, _invalid_arguments(tool, call, error))
    runtime = _runtime_for(scope, config, call["id"], guard.key, guard.attempt)
    try:
        decision, values = await seek_approval(driver, guard, tool, values, runtime, _review_of(tool, scope))
    except ToolException as error:  # The predicate or the preview turned the call down, so nobody is asked
        return await _record(driver, guard, skipped(call, _tool_error(tool, call, error)))
    if decision["type"] in ("reject", "respond"):
        return await _record(driver, guard, skipped(call, declined(call, decision)))
    proposed = None
    if decision["type"] == "edit":
        proposed = call["args"]
        call = {**call, "args": decision["args"]}

    # 5. Run
    body_scope = scope_of_body(scope, path, runtime.config)
    arguments = values | _injected(tool, call, runtime, body_scope)
    await guard.record_start(driver, idempotent=tool.idempotent)
    nested = NestedCalls(driver, body_scope, run_call)
    runtime.__caller__ = nested
    try:
        value = await nested.around(driver, _run_body(driver, tool, call, arguments, body_scope, proposed))
        value = nested.as_own(value, call)
        outcome = to_outcome(value, call, has_artifact=tool.response_format != "content", limit=tool.max_result_chars)
        if isinstance(value, (int, float, NoneType)):
            _mark_scalar(scope, outcome)
    except ToolException as error:
        outcome = _tool_error(tool, call, error)
    except Exception as error:
        if await guard.record_exception(driver, error) is CallState.FAILED:
            scope.release(label)  # So that a retry is known as this same call
        raise
    except BaseException:
        scope.release(label)  # After a cancel too. The call stays STARTED, so a retry is told "outcome unknown"
        raise

    # 6. Record
    if proposed is not None:
        mention_edit(outcome, call)
    return await _record(driver, guard, nested.with_updates(outcome))


async def invoke_with_arguments(driver: Driver, tool: ToolDefinition, args: Arguments, config: Config) -> object:
    """Steps 4 and 5 for `tool.invoke({…})`. A plain value is not recorded, so nobody can be asked to approve it."""
    scope = scope_for(config)
    return await scope.as_child(partial(_execute_unrecorded, driver, tool, args, scope, config))


async def _execute_unrecorded(
    driver: Driver, tool: ToolDefinition, args: Arguments, scope: Scope, config: Config
) -> object:
    call: ToolCall = {"name": tool.name, "args": args, "id": None}
    path = scope.claim(_label_for(tool, call, scope))

    signature = signature_of(tool)
    try:
        values = signature.validate_call(args)
    except ToolArgumentsError as error:
        if not tool.handle_validation_error:
            raise ToolArgumentsError(f"Invalid arguments for {tool.name!r}: {error}") from None
        return _handled(tool.handle_validation_error, error, str(error))

    runtime = _runtime_for(scope, config, None, scope.key_of(path))
    if await needs_approval(driver, tool, call, values, runtime, _review_of(tool, scope)):
        raise ApprovalRequiredError(
            f"The tool {tool.name!r} needs approval, so it did not run. "
            "Invoke it with the whole tool call, in a graph or an agent that has a checkpointer. "
            "From another tool, use runtime.call_tool(name, args)."
        )

    body_scope = scope_of_body(scope, path, runtime.config)
    arguments = values | _injected(tool, call, runtime, body_scope)
    try:
        value = await body_scope.as_parent(driver, _run_body(driver, tool, call, arguments, body_scope))
        body_scope.has_returned = True
    except ToolException as error:
        if not tool.handle_tool_error:
            raise
        return _handled(tool.handle_tool_error, error, str(error))
    if tool.response_format == "content":
        return value
    return value[0]  # type: ignore[index]


# What the steps use


def _forgery(tool: ToolDefinition | None, arguments: Iterable[str]) -> str | None:
    """Why the call is refused, if it has an argument that only the program may fill in."""
    forged = signature_of(tool).injected.keys() & arguments if tool else None
    return f"{min(forged)}: unknown argument" if forged else None


def _refuse(scope: Scope, call: ToolCall, reason: str) -> Outcome:
    """Unless the call ran before a redeploy, which has renamed its tool or changed its parameters."""
    execution = Guard(scope, scope.claim(execution_label(call["name"])), call)
    if execution.has_begun:
        return execution.report()
    return skipped(call, refusal(call, reason))


def _label_for(tool: ToolDefinition, call: ToolCall, scope: Scope) -> str:
    if isinstance(scope, CallScope) and scope.handed_to is tool:
        return execution_label(tool.name)
    return call_label(call["name"], call["args"])


def _review_of(tool: ToolDefinition, scope: Scope) -> Review | None:
    """A reviewed tool is also reviewed when a hook or another tool's body invokes it directly."""
    if not isinstance(scope, CallScope):
        return None
    toolset = scope.pipeline.toolset
    review = toolset.reviews.get(tool.name)
    if review is None or scope.handed_to is tool:
        return review
    # A tool that is a method is a new object at each access, so it is known by its body
    return review if toolset.by_name[tool.name].__body__() == tool.__body__() else None


def _runtime_for(scope: Scope, config: Config, call_id: str | None, key: str, attempt: int = 1) -> ToolRuntime:
    task = scope.task
    runtime = ToolRuntime(
        state=task.state,
        context=task.runtime.context,
        config=ensure_config(config) if config else scope.config or task.config,
        stream_writer=task.runtime.stream_writer,
        tool_call_id=call_id,
        store=task.runtime.store,
        idempotency_key=key,
        attempt=attempt,
    )
    if isinstance(scope, CallScope):
        runtime.state = scope.state
        runtime.tools = scope.pipeline.toolset.for_direct_use()
    return runtime


def _injected(tool: ToolDefinition, call: ToolCall, runtime: ToolRuntime, body_scope: Scope) -> Arguments:
    signature = signature_of(tool)
    if not signature.injected:
        return {}
    runtime.config = body_scope.config_for_program()
    return signature.inject(tool.name, call["args"], runtime)


async def _run_body(
    driver: Driver,
    tool: ToolDefinition,
    call: ToolCall,
    arguments: Arguments,
    scope: Scope,
    proposed: Arguments | None = None,
) -> object:
    body = signature_of(tool).bind(tool.__body__(driver.is_async), arguments)
    token = current_scope.set(scope)
    try:
        if not (tool.__is_adopted__ or is_watched(scope.config)):
            return await _call_in_time(driver, tool, body)
        return await _run_watched(driver, tool, call, body, scope, proposed)
    finally:
        current_scope.reset(token)


async def _run_watched(
    driver: Driver,
    tool: ToolDefinition,
    call: ToolCall,
    body: Callable[[], object],
    scope: Scope,
    proposed: Arguments | None,
) -> object:
    config = merge_configs(scope.config, {"metadata": tool.metadata})
    run = ToolRun(
        name=tool.name, input=call["args"], call_id=call["id"], config=config, is_async=driver.is_async, subject=tool
    )
    run.proposed = proposed
    run.involves_langchain = tool.__is_adopted__
    run.own_tags += tool.tags or ()

    async def work() -> object:
        scope.hand_on(run, run.config)
        run.result = await _call_in_time(driver, tool, body)
        if call["id"] is not None and not isinstance(run.result, Command):
            has_artifact = tool.response_format != "content"
            run.output = to_outcome(run.result, call, has_artifact=has_artifact, limit=tool.max_result_chars)
        return run.result

    return await run.around(work)


async def _call_in_time(driver: Driver, tool: ToolDefinition, body: Callable[[], object]) -> object:
    if tool.timeout is None:
        return _as_ours(await driver.call(body))
    finished, value = await driver.within(tool.timeout, body)
    if not finished:
        raise ToolTimeoutError(
            f"Error: {tool.name} timed out after {tool.timeout:g} s. Its outcome is unknown: it may still finish."
        )
    return _as_ours(value)


def _as_ours(value: object) -> object:
    """A tool may return LangChain's messages and LangGraph's commands."""
    if type(value) is str or not is_langchain_loaded():
        return value
    return adapter("messages").inward(value)


def _mark_scalar(scope: Scope, outcome: Outcome) -> None:
    """So that the code which made a nested call can tell 7 from "7"."""
    if isinstance(scope, CallScope) and scope.depth and isinstance(outcome, ToolMessage):
        outcome.response_metadata[IS_SCALAR] = True


async def _record(driver: Driver, guard: Guard, outcome: Outcome) -> Outcome:
    await guard.record(driver, CallState.DONE, result=outcome)
    return outcome


def _invalid_arguments(tool: ToolDefinition, call: ToolCall, error: ToolArgumentsError) -> ToolMessage:
    result = refusal(call, f"invalid arguments for {tool.name}: {error}")
    result.content = _handled(tool.handle_validation_error, error, str(result.content))  # type: ignore[assignment]
    return result


def _tool_error(tool: ToolDefinition, call: ToolCall, error: ToolException) -> ToolMessage:
    text = _handled(tool.handle_tool_error, error, str(error) or "The tool failed.")
    if error.outcome_unknown:
        return unknown_outcome(call, text)
    return error_result(call, text)


def _handled(handler: object, error: Exception, default: str) -> object:
    """What a tool's `handle_tool_error` or `handle_validation_error` makes of the error."""
    if isinstance(handler, str):
        return handler
    if callable(handler):
        return handler(error)
    return default
