"""A state's schema as JSON Schema."""

from __future__ import annotations

from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from toolbind.engine.state import Shape
from toolbind.util.values import JsonObject


def schema_of(shape: Shape) -> JsonObject:
    """Key by key, so that a type with no JSON Schema costs only its own."""
    definitions: JsonObject = {}
    properties = {}
    for key in shape.keys:
        if shape.is_root or not key.startswith("_"):
            properties[key] = _schema_of_hint(shape.hints[key])
            definitions.update(properties[key].pop("$defs", {}))
    schema = next(iter(properties.values())) if shape.is_root else {"type": "object", "properties": properties}
    return {**schema, "$defs": definitions} if definitions else schema


def _schema_of_hint(hint: Any) -> JsonObject:
    try:
        return TypeAdapter(hint).json_schema()
    except (PydanticUserError, TypeError):
        return {}
