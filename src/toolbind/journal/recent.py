"""The threads that stay in memory between runs, so that a turn need not read its thread again."""

from __future__ import annotations

import os
from typing import NamedTuple

from toolbind.journal.thread import Thread

# What a thread takes once a model has been sent its messages. benchmarks/ compares this with the process's memory
_BYTES_A_THREAD = 12_000
_BYTES_A_RECORD = 1500
_BYTES_AN_ENTRY = 2000
_COPIES_OF_TEXT = 2


class _Kept(NamedTuple):
    thread: Thread
    size: int


class RecentThreads:
    """It keeps about `megabytes` of them, and always the latest. The caller holds a lock."""

    def __init__(self, megabytes: float) -> None:
        self._budget = megabytes * 1e6
        self._kept: dict[str, _Kept] = {}
        self._size = 0
        self._latest: Thread | None = None

    def keep(self, thread: Thread) -> None:
        if self._latest and self._latest is not thread:
            self._weigh(self._latest)  # Its run has probably added to it
        self._weigh(thread)
        self._latest = thread
        while self._size > self._budget and len(self._kept) > 1:
            self.drop(self._victim())

    def _weigh(self, thread: Thread) -> None:
        self.drop(thread.id)
        size = _BYTES_A_THREAD + _BYTES_A_RECORD * thread.seq + _BYTES_AN_ENTRY * len(thread.codec.table)
        size += _COPIES_OF_TEXT * thread.stored_bytes
        self._kept[thread.id] = _Kept(thread, size)
        self._size += size

    def drop(self, thread_id: str) -> None:
        kept = self._kept.pop(thread_id, None)
        if kept:
            self._size -= kept.size
        if self._latest and self._latest.id == thread_id:
            self._latest = None

    def _victim(self) -> str:
        """Any but the latest. Taking the oldest would lose every thread of a rotation that is one too long."""
        others = list(self._kept)[:-1]
        return others[int.from_bytes(os.urandom(4)) % len(others)]
