"""`ToolNode`: runs the calls of the model's latest reply, and gives each one a result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, get_args, get_type_hints

from toolbind.agents.calls import messages_in
from toolbind.agents.wrapping import Hook, Wrapper, to_wrapper, wrapped
from toolbind.concurrency.drivers import Driver
from toolbind.control import Command, GraphInterrupt, GraphSignal, Overwrite, Send
from toolbind.engine.task import SeparateUpdates, Task, as_targets
from toolbind.errors import ApprovalRequiredError, ResumeError, StorageError, did_you_mean
from toolbind.messages.calls import ToolCall
from toolbind.messages.convert import convert_to_messages
from toolbind.messages.pairing import Round, last_round
from toolbind.messages.tool_results import call_done, error_result, refusal, results_in
from toolbind.runtime.approvals import group_reviews
from toolbind.runtime.config import Config
from toolbind.runtime.runnable import Runnable
from toolbind.runtime.scope import Scope, current_scope, detached_scope
from toolbind.tools.base import BaseTool, runtime_for
from toolbind.tools.convert import check_tool_list, refuse_repeated_names, to_tool
from toolbind.tools.guard import CallScope, call_label, recorded_outcome, whereabouts
from toolbind.tools.injection import ToolRuntime
from toolbind.util.functions import parameters_of
from toolbind.util.values import digest

MAX_CALLS = 128
NEVER_HANDLED = (GraphSignal, StorageError, ResumeError, ApprovalRequiredError)  # The run's business, not the model's


@dataclass
class ToolCallRequest:
    """What a `wrap_tool_call` hook gets. `tool` is `None` if the model named one that does not exist."""

    tool_call: ToolCall
    tool: BaseTool | None
    state: Any = field(repr=False)
    runtime: ToolRuntime = field(repr=False)

    def override(self, **changes: Any) -> ToolCallRequest:
        return replace(self, **changes)


class ToolNode(Runnable[Any, Any]):
    """Calls run side by side, and their results keep the calls' order.

    Calls that may need approval come second, and see the state with their siblings' updates.
    A faulty call becomes an error result. An exception in a tool ends the run, unless `handle_tool_errors` takes it:
    `True`, a message, exception types, or a function from the exception to a message.
    """

    def __init__(
        self,
        tools: Sequence[Any],
        *,
        name: str = "tools",
        tags: list[str] | None = None,
        handle_tool_errors: Any = False,
        messages_key: str = "messages",
        wrap_tool_call: Hook = None,
        awrap_tool_call: Hook = None,
        max_calls: int = MAX_CALLS,
    ) -> None:
        self.tools = [to_tool(each) for each in check_tool_list(tools)]
        refuse_repeated_names(each.name for each in self.tools)
        self.tools_by_name = {each.name: each for each in self.tools}
        self.name, self.tags, self.messages_key, self.max_calls = name, tags, messages_key, max_calls
        self.handle_tool_errors = handle_tool_errors
        self._wrappers: list[Wrapper] = [hook] if (hook := to_wrapper(wrap_tool_call, awrap_tool_call)) else []
        self._reviews: dict[str, Callable[[ToolCallRequest], dict[str, Any]]] = {}
        self._streams_each_result = False

    def _calls_in(self, input: Any) -> list[Any]:
        items = input if isinstance(input, list) else [input]
        if items and isinstance(items[-1], dict) and items[-1].get("type") == "tool_call":
            return items
        reply, results = last_round(messages_in(input, self.messages_key))
        if reply is None:
            raise ValueError("ToolNode needs a message from the model, and the state has none.")
        return Round(reply, results).open_calls()

    async def __invoke__(self, driver: Driver, input: Any, config: Config, **_: Any) -> Any:
        state, calls = input, self._calls_in(input)
        outer = current_scope.get() or detached_scope(config)
        paths = [outer.claim(call_label(call)) for call in calls[: self.max_calls]]
        too_many = f"a reply can have at most {self.max_calls} calls"
        outcomes: list[Any] = [None] * len(paths) + [refusal(call, too_many) for call in calls[self.max_calls :]]
        limit = (config or {}).get("max_concurrency") or outer.task.config.get("max_concurrency")

        async def answer(seen_state: Any, index: int) -> None:
            scope = CallScope(outer.task, paths[index], seen_state, self.tools)
            outcome = await self._outcome(driver, calls[index], scope, config)
            outcomes[index] = self._with_result(outcome, calls[index]) if isinstance(outcome, Command) else outcome

        guarded = [index for index in range(len(paths)) if self._is_guarded(calls[index]["name"])]
        await driver.map(partial(answer, state), [at for at in range(len(paths)) if at not in guarded], limit)
        if guarded and not any(isinstance(each, Exception) and not isinstance(each, GraphSignal) for each in outcomes):
            await driver.map(partial(answer, _with_updates(outer, state, outcomes)), guarded, limit)
        _raise_any(outcomes)
        return self._as_update(outcomes, state)

    def _with_result(self, command: Command[Any], call: Any) -> Any:
        if command.graph or not isinstance(command.update, dict | None):
            return command
        given = (command.update or {}).get(self.messages_key, [])
        if isinstance(given, Overwrite) or any(each.type in ("tool", "remove") for each in convert_to_messages(given)):
            return command
        messages = [call_done(call), *convert_to_messages(given)]
        return replace(command, update={**(command.update or {}), self.messages_key: messages})

    def _is_guarded(self, name: str) -> bool:
        return name in self._reviews or (name in self.tools_by_name and self.tools_by_name[name].approval is not False)

    async def _outcome(self, driver: Driver, call: Any, scope: CallScope, config: Config) -> Any:
        """A result, or the exception to raise once the siblings have finished."""
        tool = self.tools_by_name.get(call["name"])
        if "error" in call:
            return refusal(call)
        if tool and (forged := tool._signature.injected.keys() & call["args"].keys()):
            return refusal(call, f"{min(forged)}: unknown argument")
        token = current_scope.set(scope)
        try:
            if not (self._wrappers or self._reviews):
                return await self._run(driver, tool, call, config)
            return await self._through_hooks(driver, tool, call, scope, config)
        except NEVER_HANDLED as error:
            return error
        except Exception as error:
            text = _explain(self.handle_tool_errors, error)
            return error if text is None else error_result(call, text)
        finally:
            current_scope.reset(token)

    async def _through_hooks(self, driver: Driver, tool: Any, call: Any, scope: CallScope, config: Config) -> Any:
        """What the hooks make of a call is recorded too: they may have redacted its result, or performed it."""
        ledger, key = scope.task.ledger if self._wrappers else None, digest(scope.task.id + scope.path)
        if ledger and (note := ledger.read(key)):
            return recorded_outcome(dict(note), call)
        request = ToolCallRequest(call, tool, scope.state, runtime_for(scope, config, call["id"], key))
        result = await wrapped(partial(self._serve, config), self._wrappers)(driver, request)
        if ledger:
            await ledger.write(driver, key, {"state": "done", "result": result, **whereabouts(scope, call)})
        return result

    async def _serve(self, config: Config, driver: Driver, request: ToolCallRequest) -> Any:
        call, tool = request.tool_call, request.tool and to_tool(request.tool)
        if isinstance(scope := current_scope.get(), CallScope):
            review = self._reviews.get(tool.name) if tool else None
            scope.state, scope.review = request.state, review(request) if review else None
        return await self._run(driver, tool, call, config)

    async def _run(self, driver: Driver, tool: BaseTool | None, call: Any, config: Config) -> Any:
        if tool is None:
            names = self.tools_by_name
            hint = did_you_mean(call["name"], names) or f" The tools are: {', '.join(names) or 'none'}."
            return refusal(call, f"there is no tool named {call['name']!r}.{hint}")
        scope: Any = current_scope.get()
        scope.serving = tool
        try:
            if type(tool).invoke is Runnable.invoke:
                return await tool.__invoke__(driver, {**call, "type": "tool_call"}, config)
            return await driver.invoke(tool, {**call, "type": "tool_call"}, config)
        finally:
            scope.serving = None

    def _as_update(self, outcomes: list[Any], state: Any) -> Any:
        results = [item for outcome in outcomes for item in (outcome if isinstance(outcome, list) else [outcome])]
        is_bare = isinstance(state, list) and not (isinstance(state[-1], dict) and "args" in state[-1])
        is_split = self._streams_each_result and len(results) > 1
        if not is_split and not any(isinstance(result, Command) for result in results):
            return results if is_bare else {self.messages_key: results}
        updates = [
            result if isinstance(result, Command) else [result] if is_bare else {self.messages_key: [result]}
            for result in _with_handoff(results, self.messages_key)
        ]
        return SeparateUpdates(updates) if self._streams_each_result else updates


def _with_updates(scope: Scope, state: Any, outcomes: list[Any]) -> Any:
    commands = [each for each in outcomes if isinstance(each, Command) and each.graph is None]
    if commands and isinstance(scope.task, Task) and isinstance(scope.task.target, str):
        return scope.task.state_after(commands)
    return state


def _raise_any(outcomes: list[Any]) -> None:
    raised = [outcome for outcome in outcomes if isinstance(outcome, Exception)]
    for error in raised:
        if not isinstance(error, GraphInterrupt):
            raise error
    if raised:
        raise GraphInterrupt(group_reviews([asked for pause in raised for asked in pause.args[0]]))


def _with_handoff(results: list[Any], key: str) -> list[Any]:
    """Only one command leaves for the parent graph. It takes its siblings' results and `Send`s along."""
    leaving = [each for each in results if isinstance(each, Command) and each.graph == Command.PARENT]
    if not leaving:
        return results
    command, targets = leaving[0], [target for each in leaving for target in as_targets(each.goto)]
    if all(isinstance(target, Send) for target in targets):
        command, leaving = replace(command, goto=targets), leaving[:1]
    if isinstance(command.update, dict) and results_in(own := command.update.get(key)):
        others = [each.update if isinstance(each, Command) else each for each in results if each not in leaving]
        messages = [*convert_to_messages(own), *(result for other in others for result in results_in(other))]
        command = replace(command, update={**command.update, key: messages})
    return [command]


def _explain(handler: Any, error: Exception) -> str | None:
    """What to tell the model about an exception, or `None` if it is not to be handled."""
    if isinstance(handler, str):
        return handler
    if isinstance(handler, tuple | list) or (isinstance(handler, type) and issubclass(handler, Exception)):
        handler = isinstance(error, tuple(handler) if isinstance(handler, list) else handler)
    if callable(handler):
        with suppress(NameError, TypeError):  # Its first parameter's type says which exceptions it takes
            hint = get_type_hints(handler).get(next(iter(parameters_of(handler)), ""), Exception)
            if not isinstance(error, get_args(hint) or hint):
                return None
        return str(handler(error))
    return f"Error: {error!r}" if handler else None
