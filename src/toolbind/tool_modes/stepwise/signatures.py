"""A tool in one line, which takes a third of the tokens of its JSON Schema. What has no short form stays JSON."""

from __future__ import annotations

from toolbind.util.values import JsonObject, to_json

_NOT_OF_THE_TYPE = ("description", "default", "title")  # Keys of a parameter's schema
_PLAIN_OBJECT = {"type", "properties", "required", "additionalProperties", "description", "title"}


def write_signature(function: JsonObject) -> str:
    """Such as `search(query: string, limit?: integer = 5): Search the web. limit: How many hits.`"""
    schema = function.get("parameters") or {}
    notes = [function.get("description") or ""]
    if not schema.keys() <= _PLAIN_OBJECT or schema.get("additionalProperties"):
        return _line(function["name"], [to_json(schema)], notes)

    parameters = []
    for name, parameter in (schema.get("properties") or {}).items():
        if not isinstance(parameter, dict):
            parameter = {}
        parameters.append(_write_parameter(name, parameter, name in schema.get("required", ())))
        if parameter.get("description"):
            notes.append(f"{name}: {parameter['description']}")
    return _line(function["name"], parameters, notes)


def _line(name: str, parameters: list[str], notes: list[str]) -> str:
    words = " ".join(notes).split()
    return f"{name}({', '.join(parameters)}): {' '.join(words)}".rstrip()


def _write_parameter(name: str, schema: JsonObject, is_required: bool) -> str:
    type_name = _write_type({key: value for key, value in schema.items() if key not in _NOT_OF_THE_TYPE})
    if is_required:
        return f"{name}: {type_name}"
    if schema.get("default") is None:
        return f"{name}?: {type_name}"
    return f"{name}?: {type_name} = {to_json(schema['default'])}"


def _write_type(schema: object) -> str:
    if not isinstance(schema, dict) or not schema:
        return "any"
    keys = schema.keys()
    if keys == {"type"} and isinstance(schema["type"], str):
        return schema["type"]
    if keys - {"type"} == {"enum"}:
        return " | ".join(map(to_json, schema["enum"]))
    if keys == {"anyOf"}:
        return " | ".join(map(_write_type, schema["anyOf"]))
    if keys == {"type", "items"} and schema["type"] == "array":
        return f"array<{_write_type(schema['items'])}>"
    return to_json(schema)
