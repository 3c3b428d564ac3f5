"""Middleware whose hooks are written for LangChain's messages and models."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, get_origin

from toolbind.agents.hooks import hooks_of
from toolbind.agents.middleware.base import AgentMiddleware, Hooks, ModelRequest, ModelResponse, NodeHook, Update
from toolbind.agents.middleware.decorators import declared_jumps, hook_config
from toolbind.agents.tool_hooks import ToolCallRequest
from toolbind.agents.wrapping import Handler, Wrapper
from toolbind.concurrency.drivers import Driver
from toolbind.control import Command
from toolbind.engine.state import hints_of, record_type, split_hint
from toolbind.langchain.context import with_our_signals
from toolbind.langchain.messages import inward, outward
from toolbind.langchain.models import LangChainModel
from toolbind.messages.types import BaseMessage
from toolbind.runtime.context import Runtime
from toolbind.tools.toolset import ToolSet

_NODE_HOOKS = ("before_agent", "before_model", "after_model", "after_agent")
_HOOKS = (*_NODE_HOOKS, "wrap_model_call", "wrap_tool_call")


class WithTheirMessages(AgentMiddleware):
    """Stands for a middleware of the program's, or for one of LangChain's. Ready-made hooks keep our messages."""

    def __init__(self, middleware: Any) -> None:
        self.__name = middleware.name
        self.__middleware = middleware
        self.__watched_tools: list[str] = []
        self.__untracked: dict[str, Callable[[], object]] = {}
        if not isinstance(middleware, AgentMiddleware):
            self.__untracked = _untracked_keys(middleware.state_schema)
            self.__middleware = _like_ours(middleware)
            self.__watched_tools = _watched_tools(middleware)
        self.state_schema = self.__middleware.state_schema
        self.tools = self.__middleware.tools

    @property
    def name(self) -> str:
        return str(self.__name)

    def __hooks__(self, toolset: ToolSet) -> Hooks:
        hooks = hooks_of(self.__middleware, toolset)
        converters: dict[str, Callable[[Any], Any]] = dict.fromkeys(_NODE_HOOKS, _their_node_hook)
        converters |= {"wrap_model_call": _their_model_wrapper, "wrap_tool_call": their_tool_wrapper}
        written = _written_hooks(self.__middleware, AgentMiddleware)
        changed = {
            name: converters[name](getattr(hooks, name)) for name in _HOOKS if {name, f"a{name}"} & written.keys()
        }
        hooks = hooks._replace(**changed, watched_tools=[*hooks.watched_tools, *self.__watched_tools])
        if self.__untracked:
            return hooks._replace(before_agent=_starting_blank(self.__untracked, hooks.before_agent))
        return hooks


def _written_hooks(middleware: object, base: type) -> dict[str, Any]:
    """The hooks, sync and async, that the middleware has beyond those of its base class."""
    hooks = {name: getattr(middleware, name, None) for hook in _HOOKS for name in (hook, f"a{hook}")}
    return {
        name: hook
        for name, hook in hooks.items()
        if hook is not None and getattr(hook, "__func__", hook) is not getattr(base, name, None)
    }


def _watched_tools(theirs: object) -> list[str]:
    """Those that LangChain's review or its limit looks for in the model's replies, and the middleware's own."""
    names = [*getattr(theirs, "interrupt_on", ()), getattr(theirs, "tool_name", None)]
    names += [getattr(tool, "name", None) for tool in getattr(theirs, "tools", ())]
    return [name for name in names if isinstance(name, str)]


def _like_ours(theirs: Any) -> AgentMiddleware:
    base = next(kind for kind in type(theirs).__mro__ if kind.__name__ == "AgentMiddleware")
    ours: AgentMiddleware = AgentMiddleware()
    vars(ours).update(_written_hooks(theirs, base), tools=getattr(theirs, "tools", ()))
    ours.state_schema = _own_state(theirs.state_schema, base.state_schema)  # type: ignore[attr-defined]
    return ours


def _own_state(schema: type, base_schema: type) -> type:
    """Only the keys that it adds to LangChain's `AgentState`."""
    inherited = hints_of(base_schema)
    added = {key: hint for key, hint in hints_of(schema).items() if key not in inherited}
    for key in _untracked_keys(schema):
        kind, markers = split_hint(added[key])
        added[key] = Annotated[kind, None, *(each for each in markers if not _is_untracked(each))]
    return record_type("State", {**hints_of(AgentMiddleware.state_schema), **added})


def _untracked_keys(schema: type) -> dict[str, Callable[[], object]]:
    """The counters and collections that LangGraph does not store, so that each run finds them blank."""
    found = {}
    for key, hint in hints_of(schema).items():
        kind, markers = split_hint(hint)
        kind = get_origin(kind) or kind
        if any(map(_is_untracked, markers)) and kind in (int, float, dict, list, set):
            found[key] = kind
    return found


def _is_untracked(marker: object) -> bool:
    return getattr(marker, "__module__", None) == "langgraph.channels.untracked_value"


def _starting_blank(blanks: dict[str, Callable[[], object]], hook: NodeHook | None) -> NodeHook:
    @hook_config(can_jump_to=declared_jumps(hook) if hook else [])
    async def start(driver: Driver, state: Any, runtime: Runtime) -> Any:
        blank = {key: make() for key, make in blanks.items()}
        update: Any = await hook(driver, {**state, **blank}, runtime) if hook else None
        if isinstance(update, Command):
            return replace(update, update={**blank, **(update.update or {})})
        return {**blank, **(update or {})}

    return start


def _their_node_hook(hook: NodeHook) -> NodeHook:
    @hook_config(can_jump_to=declared_jumps(hook))
    async def run(driver: Driver, state: object, runtime: Runtime) -> Update:
        with with_our_signals():
            update = await hook(driver, outward(state), runtime)
        outward(state)  # Takes over what the hook has changed in place
        return inward(update)

    return run


def _their_model_wrapper(wrapper: Wrapper) -> Wrapper:
    async def wrap(inner: Handler, driver: Driver, request: ModelRequest) -> object:
        async def handler(driver: Driver, theirs: ModelRequest) -> ModelResponse:
            response: ModelResponse = await inner(driver, _request_with(inward, theirs))
            return ModelResponse(outward(response.result), response.structured_response)

        if isinstance(request.model, LangChainModel):
            request = request.override(model=request.model.model)
        with with_our_signals():
            response = inward(await wrapper(handler, driver, _request_with(outward, request)))
        if isinstance(response, BaseMessage) or not hasattr(response, "result"):
            return response
        return ModelResponse(inward(response.result), response.structured_response)

    return wrap


def _request_with(convert: Callable[[Any], Any], request: ModelRequest) -> ModelRequest:
    return request.override(
        messages=convert(request.messages), system_message=convert(request.system_message), state=convert(request.state)
    )


def their_tool_wrapper(wrapper: Wrapper) -> Wrapper:
    async def wrap(inner: Handler, driver: Driver, request: ToolCallRequest) -> object:
        async def handler(driver: Driver, theirs: ToolCallRequest) -> object:
            return outward(await inner(driver, theirs))

        with with_our_signals():
            return inward(await wrapper(handler, driver, request.override(state=outward(request.state))))

    return wrap
