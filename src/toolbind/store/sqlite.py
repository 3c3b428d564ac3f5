"""The store in a SQLite file, which it can share with a checkpointer and with other processes."""

from __future__ import annotations

import os
import sqlite3
import threading
from typing import Any, Self

from toolbind.databases.sqlite import connect, file_of, switch_to_wal
from toolbind.errors import StorageError
from toolbind.store.sql import SCHEMA, SqlStore, SqlStoreBackend

_FIND_TABLES = "SELECT name FROM sqlite_master WHERE name IN ('toolbind_store', 'toolbind_store_format')"


class SqliteStore(SqlStore):
    """Takes a path or a `sqlite3` connection. For a connection to a file it opens another, safe for any thread."""

    def __init__(self, conn: sqlite3.Connection | str | os.PathLike[str], **options: object) -> None:
        super().__init__(**options)
        self.__backend = SqliteStoreBackend(conn)

    @property
    def __backend__(self) -> SqlStoreBackend:
        return self.__backend

    @classmethod
    def from_conn_string(cls, conn_string: str | os.PathLike[str], **options: object) -> Self:
        return cls(conn_string, **options)


class AsyncSqliteStore(SqliteStore):
    """The same store, for programs that `await store.setup()`."""

    async def setup(self) -> None:
        """Does nothing: the tables are made when the store is opened."""


class SqliteStoreBackend(SqlStoreBackend):
    def __init__(self, conn: sqlite3.Connection | str | os.PathLike[str]) -> None:
        if not isinstance(conn, sqlite3.Connection | str | os.PathLike):
            raise TypeError(
                f"Expected a path or a sqlite3 connection, not {type(conn).__module__}.{type(conn).__name__}."
            )
        self._lock = threading.Lock()
        self._place = "the database"
        if not isinstance(conn, sqlite3.Connection):
            self._place = os.path.expanduser(conn)
        try:
            self._conn = self._connect(conn)
        except (sqlite3.Error, OSError) as error:
            raise StorageError(f"Cannot open the store in {self._place}: {error}.") from error
        self._borrowed = self._conn is conn
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def _connect(self, given: object) -> sqlite3.Connection:
        if isinstance(given, sqlite3.Connection):
            file = file_of(given)
            if not file:  # A database in memory cannot be opened a second time
                return given
            self._place = file
        return connect(self._place)

    def _prepare(self) -> None:
        """Reads before it writes, so that a file which is refused stays as it was."""
        has_tables = bool(self.execute(_FIND_TABLES))
        if has_tables:
            self.check_format(self._place)
            self.read("", "")  # Fails if the table of items is missing or damaged
        try:
            switch_to_wal(self._conn)
        except sqlite3.Error as error:
            raise self._failure(error) from error
        if not has_tables:
            self.execute("BEGIN IMMEDIATE", commit=False)
            for statement in SCHEMA:
                self.execute(statement.format(bytewise="COLLATE BINARY"), commit=statement is SCHEMA[-1])

    def execute(self, statement: str, *parameters: object, commit: bool = True) -> list[tuple[Any, ...]]:
        try:
            with self._lock:
                rows = self._conn.execute(statement, parameters).fetchall()
                if commit:
                    self._conn.commit()
                return rows
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def _failure(self, error: sqlite3.Error) -> StorageError:
        return StorageError(f"Cannot use the store in {self._place}: {error}")

    def close(self) -> None:
        if not self._borrowed:
            with self._lock:
                self._conn.close()
