"""The server's tables in the saver's own database, and the little SQL that differs between the two kinds.

Whatever deletes a thread's journal, in any program, also deletes its rows here.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias
from weakref import WeakKeyDictionary

from toolbind.databases import sqlite
from toolbind.journal.saver import BaseCheckpointSaver

if TYPE_CHECKING:
    from toolbind.databases import postgres

Statement: TypeAlias = tuple[str, Sequence[object]]
Row: TypeAlias = tuple[Any, ...]

_ROWS_PER_STATEMENT = 200

_SCHEMA = """
CREATE TABLE IF NOT EXISTS toolbind_server_threads (
    name {key} PRIMARY KEY {of_journal}, metadata TEXT NOT NULL, temporary INTEGER NOT NULL,
    created DOUBLE PRECISION NOT NULL, updated DOUBLE PRECISION NOT NULL);
CREATE INDEX IF NOT EXISTS toolbind_server_temporary ON toolbind_server_threads (updated) WHERE temporary = 1;
CREATE TABLE IF NOT EXISTS toolbind_server_runs (
    id {key} PRIMARY KEY, thread {key} NOT NULL {of_thread}, graph TEXT NOT NULL, origin TEXT NOT NULL,
    api TEXT NOT NULL, strategy TEXT NOT NULL, metadata TEXT NOT NULL, status TEXT NOT NULL,
    created DOUBLE PRECISION NOT NULL, updated DOUBLE PRECISION NOT NULL, due DOUBLE PRECISION NOT NULL,
    cancel TEXT, failure TEXT, request TEXT, beat DOUBLE PRECISION, expires DOUBLE PRECISION);
CREATE INDEX IF NOT EXISTS toolbind_server_runs_of_thread ON toolbind_server_runs (thread, created);
CREATE INDEX IF NOT EXISTS toolbind_server_open ON toolbind_server_runs (thread)
    WHERE status IN ('pending', 'held', 'running');
CREATE UNIQUE INDEX IF NOT EXISTS toolbind_server_running ON toolbind_server_runs (thread) WHERE status = 'running';
CREATE INDEX IF NOT EXISTS toolbind_server_expiring ON toolbind_server_runs (expires) WHERE expires IS NOT NULL;
CREATE TABLE IF NOT EXISTS toolbind_server_events (
    run {key} NOT NULL {of_run}, last_seq INTEGER NOT NULL, body {bytes} NOT NULL, PRIMARY KEY (run, last_seq));
CREATE TABLE IF NOT EXISTS toolbind_server_pieces (
    thread {key} NOT NULL {of_thread}, hash TEXT NOT NULL, body {bytes} NOT NULL, PRIMARY KEY (thread, hash))
"""
_LAST_TABLE = "toolbind_server_pieces"

# SQLite enforces foreign keys only on connections that ask for it, but it always runs triggers
_TRIGGERS = (
    """CREATE TRIGGER IF NOT EXISTS toolbind_server_thread_deleted AFTER DELETE ON toolbind_server_threads BEGIN
    DELETE FROM toolbind_server_runs WHERE thread = old.name;
    DELETE FROM toolbind_server_pieces WHERE thread = old.name; END""",
    """CREATE TRIGGER IF NOT EXISTS toolbind_server_run_deleted AFTER DELETE ON toolbind_server_runs BEGIN
    DELETE FROM toolbind_server_events WHERE run = old.id; END""",
)
_JOURNAL_TRIGGER = """CREATE TRIGGER IF NOT EXISTS toolbind_journal_deleted AFTER DELETE ON toolbind_threads BEGIN
    DELETE FROM toolbind_server_threads WHERE name = old.name; END"""


class Tables(ABC):
    """Statements mark their parameters with `?`."""

    now: ClassVar[str]  # The database's Unix time, on which all machines agree
    position: ClassVar[str]  # The function that finds a text in another

    @abstractmethod
    def query(self, sql: str, *parameters: object) -> list[Row]: ...

    @abstractmethod
    def change(self, sql: str, *parameters: object) -> bool:
        """Whether the statement changed a row."""

    @abstractmethod
    def write(self, statements: Sequence[Statement]) -> None:
        """In order. After an error, the first few may have taken effect."""

    def before_adding(self, thread_id: str) -> list[Statement]:
        """What must be written before a thread can get its row."""
        return []


class _SqliteTables(Tables):
    now = "((julianday('now') - 2440587.5) * 86400)"
    position = "instr"

    def __init__(self, database: sqlite.Database) -> None:
        self._database = database
        if database.columns_of(_LAST_TABLE):
            return
        schema = _SCHEMA.format(key="TEXT", bytes="BLOB", of_journal="", of_thread="", of_run="")
        statements = [*schema.split(";"), *_TRIGGERS]
        if database.columns_of("toolbind_threads"):
            statements.append(_JOURNAL_TRIGGER)
        self.write([(statement, ()) for statement in statements])

    def query(self, sql: str, *parameters: object) -> list[Row]:
        return self._database.query(sql, parameters)

    def change(self, sql: str, *parameters: object) -> bool:
        return self._database.write((sql, parameters))

    def write(self, statements: Sequence[Statement]) -> None:
        self._database.write(*statements)


class _PostgresTables(Tables):
    now = "extract(epoch FROM clock_timestamp())::float8"
    position = "strpos"

    def __init__(self, database: postgres.Database) -> None:
        self._database = database
        schema = _SCHEMA.format(
            key='text COLLATE "C"',
            bytes="bytea",
            of_journal="REFERENCES toolbind_threads (name) ON DELETE CASCADE",
            of_thread="REFERENCES toolbind_server_threads ON DELETE CASCADE",
            of_run="REFERENCES toolbind_server_runs ON DELETE CASCADE",
        )
        database.create(_LAST_TABLE, schema)

    def query(self, sql: str, *parameters: object) -> list[Row]:
        return self._database.query(sql.replace("?", "%s"), parameters)

    def change(self, sql: str, *parameters: object) -> bool:
        return bool(self.query(f"{sql} RETURNING 1", *parameters))

    def write(self, statements: Sequence[Statement]) -> None:
        for sql, parameters in statements:
            self.query(sql, *parameters)

    def before_adding(self, thread_id: str) -> list[Statement]:
        return [("INSERT INTO toolbind_threads (name, used) VALUES (?, now()) ON CONFLICT DO NOTHING", [thread_id])]


_in_memory: WeakKeyDictionary[BaseCheckpointSaver, sqlite.Database] = WeakKeyDictionary()


def open_tables(saver: BaseCheckpointSaver) -> Tables:
    """They are created if need be. A saver without a database gets them in memory."""
    database = _database_of(saver)
    if isinstance(database, sqlite.Database):
        return _SqliteTables(database)
    return _PostgresTables(database)


def has_tables(saver: BaseCheckpointSaver) -> bool:
    return bool(_database_of(saver).columns_of(_LAST_TABLE))


def _database_of(saver: BaseCheckpointSaver) -> sqlite.Database | postgres.Database:
    own: sqlite.Database | postgres.Database | None = getattr(saver.journal.backend, "database", None)
    if own is not None:
        return own
    if saver not in _in_memory:
        _in_memory[saver] = sqlite.Database(":memory:", "The database")
    return _in_memory[saver]


def marks(values: Sequence[object]) -> str:
    """`(?, ?, ?)`, for as many values."""
    return f"({', '.join('?' * len(values))})"


def in_batches(sql: str, rows: Sequence[Row]) -> Iterator[Statement]:
    """The statement for all the rows, in few round trips. Their marks take the place of `{rows}`."""
    for start in range(0, len(rows), _ROWS_PER_STATEMENT):
        batch = rows[start : start + _ROWS_PER_STATEMENT]
        yield sql.format(rows=", ".join(map(marks, batch))), [value for row in batch for value in row]
