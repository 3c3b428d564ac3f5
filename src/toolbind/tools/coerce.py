"""Fits a model's arguments to a schema's types where there is exactly one reading, and refuses any guess.

Repaired: a value written as a string ("3", "true", "[1, 2]") where the schema takes no string, 3.0 where it takes
only integers, null for an optional parameter that takes no null, and a field's other alias. Refused: unknown keys and
values of the wrong JSON type. Other valid arguments come back untouched. The remaining constraints (required, bounds,
enums) are left to the validator that runs next.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

from toolbind.errors import ToolArgumentsError, did_you_mean
from toolbind.tools.aliases import OTHER_NAMES
from toolbind.tools.patterns import matches
from toolbind.tools.schema import Schema, resolve
from toolbind.util.values import strict_json, to_json

MAX_DEPTH = 64

_SCALAR_TYPES: dict[type, str] = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_JSON_TYPES = {**_SCALAR_TYPES, list: "array", dict: "object"}
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}
_MAYBE_THOUSANDS = re.compile(r"\s*[-+]?\d+\.\d{3}\s*")  # Where only an integer will do, "1.000" may be a thousand
_OPEN_KEYWORDS = ("additionalProperties", "unevaluatedProperties", "allOf", "anyOf", "oneOf", "$ref", "if")
_Fit: TypeAlias = tuple[Any, list[str]]  # A value, and a note for each repair


def fit_arguments(
    args: dict[str, Any], schema: Schema, parse: Callable[[str], object] = strict_json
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
    """Walks a value beside its schema. `path` names the place in errors, and a value with no repair is not copied."""

    def __init__(self, root: Schema, parse: Callable[[str], object]) -> None:
        self.root = root
        self.parse = parse
        # By the ids of a value and of a union's branch. The value is kept, so that its id is not used again
        self.tried: dict[tuple[int, int], tuple[object, _Fit | ToolArgumentsError]] = {}

    def fit(self, value: Any, schema: object, path: str, depth: int) -> _Fit:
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
            branches = schema.get("anyOf") or schema.get("oneOf")
            if branches:
                return self.fit_union(value, branches, path, depth)
        wanted = _wanted_types(schema)
        if wanted and kind not in wanted:
            if not _is_same_number(value, kind, wanted):
                parsed = self.unquote(value, wanted, path)
                fitted, notes = self.fit(parsed, schema, path, depth + 1)
                return fitted, [f"{path}: read a string as {_JSON_TYPES[type(parsed)]}", *notes]
            if kind == "number" and abs(value) <= 2**53:  # Beyond that, a float stands for many integers
                return int(value), [f"{path}: read {value} as integer"]
        if kind == "object":
            return self.fit_object(value, schema, path, depth)
        if kind == "array":
            return self.fit_array(value, schema, path, depth)
        return value, []

    def fit_object(self, value: dict[str, object], schema: Schema, path: str, depth: int) -> _Fit:
        properties = schema.get("properties", {})
        fitted = {}
        notes: list[str] = []
        if OTHER_NAMES in schema:
            value, notes = _under_shown_names(value, schema[OTHER_NAMES])
        for key, item in value.items():
            place = f"{path}.{key}" if path else str(key)
            if key in properties:
                item_schema = properties[key]
            else:
                item_schema = _schema_of_extra(str(key), schema, place, is_top=not path)
            try:
                fitted[key], item_notes = self.fit(item, item_schema, place, depth + 1)
                notes += item_notes
            except ToolArgumentsError:
                is_optional = key in properties and key not in schema.get("required", ())
                if not (is_optional and item in (None, "null", "None")):
                    raise
                notes.append(f"{place}: read null as left out")
        if not notes:
            return value, []
        return fitted, notes

    def fit_array(self, value: list[object], schema: Schema, path: str, depth: int) -> _Fit:
        leading = schema.get("prefixItems", ())
        fitted = []
        notes = []
        for index, item in enumerate(value):
            item_schema = leading[index] if index < len(leading) else schema.get("items")
            fitted_item, item_notes = self.fit(item, item_schema, f"{path}[{index}]", depth + 1)
            fitted.append(fitted_item)
            notes += item_notes
        if not notes:
            return value, []
        return fitted, notes

    def fit_union(self, value: object, branches: list[object], path: str, depth: int) -> _Fit:
        """A branch that fits as it is wins. Otherwise all the branches that fit after a repair must agree."""
        readings: list[_Fit] = []
        errors: list[str] = []
        for branch in branches:
            attempt = self.try_branch(value, branch, path, depth)
            if isinstance(attempt, ToolArgumentsError):
                errors.append(str(attempt))
                continue
            fitted, notes = attempt
            if not notes:
                return attempt
            if all(fitted != other for other, _ in readings):
                readings.append(attempt)
        if len(readings) == 1:
            return readings[0]
        reasons = "; or ".join(dict.fromkeys(errors))[:600]
        raise ToolArgumentsError(reasons or f"{path}: has more than one reading")

    def try_branch(self, value: object, branch: object, path: str, depth: int) -> _Fit | ToolArgumentsError:
        key = (id(value), id(branch))  # Remembered, or nested unions would take exponential time
        if key not in self.tried or not isinstance(value, dict | list):
            try:
                self.tried[key] = (value, self.fit(value, branch, path, depth + 1))
            except ToolArgumentsError as error:
                self.tried[key] = (value, error)
        return self.tried[key][1]

    def unquote(self, value: object, wanted: list[str], path: str) -> object:
        """The value of a wanted type that a string spells out. Anything else is refused."""
        if isinstance(value, str) and ("number" in wanted or not _MAYBE_THOUSANDS.fullmatch(value)):
            with suppress(ValueError):
                parsed = self.parse(_PYTHON_WORDS.get(value, value))
                kind = _JSON_TYPES[type(parsed)]
                if kind in wanted or _is_same_number(parsed, kind, wanted):
                    return parsed
        if isinstance(value, dict | list):
            shown = f"an {_JSON_TYPES[type(value)]}"
        else:
            shown = to_json(value)[:80]
        raise ToolArgumentsError(f"{path or 'arguments'}: expected {' or '.join(dict.fromkeys(wanted))}, got {shown}")


def _under_shown_names(value: dict[str, object], shown_names: dict[str, str]) -> _Fit:
    renamed = {}
    notes = []
    for key, item in value.items():
        name = shown_names.get(key, key)
        if name in renamed:
            raise ToolArgumentsError(f"{name}: given twice, under two of its names")
        renamed[name] = item
        if name != key:
            notes.append(f"read {key} as {name}")
    return renamed, notes


def _wanted_types(schema: Schema) -> list[str]:
    """The JSON types that the schema takes. Empty if it takes any, or names a type that JSON lacks."""
    declared = schema.get("type")
    if declared is None:
        options = [schema["const"]] if "const" in schema else schema.get("enum", ())
        return [_JSON_TYPES[type(option)] for option in options if type(option) in _JSON_TYPES]
    types = [declared] if isinstance(declared, str) else list(declared)
    if not all(name in _JSON_TYPES.values() for name in types):
        return []
    return types


def _is_same_number(value: Any, kind: str, wanted: list[str]) -> bool:
    if kind == "integer":
        return "number" in wanted
    return kind == "number" and "integer" in wanted and value % 1 == 0


def _schema_of_extra(key: str, schema: Schema, place: str, *, is_top: bool) -> object:
    """The schema of a key that is not among the properties, if the object takes such a key."""
    for pattern, item_schema in schema.get("patternProperties", {}).items():
        try:
            if matches(pattern, key):
                return item_schema
        except ValueError:  # The validator warns of the pattern
            return None
    extra = schema.get("additionalProperties")
    known = schema.get("properties", {})
    # Inside the arguments, an object that lists no properties is the usual way to write "any object"
    lists_its_keys = known or (is_top and "properties" in schema)
    is_open = key in schema.get("required", ()) or any(keyword in schema for keyword in _OPEN_KEYWORDS)
    if extra is False or (lists_its_keys and not is_open):
        hint = did_you_mean(key, known) or f" Known: {', '.join(known) or 'none'}."
        raise ToolArgumentsError(f"{place[:80]}: unknown argument.{hint}")
    return extra
