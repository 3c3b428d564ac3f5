"""Threads in a SQLite file, shared safely by the processes of one machine."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Sequence
from typing import Any, Self, TypeAlias, Unpack

from toolbind.databases.sqlite import Path, connect, file_of, switch_to_wal
from toolbind.errors import StorageError
from toolbind.journal.backend import LEASE_SECONDS, Backend, ThreadInfo
from toolbind.journal.backends.rows import from_rows, to_row
from toolbind.journal.records import FORMAT, Record
from toolbind.journal.saver import BaseCheckpointSaver, SaverOptions

_Parameters: TypeAlias = Sequence[object] | dict[str, object]

_TABLES = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS toolbind_meta (format INTEGER NOT NULL);
INSERT INTO toolbind_meta SELECT {FORMAT} WHERE NOT EXISTS (SELECT 1 FROM toolbind_meta);
CREATE TABLE IF NOT EXISTS toolbind_threads (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, used REAL NOT NULL, owner TEXT, expires REAL);
CREATE TABLE IF NOT EXISTS toolbind_records (
    thread INTEGER NOT NULL, seq INTEGER NOT NULL, crc INTEGER NOT NULL, body TEXT NOT NULL, UNIQUE (thread, seq));
COMMIT;
"""
_THREAD = "(SELECT id FROM toolbind_threads WHERE name = :name)"
_READ = f"""
SELECT seq, crc, body FROM toolbind_records WHERE thread = {_THREAD} AND seq = 1 UNION ALL
SELECT seq, crc, body FROM toolbind_records WHERE thread = {_THREAD} AND seq > max(:after, 1) ORDER BY seq
"""
_APPEND = "INSERT OR IGNORE INTO toolbind_records SELECT id, ?, ?, ? FROM toolbind_threads WHERE name = ? AND owner = ?"
_ACQUIRE = """
INSERT INTO toolbind_threads (name, used, owner, expires) VALUES (:name, :now, :owner, :expires)
ON CONFLICT (name) DO UPDATE SET used = :now, owner = :owner, expires = :expires WHERE owner IS NULL OR expires < :now
"""
_LIST = """
SELECT name, used, owner IS NOT NULL AND expires >= ? FROM toolbind_threads
WHERE EXISTS (SELECT 1 FROM toolbind_records WHERE thread = id) ORDER BY used DESC LIMIT ?
"""


class SqliteSaver(BaseCheckpointSaver):
    """Give it a path, or a `sqlite3` connection. It serves sync and async runs alike."""

    def __init__(self, conn: sqlite3.Connection | Path, **options: Unpack[SaverOptions]) -> None:
        if not isinstance(conn, sqlite3.Connection | str | os.PathLike):
            raise TypeError(f"SqliteSaver takes a path or a sqlite3 connection, not {type(conn).__name__}.")
        backend = SqliteBackend(conn)
        self.__backend__ = backend
        self.conn = backend.connection
        super().__init__(**options)

    @classmethod
    def from_conn_string(cls, conn_string: Path, **options: Unpack[SaverOptions]) -> Self:
        """A saver on this file, for use with or without `with`."""
        return cls(conn_string, **options)

    def close(self) -> None:
        """Close the file. A connection that was given to the saver stays open."""
        super().close()


class AsyncSqliteSaver(SqliteSaver):
    """The same saver, under the name that async LangGraph programs import."""


class SqliteBackend(Backend):
    appends_quickly = True

    def __init__(self, given: sqlite3.Connection | Path) -> None:
        self._lock = threading.RLock()
        try:
            self._path = file_of(given) if isinstance(given, sqlite3.Connection) else given
        except sqlite3.Error as error:
            raise StorageError(f"The SQLite connection cannot be used: {error}.") from None
        self._is_borrowed = False
        try:
            if isinstance(given, sqlite3.Connection) and not self._path:
                self.connection = given
                self._is_borrowed = True
            else:  # A connection of our own works from any thread, and stays out of the caller's transactions
                self.connection = connect(self._path)
            self._prepare()
        except (sqlite3.Error, OSError) as error:
            raise self._failure(error) from None

    def _prepare(self) -> None:
        if self.connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'toolbind_meta'").fetchone():
            self._check_format()
        else:
            switch_to_wal(self.connection)
            self.connection.executescript(_TABLES)
        self.connection.execute("PRAGMA synchronous = NORMAL")

    def _check_format(self) -> None:
        (found,) = self.connection.execute("SELECT max(format) FROM toolbind_meta").fetchone()
        if found != FORMAT:
            self.close()
            raise StorageError(
                f"{self._path} has storage format {found}, and this toolbind reads format {FORMAT}. "
                "Upgrade toolbind to open it. The file was not changed."
            )

    def close(self) -> None:
        with self._lock:
            if not self._is_borrowed:
                self.connection.close()

    def _failure(self, error: Exception) -> StorageError:
        message = f"The database {self._path or ':memory:'} cannot be used: {error}."
        if "same thread" in str(error):
            message += " Open the connection with check_same_thread=False."
        return StorageError(message)

    def _query(self, sql: str, parameters: _Parameters = ()) -> list[Any]:
        try:
            with self._lock:
                return self.connection.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._failure(error) from None

    def _write(self, *statements: tuple[str, _Parameters], all_must_change: bool = False) -> bool:
        """Run the statements as one transaction. True if each changed a row."""
        try:
            with self._lock, self.connection:
                if len(statements) > 1:
                    self.connection.execute("BEGIN IMMEDIATE")
                changed = [self.connection.execute(*statement).rowcount for statement in statements]
                if all_must_change and not all(changed):
                    self.connection.rollback()
                return all(changed)
        except sqlite3.Error as error:
            raise self._failure(error) from None

    def read(self, thread_id: str, after: int) -> Sequence[Record]:
        return from_rows(thread_id, after, self._query(_READ, {"name": thread_id, "after": after}))

    def append(self, thread_id: str, owner: str, seq: int, records: Sequence[Record], flush: bool) -> bool:
        inserts = [(_APPEND, (at, *to_row(record), thread_id, owner)) for at, record in enumerate(records, seq)]
        if not flush:
            return self._write(*inserts, all_must_change=True)
        with self._lock:
            self._query("PRAGMA synchronous = FULL")
            try:
                return self._write(*inserts, all_must_change=True)
            finally:
                self._query("PRAGMA synchronous = NORMAL")

    def acquire(self, thread_id: str, owner: str) -> bool:
        now = time.time()
        return self._write((_ACQUIRE, {"name": thread_id, "owner": owner, "now": now, "expires": now + LEASE_SECONDS}))

    def renew(self, leases: dict[str, str]) -> None:
        sql = "UPDATE toolbind_threads SET expires = ? WHERE name = ? AND owner = ?"
        self._write(*[(sql, (time.time() + LEASE_SECONDS, name, owner)) for owner, name in leases.items()])

    def release(self, thread_id: str, owner: str) -> None:
        sql = "UPDATE toolbind_threads SET owner = NULL, used = ? WHERE name = ? AND owner = ?"
        self._write((sql, (time.time(), thread_id, owner)))

    def delete(self, thread_id: str, owner: str) -> None:
        held = "FROM toolbind_threads WHERE name = ? AND owner = ?"
        self._query("PRAGMA secure_delete = ON")
        self._write(
            (f"DELETE FROM toolbind_records WHERE thread = (SELECT id {held})", (thread_id, owner)),
            (f"DELETE {held}", (thread_id, owner)),
        )

    def is_held(self, thread_id: str) -> bool:
        sql = "SELECT 1 FROM toolbind_threads WHERE name = ? AND owner IS NOT NULL AND expires >= ?"
        return bool(self._query(sql, (thread_id, time.time())))

    def list_threads(self, limit: int | None) -> Iterable[ThreadInfo]:
        rows = self._query(_LIST, (time.time(), -1 if limit is None else limit))
        return [ThreadInfo(name, used, bool(running)) for name, used, running in rows]
