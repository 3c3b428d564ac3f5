"""Threads in a SQLite file, shared safely by the processes of one machine."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Sequence
from typing import Any, Self

from toolbind.errors import StorageError
from toolbind.journal.backends.rows import from_rows, to_row
from toolbind.journal.saver import LEASE_SECONDS, BaseCheckpointSaver, ThreadInfo
from toolbind.journal.thread import FORMAT, Record

BUSY_SECONDS = 30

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

    _appends_quickly = True

    def __init__(self, conn: sqlite3.Connection | str | os.PathLike[str], **options: Any) -> None:
        super().__init__(**options)
        self._using = threading.RLock()
        if not isinstance(conn, sqlite3.Connection | str | os.PathLike):
            raise TypeError(f"SqliteSaver takes a path or a sqlite3 connection, not {type(conn).__name__}.")
        self._path = conn if not isinstance(conn, sqlite3.Connection) else _file_of(conn)
        # A connection of our own to the same file works from any thread, and stays out of the caller's transactions
        self._borrowed = isinstance(conn, sqlite3.Connection) and not self._path
        try:
            self.conn = conn if isinstance(conn, sqlite3.Connection) and self._borrowed else _connect(self._path)
            self._prepare()
        except (sqlite3.Error, OSError) as error:
            raise self._failure(error) from None

    @classmethod
    def from_conn_string(cls, conn_string: str | os.PathLike[str], **options: Any) -> Self:
        """A saver on this file, for use with or without `with`."""
        return cls(conn_string, **options)

    def _prepare(self) -> None:
        exists = self.conn.execute("SELECT 1 FROM sqlite_master WHERE name = 'toolbind_meta'").fetchone()
        found = self.conn.execute("SELECT max(format) FROM toolbind_meta").fetchone()[0] if exists else FORMAT
        if found != FORMAT:
            self.close()
            raise StorageError(
                f"{self._path} has storage format {found}, and this toolbind reads format {FORMAT}. "
                "Upgrade toolbind to open it. The file was not changed."
            )
        if not exists:
            self._switch_to_wal()
            self.conn.executescript(_TABLES)
        self.conn.execute("PRAGMA synchronous = NORMAL")

    def _switch_to_wal(self) -> None:
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                self.conn.execute("PRAGMA journal_mode = WAL").fetchall()
                return
            except sqlite3.OperationalError as error:  # This pragma does not wait for a lock by itself
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def close(self) -> None:
        with self._using:
            if not self._borrowed:
                self.conn.close()

    def _failure(self, error: Exception) -> StorageError:
        hint = " Open the connection with check_same_thread=False." if "same thread" in str(error) else ""
        return StorageError(f"The database {self._path or ':memory:'} cannot be used: {error}.{hint}")

    def _query(self, sql: str, parameters: Any) -> list[Any]:
        try:
            with self._using:
                return self.conn.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._failure(error) from None

    def _write(self, *statements: tuple[str, Any], all_must_change: bool = False) -> bool:
        """Run the statements as one transaction. True if each changed a row."""
        try:
            with self._using, self.conn:
                if len(statements) > 1:
                    self.conn.execute("BEGIN IMMEDIATE")
                changed = [self.conn.execute(*statement).rowcount for statement in statements]
                if all_must_change and not all(changed):
                    self.conn.rollback()
                return all(changed)
        except sqlite3.Error as error:
            raise self._failure(error) from None

    def _read(self, thread_id: str, after: int) -> Sequence[Record]:
        return from_rows(thread_id, after, self._query(_READ, {"name": thread_id, "after": after}))

    def _append(self, thread_id: str, owner: str, seq: int, records: Sequence[Record], flush: bool) -> bool:
        inserts = [(_APPEND, (at, *to_row(record), thread_id, owner)) for at, record in enumerate(records, seq)]
        if not flush:
            return self._write(*inserts, all_must_change=True)
        with self._using:
            self._query("PRAGMA synchronous = FULL", ())
            try:
                return self._write(*inserts, all_must_change=True)
            finally:
                self._query("PRAGMA synchronous = NORMAL", ())

    def _acquire(self, thread_id: str, owner: str) -> bool:
        now = time.time()
        return self._write((_ACQUIRE, {"name": thread_id, "owner": owner, "now": now, "expires": now + LEASE_SECONDS}))

    def _renew(self, leases: dict[str, str]) -> None:
        sql = "UPDATE toolbind_threads SET expires = ? WHERE name = ? AND owner = ?"
        self._write(*[(sql, (time.time() + LEASE_SECONDS, name, owner)) for owner, name in leases.items()])

    def _release(self, thread_id: str, owner: str) -> None:
        sql = "UPDATE toolbind_threads SET owner = NULL, used = ? WHERE name = ? AND owner = ?"
        self._write((sql, (time.time(), thread_id, owner)))

    def _delete(self, thread_id: str, owner: str) -> None:
        held = "FROM toolbind_threads WHERE name = ? AND owner = ?"
        self._query("PRAGMA secure_delete = ON", ())
        self._write(
            (f"DELETE FROM toolbind_records WHERE thread = (SELECT id {held})", (thread_id, owner)),
            (f"DELETE {held}", (thread_id, owner)),
        )

    def _is_held(self, thread_id: str) -> bool:
        sql = "SELECT 1 FROM toolbind_threads WHERE name = ? AND owner IS NOT NULL AND expires >= ?"
        return bool(self._query(sql, (thread_id, time.time())))

    def _list(self, limit: int | None) -> Iterable[ThreadInfo]:
        rows = self._query(_LIST, (time.time(), -1 if limit is None else limit))
        return [ThreadInfo(name, used, bool(running)) for name, used, running in rows]


class AsyncSqliteSaver(SqliteSaver):
    """The same saver, under the name that async LangGraph programs import."""


def _file_of(connection: sqlite3.Connection) -> str:
    try:
        return str(tuple(connection.execute("PRAGMA database_list").fetchone())[2] or "")
    except sqlite3.Error as error:
        raise StorageError(f"The SQLite connection cannot be used: {error}.") from None


def _connect(path: str | os.PathLike[str]) -> sqlite3.Connection:
    path = os.path.expanduser(path)
    if not path.startswith("file:") and os.path.dirname(path):
        os.makedirs(os.path.dirname(path), exist_ok=True)
    return sqlite3.connect(
        path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=path.startswith("file:")
    )
