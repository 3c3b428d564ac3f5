"""The filters that say which threads a caller may reach, as `langgraph_sdk.Auth` defines them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TypeAlias

from toolbind.util.values import canonical_json

# Each key of the metadata has a value, {"$eq": value}, or {"$contains": one item or several}. All must hold
Filter: TypeAlias = Mapping[str, object]


def matches(metadata: Mapping[str, object], filter: Filter) -> bool:
    return all(key in metadata and _holds(condition, metadata[key]) for key, condition in filter.items())


def _holds(condition: object, value: object) -> bool:
    match condition:
        case {"$eq": wanted, **others} if not others:
            return _is_same(value, wanted)
        case {"$contains": wanted, **others} if not others:
            items = wanted if isinstance(wanted, list | tuple) else [wanted]
            return isinstance(value, list) and all(item in value for item in items)
    return _is_same(value, condition)


def _is_same(stored: object, wanted: object) -> bool:
    """A handler may give a UUID, which is text once it is stored."""
    return stored == wanted or canonical_json(stored) == canonical_json(wanted)


def check_filter(filter: Filter) -> None:
    """An operator that we do not know would match nothing, and nobody would learn why."""
    for key, condition in filter.items():
        operators = [key, *condition] if isinstance(condition, Mapping) else [key]
        for operator in operators:
            if str(operator).startswith("$") and (operator == key or operator not in ("$eq", "$contains")):
                raise ValueError(f"A handler's filter has {operator}. Only $eq and $contains are implemented.")


def texts_required_by(filter: Filter) -> Iterator[str]:
    """Parts of the canonical JSON of any metadata that matches, for a database to narrow a search by."""
    for key, condition in filter.items():
        match condition:
            case {"$contains": str(item)}:
                yield canonical_json(item)
            case {"$eq": str(value)} | str(value):
                yield f"{canonical_json(key)}:{canonical_json(value)}"
            case _:
                yield canonical_json(key)
