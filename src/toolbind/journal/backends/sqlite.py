"""Threads in a SQLite file, shared safely by the processes of one machine."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Self, Unpack

from toolbind.databases.langgraph import THREADS, warn_if_not_imported
from toolbind.databases.sqlite import Connectable, Database, Path, is_aiosqlite
from toolbind.errors import StorageError
from toolbind.journal.backend import LEASE_SECONDS, Backend, Records, ThreadInfo
from toolbind.journal.backends.rows import from_rows, text_of_pair, to_row
from toolbind.journal.records import FORMAT, Record
from toolbind.journal.saver import BaseCheckpointSaver, SaverOptions

_TABLES = (
    "CREATE TABLE IF NOT EXISTS toolbind_meta (format INTEGER NOT NULL)",
    f"INSERT INTO toolbind_meta SELECT {FORMAT} WHERE NOT EXISTS (SELECT 1 FROM toolbind_meta)",
    """CREATE TABLE IF NOT EXISTS toolbind_threads (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, used REAL NOT NULL, owner TEXT, expires REAL)""",
    """CREATE TABLE IF NOT EXISTS toolbind_records (
    thread INTEGER NOT NULL, seq INTEGER NOT NULL, crc INTEGER NOT NULL, body TEXT NOT NULL, UNIQUE (thread, seq))""",
)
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
# A writer that was killed never set `used`, but it kept `expires` ahead of its last record
_FIND = """
SELECT name, max(used, coalesce(expires, used)) AS written_by FROM toolbind_threads
WHERE EXISTS (SELECT 1 FROM toolbind_records WHERE thread = id AND instr(body, ?)) ORDER BY written_by DESC
"""


class SqliteSaver(BaseCheckpointSaver):
    """Give it a path, or a `sqlite3` or `aiosqlite` connection. It serves sync and async runs alike."""

    def __init__(self, conn: Connectable, **options: Unpack[SaverOptions]) -> None:
        self.__database = Database(conn, "The database")
        self.__backend__ = SqliteBackend(self.__database)
        if is_aiosqlite(conn):
            vars(self)["conn"] = conn  # Such programs go on to `await saver.conn.close()`
        super().__init__(**options)

    @property
    def conn(self) -> sqlite3.Connection:
        """The connection that the saver writes with, or the `aiosqlite` one that it was given."""
        own: sqlite3.Connection | None = vars(self).get("conn")
        return own or self.__database.lend_connection()

    @conn.setter
    def conn(self, connection: sqlite3.Connection) -> None:
        vars(self)["conn"] = connection  # A subclass may keep one of its own under this name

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

    def __init__(self, database: Database) -> None:
        self.database = database
        try:
            self._prepare()
            warn_if_not_imported(database, THREADS)
        except BaseException:
            database.close()
            raise

    def _prepare(self) -> None:
        database = self.database
        if not database.query("SELECT 1 FROM sqlite_master WHERE name = 'toolbind_meta'"):
            database.set_pragma("journal_mode = WAL")  # Readers then go on beside a writer
            database.write(*[(statement, ()) for statement in _TABLES])
        [(found,)] = database.query("SELECT max(format) FROM toolbind_meta")
        if found != FORMAT:
            raise StorageError(
                f"{database.place} has storage format {found}, and this toolbind reads format {FORMAT}. "
                "Upgrade toolbind to open it. The file was not changed."
            )

    def close(self) -> None:
        self.database.close()

    def reserve(self, flush: bool) -> bool:
        return self.database.begin(flush)

    def unreserve(self) -> None:
        self.database.end()

    def delays(self) -> Iterator[float]:
        return self.database.delays()

    def read(self, thread_id: str, after: int) -> Records:
        return from_rows(thread_id, after, self.database.query(_READ, {"name": thread_id, "after": after}))

    def append(self, thread_id: str, owner: str, seq: int, records: Sequence[Record], flush: bool) -> int:
        inserts = []
        size = 0
        for at, record in enumerate(records, seq):
            checksum, body = to_row(record)
            inserts.append((_APPEND, (at, checksum, body, thread_id, owner)))
            size += len(body)
        return size if self.database.write(*inserts, all_must_change=True, flush=flush) else 0

    def acquire(self, thread_id: str, owner: str) -> bool:
        now = time.time()
        values = {"name": thread_id, "owner": owner, "now": now, "expires": now + LEASE_SECONDS}
        return self.database.write((_ACQUIRE, values))

    def renew(self, leases: dict[str, str]) -> None:
        sql = "UPDATE toolbind_threads SET expires = ? WHERE name = ? AND owner = ?"
        self.database.write(*[(sql, (time.time() + LEASE_SECONDS, name, owner)) for owner, name in leases.items()])

    def release(self, thread_id: str, owner: str) -> None:
        sql = "UPDATE toolbind_threads SET owner = NULL, used = ? WHERE name = ? AND owner = ?"
        self.database.write((sql, (time.time(), thread_id, owner)))

    def delete(self, thread_id: str, owner: str) -> None:
        held = "FROM toolbind_threads WHERE name = ? AND owner = ?"
        self.database.set_pragma("secure_delete = ON")
        self.database.write(
            (f"DELETE FROM toolbind_records WHERE thread = (SELECT id {held})", (thread_id, owner)),
            (f"DELETE {held}", (thread_id, owner)),
        )

    def is_held(self, thread_id: str) -> bool:
        sql = "SELECT 1 FROM toolbind_threads WHERE name = ? AND owner IS NOT NULL AND expires >= ?"
        return bool(self.database.query(sql, (thread_id, time.time())))

    def list_threads(self, limit: int | None) -> Iterable[ThreadInfo]:
        rows = self.database.query(_LIST, (time.time(), -1 if limit is None else limit))
        return [ThreadInfo(name, used, bool(running)) for name, used, running in rows]

    def find_threads(self, metadata: tuple[str, str] | None) -> Iterable[tuple[str, float]]:
        return self.database.query(_FIND, (text_of_pair(metadata),))
