"""A SQLite database that the threads of this process, and other processes, use at the same time.

A file has two connections, so that reading goes on while a write waits. A write waits for another process's lock here
and not inside SQLite, so that it holds no lock of ours meanwhile, and so that an event loop can wait in its own way.
"""

from __future__ import annotations

import os
import sqlite3
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard
from weakref import WeakSet

from toolbind.control import RetryPolicy
from toolbind.errors import StorageError

if TYPE_CHECKING:
    import aiosqlite

BUSY_SECONDS = 30

Path: TypeAlias = str | os.PathLike[str]
Connectable: TypeAlias = "sqlite3.Connection | aiosqlite.Connection | Path"
Parameters: TypeAlias = Sequence[object] | Mapping[str, object]
Statement: TypeAlias = tuple[str, Parameters]

_POLLING = RetryPolicy(initial_interval=0.001, backoff_factor=1.5, max_interval=0.025, jitter=False)


class Database:
    """`what` names it in errors, as in "The database". Every method works from any thread."""

    def __init__(self, given: Connectable, what: str) -> None:
        self.lock = threading.RLock()  # Of the connection that writes
        self.read_lock = self.lock
        self._what = what
        self._writer: sqlite3.Connection | None = None
        self._reader: sqlite3.Connection | None = None
        self._is_closed = False
        self._is_lent = False  # The program has our writing connection, as `saver.conn`
        self._is_flushing = False
        self._is_given = False  # The connection is the program's own, to a database in memory
        self.place = "the connection"
        try:
            self._open(_resolve(given, what))
        except (sqlite3.Error, OSError) as error:
            raise self.failure(error) from None

    def _open(self, given: sqlite3.Connection | Path) -> None:
        if isinstance(given, sqlite3.Connection):
            # For a file, connections of our own work from any thread, and stay out of the program's transactions
            self.place = _file_of(given) or ":memory:"
            if self.place == ":memory:":  # It cannot be opened a second time
                self._writer = given
                self._is_given = True
        else:
            self.place = os.path.expanduser(given)
        is_uri = self.place.startswith("file:")
        if not is_uri and os.path.dirname(self.place):
            os.makedirs(os.path.dirname(self.place), exist_ok=True)
        self._address = self.place
        file = _file_of(self._writing_connection())
        self._has_one_connection = not file or "cache=shared" in self.place  # Two that share a cache lock each other
        if file:
            self._address = self.place if is_uri else file  # The program may change its directory
            if not self._has_one_connection:
                self.read_lock = threading.RLock()
            with _forking:
                _open_files.add(self)

    @property
    def cli_argument(self) -> str:
        import shlex

        return shlex.quote(self.place)

    def failure(self, error: Exception) -> StorageError:
        message = f"{self._what} {self.place} cannot be used: {error}."
        if "same thread" in str(error):
            message += " Open the connection with check_same_thread=False."
        return StorageError(message)

    # Connections

    def _connect(self, closed: sqlite3.Connection | None = None) -> sqlite3.Connection:
        """Given a closed connection, it opens that very object again."""
        if self._is_closed:
            raise sqlite3.ProgrammingError("Cannot operate on a closed database")
        connection = closed or sqlite3.Connection.__new__(sqlite3.Connection)
        is_uri = self._address.startswith("file:")
        options = {"timeout": BUSY_SECONDS, "isolation_level": None, "check_same_thread": False, "uri": is_uri}
        sqlite3.Connection.__init__(connection, self._address, **options)  # type: ignore[arg-type]
        return connection

    def _writing_connection(self, closed: sqlite3.Connection | None = None) -> sqlite3.Connection:
        if self._writer is None:
            connection = self._connect(closed)
            self._writer = connection
            self._is_flushing = False
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("PRAGMA fullfsync = ON")  # On macOS a plain fsync stops at the drive's cache
            if not self._is_lent:
                connection.execute("PRAGMA busy_timeout = 0")
        return self._writer

    def _reading_connection(self) -> sqlite3.Connection:
        if self._has_one_connection:
            return self._writing_connection()
        if self._reader is None:
            self._reader = self._connect()
        return self._reader

    def lend_connection(self) -> sqlite3.Connection:
        """For the program's own statements, which expect SQLite to do the waiting."""
        with self.lock:
            connection = self._writing_connection()
            if not self._is_lent and not self._is_given:
                self._is_lent = True
                connection.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")
            return connection

    @contextmanager
    def disconnected(self) -> Iterator[None]:
        """The next operation connects again. A connection that the program may hold does so at once."""
        with self.lock, self.read_lock:
            lent = self._writer if self._is_lent else None
            self._disconnect()
            yield
            if lent:
                with suppress(sqlite3.Error):
                    self._writing_connection(lent)

    def _disconnect(self) -> None:
        with self.lock, self.read_lock:
            for connection in filter(None, (self._reader, self._writer)):
                connection.close()
            self._reader = self._writer = None

    def close(self) -> None:
        if not self._is_given:
            self._is_closed = True
            self._disconnect()

    # Statements

    def query(self, sql: str, parameters: Parameters = ()) -> list[Any]:
        try:
            with self.read_lock:
                return self._reading_connection().execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise self.failure(error) from None

    def columns_of(self, table: str) -> set[str]:
        with self.read_lock:
            try:
                cursor = self._reading_connection().cursor()
                cursor.row_factory = None  # The program's own factory may make dicts
                return {column[1] for column in cursor.execute(f"PRAGMA table_info({table})")}
            except sqlite3.Error as error:
                raise self.failure(error) from None

    def set_pragma(self, setting: str) -> None:
        for delay in self.delays():
            try:
                with self.lock:
                    self._writing_connection().execute(f"PRAGMA {setting}").fetchall()
                return
            except sqlite3.Error as error:
                self._check_busy(error)
            time.sleep(delay)

    def write(self, *statements: Statement, all_must_change: bool = False, flush: bool = False) -> bool:
        """Run the statements as one transaction, or finish the one that `begin` opened. True if each changed a row."""
        if not self.begin(flush):
            for delay in self.delays():
                time.sleep(delay)
                if self.begin(flush):
                    break
        try:
            connection = self._writing_connection()
            changed = [connection.execute(*statement).rowcount for statement in statements]
            if all(changed) or not all_must_change:
                connection.commit()
            return all(changed)
        except sqlite3.Error as error:
            raise self.failure(error) from None
        finally:
            self.end()

    def begin(self, flush: bool) -> bool:
        """Open a transaction for this thread until `end`, unless another connection is writing. It does not wait."""
        self.lock.acquire()
        try:
            self._begin(self._writing_connection(), flush)
        except BaseException as error:
            self.lock.release()
            self._check_busy(error)
            return False
        return True

    def _begin(self, connection: sqlite3.Connection, flush: bool) -> None:
        if connection.in_transaction:
            return
        if flush != self._is_flushing and not self._is_given:
            connection.execute(f"PRAGMA synchronous = {'FULL' if flush else 'NORMAL'}")
            self._is_flushing = flush
        if not self._is_lent:
            connection.execute("BEGIN IMMEDIATE")
            return
        connection.execute("PRAGMA busy_timeout = 0")
        try:
            connection.execute("BEGIN IMMEDIATE")
        finally:
            connection.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")

    def end(self) -> None:
        """Whatever was not committed is undone."""
        try:
            if self._writer and self._writer.in_transaction:
                with suppress(sqlite3.Error):
                    self._writer.rollback()
        finally:
            self.lock.release()

    def delays(self) -> Iterator[float]:
        """How long to wait before each further try. Raises once the database has been busy for too long."""
        deadline = time.monotonic() + BUSY_SECONDS
        for failures in count(1):
            if time.monotonic() > deadline:
                raise self.failure(TimeoutError(f"another connection has kept it locked for {BUSY_SECONDS} s"))
            yield _POLLING.delay(failures)

    def _check_busy(self, error: BaseException) -> None:
        """Raise the error, unless it only says that another connection has the lock."""
        if not isinstance(error, sqlite3.Error):
            raise error
        if not getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            raise self.failure(error) from None


def is_aiosqlite(given: object) -> TypeGuard[aiosqlite.Connection]:
    module = sys.modules.get("aiosqlite")  # Whoever has such a connection has imported it
    return module is not None and isinstance(given, module.Connection)


def _resolve(given: Connectable, what: str) -> sqlite3.Connection | Path:
    if isinstance(given, sqlite3.Connection | str | os.PathLike):
        return given
    if not is_aiosqlite(given):
        raise TypeError(f"Expected a path or a sqlite3 connection, or an aiosqlite one, not {type(given).__name__}.")
    from toolbind.databases.aiosqlite import database_behind

    return database_behind(given, what)


def _file_of(connection: sqlite3.Connection) -> str:
    """The path of a connection's database, or "" if it is in memory."""
    cursor = connection.cursor()
    cursor.row_factory = None  # The program's own factory may make dicts
    _number, _name, path = cursor.execute("PRAGMA database_list").fetchone()
    return str(path or "")


# A child inherits SQLite's belief that it holds its parent's file locks, but not the locks. The parent then takes
# itself for the last user, and deletes the log that the child is writing to. So no connection may cross a fork.

_open_files: WeakSet[Database] = WeakSet()
_forking = threading.Lock()
_held_over_fork = ExitStack()


def _before_fork() -> None:
    _forking.acquire()
    for database in list(_open_files):
        _held_over_fork.enter_context(database.disconnected())


def _after_fork() -> None:
    _held_over_fork.close()
    _forking.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
