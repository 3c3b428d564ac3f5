"""Replies that fit a schema: asked for natively, by a constraint or as a tool call, and always validated."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import UnionType
from typing import Any, Generic, TypeVar, Union, get_args, get_origin

from toolbind.concurrency.drivers import Driver
from toolbind.errors import ModelError, StructuredOutputError, ToolArgumentsError
from toolbind.messages.types import AIMessage, all_calls
from toolbind.replies.repair import read_json
from toolbind.runtime.config import Config
from toolbind.runtime.runnable import Runnable, RunnableBinding
from toolbind.tools.coerce import fit_arguments
from toolbind.tools.schema import Schema, describe, resolve, tidy, validator_for
from toolbind.util.values import clone, to_json

T = TypeVar("T")

METHODS = ("json_schema", "function_calling", "json_mode")
_FENCED = re.compile(r"```(?:json)?[ \t]*\n(.*)\n[ \t]*```", re.DOTALL | re.IGNORECASE)
_CUT_SHORT = ("length", "content_filter", "error", "incomplete")
_REFUSALS = re.compile("(?i)response.?format|json.?schema|output.(config|format)|text.format|too complex|tool.choice")


@dataclass
class ToolStrategy(Generic[T]):
    """For `response_format=`: the model gives its answer as a tool call. `schema` may be a union."""

    schema: type[T] | Any
    tool_message_content: str | None = None
    handle_errors: bool | str | type[Exception] | tuple[type[Exception], ...] | Callable[[Exception], str] = True


@dataclass
class ProviderStrategy(Generic[T]):
    """For `response_format=`: the provider itself holds the answer to the schema."""

    schema: type[T] | Any
    strict: bool | None = None


class OutputSchema:
    """One schema: a pydantic model, a `TypedDict`, a dataclass, another type, or JSON Schema."""

    def __init__(self, schema: Any) -> None:
        self.schema = schema
        self._adapter: Any
        self._adapter, described = (None, _given_schema(schema)) if isinstance(schema, Mapping) else _described(schema)
        root = resolve(described.get("$ref", "#"), described) or described
        self.name: str = root.get("title") or "Response"
        self.description: str = root.get("description", "")
        body = tidy(described) if self._adapter else described
        body = {key: value for key, value in body.items() if key not in ("title", "description")}
        # Providers take only an object at the root
        self._is_wrapped = body.get("type", "object" if "properties" in body else None) != "object"
        self._body = _wrapped(body) if self._is_wrapped else body
        self.json_schema: Schema = {"title": self.name, **self._body}
        if self.description:
            self.json_schema["description"] = self.description
        function = {"name": self.name, "description": self.description, "parameters": self._body}
        self.as_tool: dict[str, Any] = {"type": "function", "function": function}

    def parse(self, args: dict[str, Any]) -> Any:
        """The validated value: an instance for a class, and a dict for a `TypedDict` or JSON Schema."""
        try:
            fitted, _ = fit_arguments(args, self._body)
        except ToolArgumentsError as error:
            raise self._misfit(str(error)) from None
        if self._adapter is None or (self._is_wrapped and "value" not in fitted):
            faults = [(fault.absolute_path, fault.message) for fault in self._validator.iter_errors(fitted)]
            if not faults:
                return fitted["value"] if self._is_wrapped else fitted
        else:
            from pydantic import ValidationError

            try:
                return self._adapter.validate_json(to_json(fitted["value"] if self._is_wrapped else fitted))
            except ValidationError as error:
                faults = [(fault["loc"], fault["msg"]) for fault in error.errors()]
        raise self._misfit("; ".join(f"{'.'.join(map(str, at))}: {what}".lstrip(": ") for at, what in faults[:10]))

    def parse_reply(self, message: AIMessage) -> Any:
        """The value in a reply, whether the model gave it as a call or as JSON text."""
        calls = [call for call in all_calls(message) if call["name"] == self.name]
        if len(calls) > 1 and any(call["args"] != calls[0]["args"] for call in calls):
            raise self._misfit(f"it holds {len(calls)} different answers, and one was wanted")
        if calls and "error" in calls[0]:
            raise self._misfit(str(calls[0].get("error")))
        return self.parse(calls[0]["args"] if calls else self._read_text(message))  # type: ignore[arg-type]

    def _read_text(self, message: AIMessage) -> dict[str, Any]:
        if refusal := message.additional_kwargs.get("refusal"):
            raise StructuredOutputError(f"The model refused to give {self.name}: {refusal!r:.500}")
        if (finish := message.response_metadata.get("finish_reason")) in _CUT_SHORT:
            raise self._misfit(f"it was cut off ({finish}){'; raise max_tokens' if finish == 'length' else ''}")
        text = str(message.text).strip()
        if "</think>" in text and not text.startswith(("{", "[", '"', "`")):
            text = text.partition("</think>")[2].strip()
        try:
            value = read_json(fenced[1] if (fenced := _FENCED.fullmatch(text)) else text)
        except ValueError:
            raise self._misfit(f"it is not JSON: {text!r:.200}") from None
        if self._is_wrapped and not (isinstance(value, dict) and list(value) == ["value"]):
            return {"value": value}
        if not isinstance(value, dict):
            raise self._misfit(f"it is not a JSON object: {text!r:.200}")
        return value

    @cached_property
    def _validator(self) -> Any:
        return validator_for(self._body)

    def _misfit(self, reason: str) -> StructuredOutputError:
        return StructuredOutputError(f"The reply does not fit {self.name}: {reason[:2000].rstrip('.')}.")


def _described(schema: Any) -> tuple[Any, Schema]:
    from pydantic import PydanticUserError

    try:
        if not (isinstance(schema, type) or get_origin(schema)):
            raise TypeError
        return describe(schema)
    except (PydanticUserError, TypeError) as error:
        raise TypeError(
            f"{schema!r:.100} is not a schema. Give a pydantic model, a TypedDict, a dataclass or a JSON Schema dict."
        ) from error


def _given_schema(given: Mapping[str, Any]) -> Schema:
    """Plain JSON Schema, or one inside a tool's definition or a `response_format`."""
    outer = clone(dict(given.get("function") or given.get("json_schema") or given))
    for key in ("parameters", "input_schema", "schema"):
        if "name" in outer and key in outer:
            return {**outer[key], "title": outer["name"], **{k: outer[k] for k in outer.keys() & {"description"}}}
    return outer  # type: ignore[no-any-return]


def _wrapped(body: Schema) -> Schema:
    definitions: Schema = {key: body.pop(key) for key in ("$defs", "definitions", "$schema") if key in body}
    return {"type": "object", "properties": {"value": body}, "required": ["value"], **definitions}


def output_schemas(schema: Any) -> list[OutputSchema]:
    """One for each member of a union, or of a JSON Schema that is only a `oneOf` of titled ones."""
    members = [schema]
    if get_origin(schema) in (Union, UnionType):
        members = [member for member in get_args(schema) if member is not type(None)]
    elif isinstance(schema, Mapping) and list(schema) == ["oneOf"] and all("title" in s for s in schema["oneOf"]):
        members = schema["oneOf"]
    schemas = [OutputSchema(member) for member in members]
    return schemas if len({each.name for each in schemas}) == len(schemas) else [OutputSchema(schema)]


def has_native_output(model: Any) -> bool:
    """Whether the provider holds answers to a `response_schema` while the model stays free to call tools."""
    model = _unbound(model)
    return getattr(model, "_native_output", False) and model.tool_mode in ("auto", "native")


def native_options(model: Any, output: OutputSchema, strict: bool | None) -> dict[str, Any]:
    """What to bind so that the provider holds the answer to the schema."""
    is_loose = strict is False and hasattr(_unbound(model), "_native_output")
    return {"response_schema": output.json_schema, **({"response_strict": False} if is_loose else {})}


def refuses_method(error: ModelError) -> bool:
    """Whether the server rejected an output schema or a forced tool, so that a weaker way of asking may work."""
    return error.status in (400, 422) and _REFUSALS.search(str(error)) is not None


def _unbound(model: Any) -> Any:
    while isinstance(model, RunnableBinding):
        model = model.bound
    return model


def structured_model(
    model: Any, schema: Any, *, include_raw: bool = False, method: str | None = None, **options: Any
) -> Runnable[Any, Any]:
    if method not in (None, *METHODS):
        raise ValueError(f"method must be one of {', '.join(METHODS)}, not {method!r}.")
    if schema is None and method == "json_mode":
        schema = {"type": "object"}
    return _Structured(model, OutputSchema(schema), include_raw, method, options)


class _Structured(Runnable[Any, Any]):
    """Tries the ways of asking from the strongest down, and keeps to the first that the server takes."""

    def __init__(
        self, model: Any, output: OutputSchema, include_raw: bool, method: str | None, options: dict[str, Any]
    ) -> None:
        self.output, self.include_raw = output, include_raw
        strict, tools = options.pop("strict", None), options.pop("tools", None)
        core = _unbound(model)
        is_http = hasattr(core, "_native_output")
        self.ways: list[Runnable[Any, Any]] = []
        if is_http and method == "json_mode":
            self.ways.append(model.bind(**core._json_mode(output.json_schema), **options))
        elif is_http and (method == "json_schema" or (method is None and core._constrains_output)):
            native = native_options(model, output, strict)
            self.ways.append((model.bind_tools(tools, strict=strict) if tools else model).bind(**native, **options))
        if method is None or not self.ways:
            strictness = {} if strict is None else {"strict": strict}
            for choice in (output.name, "auto"):
                self.ways.append(model.bind_tools([output.as_tool], tool_choice=choice, **strictness, **options))

    async def __invoke__(self, driver: Driver, input: Any, config: Config, **kwargs: Any) -> Any:
        raw = await self._ask(driver, input, config, kwargs)
        if not self.include_raw:
            return self.output.parse_reply(raw)
        try:
            return {"raw": raw, "parsed": self.output.parse_reply(raw), "parsing_error": None}
        except StructuredOutputError as error:
            return {"raw": raw, "parsed": None, "parsing_error": error}

    async def _ask(self, driver: Driver, input: Any, config: Config, kwargs: dict[str, Any]) -> Any:
        ways = self.ways
        while True:
            try:
                raw = await driver.invoke(ways[0], input, config, **kwargs)
            except ModelError as error:
                if len(ways) == 1 or not refuses_method(error):
                    raise
                ways = ways[1:]
            else:
                self.ways = ways
                return raw
