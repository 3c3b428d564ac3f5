"""Notices LangGraph's data in a database, which would otherwise seem to have been lost.

LangGraph's tables are only ever read. Ours all start with `toolbind_`, so the two can share a database.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from toolbind.errors import StorageError


class Readable(Protocol):
    place: str

    @property
    def cli_argument(self) -> str:
        """How a command line names the database. It holds no password."""

    def columns_of(self, table: str) -> set[str]:
        """Empty if there is no such table."""

    def query(self, statement: str, /) -> Sequence[object]: ...


class Data(NamedTuple):
    name: str
    our_table: str
    their_table: str
    their_columns: set[str]  # A program may have a table of its own with so plain a name


THREADS = Data("threads", "toolbind_records", "checkpoints", {"thread_id", "checkpoint_ns", "checkpoint_id"})
STORE_ITEMS = Data("store items", "toolbind_store", "store", {"prefix", "key", "value", "created_at", "updated_at"})


def warn_if_not_imported(database: Readable, data: Data) -> None:
    """A database that LangGraph never used costs one look at its catalogue."""
    try:
        if not data.their_columns <= database.columns_of(data.their_table):
            return
        if _has_rows(database, data.our_table) or not _has_rows(database, data.their_table):
            return
    except StorageError:  # Our role may have no right to read their table, which must not stop the program
        return
    warnings.warn(
        f"{database.place} holds LangGraph's {data.name}. toolbind has tables of its own, and does not see them. "
        f"To bring them over, run: toolbind threads import {database.cli_argument} --db {database.cli_argument}",
        stacklevel=3,
    )


def _has_rows(database: Readable, table: str) -> bool:
    return bool(database.query(f"SELECT 1 FROM {table} LIMIT 1"))
