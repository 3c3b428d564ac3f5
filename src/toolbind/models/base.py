"""`BaseChatModel`: a chat model's fields, and the methods that users call or override. turn.py has what it does."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar, cast, dataclass_transform, get_args, overload

from toolbind.concurrency.drivers import Driver
from toolbind.messages.chunks import AIMessageChunk
from toolbind.messages.convert import ModelInput
from toolbind.messages.types import AIMessage
from toolbind.models.backend import Backend, Options, RateLimiter, ToolModeName
from toolbind.models.custom import CustomBackend
from toolbind.models.profile_attribute import NO_OVERRIDES, ProfileAttribute, set_overrides
from toolbind.models.tool_choice import ToolChoice, read_tool_choice
from toolbind.models.turn import run_turn
from toolbind.runtime.config import Config
from toolbind.runtime.runnable import Runnable, RunnableBinding
from toolbind.tools.convert import to_schemas
from toolbind.util.fields import Fields
from toolbind.util.ignored import warn_ignored

if TYPE_CHECKING:
    from toolbind.models.structured_model import RawAndParsed

Parsed = TypeVar("Parsed")

TOOL_MODES: tuple[str, ...] = get_args(ToolModeName)


class _Chooser(Protocol):
    def model_for(self, config: Config) -> BaseChatModel | None: ...


# Type checkers make each subclass's constructor from its fields. With `field`, one can be marked as positional.
@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
class BaseChatModel(Fields, Runnable[ModelInput, AIMessage]):
    """A chat model. To write your own, define `_generate`, and if you like `_agenerate`, `_stream` or `_astream`."""

    tool_mode: ToolModeName = "auto"
    recover_tool_calls: bool | Literal["auto"] = "auto"
    react_template: str | None = None
    max_repeats: int | None = 4
    max_empty_retries: int | None = 2
    max_continuations: int = 10
    streaming: bool = False
    disable_streaming: bool | Literal["tool_calling"] = False
    name: str | None = None
    tags: list[str] | None = None
    metadata: dict[str, Any] | None = None
    callbacks: Any = None  # LangChain's handlers
    rate_limiter: RateLimiter | None = None
    if TYPE_CHECKING:
        profile: dict[str, Any] = {}
    else:
        profile = ProfileAttribute()

    __is_adopted__ = False  # Whether it stands for one of LangChain's
    __chooser__ = cast("_Chooser | None", None)  # Of another model, by the call's config
    __profile__ = NO_OVERRIDES
    __lacks_native_tools__ = False  # Once it is known, `tool_mode="auto"` prompts
    __template_drops_calls__ = False  # It describes tools, but leaves earlier calls out of the history

    def __init__(self, **fields: Any) -> None:
        overrides = None
        if "profile" not in self.__field_names__:  # A subclass may have a field of its own by that name
            overrides = fields.pop("profile", None)
        super().__init__(**fields)
        if overrides is not None:
            set_overrides(self, overrides)
        if self.tool_mode not in TOOL_MODES:
            raise ValueError(f"tool_mode must be one of {', '.join(TOOL_MODES)}, not {self.tool_mode!r}.")
        if self.recover_tool_calls not in (True, False, "auto"):
            raise ValueError(f"recover_tool_calls must be 'auto', True or False, not {self.recover_tool_calls!r}.")
        if self.max_repeats is not None and self.max_repeats < 2:
            raise ValueError("max_repeats must be at least 2, or None to allow any number of repeats.")
        if self.max_empty_retries is not None and self.max_empty_retries < 0:
            raise ValueError("max_empty_retries must be 0 or more, or None to take an empty reply for an answer.")
        if not isinstance(self.max_continuations, int) or self.max_continuations < 0:
            raise ValueError(f"max_continuations must be a whole number, 0 or more, not {self.max_continuations!r}.")
        if self.react_template is not None and self.tool_mode != "react":
            warn_ignored("react_template=", f"only tool_mode='react' uses it, and the mode is {self.tool_mode!r}")

    def __backend__(self) -> Backend:
        """What makes this model's requests. Each built-in model overrides it."""
        return CustomBackend(self)

    async def __invoke__(self, driver: Driver, input: ModelInput, config: Config, **options: object) -> AIMessage:
        model = _chosen(self, config)
        [reply] = [reply async for reply in run_turn(model, driver, input, config, options, as_chunks=False)]
        return reply

    def __stream__(
        self, driver: Driver, input: ModelInput, config: Config, **options: object
    ) -> AsyncGenerator[AIMessage, None]:
        model = _chosen(self, config)
        return run_turn(model, driver, input, config, options, as_chunks=True)

    if TYPE_CHECKING:

        def stream(self, input: ModelInput, config: Config = None, **kwargs: object) -> Iterator[AIMessageChunk]: ...

        def astream(
            self, input: ModelInput, config: Config = None, **kwargs: object
        ) -> AsyncGenerator[AIMessageChunk, None]: ...

    def bind_tools(
        self,
        tools: Sequence[object],
        *,
        tool_choice: ToolChoice = None,
        parallel_tool_calls: bool | None = None,
        strict: bool | None = None,
        **options: Any,
    ) -> Runnable[ModelInput, AIMessage]:
        """A model that shows these tools' schemas with every request. It runs nothing.

        `tool_choice` is "auto", "none", "required" (also "any" or `True`), or the name of the tool to call.
        """
        schemas = to_schemas(tools, strict)
        bound: Options = {"tools": schemas}
        choice = read_tool_choice(tool_choice, schemas)
        if choice is not None:
            bound["tool_choice"] = choice
        if parallel_tool_calls is not None:
            bound["parallel_tool_calls"] = parallel_tool_calls
        return RunnableBinding(self, {**bound, **options})

    @overload
    def with_structured_output(
        self, schema: type[Parsed], *, include_raw: Literal[False] = False, **options: object
    ) -> Runnable[ModelInput, Parsed]: ...
    @overload
    def with_structured_output(
        self, schema: type[Parsed], *, include_raw: Literal[True], **options: object
    ) -> Runnable[ModelInput, RawAndParsed[Parsed]]: ...
    @overload
    def with_structured_output(
        self, schema: Mapping[str, object] | None, *, include_raw: Literal[False] = False, **options: object
    ) -> Runnable[ModelInput, dict[str, Any]]: ...
    @overload
    def with_structured_output(
        self, schema: Mapping[str, object] | None, *, include_raw: Literal[True], **options: object
    ) -> Runnable[ModelInput, RawAndParsed[dict[str, Any]]]: ...
    @overload
    def with_structured_output(
        self, schema: object, *, include_raw: bool = False, **options: object
    ) -> Runnable[ModelInput, Any]: ...
    def with_structured_output(
        self, schema: object, *, include_raw: bool = False, **options: object
    ) -> Runnable[ModelInput, Any]:
        """A model whose replies are validated instances of `schema`."""
        from toolbind.models.structured_model import StructuredModel

        return StructuredModel(self, schema, include_raw, options)


def _chosen(model: BaseChatModel, config: Config) -> BaseChatModel:
    if model.__chooser__ is None:
        return model
    return model.__chooser__.model_for(config) or model
