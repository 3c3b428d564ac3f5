"""Refuses a value that fits an arm of a union only by losing a key.

pydantic ignores unknown keys. So when the arm that was meant refuses a value, a broader arm with defaults may take it:
`{"days": 0}` is no valid `Older`, and would become `Everything()`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

from toolbind.errors import ToolArgumentsError
from toolbind.tools.aliases import accepted_names
from toolbind.tools.schema import Schema, map_subschemas


def has_union_of_objects(schema: Schema) -> bool:
    branches = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
    if sum(_may_hold_objects(branch) for branch in branches) > 1:
        return True
    found = []

    def visit(child: Schema) -> Schema:
        found.append(has_union_of_objects(child))
        return child

    map_subschemas(schema, visit)
    return any(found)


def _may_hold_objects(branch: object) -> bool:
    return isinstance(branch, dict) and branch.get("type", "object") in ("object", "array")


def check_nothing_lost(given: object, value: object, path: str = "") -> None:
    """`value` is what pydantic made of `given`."""
    if isinstance(given, list) and isinstance(value, list | tuple):
        for index, (given_item, item) in enumerate(zip(given, value, strict=False)):
            check_nothing_lost(given_item, item, f"{path}[{index}]")
    if not isinstance(given, dict):
        return
    parts = _parts_of(value)
    if parts is None:
        return
    # A dict's keys may have been converted or renamed, so there only their number tells
    may_lack_keys = not isinstance(value, dict) or len(value) < len(given)
    for key, given_item in given.items():
        place = f"{path}.{key}".lstrip(".")
        if key in parts:
            check_nothing_lost(given_item, parts[key], place)
        elif may_lack_keys:
            raise ToolArgumentsError(
                f"{path or 'arguments'}: does not fit the form that has the key {key!r}. "
                "Check that form's other keys, and the limits on its values"
            )


def _parts_of(value: object) -> Mapping[str, object] | None:
    """By each name that it takes, the parts of a dict, a model or a dataclass."""
    if isinstance(value, dict):
        return value
    if getattr(value, "__pydantic_root_model__", False):
        return _parts_of(vars(value)["root"])
    fields = getattr(type(value), "__pydantic_fields__", None)
    if fields is not None:
        parts = dict(getattr(value, "__pydantic_extra__", None) or {})
        for name, field in fields.items():
            parts.update(dict.fromkeys([name, *accepted_names(field)], getattr(value, name, None)))
        return parts
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return None
