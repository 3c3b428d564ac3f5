"""The threads that stay in memory between runs, so that a turn need not read its thread again."""

from __future__ import annotations

from typing import NamedTuple

from toolbind.journal.thread import Thread

# What a thread takes once a model has been sent its messages. benchmarks/ compares this with the process's memory
_BYTES_A_THREAD = 12_000
_BYTES_A_RECORD = 1500
_BYTES_AN_ENTRY = 2000
_COPIES_OF_TEXT = 2

_ROOM_TO_MAKE = 0.03  # Of the budget, so that not every new thread has to choose among all the others


class _Kept(NamedTuple):
    thread: Thread
    size: int


class RecentThreads:
    """It keeps about `megabytes` of them, and always the latest. The caller holds a lock."""

    def __init__(self, megabytes: float) -> None:
        self._budget = megabytes * 1e6
        self._kept: dict[str, _Kept] = {}
        self._size = 0

    def keep(self, thread: Thread) -> None:
        """As the latest, with the size that it has now."""
        self.drop(thread.id)
        size = _BYTES_A_THREAD + _BYTES_A_RECORD * thread.seq + _BYTES_AN_ENTRY * len(thread.codec.table)
        size += _COPIES_OF_TEXT * thread.stored_bytes
        self._kept[thread.id] = _Kept(thread, size)
        self._size += size
        if self._size > self._budget:
            self._make_room()

    def drop(self, thread_id: str) -> None:
        kept = self._kept.pop(thread_id, None)
        if kept:
            self._size -= kept.size

    def _make_room(self) -> None:
        """Any but the latest may go. Taking the oldest would lose every thread of a rotation that is one too long."""
        from random import Random

        others = list(self._kept)[:-1]
        Random().shuffle(others)
        while others and self._size > self._budget * (1 - _ROOM_TO_MAKE):
            self.drop(others.pop())
