"""Middleware from a single function, as in `@before_model`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Protocol, TypedDict, TypeVar, Unpack, cast, overload

from toolbind.agents.middleware.base import AgentMiddleware, AgentState, ModelRequest
from toolbind.agents.wrapping import Hook
from toolbind.tools.convert import ToolLike
from toolbind.util.functions import is_async_callable
from toolbind.util.ignored import warn_ignored

Function = TypeVar("Function", bound=Hook)

_CAN_JUMP_TO = "__can_jump_to__"


def hook_config(*, can_jump_to: Sequence[str] | None = None) -> Callable[[Function], Function]:
    """Declares where a hook may jump, so that the drawing shows it."""

    def mark(hook: Function) -> Function:
        setattr(hook, _CAN_JUMP_TO, list(can_jump_to or ()))
        return hook

    return mark


def declared_jumps(hook: object) -> Sequence[str]:
    return getattr(hook, _CAN_JUMP_TO, ())


class _Options(TypedDict, total=False):
    state_schema: type | None
    tools: Sequence[ToolLike] | None
    can_jump_to: Sequence[str] | None
    name: str | None


class Decorator(Protocol):
    @overload
    def __call__(self, func: Hook, **options: Unpack[_Options]) -> AgentMiddleware: ...
    @overload
    def __call__(self, func: None = None, **options: Unpack[_Options]) -> Callable[[Hook], AgentMiddleware]: ...


def _decorator(hook_name: str, adapt: Callable[[Hook], Hook] | None = None) -> Decorator:
    def decorate(
        func: Hook | None = None,
        *,
        state_schema: type | None = None,
        tools: Sequence[ToolLike] | None = None,
        can_jump_to: Sequence[str] | None = None,
        name: str | None = None,
    ) -> object:
        if can_jump_to and hook_name.startswith("wrap_"):
            warn_ignored("can_jump_to=", "only a hook that runs before or after the model or the agent can jump")

        def build(function: Hook) -> object:
            hook = adapt(function) if adapt else function
            if can_jump_to:
                hook = hook_config(can_jump_to=can_jump_to)(hook)
            method_name = f"a{hook_name}" if is_async_callable(hook) else hook_name
            members = {
                method_name: staticmethod(hook),
                "state_schema": state_schema or AgentState,
                "tools": tools or (),
            }
            subclass = type(name or function.__name__, (AgentMiddleware,), members)
            return subclass()

        if func is None:
            return build
        return build(func)

    decorate.__doc__ = f"Make middleware of one function, as its `{hook_name}` hook."
    return cast(Decorator, decorate)


def _setting_the_prompt(function: Callable[[ModelRequest], Any]) -> Hook:
    async def async_hook(request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[object]]) -> object:
        return await handler(request.override(system_prompt=await function(request)))

    def hook(request: ModelRequest, handler: Callable[[ModelRequest], object]) -> object:
        return handler(request.override(system_prompt=function(request)))

    return async_hook if is_async_callable(function) else hook


before_agent = _decorator("before_agent")
before_model = _decorator("before_model")
after_model = _decorator("after_model")
after_agent = _decorator("after_agent")
wrap_model_call = _decorator("wrap_model_call")
wrap_tool_call = _decorator("wrap_tool_call")
dynamic_prompt = _decorator("wrap_model_call", _setting_the_prompt)
