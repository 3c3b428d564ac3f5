"""What `with_structured_output` returns: it asks for the schema natively or as a tool call, and always validates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic, Protocol, TypeAlias, TypedDict, TypeVar

from toolbind.concurrency.drivers import Driver
from toolbind.errors import EmptyReplyError, StructuredOutputError
from toolbind.messages.convert import ModelInput
from toolbind.messages.types import AIMessage
from toolbind.models.backend import Backend, Options
from toolbind.models.output_schema import OutputSchema
from toolbind.models.ways import ALL_WAYS, BY_CALL, Way, Ways
from toolbind.runtime.config import Config
from toolbind.runtime.runnable import Runnable
from toolbind.util.values import clone

Parsed = TypeVar("Parsed")
BoundModel: TypeAlias = Runnable[ModelInput, AIMessage]

METHODS = ("json_schema", "function_calling", "json_mode")


class RawAndParsed(TypedDict, Generic[Parsed]):
    """The output with `include_raw=True`."""

    raw: AIMessage
    parsed: Parsed | None
    parsing_error: StructuredOutputError | None


class _Bindable(Protocol):
    def __backend__(self) -> Backend: ...

    def bind(self, **kwargs: object) -> BoundModel: ...

    def bind_tools(self, tools: Sequence[object], **options: Any) -> BoundModel: ...


class StructuredModel(Runnable[ModelInput, object]):
    def __init__(self, model: _Bindable, schema: object, include_raw: bool, options: Options) -> None:
        method = options.pop("method", None)
        if method not in (None, *METHODS):
            raise ValueError(f"method must be one of {', '.join(METHODS)}, not {method!r}.")
        if schema is None and method == "json_mode":
            schema = {"type": "object"}
        self.output = OutputSchema(schema)
        self.include_raw = include_raw
        self.ways = _ways_to_ask(model, self.output, method, options)

    async def __invoke__(self, driver: Driver, input: ModelInput, config: Config, **kwargs: object) -> object:
        raw = await self._ask(driver, input, config, kwargs)
        if not self.include_raw:
            return self.output.parse_reply(raw)
        try:
            return RawAndParsed(raw=raw, parsed=self.output.parse_reply(raw), parsing_error=None)
        except StructuredOutputError as error:
            return RawAndParsed(raw=raw, parsed=None, parsing_error=error)

    async def _ask(self, driver: Driver, input: ModelInput, config: Config, options: Options) -> AIMessage:
        try:
            _, raw = await self.ways.ask(lambda model: driver.invoke(model, input, config, **options))
        except EmptyReplyError as empty:
            last_reply: AIMessage = empty.reply
            return last_reply  # Parsing it gives the error that callers expect, and `include_raw` holds
        return raw


def schema_options(output: OutputSchema, strict: bool | None) -> Options:
    """What to bind so that the provider holds the answer to the schema."""
    options: Options = {"response_schema": output.json_schema}
    if strict is False:
        options["response_strict"] = False
    return options


def _ways_to_ask(model: _Bindable, output: OutputSchema, method: str | None, options: Options) -> Ways[BoundModel]:
    strict = options.pop("strict", None)
    tools = options.pop("tools", None)
    support = model.__backend__().schema_support()

    def bind(way: Way) -> BoundModel:
        if way != "native":
            choice = output.name if way == "forced_call" else "auto"
            strictness = {} if strict is None else {"strict": strict}
            return model.bind_tools([output.as_tool], tool_choice=choice, **strictness, **options)
        if support and method == "json_mode":
            json_mode = clone(support.json_mode) or schema_options(output, None)
            return model.bind(**json_mode, **options)
        with_tools = model.bind_tools(tools, strict=strict) if tools else model
        return with_tools.bind(**schema_options(output, strict), **options)

    if support and method in ("json_mode", "json_schema"):
        return Ways(["native"], bind)
    if support and method is None and support.alone and support.takes(output.json_schema):
        return Ways(ALL_WAYS, bind)
    return Ways(BY_CALL, bind)
