"""JSON Schema for the strict modes of OpenAI and Anthropic, in which the server holds the model to the schema.

A keyword that only narrows a value moves to its description, and replies are still validated against the original.
But every object must be closed and every value typed. A schema that would lose its meaning that way has no strict form.
"""

from __future__ import annotations

import re
from functools import partial

from toolbind.models.protocols.bounds import with_lost_bounds
from toolbind.models.protocols.schemas import COMMON_FORMATS, REFUSED_AT_ROOT, as_object, inlined, simplified, without
from toolbind.tools.schema import Schema, map_subschemas

_REFUSED_BY_BOTH = (
    *("minLength", "maxLength", "contentEncoding", "contentMediaType", "uniqueItems", "contains"),
    *("patternProperties", "propertyNames", "minProperties", "maxProperties", "dependentRequired", "dependentSchemas"),
    *("not", "if", "then", "else", "$schema", "default", "discriminator", "examples", "nullable"),
)
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems")
_LOOKAROUND = r"\(\?<?[=!]"


class _NoStrictForm(Exception):
    pass


def strict_for_openai(schema: Schema) -> Schema | None:
    """Closed objects with every property required, so optional ones become nullable. `None` if that loses meaning."""
    return _strict(schema, _REFUSED_BY_BOTH, require_all=True)


def strict_for_anthropic(schema: Schema) -> Schema | None:
    """Closed objects with no bounds and no recursion. `None` if that loses meaning."""
    schema = inlined(as_object(schema))
    if "$defs" in schema or "definitions" in schema:
        return None
    return _strict(schema, _REFUSED_BY_BOTH + _BOUNDS, require_all=False)


def _strict(schema: Schema, refused: tuple[str, ...], require_all: bool) -> Schema | None:
    schema = inlined(as_object(schema))
    if schema["type"] != "object" or not schema.keys().isdisjoint(REFUSED_AT_ROOT):
        return None
    try:
        return _strict_node(schema, refused, require_all)
    except _NoStrictForm:
        return None


def _strict_node(node: Schema, refused: tuple[str, ...], require_all: bool) -> Schema:
    if "$ref" in node:
        return {"$ref": node["$ref"]}
    original = simplified(node)
    node = without(original, *refused)
    if node.get("format") not in COMMON_FORMATS:
        node.pop("format", None)
    if re.search(_LOOKAROUND, node.get("pattern", "")):
        del node["pattern"]
    if not _has_strict_form(node):
        raise _NoStrictForm
    node = with_lost_bounds(node, original)
    node = map_subschemas(node, partial(_strict_node, refused=refused, require_all=require_all))
    if "properties" not in node:
        return node
    if require_all:
        node = _with_all_required(node)
    return {**node, "additionalProperties": False}


def _has_strict_form(node: Schema) -> bool:
    types = node.get("type", ())
    if "object" in types and "properties" not in node:
        return False
    if "properties" in node and node.get("additionalProperties"):
        return False
    if "array" in types and not node.get("items"):
        return False
    if "allOf" in node or "prefixItems" in node:
        return False
    return "type" in node or "anyOf" in node or "enum" in node


def _with_all_required(node: Schema) -> Schema:
    required = node.get("required")
    if not isinstance(required, list):  # Draft 3 has `required: true` on the property itself
        required = []
    properties = {}
    for name, subschema in node["properties"].items():
        if name not in required:
            subschema = _nullable(subschema)
        properties[name] = subschema
    return {**node, "properties": properties, "required": list(properties)}


def _nullable(node: Schema | bool) -> Schema:
    if not isinstance(node, dict):
        raise _NoStrictForm
    branches = node.get("anyOf") or [without(node, "description")]
    if any(isinstance(branch, dict) and "null" in branch.get("type", ()) for branch in branches):
        return node
    nullable: Schema = {"anyOf": [*branches, {"type": "null"}]}
    if "description" in node:
        nullable["description"] = node["description"]
    return nullable
