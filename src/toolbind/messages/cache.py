"""The one owner of caches: whatever is derived from messages or tools, and kept for the next turn.

Each turn sends the whole conversation to the model, and each step stores it. Encoding it anew each time would make a
run quadratic, so results are kept. But programs change messages in place, and a stale entry would send or store
something other than what the program holds. So nothing is ever invalidated by hand. A cache is kept beside a snapshot
of what it was derived from, and is used only while the two still compare equal:

    derived from         kept in                 valid while                      holds
    one message          `cache_of(message)`     the message is unchanged         its wire form, its journal position
    a conversation       `History.cache`         its `Prefix` is unchanged        lists with an entry for each message
    a thread's state     `Thread.cache`          its `Prefix` is unchanged        the messages that were last stored
    a model and tools    `Latest`                the same ones are asked for      the bound model
    bound tools          `ToolSchemas.cache`     always: binding copies schemas   their wire form, their names

Dropping any cache, at any time, changes nothing but speed.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, Generic, TypeVar

from toolbind.messages.types import BaseMessage
from toolbind.util.snapshot import snapshot

T = TypeVar("T")

# What `==` raises for a value that has no truth value, such as an array in a message's artifact
_NOT_COMPARABLE = (TypeError, ValueError, RuntimeError)
# No request holds these fields, so a history need not notice when they change in place
_NEVER_SENT = ("response_metadata", "usage_metadata", "artifact")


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


class MessageCache(Cache):
    """What was derived from a message while its fields were equal to `fields`."""

    __slots__ = ("fields",)

    def __init__(self, fields: Any) -> None:
        self.entries = {}
        self.fields: dict[str, object] = fields


def cache_of(message: BaseMessage) -> MessageCache:
    """The message's cache. After any change to the message, a nested one too, it is a new and empty one."""
    cache: MessageCache | None = getattr(message, "__cache__", None)
    try:
        if cache is not None and cache.fields == message.__dict__:
            return cache
    except _NOT_COMPARABLE:
        pass
    cache = MessageCache(snapshot(message.__dict__))
    message.__cache__ = cache
    return cache


class Prefix:
    """The messages that a conversation began with, as they were when they were last seen."""

    __slots__ = ("classes", "fields")

    def __init__(self, classes: list[type], fields: list[dict[str, object]]) -> None:
        self.classes = classes
        self.fields = fields

    def __len__(self) -> int:
        return len(self.classes)

    def is_unchanged_in(self, messages: Sequence[object]) -> bool:
        """Whether `messages` begins with the same messages, none of them changed. The loops all run in C."""
        start = messages[: len(self.classes)]
        try:
            return list(map(vars, start)) == self.fields and list(map(type, start)) == self.classes
        except _NOT_COMPARABLE:
            return False

    def extended(self, messages: Sequence[BaseMessage], ignoring: Collection[str] = ()) -> Prefix:
        """This prefix, followed by `messages`. A change inside one of the fields in `ignoring` will not be noticed."""
        added = []
        for message in messages:
            fields = cache_of(message).fields
            if ignoring:
                # An object is equal to itself at no cost, however large it is
                current = vars(message)
                fields = fields | {name: current[name] for name in ignoring if name in current}
            added.append(fields)
        return Prefix([*self.classes, *map(type, messages)], self.fields + added)


EMPTY_PREFIX = Prefix([], [])


class History(list[BaseMessage]):
    """The messages of one request. Each entry of `cache` is a list, with an item for each of the leading messages.

    The model keeps nothing between requests, so the cache travels on the last message of one request, where the next
    request of the same conversation finds it.
    """

    def __init__(self, messages: list[BaseMessage]) -> None:
        super().__init__(messages)
        self.known = EMPTY_PREFIX
        self.cache = Cache()
        earlier = _take_history_cache(messages)
        if earlier is not None and earlier[0].is_unchanged_in(messages):
            self.known, cache = earlier
            # Copies, since a request that runs beside this one may still add to the lists
            self.cache.entries = {key: items.copy() for key, items in cache.entries.copy().items()}

    def keep_for_next_request(self) -> None:
        prefix = self.known.extended(self[len(self.known) :], ignoring=_NEVER_SENT)
        cache_of(self[-1]).set(_HISTORY, (prefix, self.cache))


_HISTORY: Key[tuple[Prefix, Cache]] = Key("history")


def _take_history_cache(messages: Sequence[object]) -> tuple[Prefix, Cache] | None:
    for message in reversed(messages):
        cache: MessageCache | None = getattr(message, "__cache__", None)
        if cache is not None and _HISTORY in cache.entries:
            return cache.pop(_HISTORY)
    return None


def derive_each(messages: Sequence[BaseMessage], key: Key[T], derive: Callable[[BaseMessage], T]) -> list[T]:
    """`derive(message)` for each message. It runs once for a message, however many turns send that message again."""
    derived: list[T] = []
    if isinstance(messages, History):
        derived = messages.cache.entries.setdefault(key, derived)
    for message in messages[len(derived) :]:
        entries = cache_of(message).entries
        if key not in entries:
            entries[key] = derive(message)
        derived.append(entries[key])
    return derived.copy()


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
