"""Threads that last as long as the process."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from typing import Any

from toolbind.journal.saver import BaseCheckpointSaver, ThreadInfo
from toolbind.journal.thread import Record


class InMemorySaver(BaseCheckpointSaver):
    """Stores the same records as the databases do, so a program that works with this works with them."""

    _waits_on_io = False
    _leases_expire = False

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._records: dict[str, list[Record]] = {}
        self._owners: dict[str, str] = {}
        self._used: dict[str, float] = {}

    def _read(self, thread_id: str, after: int) -> Sequence[Record]:
        records = self._records.get(thread_id, [])
        return records[:1] + records[max(after, 1) :]

    def _append(self, thread_id: str, owner: str, seq: int, records: Sequence[Record], flush: bool) -> bool:
        stored = self._records.setdefault(thread_id, [])
        if self._owners.get(thread_id) != owner or seq != len(stored) + 1:
            return False
        stored += records
        self._used[thread_id] = time.time()
        return True

    def _acquire(self, thread_id: str, owner: str) -> bool:
        return self._owners.setdefault(thread_id, owner) == owner

    def _renew(self, leases: dict[str, str]) -> None:
        """A writer cannot die without the records dying with it, so leases do not expire."""

    def _release(self, thread_id: str, owner: str) -> None:
        if self._owners.get(thread_id) == owner:
            del self._owners[thread_id]

    def _delete(self, thread_id: str, owner: str) -> None:
        self._records.pop(thread_id, None)
        self._used.pop(thread_id, None)
        self._release(thread_id, owner)

    def _is_held(self, thread_id: str) -> bool:
        return thread_id in self._owners

    def _list(self, limit: int | None) -> Iterable[ThreadInfo]:
        newest_first = sorted(self._used.copy().items(), key=lambda entry: -entry[1])
        return [ThreadInfo(name, used, name in self._owners) for name, used in newest_first[:limit]]


MemorySaver = InMemorySaver
