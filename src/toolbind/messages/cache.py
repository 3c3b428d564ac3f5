"""The one owner of caches: whatever is derived from messages or tools, and kept for the next turn.

Each turn sends the whole conversation to the model, and each step stores it. Encoding it anew each time would make a
run quadratic, so results are kept. But programs change messages in place, and a stale entry would send or store
something other than what the program holds. So nothing is ever invalidated by hand. A cache is kept beside a snapshot
of what it was derived from, and is used only while the two still compare equal:

    derived from         kept in                 valid while                      holds
    one message          `cache_of(message)`     the message is unchanged         its wire form, its journal position
    a conversation       `History.cache`         its `Prefix` is unchanged        lists with an entry for each message
    a thread's state     `Thread.cache`          its `Prefix` is unchanged        the messages that were last stored
    a state's messages   one of those messages   its `Prefix` is unchanged        their ids
    a model and tools    `Latest`                the same ones are asked for      the bound model
    bound tools          `ToolSchemas.cache`     always: binding copies schemas   their wire form, their names

`prefix.py` checks a conversation, and `sealing.py` spares it a look at the old messages.
Dropping any cache, at any time, changes nothing but speed.
"""

from __future__ import annotations

from typing import Any, Generic, TypeVar

from toolbind.util.snapshot import snapshot

T = TypeVar("T")


class Key(str, Generic[T]):
    """The name of a cache entry, with the type of its value."""

    __slots__ = ()


class Cache:
    __slots__ = ("entries",)

    def __init__(self) -> None:
        self.entries: dict[str, Any] = {}

    def get(self, key: Key[T]) -> T | None:
        return self.entries.get(key)

    def set(self, key: Key[T], value: T) -> T:
        self.entries[key] = value
        return value

    def pop(self, key: Key[T]) -> T | None:
        value: T | None = self.entries.pop(key, None)
        return value


class Latest(Generic[T]):
    """One result, kept while it is asked for with the same `objects`, and with `values` that have not changed."""

    def __init__(self) -> None:
        self._entry: tuple[list[object], object, T] | None = None

    def get(self, objects: list[object], values: list[object]) -> T | None:
        if self._entry is None:
            return None
        known_objects, known_values, result = self._entry
        if known_objects == objects and known_values == values:
            return result
        return None

    def set(self, objects: list[object], values: list[object], result: T) -> T:
        self._entry = (objects, snapshot(values), result)
        return result
