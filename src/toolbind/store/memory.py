"""A store that lasts as long as the process."""

from __future__ import annotations

import threading

from toolbind.store.backend import Row, StoreBackend
from toolbind.store.base import BaseStore


class InMemoryStore(BaseStore):
    """`search` lists namespaces, and the items in each, in the order they were first stored."""

    def __init__(self, **options: object) -> None:
        super().__init__(**options)
        self.__backend = MemoryStoreBackend()

    @property
    def __backend__(self) -> StoreBackend:
        return self.__backend


class MemoryStoreBackend(StoreBackend):
    is_blocking = False

    def __init__(self) -> None:
        self._rows: dict[str, dict[str, Row]] = {}  # By path, then by key
        self._lock = threading.Lock()

    def read(self, path: str, key: str) -> Row | None:
        return self._rows.get(path, {}).get(key)

    def write(self, path: str, key: str, value: str | None, now: float) -> None:
        with self._lock:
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
