"""Fits a model's arguments to a schema's types where there is exactly one reading, and refuses any guess.

Repaired: a value written as a string ("3", "true", "[1, 2]") where the schema takes no string, 3.0 where it takes
only integers, and null for an optional parameter that takes no null. Refused: unknown keys and values of the wrong
JSON type. Other valid arguments come back untouched. The remaining constraints (required, bounds, enums) are left to
the validator that runs next.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from toolbind.errors import ToolArgumentsError, did_you_mean
from toolbind.tools.schema import Schema, resolve
from toolbind.util.values import strict_json, to_json

MAX_DEPTH = 64

_SCALAR_TYPES: dict[type, str] = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_JSON_TYPES = {**_SCALAR_TYPES, list: "array", dict: "object"}
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}
_OPEN_KEYWORDS = ("additionalProperties", "unevaluatedProperties", "allOf", "anyOf", "oneOf", "$ref", "if")
_Fit = tuple[Any, list[str]]


def fit_arguments(
    args: dict[str, Any], schema: Schema, parse: Callable[[str], Any] = strict_json
) -> tuple[dict[str, Any], list[str]]:
    """The arguments, and a note for each repair. `parse` reads a stringified value. Raises `ToolArgumentsError`."""
    if type(args) is dict and _are_plain_and_right(args, schema):
        return args, []
    return _Fitter(schema, parse).fit(args, schema, "", 0)


def _are_plain_and_right(args: dict[str, Any], schema: Schema) -> bool:
    """The usual case, at a fraction of the cost."""
    try:
        for key, value in args.items():
            if schema["properties"][key]["type"] != _SCALAR_TYPES[type(value)]:
                return False
    except (KeyError, TypeError):
        return False
    return True


class _Fitter:
    def __init__(self, root: Schema, parse: Callable[[str], Any]) -> None:
        self.root = root
        self.parse = parse
        self.tried: dict[tuple[int, int], tuple[Any, _Fit | ToolArgumentsError]] = {}

    def fit(self, value: Any, schema: Any, path: str, depth: int) -> _Fit:
        kind = _JSON_TYPES.get(type(value))
        if kind is None or not isinstance(schema, dict):  # A program passed a real Python value
            return value, []
        if depth > MAX_DEPTH:
            raise ToolArgumentsError(f"{path[:80]}: nested more than {MAX_DEPTH} levels deep")
        if "type" not in schema:
            if "$ref" in schema:
                return self.fit(value, resolve(schema["$ref"], self.root), path, depth + 1)
            if len(schema.get("allOf", ())) == 1 and "properties" not in schema:
                return self.fit(value, schema["allOf"][0], path, depth + 1)
            if branches := schema.get("anyOf") or schema.get("oneOf"):
                return self.fit_union(value, branches, path, depth)
        wanted = _types(schema)
        if wanted and kind not in wanted and not _same_number(value, kind, wanted):
            parsed = _unquote(value, wanted, path, self.parse)
            fitted, notes = self.fit(parsed, schema, path, depth + 1)
            return fitted, [f"{path}: read a string as {_JSON_TYPES[type(parsed)]}", *notes]
        if kind == "number" and wanted and kind not in wanted and abs(value) <= 2**53:
            return int(value), [f"{path}: read {value} as integer"]
        if kind == "object":
            return self.fit_object(value, schema, path, depth)
        return self.fit_array(value, schema, path, depth) if kind == "array" else (value, [])

    def fit_object(self, value: dict[str, Any], schema: Schema, path: str, depth: int) -> _Fit:
        properties = schema.get("properties", {})
        fitted: dict[str, Any] = {}
        notes: list[str] = []
        for key, item in value.items():
            place = f"{path}.{key}" if path else str(key)
            inner = properties[key] if key in properties else _schema_of_extra(str(key), schema, place, not path)
            try:
                fitted[key], more = self.fit(item, inner, place, depth + 1)
            except ToolArgumentsError:
                if item not in (None, "null", "None") or key not in properties or key in schema.get("required", ()):
                    raise
                more = [f"{place}: read null as left out"]
            notes += more
        return (fitted if notes else value), notes

    def fit_array(self, value: list[Any], schema: Schema, path: str, depth: int) -> _Fit:
        first = schema.get("prefixItems", ())
        results = [
            self.fit(item, first[index] if index < len(first) else schema.get("items"), f"{path}[{index}]", depth + 1)
            for index, item in enumerate(value)
        ]
        notes = [note for _, more in results for note in more]
        return ([item for item, _ in results] if notes else value), notes

    def fit_union(self, value: Any, branches: list[Any], path: str, depth: int) -> _Fit:
        readings: list[_Fit] = []
        errors: list[str] = []
        for branch in branches:
            outcome = self.attempt(value, branch, path, depth)
            if isinstance(outcome, ToolArgumentsError):
                errors.append(str(outcome))
            elif not outcome[1]:
                return outcome
            elif all(outcome[0] != other for other, _ in readings):
                readings.append(outcome)
        if len(readings) == 1:
            return readings[0]
        raise ToolArgumentsError("; or ".join(dict.fromkeys(errors))[:600] or f"{path}: has more than one reading")

    def attempt(self, value: Any, branch: Any, path: str, depth: int) -> _Fit | ToolArgumentsError:
        key = (id(value), id(branch))  # Remembered, or nested unions would take exponential time
        if key not in self.tried or not isinstance(value, dict | list):
            try:
                self.tried[key] = value, self.fit(value, branch, path, depth + 1)
            except ToolArgumentsError as error:
                self.tried[key] = value, error
        return self.tried[key][1]


def _types(schema: Schema) -> list[str]:
    declared = schema.get("type")
    if declared is None:
        options = [schema["const"]] if "const" in schema else schema.get("enum", ())
        return [_JSON_TYPES[type(option)] for option in options if type(option) in _JSON_TYPES]
    types = [declared] if isinstance(declared, str) else list(declared)
    if schema.get("nullable"):
        types.append("null")
    return types if all(name in _JSON_TYPES.values() for name in types) else []


def _same_number(value: Any, kind: str | None, wanted: list[str]) -> bool:
    return (kind == "integer" and "number" in wanted) or (kind == "number" and "integer" in wanted and value % 1 == 0)


def _unquote(value: Any, wanted: list[str], path: str, parse: Callable[[str], Any]) -> Any:
    # Where only an integer will do, "1.000" may be a thousand
    if isinstance(value, str) and ("number" in wanted or not re.fullmatch(r"\s*[-+]?\d+\.\d{3}\s*", value)):
        try:
            parsed = parse(_PYTHON_WORDS.get(value, value))
        except ValueError:
            pass
        else:
            if (kind := _JSON_TYPES[type(parsed)]) in wanted or _same_number(parsed, kind, wanted):
                return parsed
    shown = to_json(value)[:80] if not isinstance(value, dict | list) else f"an {_JSON_TYPES[type(value)]}"
    raise ToolArgumentsError(f"{path or 'arguments'}: expected {' or '.join(dict.fromkeys(wanted))}, got {shown}")


def _schema_of_extra(key: str, schema: Schema, place: str, is_top: bool) -> Any:
    for pattern, inner in schema.get("patternProperties", {}).items():
        if re.search(pattern, key):
            return inner
    extra = schema.get("additionalProperties")
    known = schema.get("properties", {})
    # Inside the arguments, an object that lists no properties is the usual way to write "any object"
    lists_keys = (known or (is_top and "properties" in schema)) and key not in schema.get("required", ())
    if extra is False or (lists_keys and not any(word in schema for word in _OPEN_KEYWORDS)):
        hint = did_you_mean(key, known) or f" Known: {', '.join(known) or 'none'}."
        raise ToolArgumentsError(f"{place[:80]}: unknown argument.{hint}")
    return extra
