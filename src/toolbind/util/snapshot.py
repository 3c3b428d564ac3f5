"""Notices that a value was changed in place, with one `==`."""

from __future__ import annotations

from collections import deque

MAX_DEPTH = 32

IMMUTABLE = frozenset({str, int, float, bool, bytes, type(None)})


def snapshot(value: object, enclosing: tuple[int, ...] = ()) -> object:
    """Something that equals `value` until `value` changes. An object with no known fields is taken never to change.

    `enclosing` has the ids of the objects around this one, which ends a circular reference.
    """
    if type(value) is dict:
        if not value:
            return {}
        copy = value.copy()
        if not IMMUTABLE.issuperset(map(type, copy.values())):  # This test runs in C, and most dicts are flat
            for key, item in copy.items():
                kind = type(item)
                if kind in IMMUTABLE:
                    continue
                is_empty = (kind is dict or kind is list) and not item  # A message has several, and each saves a call
                copy[key] = kind() if is_empty else snapshot(item, enclosing)
        return copy
    if type(value) is list:
        return [snapshot(item, enclosing) for item in value] if value else []
    if type(value) is tuple and IMMUTABLE.issuperset(map(type, value)):
        return value
    if type(value) in IMMUTABLE or id(value) in enclosing or len(enclosing) > MAX_DEPTH:
        return value
    contents = _contents_of(value)
    if contents is None:
        return value
    return _ObjectSnapshot(value, snapshot(contents, (*enclosing, id(value))))


class _ObjectSnapshot:
    """Unlike a copy of the object, this does not depend on how the object's own class compares."""

    __slots__ = ("contents", "value")

    def __init__(self, value: object, contents: object) -> None:
        self.value = value
        self.contents = contents

    def __eq__(self, other: object) -> bool:
        return other is self.value and bool(self.contents == _contents_of(other))


def has_contents(value: object) -> bool:
    """False for an object that a snapshot takes never to change."""
    return _contents_of(value) is not None


def _contents_of(value: object) -> object:
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, list | tuple | set | deque):
        return list(value)
    dataclass_fields = getattr(type(value), "__dataclass_fields__", None)
    if dataclass_fields:
        return [getattr(value, name, None) for name in dataclass_fields]
    if hasattr(type(value), "model_copy"):  # A pydantic model, or a message
        return vars(value)
    return None
