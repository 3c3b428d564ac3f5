"""A reply is held to its whole schema. So a rule that a provider cannot take as a keyword is told in words."""

from __future__ import annotations

from toolbind.tools.schema import Schema
from toolbind.transport.framing import compact

# The keywords that narrow what a value may be, beyond its type
BOUNDS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "pattern", "format", "contentEncoding", "contentMediaType"),
    *("minItems", "maxItems", "uniqueItems", "contains", "minContains", "maxContains"),
    *("minProperties", "maxProperties", "patternProperties", "propertyNames", "dependentRequired", "dependentSchemas"),
    *("allOf", "not", "if", "then", "else"),
)


def with_lost_bounds(reduced: Schema, original: Schema) -> Schema:
    """`reduced`, with the bounds that only `original` has in its description."""
    return with_bounds_told(reduced, {key: value for key, value in original.items() if key not in reduced})


def with_bounds_told(node: Schema, keywords: Schema) -> Schema:
    """The node, with the bounds among `keywords` in its description: "Stars. (minimum: 1, maximum: 5)"."""
    rules = [f"{key}: {_as_text(keywords[key])}" for key in BOUNDS if key in keywords]
    if not rules:
        return node
    description = f"{node.get('description') or ''} ({', '.join(rules)})"
    return {**node, "description": description.lstrip()}


def _as_text(value: object) -> str:
    """A pattern in quotes would have its backslashes doubled."""
    if isinstance(value, str):
        return value
    return compact(value)
