"""Middleware: hooks around an agent's model calls and tool calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Generic, NotRequired, Self, TypeAlias

from typing_extensions import TypedDict, TypeVar

from toolbind.agents.wrapping import Hook, Wrapper, to_wrapper
from toolbind.messages.reducer import add_messages
from toolbind.messages.types import AnyMessage, BaseMessage, SystemMessage
from toolbind.runtime.context import Runtime
from toolbind.util.functions import is_async_callable

Response = TypeVar("Response", default=Any)
State = TypeVar("State", default=Any)
Context = TypeVar("Context", default=Any)
Update: TypeAlias = dict[str, Any] | None


class AgentState(TypedDict, Generic[Response]):
    messages: Annotated[list[AnyMessage], add_messages]
    structured_response: NotRequired[Response]


@dataclass(kw_only=True)
class ModelRequest:
    """What the agent is about to send. `messages` does not include the system message."""

    model: Any
    messages: list[BaseMessage]
    system_message: SystemMessage | None = None
    tool_choice: Any = None
    tools: list[Any] = field(default_factory=list)
    response_format: Any = None
    state: Any = field(default=None, repr=False)
    runtime: Runtime[Any] = field(default_factory=Runtime, repr=False)
    model_settings: dict[str, Any] = field(default_factory=dict)

    def __class_getitem__(cls, parameters: Any) -> type[Self]:
        return cls

    @property
    def system_prompt(self) -> str | None:
        return None if self.system_message is None else str(self.system_message.text)

    @system_prompt.setter
    def system_prompt(self, prompt: str | None) -> None:
        self.system_message = to_system_message(prompt)

    def override(self, **changes: Any) -> ModelRequest:
        """A changed copy. `system_prompt=` takes plain text."""
        if "system_prompt" in changes:
            changes["system_message"] = to_system_message(changes.pop("system_prompt"))
        return replace(self, **changes)


@dataclass
class ModelResponse(Generic[Response]):
    """The reply, followed by any results that the agent gave at once."""

    result: list[BaseMessage]
    structured_response: Response | None = None


def to_system_message(prompt: Any) -> SystemMessage | None:
    if not isinstance(prompt, str | SystemMessage | None):
        raise TypeError(f"A system prompt is text or a SystemMessage, not {type(prompt).__name__}.")
    return SystemMessage(prompt) if isinstance(prompt, str) else prompt


class AgentMiddleware(Generic[State, Context, Response]):
    """Override any hook, or its async twin with an `a` in front. Either one serves both `invoke` and `ainvoke`.

    Before-hooks run first to last, and after-hooks last to first. They return a state update or `None`;
    with `{"jump_to": "end" | "model" | "tools"}` they also steer. The first middleware's wrap hook is the outermost.
    A key of `state_schema` that starts with an underscore stays out of the agent's input and output.
    """

    state_schema: Any = AgentState
    tools: Sequence[Any] = ()

    @property
    def name(self) -> str:
        return type(self).__name__

    def before_agent(self, state: Any, runtime: Runtime[Any]) -> Update: ...

    def before_model(self, state: Any, runtime: Runtime[Any]) -> Update: ...

    def after_model(self, state: Any, runtime: Runtime[Any]) -> Update: ...

    def after_agent(self, state: Any, runtime: Runtime[Any]) -> Update: ...

    def wrap_model_call(self, request: ModelRequest, handler: Callable[[ModelRequest], Any]) -> Any:
        return handler(request)

    def wrap_tool_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        return handler(request)

    def _hooks(self, name: str) -> tuple[Hook | None, Hook | None]:
        """The sync and the async form of a hook, where this middleware has them."""
        own = getattr(self, name)
        is_default = getattr(own, "__func__", None) is getattr(AgentMiddleware, name)
        return None if is_default else own, getattr(self, f"a{name}", None)

    def _wrapper(self, name: str) -> Wrapper | None:
        """Ready-made middleware defines `_wrap_model_call(inner, driver, request)` and so on, once for both drivers."""
        return to_wrapper(*self._hooks(name)) or getattr(self, f"_{name}", None)

    def _attach(self, tool_node: Any) -> None:
        """Called once as the agent is built, to check names against its tools."""


def hook_config(*, can_jump_to: Sequence[str] | None = None) -> Callable[[Any], Any]:
    """Declares where a hook may jump, so that the drawing shows it."""

    def mark(hook: Any) -> Any:
        hook.__can_jump_to__ = list(can_jump_to or ())
        return hook

    return mark


def _decorator(hook_name: str, adapt: Callable[[Any], Any] = lambda function: function) -> Callable[..., Any]:
    def decorate(
        func: Any = None,
        *,
        state_schema: Any = None,
        tools: Sequence[Any] | None = None,
        can_jump_to: Sequence[str] | None = None,
        name: str | None = None,
    ) -> Any:
        def build(function: Any) -> AgentMiddleware:
            hook = hook_config(can_jump_to=can_jump_to)(adapt(function)) if can_jump_to else adapt(function)
            members = {"state_schema": state_schema or AgentState, "tools": tools or ()}
            members[f"a{hook_name}" if is_async_callable(hook) else hook_name] = staticmethod(hook)
            return type(name or function.__name__, (AgentMiddleware,), members)()  # type: ignore[no-any-return]

        return build if func is None else build(func)

    decorate.__doc__ = f"Make middleware of one function, as its `{hook_name}` hook."
    return decorate


def _setting_the_prompt(function: Callable[[ModelRequest], Any]) -> Any:
    async def async_hook(request: ModelRequest, handler: Any) -> Any:
        return await handler(request.override(system_prompt=await function(request)))

    def hook(request: ModelRequest, handler: Any) -> Any:
        return handler(request.override(system_prompt=function(request)))

    return async_hook if is_async_callable(function) else hook


before_agent = _decorator("before_agent")
before_model = _decorator("before_model")
after_model = _decorator("after_model")
after_agent = _decorator("after_agent")
wrap_model_call = _decorator("wrap_model_call")
wrap_tool_call = _decorator("wrap_tool_call")
dynamic_prompt = _decorator("wrap_model_call", _setting_the_prompt)
