"""The contract between the turn loop and a model.

Users subclass models and give their helpers any name, so a model's class holds only fields. The code that makes its
requests is a `Backend`, which the model's `__backend__` creates for each turn. A backend therefore remembers nothing:
what should outlast a turn is kept on the model, under a dunder name, and so follows it into copies and pickles.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Mapping
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from toolbind.concurrency.drivers import Driver
from toolbind.errors import ToolsUnsupportedError
from toolbind.messages.types import AIMessage, BaseMessage
from toolbind.tool_modes.turn import Server, Turn
from toolbind.tools.schema import Schema

ToolModeName: TypeAlias = Literal["auto", "native", "prompted", "stepwise", "react"]
Options: TypeAlias = dict[str, Any]  # What the caller bound or passed, most of which goes to the server as it is

# A reply as it arrives: answer text as `str`, other fragments as `AIMessageChunk`, and last one whole `AIMessage`
Part: TypeAlias = str | AIMessage
Parts: TypeAlias = AsyncGenerator[Part, None]


class SchemaSupport(NamedTuple):
    """When a server holds its answer to the option `response_schema`."""

    alone: bool
    with_tools: bool  # The model stays free to call them
    json_mode: Mapping[str, object] | None  # The options that ask for any JSON object, if there are such
    takes: Callable[[Schema], bool]  # Whether the server can hold an answer to this schema


class StartAgain(ToolsUnsupportedError):
    """The head of a response has shown what the server is, and the turn should have begun otherwise for that server."""


class Backend(ABC):
    reads_replies = True  # Whether native replies are repaired, and searched for calls that are written as text
    apis: tuple[str, ...] = ("custom",)  # What `profile["api"]` can be
    output_limit = "max_tokens"  # What to raise when a reply is cut off

    @property
    def model_name(self) -> str:
        """The name that a hosted model is asked for by."""
        return ""

    @property
    def url(self) -> str:
        """Where a hosted model is asked."""
        return ""

    @abstractmethod
    def request(self, driver: Driver, messages: list[BaseMessage], options: Options, stream: bool) -> Parts:
        """Make one request, and record it as an `Exchange` if `observed()`.

        `options` may hold `tools` (a `ToolSchemas`), `tool_choice`, `parallel_tool_calls`, `stop`, `max_tokens`,
        `temperature`, what `Server` announces, and anything that the caller bound. The final message is raw: its
        calls come from `parse_calls`, and `response_metadata["finish_reason"]` is "length" if it was cut off.
        """

    @abstractmethod
    async def describe_server(self, driver: Driver) -> Server:
        """What the other end can do. Not asked for plain native calling."""

    def describe_model(self) -> dict[str, object]:
        """What `model.profile` shows, given the user's overrides."""
        return {"api": self.apis[0], "refused_options": []}

    async def check_tool_support(self, driver: Driver, turn: Turn) -> None:  # noqa: B027
        """Runs before the tool mode is chosen, for a backend that can tell without a refusal that tools will fail."""

    def schema_support(self) -> SchemaSupport | None:
        """`None` if structured output is always asked for as a tool call."""
        return None

    def may_mean_empty(self, reply: AIMessage, in_agent: bool) -> bool:
        """Whether a reply with no answer and no call may be just what a program wrote, so that it must stand."""
        return False

    def make_room(self, cut_reply: AIMessage) -> bool:
        """For a reply that reached a limit which the user did not set: whether the next one may now be longer."""
        return False

    def replaced_generate(self, driver: Driver) -> Callable[..., object] | None:
        """A user's function that has taken the place of a built-in model's `_generate`."""
        return None


class RateLimiter(Protocol):
    """Such as LangChain's. An async run awaits its `aacquire`, if it has one."""

    def acquire(self, *, blocking: bool = True) -> object: ...


class ChatModel(Protocol):
    """`BaseChatModel`, as the turn loop sees it."""

    tool_mode: ToolModeName
    recover_tool_calls: bool | Literal["auto"]
    react_template: str | None
    max_repeats: int | None
    max_empty_retries: int | None
    max_continuations: int
    streaming: bool
    disable_streaming: bool | Literal["tool_calling"]
    tags: list[str] | None
    metadata: dict[str, Any] | None
    callbacks: Any
    rate_limiter: RateLimiter | None
    __is_adopted__: bool
    __lacks_native_tools__: bool
    __template_drops_calls__: bool
    __profile__: Mapping[str, object]

    def __backend__(self) -> Backend: ...

    def get_name(self) -> str: ...
