"""What is known of a thread beside its journal: its metadata, which also says whose it is.

A thread that a program or a command began has a journal and no row. It counts as one with no metadata.
"""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from toolbind.errors import StorageError
from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.server.storage.tables import Row, Tables
from toolbind.util.values import JsonObject, canonical_json

_SELECT = "SELECT name, metadata, temporary, created, updated FROM toolbind_server_threads"
_ADD = "INSERT INTO toolbind_server_threads VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
_REPLACE_METADATA = "UPDATE toolbind_server_threads SET metadata = ?, updated = ? WHERE name = ? AND metadata = ?"
_DISUSED = """
SELECT name FROM toolbind_server_threads WHERE temporary = 1 AND updated < ? AND NOT EXISTS (
    SELECT 1 FROM toolbind_server_runs WHERE thread = name AND status IN ('pending', 'held', 'running'))
"""
_BEYOND_ALL_RECORDS = 2**31 - 1


class ThreadRow(NamedTuple):
    id: str
    metadata: JsonObject
    is_temporary: bool  # It was made for a run that named no thread
    created: float
    updated: float

    @classmethod
    def new(cls, thread_id: str, metadata: JsonObject, is_temporary: bool = False) -> ThreadRow:
        now = time.time()
        return cls(thread_id, metadata, is_temporary, now, now)


class ThreadTable:
    def __init__(self, tables: Tables, saver: BaseCheckpointSaver) -> None:
        self._tables = tables
        self._saver = saver

    def find(self, thread_id: str) -> ThreadRow | None:
        rows = self._tables.query(f"{_SELECT} WHERE name = ?", thread_id)
        if rows:
            return _thread_in(rows[0])
        return self._from_journal(thread_id)

    def metadata_of(self, thread_ids: Sequence[str]) -> dict[str, JsonObject]:
        """Of those that have a row."""
        if not thread_ids:
            return {}
        rows = self._tables.query(f"{_SELECT} WHERE name IN ({', '.join('?' * len(thread_ids))})", *thread_ids)
        return {thread.id: thread.metadata for thread in map(_thread_in, rows)}

    def _from_journal(self, thread_id: str) -> ThreadRow | None:
        header = self._saver.journal.backend.read(thread_id, _BEYOND_ALL_RECORDS)
        if not header:
            return None
        created = header[0]["at"] / 1000
        return ThreadRow(thread_id, {}, False, created, created)

    def add(self, thread: ThreadRow) -> bool:
        """False if the id is taken, also by a thread that has only a journal."""
        return self._from_journal(thread.id) is None and self.insert(thread)

    def insert(self, thread: ThreadRow) -> bool:
        before = self._tables.before_adding(thread.id)
        if before:
            self._tables.write(before)
        metadata = canonical_json(thread.metadata)
        return self._tables.change(_ADD, thread.id, metadata, int(thread.is_temporary), thread.created, thread.updated)

    def update(self, thread: ThreadRow, changes: Mapping[str, object]) -> ThreadRow:
        """Add these keys to the metadata, without losing those that another process adds meanwhile."""
        while True:
            rows = self._tables.query(f"{_SELECT} WHERE name = ?", thread.id)
            if not rows:
                self.insert(thread)
                continue
            stored = _thread_in(rows[0])
            updated = stored._replace(metadata={**stored.metadata, **changes}, updated=time.time())
            text = canonical_json(updated.metadata)
            if self._tables.change(_REPLACE_METADATA, text, updated.updated, thread.id, rows[0][1]):
                return updated

    def delete(self, thread_id: str) -> None:
        self._tables.change("DELETE FROM toolbind_server_threads WHERE name = ?", thread_id)

    def candidates(self, texts: Sequence[str]) -> Iterator[ThreadRow]:
        """The threads whose metadata, as canonical JSON, holds each of these texts."""
        conditions = "".join(f" AND {self._tables.position}(metadata, ?) > 0" for _ in texts)
        rows = self._tables.query(f"{_SELECT} WHERE 1 = 1{conditions}", *texts)
        yield from (thread for thread in map(_thread_in, rows) if not thread.is_temporary)
        if not texts:
            yield from self._without_rows({row[0] for row in rows})

    def _without_rows(self, with_rows: set[str]) -> Iterator[ThreadRow]:
        for info in self._saver.list_threads():
            if info.thread_id in with_rows:
                continue
            try:
                thread = self._from_journal(info.thread_id)
            except StorageError:  # One damaged thread must not hide the others
                continue
            if thread:
                yield thread._replace(updated=info.updated_at)

    def temporary_ids(self) -> set[str]:
        return {name for (name,) in self._tables.query("SELECT name FROM toolbind_server_threads WHERE temporary = 1")}

    def disused_ids(self, before: float) -> list[str]:
        """The temporary threads whose runs had all ended by then."""
        return [name for (name,) in self._tables.query(_DISUSED, before)]


def _thread_in(row: Row) -> ThreadRow:
    name, metadata, temporary, created, updated = row
    return ThreadRow(name, json.loads(metadata), bool(temporary), created, updated)
