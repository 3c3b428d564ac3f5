"""`AgentMiddleware`, and what its hooks are given."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import InitVar, dataclass, field, replace
from typing import TYPE_CHECKING, Annotated, Any, Generic, NamedTuple, NotRequired, TypeAlias

from typing_extensions import TypedDict, TypeVar

from toolbind.agents.tool_hooks import ToolCallRequest
from toolbind.agents.wrapping import Wrapper
from toolbind.concurrency.drivers import Driver, Work
from toolbind.errors import GraphDefinitionError, did_you_mean
from toolbind.messages.convert import to_message
from toolbind.messages.reducer import add_messages
from toolbind.messages.types import AIMessage, AnyMessage, BaseMessage, SystemMessage
from toolbind.runtime.adapter import is_langchains
from toolbind.runtime.context import Context, Runtime
from toolbind.tools.convert import ToolLike
from toolbind.tools.toolset import Review, ToolSet

if TYPE_CHECKING:
    from toolbind.agents.usage.meter import Metering
    from toolbind.models.base import BaseChatModel
    from toolbind.models.tool_choice import ToolChoice
else:  # For whatever reads these hints at run time. Defining middleware imports no model
    BaseChatModel = ToolChoice = Any

Response = TypeVar("Response", default=Any)
State = TypeVar("State", default=Any)
Update: TypeAlias = dict[str, Any] | None
NodeHook: TypeAlias = Callable[[Driver, Any, Runtime], Work[Update]]  # The second argument is the state


class AgentState(TypedDict, Generic[Response]):
    messages: Annotated[list[AnyMessage], add_messages]
    structured_response: NotRequired[Response]


class _SystemPrompt:
    """A request's system message as text. On the class it is `None`, the constructor's default."""

    def __get__(self, request: ModelRequest | None, owner: type | None = None) -> str | None:
        if request is None or request.system_message is None:
            return None
        return str(request.system_message.text)

    def __set__(self, request: ModelRequest, prompt: str | None) -> None:
        request.system_message = to_system_message(prompt)


@dataclass(kw_only=True)
class ModelRequest(Generic[Context]):
    """What the agent is about to send. `messages` does not include the system message."""

    model: BaseChatModel
    messages: list[BaseMessage]
    system_message: SystemMessage | None = None
    tool_choice: ToolChoice = None
    tools: list[Any] = field(default_factory=list)  # Each a `BaseTool`, or a provider's own tool as a dict
    response_format: Any = None
    state: Any = field(default=None, repr=False)
    runtime: Runtime[Context] = field(default_factory=Runtime, repr=False)
    model_settings: dict[str, Any] = field(default_factory=dict)
    if TYPE_CHECKING:
        system_prompt: str | None = None
    else:
        system_prompt: InitVar[str | None] = _SystemPrompt()

        def __post_init__(self, system_prompt):
            if system_prompt is not None:
                # `dataclasses.replace` passes the former text along with the message, which may be a new one
                self.system_message = self.system_message or to_system_message(system_prompt)

    def override(self, **changes: Any) -> ModelRequest[Context]:
        """A changed copy. `system_prompt=` takes plain text."""
        if "system_prompt" in changes:
            changes["system_message"] = to_system_message(changes.pop("system_prompt"))
        return replace(self, system_prompt=None, **changes)


@dataclass
class ModelResponse(Generic[Response]):
    """The reply, followed by any results that the agent gave at once."""

    result: list[BaseMessage]
    structured_response: Response | None = None


class Hooks(NamedTuple):
    """A middleware's hooks in the form that an agent runs. Each takes a `Driver`."""

    before_agent: NodeHook | None = None
    before_model: NodeHook | None = None
    after_model: NodeHook | None = None
    after_agent: NodeHook | None = None
    wrap_model_call: Wrapper | None = None
    wrap_tool_call: Wrapper | None = None
    reviews: Mapping[str, Review] = {}  # By tool name
    watched_tools: Collection[str] = ()  # It finds their calls in the model's replies, so no script may make them
    metering: Metering | None = None

    # These go inside all the wrap hooks, wherever the middleware is listed, so that a program's own hooks see every
    # tool and every result as it really is
    hide_tools: Wrapper | None = None  # Around the model call
    rewrite_tools: Wrapper | None = None  # Inside that
    read_result: Wrapper | None = None  # Around the tool call


class AgentMiddleware(Generic[State, Context, Response]):
    """Override any hook, or its async twin with an `a` in front. Either one serves both `invoke` and `ainvoke`.

    Before-hooks run first to last, and after-hooks last to first. They return a state update or `None`;
    with `{"jump_to": "end" | "model" | "tools"}` they also steer. The first middleware's wrap hook is the outermost.
    A key of `state_schema` that starts with an underscore stays out of the agent's input and output.
    """

    state_schema: type = AgentState
    tools: Sequence[ToolLike] = ()

    @property
    def name(self) -> str:
        return type(self).__name__

    def before_agent(self, state: State, runtime: Runtime[Context]) -> Update: ...

    def before_model(self, state: State, runtime: Runtime[Context]) -> Update: ...

    def after_model(self, state: State, runtime: Runtime[Context]) -> Update: ...

    def after_agent(self, state: State, runtime: Runtime[Context]) -> Update: ...

    def wrap_model_call(
        self, request: ModelRequest[Context], handler: Callable[[ModelRequest[Context]], ModelResponse[Response]]
    ) -> ModelResponse[Response] | AIMessage:
        return handler(request)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        return handler(request)

    def __hooks__(self, toolset: ToolSet) -> Hooks:
        """Ready-made middleware's hooks, for an agent with these tools. A public hook replaces the one of its name."""
        return Hooks()


def to_system_message(prompt: object) -> SystemMessage | None:
    if isinstance(prompt, str):
        return SystemMessage(prompt)
    if is_langchains(prompt) and hasattr(prompt, "content"):
        prompt = to_message(prompt)
    if not isinstance(prompt, SystemMessage | None):
        raise TypeError(f"A system prompt is text or a SystemMessage, not {type(prompt).__name__}.")
    return prompt


def require_tool(toolset: ToolSet, option: str, name: str) -> None:
    """A misspelt name would switch a safeguard off in silence."""
    if name not in toolset.by_name:
        hint = did_you_mean(name, toolset.by_name)
        raise GraphDefinitionError(f"{option} names {name!r}, which is not one of the agent's tools.{hint}")


def tool_names(option: str, tools: Sequence[str | ToolLike]) -> list[str]:
    """For an option that takes tools, or their names."""
    if isinstance(tools, str):
        raise TypeError(f"Pass {option} as a list, such as [{tools!r}].")
    return [str(getattr(each, "name", None) or getattr(each, "__name__", each)) for each in tools]


def require_positive(**options: float | None) -> None:
    for option, value in options.items():
        if value is not None and not (type(value) in (int, float) and 0 < value < math.inf):
            raise ValueError(f"{option} must be a number above 0, not {value!r}.")
