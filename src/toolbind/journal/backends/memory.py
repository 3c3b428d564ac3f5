"""Threads that last as long as the process."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from typing import Unpack

from toolbind.journal.backend import Backend, Records, ThreadInfo
from toolbind.journal.records import Record
from toolbind.journal.saver import BaseCheckpointSaver, SaverOptions


class InMemorySaver(BaseCheckpointSaver):
    """Stores the same records as the databases do, so a program that works with this works with them."""

    def __init__(self, **options: Unpack[SaverOptions]) -> None:
        self.__backend__ = MemoryBackend()
        super().__init__(**options)


MemorySaver = InMemorySaver


class MemoryBackend(Backend):
    waits_on_io = False
    appends_quickly = True
    leases_expire = False

    def __init__(self) -> None:
        self._records: dict[str, list[Record]] = {}
        self._owners: dict[str, str] = {}
        self._used: dict[str, float] = {}

    def read(self, thread_id: str, after: int) -> Records:
        records = self._records.get(thread_id, [])
        return Records(records[:1] + records[max(after, 1) :])

    def append(self, thread_id: str, owner: str, seq: int, records: Sequence[Record], flush: bool) -> int:
        stored = self._records.setdefault(thread_id, [])
        if self._owners.get(thread_id) != owner or seq != len(stored) + 1:
            return 0
        stored += records
        self._used[thread_id] = time.time()
        return len(records)  # Next to no bytes, since a thread that is loaded shares these very records

    def acquire(self, thread_id: str, owner: str) -> bool:
        return self._owners.setdefault(thread_id, owner) == owner

    def renew(self, leases: dict[str, str]) -> None:
        """A writer cannot die without the records dying with it, so leases do not expire."""

    def release(self, thread_id: str, owner: str) -> None:
        if self._owners.get(thread_id) == owner:
            del self._owners[thread_id]

    def delete(self, thread_id: str, owner: str) -> None:
        self._records.pop(thread_id, None)
        self._used.pop(thread_id, None)
        self.release(thread_id, owner)

    def is_held(self, thread_id: str) -> bool:
        return thread_id in self._owners

    def list_threads(self, limit: int | None) -> Iterable[ThreadInfo]:
        newest_first = sorted(self._used.copy().items(), key=lambda entry: -entry[1])
        return [ThreadInfo(name, used, name in self._owners) for name, used in newest_first[:limit]]

    def find_threads(self, metadata: tuple[str, str] | None) -> Iterable[tuple[str, float]]:
        return [(each.thread_id, each.updated_at) for each in self.list_threads(None)]

    def close(self) -> None:
        """There is no connection, and the threads stay."""
