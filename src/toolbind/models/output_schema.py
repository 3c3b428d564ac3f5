"""`OutputSchema`: the shape that an answer must have, as providers take it, and the check of a reply against it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, get_origin

from toolbind.errors import StructuredOutputError, ToolArgumentsError
from toolbind.messages.types import AIMessage, all_calls
from toolbind.replies.emptiness import final_text
from toolbind.replies.repair import read_json
from toolbind.tools.coerce import fit_arguments
from toolbind.tools.dialects import standardised
from toolbind.tools.schema import Schema, describe, resolve, tidy, without_other_names
from toolbind.tools.unions import may_lose_keys, validate_losing_nothing
from toolbind.util.values import clone, to_json

if TYPE_CHECKING:
    from pydantic import TypeAdapter

_FENCED = re.compile(r"```(?:json)?[ \t]*\n(.*)\n[ \t]*```", re.DOTALL | re.IGNORECASE)
_CUT_SHORT = ("content_filter", "error", "incomplete")
_MAX_FAULTS_SHOWN = 10


class OutputSchema:
    """One schema: a pydantic model, a `TypedDict`, a dataclass, another type, or JSON Schema.

    Providers take only an object at the root. Any other schema is wrapped as the property "value" of one.
    """

    def __init__(self, schema: object) -> None:
        self.schema = schema
        self._adapter: TypeAdapter[object] | None = None
        if isinstance(schema, Mapping):
            described = standardised(_find_json_schema(schema))
        else:
            self._adapter, described = _describe_type(schema)
        root = resolve(described.get("$ref", "#"), described) or described
        self.name: str = root.get("title") or "Response"
        self.description: str = root.get("description", "")

        if self._adapter:
            described = tidy(described)
        self._accepted = {key: value for key, value in described.items() if key not in ("title", "description")}
        self._is_wrapped = not _is_object(self._accepted)
        if self._is_wrapped:
            self._accepted = _wrap(self._accepted)
        self._body = without_other_names(self._accepted)

        self.json_schema: Schema = {"title": self.name, **self._body}
        if self.description:
            self.json_schema["description"] = self.description
        function = {"name": self.name, "description": self.description, "parameters": self._body}
        self.as_tool: Schema = {"type": "function", "function": function}

    def parse_reply(self, message: AIMessage) -> object:
        """The value in a reply, whether the model gave it as a call or as JSON text."""
        calls = [call for call in all_calls(message) if call["name"] == self.name]
        if not calls:
            return self.parse(self._arguments_in_text(message))
        first, *others = calls
        if any(call["args"] != first["args"] for call in others):
            raise self._error(f"it holds {len(calls)} different answers, and one was wanted")
        if "error" in first:
            raise self._error(str(first.get("error")))
        return self.parse(first["args"])

    def parse(self, args: dict[str, Any]) -> object:
        """The validated value: an instance for a class, and a dict for a `TypedDict` or JSON Schema."""
        try:
            fitted, _ = fit_arguments(args, self._accepted)
        except ToolArgumentsError as error:
            raise self._error(str(error)) from None
        # The adapter knows nothing of the wrapper, so JSON Schema reports a missing "value"
        if self._adapter is None or (self._is_wrapped and "value" not in fitted):
            faults = [(fault.absolute_path, fault.message) for fault in self._validator.iter_errors(fitted)]
            if not faults:
                return self._unwrap(fitted)
        else:
            from pydantic import ValidationError

            try:
                validate = partial(self._adapter.validate_json, to_json(self._unwrap(fitted)))
                return validate_losing_nothing(validate) if may_lose_keys(self._body) else validate()
            except ValidationError as error:
                faults = [(fault["loc"], fault["msg"]) for fault in error.errors()]
        raise self._error("; ".join(_describe_fault(path, what) for path, what in faults[:_MAX_FAULTS_SHOWN]))

    def _arguments_in_text(self, message: AIMessage) -> dict[str, Any]:
        self._check_is_whole(message)
        text = _without_thoughts((final_text(message) or str(message.text)).strip())
        fenced = _FENCED.fullmatch(text)
        try:
            value = read_json(fenced[1] if fenced else text)
        except ValueError:
            raise self._error(f"it is not JSON: {text!r:.200}") from None
        has_wrapper = isinstance(value, dict) and list(value) == ["value"]
        if self._is_wrapped and not has_wrapper:
            return {"value": value}
        if not isinstance(value, dict):
            raise self._error(f"it is not a JSON object: {text!r:.200}")
        return value

    def _check_is_whole(self, message: AIMessage) -> None:
        refusal = message.additional_kwargs.get("refusal")
        if refusal:
            raise StructuredOutputError(f"The model refused to give {self.name}: {refusal!r:.500}")
        finish = message.response_metadata.get("finish_reason")
        if finish == "length":
            raise self._error("it was cut off (length); raise max_tokens")
        if finish == "paused":
            raise self._error("it is still paused; raise max_continuations")
        if finish in _CUT_SHORT:
            raise self._error(f"it was cut off ({finish})")

    def _unwrap(self, arguments: Mapping[str, object]) -> object:
        if self._is_wrapped:
            return arguments["value"]
        return arguments

    @cached_property
    def _validator(self) -> Any:
        from toolbind.tools.validator import validator_for  # Importing jsonschema is slow

        return validator_for(self._body)

    def _error(self, reason: str) -> StructuredOutputError:
        return StructuredOutputError(f"The reply does not fit {self.name}: {reason[:2000].rstrip('.')}.")


def _describe_type(schema: object) -> tuple[TypeAdapter[object], Schema]:
    from pydantic import PydanticUserError

    message = f"{schema!r:.100} is not a schema. Give a pydantic model, a TypedDict, a dataclass or a JSON Schema dict."
    if not (isinstance(schema, type) or get_origin(schema)):
        raise TypeError(message)
    try:
        return describe(schema)
    except (PydanticUserError, TypeError) as error:
        raise TypeError(message) from error


def _find_json_schema(given: Mapping[str, Any]) -> Schema:
    """Plain JSON Schema, or one inside a tool's definition or a `response_format`."""
    outer: Schema = clone(dict(given.get("function") or given.get("json_schema") or given))
    for key in ("parameters", "input_schema", "schema"):
        if "name" in outer and key in outer:
            inner = {**outer[key], "title": outer["name"]}
            if "description" in outer:
                inner["description"] = outer["description"]
            return inner
    return outer


def _is_object(schema: Schema) -> bool:
    if "type" in schema:
        return bool(schema["type"] == "object")
    return "properties" in schema


def _wrap(body: Schema) -> Schema:
    """What references point to stays at the root."""
    definitions: Schema = {key: body.pop(key) for key in ("$defs", "definitions", "$schema") if key in body}
    return {"type": "object", "properties": {"value": body}, "required": ["value"], **definitions}


def _without_thoughts(text: str) -> str:
    if "</think>" in text and not text.startswith(("{", "[", '"', "`")):
        return text.partition("</think>")[2].strip()
    return text


def _describe_fault(path: Iterable[object], what: str) -> str:
    where = ".".join(map(str, path))
    return f"{where}: {what}".lstrip(": ")
