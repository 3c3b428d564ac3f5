"""What a store needs from the place where it keeps its items: four operations on rows of ASCII text.

A back end knows nothing of namespaces, JSON or filters. `store.base` does all that, so every store behaves alike.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple


class Row(NamedTuple):
    """An item as it is kept. `path` is its namespace as text, `key` and `value` are JSON, and times are Unix times."""

    path: str
    key: str
    value: str
    created_at: float
    updated_at: float


class StoreBackend(ABC):
    """Rows under a path and a key. Any thread may call any method."""

    is_blocking = True  # Whether async callers must do its work on another thread

    @abstractmethod
    def read(self, path: str, key: str) -> Row | None: ...

    @abstractmethod
    def write(self, path: str, key: str, value: str | None, now: float) -> None:
        """Insert or replace a value, keeping the time of its creation. `None` deletes it."""

    @abstractmethod
    def scan(self, prefix: str) -> Iterable[Row]:
        """The rows whose path starts with the prefix. The caller may stop early."""

    @abstractmethod
    def paths(self) -> Iterable[str]:
        """Every path that has a row."""
