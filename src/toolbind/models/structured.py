"""An agent's `response_format`: the two strategies, and what an agent must know of its model to choose between them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Any, Generic, TypeVar, Union, get_args, get_origin

from toolbind.models.backend import Options
from toolbind.models.base import BaseChatModel
from toolbind.models.output_schema import OutputSchema
from toolbind.models.structured_model import schema_options
from toolbind.runtime.runnable import unbound

T = TypeVar("T")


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


def output_schemas(schema: object) -> list[OutputSchema]:
    """One for each alternative of the schema, provided that their names tell them apart."""
    schemas = [OutputSchema(alternative) for alternative in _alternatives(schema)]
    names = {each.name for each in schemas}
    if len(names) < len(schemas):
        return [OutputSchema(schema)]
    return schemas


def _alternatives(schema: object) -> list[object]:
    """The members of a union, or of a JSON Schema that is only a `oneOf` of titled ones."""
    if get_origin(schema) in (Union, UnionType):
        return [member for member in get_args(schema) if member is not NoneType]
    if isinstance(schema, Mapping) and list(schema) == ["oneOf"] and all("title" in each for each in schema["oneOf"]):
        return list(schema["oneOf"])
    return [schema]


def has_native_output(model: object, output: OutputSchema) -> bool:
    """Whether the provider holds answers to the schema while the model stays free to call tools."""
    model = unbound(model)
    if not isinstance(model, BaseChatModel) or model.tool_mode not in ("auto", "native"):
        return False
    support = model.__backend__().schema_support()
    return support is not None and support.with_tools and support.takes(output.json_schema)


def native_options(model: object, output: OutputSchema, strict: bool | None) -> Options:
    """What to bind so that the provider holds the answer to the schema. Only a provider's model takes `strict`."""
    model = unbound(model)
    if isinstance(model, BaseChatModel) and model.__backend__().schema_support():
        return schema_options(output, strict)
    return schema_options(output, None)
