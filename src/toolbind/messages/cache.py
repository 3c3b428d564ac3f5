"""Noticing that a value was changed in place, with one `==`."""

from __future__ import annotations

from collections import deque
from typing import Any

_UNCHANGING = frozenset({str, int, float, bool, bytes, type(None)})


def snapshot(value: Any, outer: tuple[int, ...] = ()) -> Any:
    """Something that equals `value` until that changes. What has no fields that we know of is taken never to."""
    kind = type(value)
    if kind is dict:
        return {key: item if type(item) in _UNCHANGING else snapshot(item, outer) for key, item in value.items()}
    if kind is list:
        return [snapshot(item, outer) for item in value]
    if kind in _UNCHANGING or id(value) in outer or len(outer) > 32:
        return value
    return value if _contents(value) is None else _Watched(value, (*outer, id(value)))


class _Watched:
    """Unlike a copy, it does not depend on how the object's own class compares."""

    __slots__ = ("contents", "value")

    def __init__(self, value: Any, outer: tuple[int, ...]) -> None:
        self.value, self.contents = value, snapshot(_contents(value), outer)

    def __eq__(self, other: object) -> bool:
        return other is self.value and bool(self.contents == _contents(other))


def _contents(value: Any) -> Any:
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, list | tuple | set | deque):
        return list(value)
    if fields := getattr(type(value), "__dataclass_fields__", None):
        return [getattr(value, name, None) for name in fields]
    return vars(value) if hasattr(type(value), "model_copy") else None  # A pydantic model, or a message
