"""Notices that a value was changed in place, with one `==`."""

from __future__ import annotations

from collections import deque

MAX_DEPTH = 32

_IMMUTABLE = frozenset({str, int, float, bool, bytes, type(None)})


def snapshot(value: object, enclosing: tuple[int, ...] = ()) -> object:
    """Something that equals `value` until `value` changes. An object with no known fields is taken never to change.

    `enclosing` has the ids of the objects around this one, which ends a circular reference.
    """
    if type(value) is dict:
        if not value:
            return {}
        # The test saves a call for each plain field, and most of a message's fields are plain
        return {key: item if type(item) in _IMMUTABLE else snapshot(item, enclosing) for key, item in value.items()}
    if type(value) is list:
        return [snapshot(item, enclosing) for item in value] if value else []
    if type(value) in _IMMUTABLE or id(value) in enclosing or len(enclosing) > MAX_DEPTH:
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
