"""LangGraph's database, for reading only.

Checkpoints come through LangGraph's own saver. It has no way to list threads, or to go through a long one from its
start without holding all of it, so the ids come from plain queries. So do the store's rows, which are plain JSON:
LangGraph's store writes as it reads, to renew the lifetimes of items.
"""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from importlib import import_module
from types import ModuleType
from typing import Any, ClassVar, NamedTuple

from toolbind.errors import StorageError, ToolbindError
from toolbind.migration.stored.objects import ObjectReader, Unreadable

_ITEMS_PER_PAGE = 500


class SavedCheckpoint(NamedTuple):
    ns: str
    parent_id: str | None
    checkpoint: dict[str, Any]
    metadata: dict[str, Any]
    writes: list[tuple[str, str, Any]]  # Each a task's id, a channel and a value


class SavedItem(NamedTuple):
    """The value and the times are as the database gives them: text in SQLite, objects in PostgreSQL."""

    prefix: str
    key: str
    value: object
    created_at: object
    updated_at: object
    expires_at: object


class Source(ABC):
    """`place` names it in errors, and never holds a password. Read a thread inside `snapshot`."""

    place: str
    writes_table: ClassVar[str]
    value_column: ClassVar[str]

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[None]:
        """Within it, all reads see the database at one moment. Its failures are raised as `StorageError`."""

    @abstractmethod
    def rows(self, statement: str, *parameters: object) -> Iterator[tuple[Any, ...]]:
        """The rows of a query with `?` placeholders."""

    @abstractmethod
    def columns_of(self, table: str) -> set[str]:
        """Empty if there is no such table."""

    @abstractmethod
    def saver(self, reader: ObjectReader) -> Any:
        """LangGraph's saver, which will not set anything up."""

    @abstractmethod
    def is_also(self, db: str) -> bool:
        """Whether this path or URL leads to the same database."""

    @abstractmethod
    def close(self) -> None: ...

    def find_tables(self) -> None:
        with self.snapshot():
            self.has_threads = "checkpoint_ns" in self.columns_of("checkpoints")
            self.has_store = bool(self.columns_of("store_migrations")) and "prefix" in self.columns_of("store")
            self._has_task_paths = "task_path" in self.columns_of(self.writes_table)
            self._has_lifetimes = "expires_at" in self.columns_of("store")
        if not self.has_threads and not self.has_store:
            hint = " It is toolbind's own: use `toolbind threads copy`." if self.has_our_tables() else ""
            raise StorageError(f"{self.place} has neither LangGraph's checkpoints nor its store.{hint}")

    def has_our_tables(self) -> bool:
        with self.snapshot():
            return bool(self.columns_of("toolbind_meta") or self.columns_of("toolbind_store"))

    def thread_ids(self) -> list[str]:
        """The one that was used longest ago comes first."""
        if not self.has_threads:
            return []
        with self.snapshot():
            found = self.rows("SELECT thread_id FROM checkpoints GROUP BY thread_id ORDER BY max(checkpoint_id)")
            return [str(thread_id) for (thread_id,) in found]

    def items(self) -> Iterator[SavedItem]:
        """Page by page, with no read open in between, since the target may be the same file."""
        if not self.has_store:
            return
        expiry = "expires_at" if self._has_lifetimes else "NULL"
        select = f"SELECT prefix, key, value, created_at, updated_at, {expiry} FROM store"
        order = f"ORDER BY prefix, key LIMIT {_ITEMS_PER_PAGE}"
        with self.snapshot():
            page = list(self.rows(f"{select} {order}"))
        while page:
            yield from map(SavedItem._make, page)
            with self.snapshot():
                page = list(self.rows(f"{select} WHERE (prefix, key) > (?, ?) {order}", *page[-1][:2]))

    def checkpoint_ids(self, thread_id: str) -> list[tuple[str, str]]:
        """Each with its namespace before it, oldest first. A subgraph's thus follow the checkpoint that called it."""
        found = self.rows("SELECT checkpoint_id, checkpoint_ns FROM checkpoints WHERE thread_id = ?", thread_id)
        return [(ns, checkpoint_id) for checkpoint_id, ns in sorted(found)]

    def digest_of(self, thread_id: str) -> str:
        """It changes whenever LangGraph adds to the thread, even if that is only an answer."""
        digest = hashlib.sha256(repr(self.checkpoint_ids(thread_id)).encode())
        writes = f"SELECT {self.value_column} FROM {self.writes_table} WHERE thread_id = ?"
        for (value,) in self.rows(f"{writes} ORDER BY checkpoint_ns, checkpoint_id, task_id, idx", thread_id):
            digest.update(bytes(value or b"") + b"\n")
        return digest.hexdigest()[:32]

    def task_paths(self, thread_id: str) -> Mapping[str, str]:
        """By task id. Earlier releases of LangGraph kept none."""
        if not self._has_task_paths:
            return {}
        found = self.rows(f"SELECT DISTINCT task_id, task_path FROM {self.writes_table} WHERE thread_id = ?", thread_id)
        return {task_id: path for task_id, path in found if path}


def read_checkpoint(saver: Any, thread_id: str, ns: str, checkpoint_id: str) -> SavedCheckpoint:
    config = {"configurable": {"thread_id": thread_id, "checkpoint_ns": ns, "checkpoint_id": checkpoint_id}}
    found = saver.get_tuple(config)
    if isinstance(found.checkpoint, Unreadable):
        raise StorageError(found.checkpoint.reason)
    parent_id = found.parent_config["configurable"]["checkpoint_id"] if found.parent_config else None
    return SavedCheckpoint(ns, parent_id, found.checkpoint, found.metadata or {}, list(found.pending_writes or ()))


def langgraph_module(name: str, packages: str) -> ModuleType:
    try:
        import_module("xxhash")  # It comes with langgraph itself
        return import_module(name)
    except ImportError as error:
        raise ToolbindError(
            f"LangGraph's data is read with its own packages, and importing them failed: {error}. "
            f"Install them: pip install langgraph {packages}"
        ) from None
