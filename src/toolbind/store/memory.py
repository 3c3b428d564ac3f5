"""A store that lasts as long as the process."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Unpack

from toolbind.store.backend import Embedding, Row, StoreBackend
from toolbind.store.base import BaseStore, StoreOptions


class InMemoryStore(BaseStore):
    """`search` lists namespaces, and the items in each, in the order they were first stored."""

    def __init__(self, **options: Unpack[StoreOptions]) -> None:
        super().__init__(**options)
        self.__backend = MemoryStoreBackend()

    @property
    def __backend__(self) -> StoreBackend:
        return self.__backend


class MemoryStoreBackend(StoreBackend):
    is_blocking = False

    def __init__(self) -> None:
        self._rows: dict[str, dict[str, Row]] = {}  # By path, then by key
        self._embeddings: dict[tuple[str, str], Embedding] = {}
        self._lock = threading.RLock()

    def read(self, path: str, key: str) -> Row | None:
        return self._rows.get(path, {}).get(key)

    def write(self, path: str, key: str, value: str | None, now: float) -> None:
        with self._lock:
            self._embeddings.pop((path, key), None)
            rows = self._rows.setdefault(path, {})
            if value is None:
                rows.pop(key, None)
            elif key in rows:
                rows[key] = Row(path, key, value, rows[key].created_at, now)
            else:
                rows[key] = Row(path, key, value, now, now)
            if not rows:
                del self._rows[path]

    def scan(self, prefix: str) -> list[Row]:
        found: list[Row] = []
        with self._lock:
            for path, rows in self._rows.items():
                if path.startswith(prefix):
                    found += rows.values()
        return found

    def paths(self) -> list[str]:
        with self._lock:
            return list(self._rows)

    def write_embedded(self, path: str, key: str, value: str, now: float, embedding: Embedding) -> None:
        with self._lock:
            self.write(path, key, value, now)
            self._embeddings[path, key] = embedding

    def set_embeddings(self, embedded: Sequence[tuple[Row, Embedding]]) -> None:
        with self._lock:
            for row, embedding in embedded:
                if self.read(row.path, row.key) is row:
                    self._embeddings[row.path, row.key] = embedding

    def scan_embedded(self, prefix: str) -> list[tuple[Row, Embedding | None]]:
        with self._lock:
            return [(row, self._embeddings.get((row.path, row.key))) for row in self.scan(prefix)]
