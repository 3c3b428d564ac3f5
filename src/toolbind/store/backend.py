"""What a store needs from the place where it keeps its items: a few operations on rows of ASCII text.

A back end knows nothing of namespaces, JSON or filters. `store.base` does all that, so every store behaves alike.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from toolbind.store.operations import ItemIndex


class Row(NamedTuple):
    """An item as it is kept. `path` is its namespace as text, `key` and `value` are JSON, and times are Unix times."""

    path: str
    key: str
    value: str
    created_at: float
    updated_at: float


class Write(NamedTuple):
    """A `put` on its way to a row. A `value` of `None` deletes."""

    path: str
    key: str
    value: str | None
    item_index: ItemIndex


class Embedding(NamedTuple):
    """The vectors of one version of an item. `fields` is JSON: the paths that its `put` named, if it named any."""

    fields: str | None
    dims: int
    vectors: bytes  # Empty if the item has nothing to embed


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

    # Only a store with an index calls the rest

    @abstractmethod
    def write_embedded(self, path: str, key: str, value: str, now: float, embedding: Embedding) -> None:
        """Like `write`. The value and its embedding are stored together or not at all."""

    @abstractmethod
    def set_embeddings(self, embedded: Sequence[tuple[Row, Embedding]]) -> None:
        """Replace the embeddings of these rows, except of those that have changed or gone since they were read."""

    @abstractmethod
    def scan_embedded(self, prefix: str) -> Iterable[tuple[Row, Embedding | None]]:
        """Like `scan`, in any order. A row that was last stored by `write` has no embedding."""
