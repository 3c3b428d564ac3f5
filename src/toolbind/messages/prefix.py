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
    opened_since,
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
        "_caches",
        "_checks",
        "_ignores_artifacts",
        "_loose",
        "_loose_were",
        "_recent_were",
        "_seals",
        "_settled",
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
            self._settle(list(added), may_be_sealed=True)
        else:
            self._recent_were.add(self._expected(added, range(known, len(self._caches))))

    def is_unchanged_in(self, messages: list[Any]) -> bool:
        """Whether `messages` begins with the same messages, none of them changed."""
        length = len(self._caches)
        if len(messages) < length:
            return False
        if self._settled:
            self._check_settled(messages)
        matches = self._recent_were.match(messages[len(self._settled) : length]) and self._loose_match(messages)
        if matches and length < _WORTH_SEALING:
            return True
        may_be_sealed = not matches  # By another owner. A sealed message matches no snapshot, though it is unchanged
        if may_be_sealed and not self._have_the_same_caches(messages):
            return False
        self._checks += 1
        is_time_to_retry = self._is_time_to_retry()
        if may_be_sealed or is_time_to_retry:
            self._retry_loose(messages, insists=is_time_to_retry)
        if may_be_sealed or length - len(self._settled) >= 2 * _RECENT:
            self._settle(messages, may_be_sealed=may_be_sealed)
        return True

    def settled_part(self, messages: list[Any]) -> Prefix:
        """For a conversation that has changed: a new prefix to extend. It is empty unless the change is recent."""
        part = Prefix(ignores_artifacts=self._ignores_artifacts)
        self._check_settled(messages)
        if self._loose_match(messages):
            part._caches = self._caches[: len(self._settled)]
            part._settled = self._settled.copy()
            part._seals = self._seals.copy()
            part._loose = self._loose.copy()
            part._loose_were.add(self._loose_were)
        return part

    def _loose_match(self, messages: list[Any]) -> bool:
        return not self._loose or self._loose_were.match(list(map(messages.__getitem__, self._loose)))

    def _check_settled(self, messages: list[Any]) -> None:
        """Those that have been opened become loose. If other messages stand in their places, none stays settled."""
        if not _begins_with(messages, self._settled):
            self._unsettle()
        elif any(seal.openings != count for seal, count in self._seals.items()):
            self._loosen(opened_since(self._seals, self._settled, self._caches, skip=self._loose), self._settled)

    def _loosen(self, indexes: list[int], messages: list[BaseMessage]) -> None:
        self._loose += indexes
        self._loose_were.add(self._expected([messages[index] for index in indexes], indexes))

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

    def _retry_loose(self, messages: list[BaseMessage], *, insists: bool) -> None:
        loose = self._loose
        self._loose = []
        self._loose_were = _Snapshots([], [])
        self._seal_or_loosen(loose, messages, insists=insists)

    def _settle(self, messages: list[BaseMessage], *, may_be_sealed: bool) -> None:
        start = len(self._settled)
        length = len(self._caches)
        end = max(start, min(length - _RECENT, start + _SEALED_AT_ONCE)) if length >= _WORTH_SEALING else start
        if may_be_sealed:
            end = max((index + 1 for index in range(end, length) if is_sealed(messages[index])), default=end)
        if end and not self._seals:
            self._seals[Seal()] = 0
        self._seal_or_loosen(range(start, end), messages, insists=False)
        self._settled += messages[start:end]
        if may_be_sealed:
            self._recent_were = self._expected(messages[end:length], range(end, length))
        else:
            self._recent_were = self._recent_were.after(end - start)

    def _seal_or_loosen(self, indexes: Iterable[int], messages: list[BaseMessage], *, insists: bool) -> None:
        in_use = [
            index
            for index in indexes
            if not put_under_seal(messages[index], self._caches[index], self._seals, insists=insists)
        ]
        self._loosen(in_use, messages)

    def _expected(self, messages: Sequence[BaseMessage], indexes: Iterable[int]) -> _Snapshots:
        all_fields = []
        for message, index in zip(messages, indexes, strict=True):
            fields = self._caches[index].fields
            if self._ignores_artifacts and fields and fields.get("artifact") is not None:
                # An object is equal to itself at no cost, however large it is
                fields = fields | {"artifact": visible_fields(message).get("artifact")}
            all_fields.append(fields)
        return _Snapshots(all_fields, list(map(type, messages)))


def _begins_with(messages: list[Any], beginning: list[BaseMessage]) -> bool:
    """Without a copy of the list. An equal message passes too, but comparing opens ours, which then becomes loose."""
    try:
        return beginning <= messages
    except NOT_COMPARABLE:  # `<=` has come to a pair that differs, and messages have no order
        return False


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
