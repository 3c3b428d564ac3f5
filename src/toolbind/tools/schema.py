"""Python types as JSON Schema that a model can read: no titles, and no references that can be avoided."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from types import UnionType
from typing import TYPE_CHECKING, Any, NotRequired, Required, TypeAlias, Union, get_args, get_origin, get_type_hints

from toolbind.tools.aliases import OTHER_NAMES, other_names_in

if TYPE_CHECKING:
    from pydantic import TypeAdapter

Schema: TypeAlias = dict[str, Any]

# The keywords whose values are schemas: in a map by name, or directly
_HOLD_A_MAP = {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"}
_HOLD_SCHEMAS = {"items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not", "contains"}
_HOLD_SCHEMAS |= {"propertyNames", "if", "then", "else", "unevaluatedProperties", "unevaluatedItems"}
_building = threading.RLock()


def _adapter_for(hint: Any) -> TypeAdapter[Any]:
    from pydantic import TypeAdapter

    if sys.version_info >= (3, 12):
        return TypeAdapter(hint)
    # On 3.11 pydantic refuses `typing.TypedDict` only because its config cannot be inherited, which tools never need.
    from pydantic._internal import _generate_schema as internals

    with _building:
        before = getattr(internals, "_SUPPORTS_TYPEDDICT", None)
        vars(internals)["_SUPPORTS_TYPEDDICT"] = True
        try:
            return TypeAdapter(hint)
        finally:
            vars(internals)["_SUPPORTS_TYPEDDICT"] = before


def describe(hint: Any) -> tuple[TypeAdapter[Any], Schema]:
    """A type's validator, and its JSON Schema with `OTHER_NAMES` and the descriptions in `Annotated[T, "text"]`."""
    adapter = _adapter_for(hint)
    schema = adapter.json_schema()
    _add_notes(hint, {getattr(hint, "__name__", ""): schema, **schema.get("$defs", {})})
    return adapter, schema


def _add_notes(hint: object, definitions: dict[str, Schema]) -> None:
    """Each definition is taken out of `definitions` when it is visited, which ends a recursive type."""
    for argument in get_args(hint):
        _add_notes(argument, definitions)
    if not isinstance(hint, type):
        return
    definition = definitions.pop(hint.__name__, {})
    properties = definition.get("properties")
    if not properties:
        return
    hints: dict[str, object] = {}
    with suppress(NameError):
        hints = get_type_hints(hint, include_extras=True)
    for name, field_hint in hints.items():
        notes = _notes_in(field_hint)
        if notes and name in properties:
            properties[name].setdefault("description", notes[-1])
        _add_notes(field_hint, definitions)
    other_names = other_names_in(hint, hints, set(properties))
    if other_names:
        definition[OTHER_NAMES] = other_names


def _notes_in(hint: object) -> list[str]:
    if get_origin(hint) in (Required, NotRequired, Union, UnionType):
        return [note for inner in get_args(hint) for note in _notes_in(inner)]
    return [note for note in getattr(hint, "__metadata__", ()) if isinstance(note, str)]


def without_other_names(schema: Schema) -> Schema:
    """The schema as a model sees it."""
    shown = {keyword: value for keyword, value in schema.items() if keyword != OTHER_NAMES}
    return map_subschemas(shown, without_other_names)


def map_subschemas(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """A copy with `change` applied to each direct subschema. Data, such as a default or an enum, is left alone."""

    def visit(value: object) -> object:
        if isinstance(value, list):
            return [visit(item) for item in value]
        if isinstance(value, dict):
            return change(value)
        return value

    changed = dict(schema)
    for keyword, value in schema.items():
        if keyword in _HOLD_A_MAP and isinstance(value, dict):
            changed[keyword] = {name: visit(item) for name, item in value.items()}
        elif keyword in _HOLD_SCHEMAS:
            changed[keyword] = visit(value)
    return changed


def subschemas_of(schema: Schema) -> list[Schema]:
    """The schema itself, and all that it holds at any depth."""
    found = []

    def visit(each: Schema) -> Schema:
        found.append(each)
        return map_subschemas(each, visit)

    visit(schema)
    return found


def resolve(reference: str, root: Schema) -> Schema | None:
    """The target of a local `$ref`. Remote ones are never fetched."""
    if reference != "#" and not reference.startswith("#/"):
        return None
    from urllib.parse import unquote

    target: object = root
    for step in unquote(reference).split("/")[1:]:
        if isinstance(target, list):
            target = {str(index): item for index, item in enumerate(target)}
        if not isinstance(target, dict):
            return None
        target = target.get(step.replace("~1", "/").replace("~0", "~"))
    return target if isinstance(target, dict) else None


def tidy(root: Schema) -> Schema:
    """Drop titles and inline references. Recursive types keep theirs, under `$defs`."""
    recursive: list[str] = []

    def visit(schema: Schema, open_references: tuple[str, ...]) -> Schema:
        reference = schema.get("$ref", "")
        target = resolve(reference, root) if reference.startswith("#/$defs/") else None
        if target is not None and reference not in open_references:
            siblings = {key: value for key, value in schema.items() if key != "$ref"}
            return visit({**target, **siblings}, (*open_references, reference))
        if target is not None and reference not in recursive:
            recursive.append(reference)
        kept = {key: value for key, value in schema.items() if key not in ("title", "$defs", "discriminator")}
        return map_subschemas(kept, lambda child: visit(child, open_references))

    result = visit(root, ())
    for reference in recursive:  # Visiting one may find more, which join the list
        definition = visit(resolve(reference, root) or {}, tuple(recursive))
        result.setdefault("$defs", {})[reference.removeprefix("#/$defs/")] = definition
    return result
