"""A raw schema as MCP servers and OpenAPI files really write it, rewritten as standard JSON Schema.

What has one meaning is translated. A keyword whose value makes no sense is left out with a warning, since one odd tool
must not end a run, and whatever serves the tool still checks its own arguments.
"""

from __future__ import annotations

import warnings
from types import UnionType

from toolbind.tools.schema import Schema, map_subschemas, resolve, subschemas_of

_TYPES = ("string", "integer", "number", "boolean", "null", "array", "object")
_OTHER_TYPE_NAMES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "tuple": "array",
    "dict": "object",
}
_BOUNDS = (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum"))
_EXCLUDE_NULL = ("$ref", "allOf", "const")

# The kind of value that each keyword takes
_KINDS: dict[type | UnionType, tuple[str, ...]] = {
    str: ("$ref", "$schema", "$id", "pattern", "format", "title", "description"),
    list: ("required", "enum", "allOf", "anyOf", "oneOf", "prefixItems"),
    dict: ("properties", "patternProperties", "$defs", "definitions"),
    dict | bool: ("additionalProperties", "not"),
    dict | bool | list: ("items",),
    str | list: ("type",),
    int | float: (
        *(keyword for pair in _BOUNDS for keyword in pair),
        *("multipleOf", "minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
    ),
}
_KIND_OF = {keyword: kind for kind, keywords in _KINDS.items() for keyword in keywords}


def standardised(root: Schema) -> Schema:
    root = {keyword: value for keyword, value in root.items() if keyword != "nullable"}  # Arguments are an object
    dialect = str(root.get("$schema", ""))
    if "draft-04" in dialect or "draft-03" in dialect:  # What sets these apart is translated below
        root["$schema"] = "http://json-schema.org/draft-07/schema#"
    has_prefix_items = not dialect or "2020" in dialect

    def visit(given: Schema) -> Schema:
        schema = dict(given)
        _translate_bounds(schema)
        _translate_required(schema)
        _drop_malformed(schema)
        _translate_types(schema)
        if has_prefix_items and isinstance(schema.get("items"), list):
            schema["prefixItems"] = schema.pop("items")
            if isinstance(schema.get("additionalItems"), dict | bool):
                schema["items"] = schema.pop("additionalItems")
        schema = map_subschemas(schema, visit)
        # What cannot be checked matches anything, and that must not count against a value
        if "oneOf" in schema and "anyOf" not in schema and _has_dangling_reference({"oneOf": schema["oneOf"]}, root):
            schema["anyOf"] = schema.pop("oneOf")
        if "not" in schema and _has_dangling_reference({"not": schema["not"]}, root):
            warn_of_unusable("not", schema.pop("not"))
        return _translate_nullable(schema)

    result = visit(root)
    components = result.get("components")
    if isinstance(components, dict) and isinstance(components.get("schemas"), dict):  # OpenAPI's place for `$defs`
        result["components"] = {**components, "schemas": visit({"$defs": components["schemas"]})["$defs"]}
    return result


def warn_of_unusable(keyword: str, value: object) -> None:
    warnings.warn(f"A tool's JSON Schema has {keyword}: {value!r:.200}, which cannot be checked.", stacklevel=2)


def _translate_bounds(schema: Schema) -> None:
    """In draft 4 and OpenAPI 3.0, `exclusiveMinimum: true` qualifies `minimum`."""
    for inclusive, exclusive in _BOUNDS:
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and inclusive in schema:
            schema[exclusive] = schema.pop(inclusive)


def _translate_required(schema: Schema) -> None:
    """In draft 3 and OpenAPI's parameters, a property says of itself that it is required."""
    if isinstance(schema.get("required"), bool):
        del schema["required"]
    properties = schema.get("properties")
    listed = schema.get("required") or []
    if not isinstance(properties, dict) or not isinstance(listed, list):
        return
    marked = [name for name, each in properties.items() if isinstance(each, dict) and each.get("required") is True]
    if marked:
        schema["required"] = [*listed, *(name for name in marked if name not in listed)]


def _drop_malformed(schema: Schema) -> None:
    for keyword, value in list(schema.items()):
        if not isinstance(value, _KIND_OF.get(keyword, object)):
            del schema[keyword]
            if value not in (None, []):  # Go and PHP write these for a field that is not set
                warn_of_unusable(keyword, value)
    if "required" in schema:
        schema["required"] = [name for name in schema["required"] if isinstance(name, str)]
    for keyword in ("properties", "patternProperties"):
        if keyword in schema:
            schema[keyword] = {name: _as_schema(value) for name, value in schema[keyword].items()}
    for keyword in ("allOf", "anyOf", "oneOf"):
        if keyword in schema:
            schema[keyword] = [_as_schema(branch) for branch in schema[keyword]]


def _as_schema(value: object) -> object:
    if isinstance(value, dict | bool):
        return value
    if isinstance(value, str):  # Such as {"city": "string"}
        return {"type": value}
    return {}


def _translate_types(schema: Schema) -> None:
    if "type" not in schema:
        return
    declared = schema["type"]
    given = [declared] if isinstance(declared, str) else declared
    lowered = ["null" if name is None else str(name).lower() for name in given]
    names = [_OTHER_TYPE_NAMES.get(name, name) for name in lowered]
    if not names or not all(name in _TYPES for name in names):
        del schema["type"]
        if declared != "any":
            warn_of_unusable("type", declared)
    elif isinstance(declared, str):
        schema["type"] = names[0]
    else:
        schema["type"] = names


def _translate_nullable(schema: Schema) -> Schema:
    if schema.pop("nullable", None) is not True:
        return schema
    if not schema.keys().isdisjoint(_EXCLUDE_NULL):
        notes: Schema = {keyword: schema.pop(keyword) for keyword in ("description", "default") if keyword in schema}
        return {"anyOf": [schema, {"type": "null"}], **notes}
    for keyword in schema.keys() & {"anyOf", "oneOf"}:  # In place, since a `$ref` may point at one of the branches
        schema[keyword] = [*schema[keyword], {"type": "null"}]
    if "type" in schema:
        types = [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
        schema["type"] = list(dict.fromkeys([*types, "null"]))
    if None not in schema.get("enum", [None]):
        schema["enum"] = [*schema["enum"], None]
    return schema


def _has_dangling_reference(schema: Schema, root: Schema) -> bool:
    return any("$ref" in each and resolve(each["$ref"], root) is None for each in subschemas_of(schema))
