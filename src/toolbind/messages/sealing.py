"""Tells that a message is unchanged without looking at it, so that an old message costs a turn nothing.

Any code may change a message in place, so one that is in use must be compared with a snapshot. But it can change in
only two ways: by an assignment, or through one of the lists and dicts in it. So an old message is *sealed*, once nobody
else refers to any of those. They are then taken out of its `__dict__` and hidden, and only its plain values stay.

Whatever could lead to a change now passes through `Sealable`: reading a hidden field, `vars(message)` or an assignment.
That opens the message, which puts everything back and counts on its `Seal`. While a seal's count stands still, every
message under it is as it was. Only `object.__setattr__` gets past unseen.

A message that is read from a long thread begins sealed, and is decoded only if it is opened.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from toolbind.messages.cache import Cache
from toolbind.util.snapshot import IMMUTABLE, has_contents, snapshot

Fields: TypeAlias = dict[str, Any]
Message = TypeVar("Message", bound="Sealable")

# What `==` raises for a value that has no truth value, such as an array in a message's artifact
NOT_COMPARABLE = (TypeError, ValueError, RuntimeError)

_ALWAYS_HIDDEN = "response_metadata"  # Every message has it, so one whose `__dict__` lacks it is sealed
_OFTEN = 2  # A message that has been opened this many times is in use

_lock = threading.RLock()
SEALABLE: dict[type, frozenset[str]] = {}  # The classes that allow it, with their fields


class MessageCache(Cache):
    """What was derived from a message while its fields were equal to `fields`, which are `None` until it is decoded."""

    __slots__ = ("fields", "openings")

    def __init__(self, fields: Any) -> None:
        self.entries = {}
        self.fields: Fields | None = fields
        self.openings = 0


class Seal:
    __slots__ = ("openings",)

    def __init__(self) -> None:
        self.openings = 0


class Hidden:
    """The fields of a sealed message."""

    __slots__ = ("seal",)

    gives_copies = False  # Whether `fields` makes them anew
    seal: Seal | None  # `None` while nobody relies on it

    def fields(self) -> Fields:
        raise NotImplementedError

    def new_cache(self) -> MessageCache:
        return MessageCache(None)


class _Kept(Hidden):
    __slots__ = ("kept",)

    kept: Fields

    def fields(self) -> Fields:
        return self.kept


class _HasDict:
    __slots__ = ("__cache__", "__dict__", "__hidden__", "__weakref__")


# These go past `Sealable`. They see a sealed message as it is, and are quicker for one that is being built
visible_fields: Callable[[object], Fields] = vars(_HasDict)["__dict__"].__get__
set_fields: Callable[[object, Fields], None] = vars(_HasDict)["__dict__"].__set__
set_hidden: Callable[[object, Hidden | None], None] = vars(_HasDict)["__hidden__"].__set__
_set_cache: Callable[[object, MessageCache], None] = vars(_HasDict)["__cache__"].__set__


class Sealable(_HasDict):
    __slots__ = ()

    @property
    def __dict__(self) -> Fields:
        fields = visible_fields(self)
        return fields if _ALWAYS_HIDDEN in fields else _open(self)

    @__dict__.setter
    def __dict__(self, fields: Fields) -> None:
        set_fields(self, fields)

    def __setattr__(self, name: str, value: Any) -> None:
        with _lock:
            _open(self)
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        with _lock:
            _open(self)
            object.__delattr__(self, name)


def assign(message: Sealable, **fields: object) -> None:
    """For a constructor: quicker than assignments. A subclass does get those, since it may have setters."""
    if type(message) in SEALABLE:
        visible_fields(message).update(fields)
        return
    for name, value in fields.items():
        setattr(message, name, value)


class _HiddenField:
    """Python asks it only if the instance's own `__dict__` lacks the field, so an open message pays nothing."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, message: Sealable | None, owner: type) -> object:
        fields = {} if message is None else message.__dict__
        if self._name not in fields:
            raise AttributeError(f"{owner.__name__} has no attribute {self._name!r}")
        return fields[self._name]


def allow_sealing(kind: type[Sealable], *names: str) -> None:
    """For a class with just these fields. Not for its subclasses, which may have more, or other defaults."""
    SEALABLE[kind] = frozenset(names)
    for name in names:
        if not any(name in vars(base) for base in kind.__mro__):
            setattr(kind, name, _HiddenField(name))


def _open(message: Sealable) -> Fields:
    with _lock:
        hidden: Hidden | None = getattr(message, "__hidden__", None)
        if hidden is None:
            return visible_fields(message)
        fields = hidden.fields()
        cache = _cache_while_sealed(message, hidden)
        if cache.fields is None:
            cache.fields = snapshot(fields)  # type: ignore[assignment]
        cache.openings += 1
        if hidden.seal:
            hidden.seal.openings += 1
        fields.update(visible_fields(message))
        _reveal(message, fields)
        return fields


def _reveal(message: Sealable, fields: Fields) -> None:
    set_fields(message, fields)
    set_hidden(message, None)


def _cache_while_sealed(message: Sealable, hidden: Hidden) -> MessageCache:
    cache: MessageCache | None = getattr(message, "__cache__", None)
    if cache is None:
        cache = hidden.new_cache()
        _set_cache(message, cache)
    return cache


def cache_of(message: Sealable) -> MessageCache:
    """The message's cache. After any change to the message, a nested one too, it is a new and empty one."""
    fields = visible_fields(message)
    if _ALWAYS_HIDDEN not in fields:
        with _lock:
            hidden = getattr(message, "__hidden__", None)
            if hidden:
                return _cache_while_sealed(message, hidden)
            fields = visible_fields(message)
    cache: MessageCache | None = getattr(message, "__cache__", None)
    try:
        if cache is not None and cache.fields == fields:
            return cache
    except NOT_COMPARABLE:
        pass
    cache = MessageCache(snapshot(fields))
    _set_cache(message, cache)
    return cache


def readable(message: Message) -> Message:
    """For code that only reads. A stored message stays sealed and small, and a passing copy is read in its place."""
    if _ALWAYS_HIDDEN in visible_fields(message):
        return message
    hidden = getattr(message, "__hidden__", None)
    if hidden is None or not hidden.gives_copies:
        return message
    copy = object.__new__(type(message))
    set_fields(copy, hidden.fields())
    return copy


def is_sealed(message: object) -> bool:
    return _ALWAYS_HIDDEN not in visible_fields(message)


def put_under_seal(message: Sealable, cache: MessageCache, seals: dict[Seal, int], *, insists: bool) -> bool:
    """Whether the message is sealed now, just as `cache` knows it. If so, `seals` has its seal, with its count.

    The first of `seals` serves if the message has none. One that is in use is tried again only if the caller `insists`.
    """
    with _lock:
        if getattr(message, "__cache__", None) is not cache:
            return False
        hidden = getattr(message, "__hidden__", None)
        if hidden is None and (insists or cache.openings < _OFTEN):
            hidden = _hide(message, cache)
        if hidden is None:
            cache.openings = _OFTEN
            return False
        hidden.seal = hidden.seal or next(iter(seals))
        seals.setdefault(hidden.seal, hidden.seal.openings)
        return True


def opened_since(
    seals: dict[Seal, int], messages: Sequence[Sealable], caches: Sequence[MessageCache], skip: list[int]
) -> list[int]:
    """The indexes of the messages that have left their seals since those had these counts, which it then updates.

    The counts tell how many to look for. Programs mostly read late messages, so the search begins at the end.
    """
    found: list[int] = []
    known = {id(messages[index]) for index in skip}  # A list may hold one message twice
    with _lock:
        openings = sum(seal.openings - count for seal, count in seals.items())
        for index in reversed(range(len(messages))):
            if len(found) == openings:
                break
            message = messages[index]
            hidden = getattr(message, "__hidden__", None)
            is_intact = hidden and hidden.seal in seals and getattr(message, "__cache__", None) is caches[index]
            if not is_intact and id(message) not in known:
                known.add(id(message))
                found.append(index)
        seals.update({seal: seal.openings for seal in seals})
    return found


def _hide(message: Sealable, cache: MessageCache) -> Hidden | None:
    """It hides first and checks afterwards, so that another thread either is counted or has to open the message."""
    hidden = _Kept()
    hidden.seal = None
    hidden.kept = visible_fields(message)
    if _ALONE is None or hidden.kept.keys() != SEALABLE.get(type(message)):
        return None
    plain = {name: value for name, value in hidden.kept.copy().items() if type(value) in IMMUTABLE}
    if _ALWAYS_HIDDEN in plain:
        return None
    set_hidden(message, hidden)
    set_fields(message, plain)
    try:
        if _most_references(hidden) == _ALONE and cache.fields == hidden.kept:
            return hidden
    except NOT_COMPARABLE:
        pass
    _reveal(message, hidden.kept)
    return None


def _most_references(hidden: _Kept) -> int | None:
    """To any one list or dict in the fields. `None` if they hold another kind of object that can change."""
    containers = _containers_in(hidden.kept)
    return None if containers is None else max(map(sys.getrefcount, containers))


def _containers_in(fields: Fields) -> list[Any] | None:
    containers: list[Any] = [fields]
    for container in containers:  # A list that holds itself never gets here, since it has no snapshot
        for item in container.values() if type(container) is dict else container:
            if type(item) is dict or type(item) is list:
                containers.append(item)
            elif type(item) not in IMMUTABLE and has_contents(item):
                return None
    return containers


def _references_when_alone() -> int | None:
    """The number depends on Python's version. Where it counts no references, nothing is ever sealed."""
    if not hasattr(sys, "getrefcount"):
        return None
    probe = _Kept()
    probe.kept = {"list": []}
    return _most_references(probe)


_ALONE = _references_when_alone()


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
