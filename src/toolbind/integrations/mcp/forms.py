"""The schema of a form that a server asks to have filled in, cut down to what is checked here.

The protocol's forms are flat. Whatever else a schema says is left to the server, above all a `pattern`: matching a
badly written one can take hours.
"""

from __future__ import annotations

import sys

from toolbind.tools.schema import Schema, resolve
from toolbind.util.values import JsonObject

_DESCRIBING = ("title", "description", "default", "enumNames")
_LIMITS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength")
_KEPT = ("type", "enum", "const", "minItems", "maxItems", "uniqueItems", *_LIMITS, *_DESCRIBING)
_MAX_DEPTH = 4  # A field, its alternatives, their items, and their alternatives
_MAX_REFERENCES = 200  # They may go round in a circle, or multiply at each step

_NOT_JSON = {
    "description": "NaN, infinity or half of a surrogate pair",
    "anyOf": [
        {"type": "number", "minimum": sys.float_info.max},  # NaN fails no comparison, so it fits too
        {"type": "number", "maximum": -sys.float_info.max},
        {"type": "string", "pattern": r"[\ud800-\udfff]"},
    ],
}
_TEXT = {"type": "string", "not": _NOT_JSON}
# All that the protocol can carry. The SDK would refuse anything else, but only once the answer is used up
ANY_CONTENT: Schema = {
    "propertyNames": _TEXT,
    "additionalProperties": {
        "type": ["string", "number", "boolean", "array", "null"],
        "items": _TEXT,
        "maxItems": 1000,
        "not": _NOT_JSON,
    },
}


def form_of(request: JsonObject) -> Schema:
    """It has `properties` and `required`, and no reference."""
    return _FormReader(request["requested_schema"]).read()


class _FormReader:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self._references_left = _MAX_REFERENCES

    def read(self) -> Schema:
        form = self._resolved(self._root)
        required = form.get("required", [])
        given = {**form.get("properties", {})}
        for name in required:
            given.setdefault(name, {})
        fields = {name: self._field(field, depth=1) for name, field in given.items()}
        return {"type": "object", "properties": fields, "required": required}

    def _field(self, given: object, depth: int) -> Schema:
        if not isinstance(given, dict) or depth > _MAX_DEPTH:
            return {}
        schema = self._resolved(given)
        field = {keyword: value for keyword, value in schema.items() if keyword in _KEPT}
        if "items" in schema:
            field["items"] = self._field(schema["items"], depth + 1)
        # Never as "oneOf", since alternatives that differed by their patterns now overlap
        alternatives = schema.get("anyOf") or schema.get("oneOf")
        if alternatives:
            field["anyOf"] = [self._field(each, depth + 1) for each in alternatives]
        return field

    def _resolved(self, schema: Schema) -> Schema:
        """With what it refers to in place, and without any keyword that is malformed."""
        from toolbind.integrations.mcp.listing import without_faults  # Every command imports this module

        while isinstance(schema.get("$ref"), str) and self._references_left:
            self._references_left -= 1
            siblings = {keyword: value for keyword, value in schema.items() if keyword != "$ref"}
            target = resolve(schema["$ref"], self._root) or {}
            schema = target | siblings
        return without_faults(schema, faults=set(), is_old_draft=False)
