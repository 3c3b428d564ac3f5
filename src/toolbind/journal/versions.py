"""A state key's value, from the changes that led to it. `changes.py` lists them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from toolbind.errors import StorageError
from toolbind.journal.records import Change, Encoded
from toolbind.journal.types import contents_of, rebuild

Version: TypeAlias = "tuple[Change, Version | None]"  # A change, and the version that it applies to


def value_at(version: Version, decode: Callable[[Encoded], object]) -> object:
    """Go back to the last change that set the whole value, and apply those that followed it."""
    change, earlier = version
    changes = [change]
    while change[0] != "=" and earlier is not None:
        change, earlier = earlier
        changes.append(change)
    changes.reverse()
    spans = _spans_of_conversation(changes)
    if spans:
        return decode({"$": spans})
    value = None
    for change in changes:
        value = apply_change(change, value, decode)
    return value


def _spans_of_conversation(changes: list[Change]) -> list[int] | None:
    """A list of messages that has only grown is decoded in one go, and not once for each of its steps."""
    spans: list[int] = []
    for change in changes:
        added = change[-1]
        if change[0] in ("+", "=") and type(added) is dict and type(added.get("$")) is list:
            spans += added["$"]
        elif change != ["=", []]:
            return None
    return spans


def apply_change(change: Change, value: Any, decode: Callable[[Encoded], Any]) -> Any:
    match change:
        case ["=", whole]:
            return decode(whole)
        case ["+", tail] if isinstance(value, set):
            value |= decode(tail)
        case ["+", tail]:
            value += decode(tail)
        case ["~", keep, tail]:
            value[keep:] = decode(tail)
        case ["|", changes] if isinstance(value, dict):
            value.update({key: apply_change(inner, value.get(key), decode) for key, inner in changes})
        case ["|", _]:
            return rebuild(type(value), apply_change(change, contents_of(value), decode))
        case ["-", gone, rest]:
            _drop(value, gone)
            return apply_change(rest, value, decode)
        case _:
            raise StorageError(f"A stored change is damaged: {change!r:.80}")
    return value


def _drop(value: Any, gone: Any) -> None:
    if isinstance(value, list):
        del value[:gone]
    elif isinstance(value, set):
        value.difference_update(gone)
    else:
        for key in gone:
            del value[key]
