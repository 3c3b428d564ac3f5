"""The part of a conversation that is known from the last turn, and what has been derived from it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from toolbind.messages.cache import Cache, Key
from toolbind.messages.sealing import (
    NOT_COMPARABLE,
    Fields,
    MessageCache,
    Seal,
    cache_of,
    is_sealed,
    put_under_seal,
    readable,
    visible_fields,
)
from toolbind.messages.types import BaseMessage

T = TypeVar("T")

_WORTH_SEALING = 64  # Messages. A shorter conversation is quicker to compare
_RECENT = 16  # The latest messages are in use, and are not sealed
_SEALED_AT_ONCE = 32  # So that a long conversation which is sent only twice pays little for it
_FIRST_RETRY = 32  # After this many checks, and then less and less often, loose messages are tried again
_RAREST_RETRY = 1024


class _Snapshots:
    __slots__ = ("classes", "fields")

    def __init__(self, fields: list[Fields | None], classes: list[type]) -> None:
        self.fields = fields
        self.classes = classes

    def add(self, more: _Snapshots) -> None:
        self.fields += more.fields
        self.classes += more.classes

    def after(self, count: int) -> _Snapshots:
        return _Snapshots(self.fields[count:], self.classes[count:])

    def match(self, messages: list[object]) -> bool:
        """The loops all run in C."""
        try:
            return list(map(visible_fields, messages)) == self.fields and list(map(type, messages)) == self.classes
        except NOT_COMPARABLE:
            return False


class Prefix:
    """The messages that a conversation began with, as they were. One owner checks it and extends it, turn by turn.

    Its older part is *settled*: those messages must be the very same objects, and most are under a seal. The others
    among them are *loose*. Loose and recent messages are compared with their snapshots.
    """

    __slots__ = (
        *("_caches", "_checks", "_ignores_artifacts", "_loose", "_loose_were", "_recent_were", "_seals", "_settled"),
    )

    def __init__(self, *, ignores_artifacts: bool = False) -> None:
        self._ignores_artifacts = ignores_artifacts
        self._caches: list[MessageCache] = []
        self._checks = 0
        self._unsettle()

    def _unsettle(self) -> None:
        self._settled: list[BaseMessage] = []
        self._seals: dict[Seal, int] = {}
        self._loose: list[int] = []
        self._loose_were = _Snapshots([], [])
        self._recent_were = _Snapshots([], [])

    def __len__(self) -> int:
        return len(self._caches)

    def extend(self, added: Sequence[BaseMessage]) -> None:
        known = len(self._caches)
        self._caches += map(cache_of, added)
        if not known and len(added) >= _WORTH_SEALING and is_sealed(added[len(added) // 2]):  # From a thread
            self._settle(list(added), has_sealed_ones=True)
        else:
            self._recent_were.add(self._expected(added, range(known, len(self._caches))))

    def is_unchanged_in(self, messages: list[Any]) -> bool:
        """Whether `messages` begins with the same messages, none of them changed."""
        length = len(self._caches)
        if len(messages) < length:
            return False
        if self._settled and not self._is_settled_part_in(messages):
            self._unsettle()
        is_equal = self._recent_were.match(messages[len(self._settled) : length])
        if is_equal and self._loose:
            is_equal = self._loose_were.match(list(map(messages.__getitem__, self._loose)))
        if is_equal and length < _WORTH_SEALING:
            return True
        if not (is_equal or self._have_the_same_caches(messages)):  # Somebody else may have sealed some
            return False
        self._checks += 1
        if self._is_time_to_retry():
            self._settle(messages, has_sealed_ones=not is_equal, insists=True)
        elif not is_equal or length - len(self._settled) >= 2 * _RECENT:
            self._settle(messages, has_sealed_ones=not is_equal)
        return True

    def _is_settled_part_in(self, messages: list[Any]) -> bool:
        """`<=` looks for the first pair that differs, with no copy. It then fails, since messages have no order.

        It takes an equal message for the same one. But to compare them it has to open ours, which the seals show.
        """
        try:
            begins_alike = self._settled <= messages
        except NOT_COMPARABLE:
            return False
        return begins_alike and all(seal.openings == count for seal, count in self._seals.items())

    def _have_the_same_caches(self, messages: list[Any]) -> bool:
        for index in (*self._loose, *range(len(self._settled), len(self._caches))):
            if not isinstance(messages[index], BaseMessage) or cache_of(messages[index]) is not self._caches[index]:
                return False
        return True

    def _is_time_to_retry(self) -> bool:
        checks = self._checks
        if not self._loose or checks < _FIRST_RETRY:
            return False
        return checks.bit_count() == 1 or checks % _RAREST_RETRY == 0

    def _settle(self, messages: list[BaseMessage], *, has_sealed_ones: bool, insists: bool = False) -> None:
        start = len(self._settled)
        length = len(self._caches)
        end = max(start, min(length - _RECENT, start + _SEALED_AT_ONCE)) if length >= _WORTH_SEALING else start
        if has_sealed_ones:
            end = max((index + 1 for index in range(end, length) if is_sealed(messages[index])), default=end)
        if end and not self._seals:
            self._seals[Seal()] = 0
        self._loose = [
            index
            for index in (*self._loose, *range(start, end))
            if not put_under_seal(messages[index], self._caches[index], self._seals, insists=insists)
        ]
        self._settled += messages[start:end]
        self._loose_were = self._expected([messages[index] for index in self._loose], self._loose)
        if has_sealed_ones:
            self._recent_were = self._expected(messages[end:length], range(end, length))
        else:
            self._recent_were = self._recent_were.after(end - start)

    def _expected(self, messages: Sequence[BaseMessage], indexes: Iterable[int]) -> _Snapshots:
        all_fields = []
        for message, index in zip(messages, indexes, strict=True):
            fields = self._caches[index].fields
            if self._ignores_artifacts and fields and fields.get("artifact") is not None:
                # An object is equal to itself at no cost, however large it is
                fields = fields | {"artifact": visible_fields(message).get("artifact")}
            all_fields.append(fields)
        return _Snapshots(all_fields, list(map(type, messages)))


class History(list[BaseMessage]):
    """The messages of one request. Each entry of `cache` has an item for each of the leading messages.

    The model keeps nothing between requests, so the cache travels on the last message of one request, where the next
    request of the same conversation finds it. An earlier request may still be at work, so entries only ever grow.
    """

    def __init__(self, messages: list[BaseMessage]) -> None:
        super().__init__(messages)
        earlier = _take_history_cache(messages)
        if earlier is None or not earlier[0].is_unchanged_in(messages):
            earlier = Prefix(ignores_artifacts=True), Cache()  # No request holds an artifact
        self.known, self.cache = earlier

    def keep_for_next_request(self) -> None:
        self.known.extend(self[len(self.known) :])
        cache_of(self[-1]).set(_HISTORY, (self.known, self.cache))
        del self.known  # It is the next request's now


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
    known = len(derived)
    added = []
    for message in messages[known:]:
        entries = cache_of(message).entries
        if key not in entries:
            entries[key] = derive(readable(message))
        added.append(entries[key])
    derived[known : known + len(added)] = added  # The same, if a request beside this one has added them meanwhile
    return derived[: len(messages)]
