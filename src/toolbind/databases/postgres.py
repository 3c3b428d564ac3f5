"""A PostgreSQL database behind a pool, for the journal, the store and the runs on their way to workers.

Every operation is one statement that commits by itself. So a process that stalls holds no lock, no connection is
kept between operations, and a statement whose answer was lost can be sent again, provided that it is written to be.
Nothing relies on a session either, so the database may be behind a pooler in transaction mode, such as PgBouncer.
"""

from __future__ import annotations

import os
import time
import warnings
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

from toolbind.control import RetryPolicy
from toolbind.errors import StorageError, require

if TYPE_CHECKING:
    import psycopg
    import psycopg_pool
    from psycopg.rows import TupleRow
else:
    psycopg = require("psycopg", "postgres")
    psycopg_pool = require("psycopg_pool", "postgres")

Pool: TypeAlias = psycopg_pool.ConnectionPool[Any]
Connection: TypeAlias = psycopg.Connection[Any]
AsyncPool: TypeAlias = psycopg_pool.AsyncConnectionPool[Any]
AsyncConnection: TypeAlias = psycopg.AsyncConnection[Any]
Connectable: TypeAlias = str | Pool | Connection | AsyncPool | AsyncConnection
Parameters: TypeAlias = Sequence[object] | Mapping[str, object] | None
Settings: TypeAlias = dict[str, Any]  # Keyword arguments of `psycopg.connect`

POOL_SIZE = 10
RETRY_SECONDS = 30.0

_BACKOFF = RetryPolicy(initial_interval=0.003, backoff_factor=1.5, max_interval=0.25, jitter=False)
# Without these, a server that vanishes from the network is noticed only after many minutes
_TIMEOUTS = {"connect_timeout": 10, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 30_000}
_CONFLICTS = ("40001", "40P01")  # A serialization failure, a deadlock
_SETUP_LOCK = int.from_bytes(b"toolbind")
_TAKE_SETUP_LOCK = f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({_SETUP_LOCK});"


class DatabaseDownError(StorageError):
    """The server stayed out of reach. Trying again later can help."""


class Database:
    """Takes a URL, or what psycopg programs hold. Only a sync pool is used as it is; the rest say where to connect.

    `place` names the database in errors, and never holds the password.
    """

    cli_argument = "URL"  # The real one may hold a password

    def __init__(self, given: Connectable, pool_size: int = POOL_SIZE, retry_seconds: float = RETRY_SECONDS) -> None:
        self.retry_seconds = retry_seconds
        self._pool_size = pool_size
        self._closed = False
        self._own_pools: dict[int, Pool] = {}  # By process, since a forked child must not touch its parent's sockets
        self._borrowed_pool: Pool | None = None
        self._settings: Settings = {}
        self._may_prepare: bool | None = None  # Known once a connection has been asked
        self.place = "PostgreSQL"
        if isinstance(given, psycopg_pool.ConnectionPool):
            self._borrowed_pool = given
            if pool_size != POOL_SIZE:
                warnings.warn("pool_size= has no effect on a pool that you pass in. Set its max_size.", stacklevel=3)
        else:
            self._settings = _settings_of(given)
            self.place = _place_of(self._settings)
            fresh_path = self._search_path_of_new_connection()
            if isinstance(given, psycopg.Connection | psycopg.AsyncConnection) and _search_path(given) != fresh_path:
                self._keep_search_path(_search_path(given))
        self._close_own_pool = weakref.finalize(self, _close_pool_of_process, self._own_pools)

    def _search_path_of_new_connection(self) -> str:
        """It also shows at once that the settings work. A pool would only log a wrong password, and keep trying."""
        try:
            with psycopg.connect(**self._settings) as connection:
                return _search_path(connection)
        except psycopg.Error as error:
            message = f"Cannot connect to {self.place}: {_first_line(error)}"
        if "unsupported startup parameter" in message:
            message += " A pooler takes no options. Set them on the role, as in ALTER ROLE … SET search_path = …"
        raise StorageError(message)

    def _keep_search_path(self, search_path: str) -> None:
        """So that our tables go in the schema that the program chose for its own session."""
        escaped = search_path.replace("\\", "\\\\").replace(" ", "\\ ")
        self._settings["options"] = f"{self._settings.get('options', '')} -c search_path={escaped}"
        self._search_path_of_new_connection()

    def close(self) -> None:
        self._closed = True
        self._close_own_pool()

    def create(self, last_table: str, script: str) -> None:
        """Run the script unless its table exists: as one transaction, and one process at a time."""
        if self.query("SELECT to_regclass(%s)", (last_table,)) == [(None,)]:
            self.query(_TAKE_SETUP_LOCK + script)

    def columns_of(self, table: str) -> set[str]:
        rows = self.query("SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(%s)", (table,))
        return {name for (name,) in rows}

    def query(self, statement: str, parameters: Parameters = None, *, patience: float | None = None) -> list[TupleRow]:
        """The statement's rows. While the server is away it is sent again, so it may take effect more than once.

        `patience` shortens the time, in seconds, for which it is tried.
        """
        if patience is None or patience > self.retry_seconds:
            patience = self.retry_seconds
        deadline = time.monotonic() + patience
        cause = "no connection came free or could be opened"
        failures = 0
        while True:
            connection = None
            try:
                with self._connection() as connection:
                    if self._may_prepare is None:
                        self._may_prepare = not _is_behind_pooler(connection)
                    return _execute(connection, statement, parameters, may_prepare=self._may_prepare)
            except psycopg_pool.PoolTimeout:
                pass
            except psycopg.Error as error:
                cause = _first_line(error)
                was_disconnected = connection is not None and connection.closed
                if not was_disconnected and error.sqlstate not in _CONFLICTS:
                    raise StorageError(f"{self.place} cannot be used: {cause}") from None
            if time.monotonic() >= deadline:
                raise DatabaseDownError(f"{self.place} was out of reach for {patience:g} s: {cause}")
            failures += 1
            time.sleep(_BACKOFF.delay(failures))

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        """A connection that commits each statement. One from a user's pool goes back as it came."""
        pool = self._borrowed_pool or self._own_pools.get(os.getpid()) or self._open_pool()
        connection = pool.getconn(timeout=1)
        was_manual = not connection.autocommit
        try:
            if was_manual:
                connection.autocommit = True
            yield connection
        finally:
            if was_manual and connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                connection.autocommit = False
            pool.putconn(connection)

    def _open_pool(self) -> Pool:
        if self._closed:
            raise StorageError(f"{self.place} cannot be used: it was closed.")
        new_pool = psycopg_pool.ConnectionPool(
            kwargs={**self._settings, "autocommit": True},
            min_size=1,
            max_size=self._pool_size,
            open=False,
            # The pool gives up on reconnecting at once and `query` asks again: its own back-off would outlast a lease
            reconnect_timeout=0.5,
            name="toolbind",
        )
        pool = self._own_pools.setdefault(os.getpid(), new_pool)  # Another thread may have been first
        pool.open()
        return pool


def warn_of_pipeline(pipeline: bool) -> None:
    if pipeline:
        warnings.warn("pipeline=True has no effect: each operation is already a single statement.", stacklevel=3)


def _is_behind_pooler(connection: Connection) -> bool:
    """A pooler greets a client with a process id of its own making.

    There a prepared statement stays on a server connection that others get next, and psycopg gives every client's
    statements the same names. Waiting for an error would not do, since another client's statement might run instead.
    """
    [(process_id,)] = _execute(connection, "SELECT pg_backend_pid()", None, may_prepare=False)
    return bool(process_id != connection.info.backend_pid)


def _search_path(connection: Connection | AsyncConnection) -> str:
    return (connection.pgconn.exec_(b"SHOW search_path").get_value(0, 0) or b"").decode()


def _execute(connection: Connection, statement: str, parameters: Parameters, *, may_prepare: bool) -> list[TupleRow]:
    prepare = None  # psycopg decides
    if not (may_prepare and parameters):  # Without parameters it may be a script, which cannot be prepared
        prepare = False
    with connection.cursor(row_factory=psycopg.rows.tuple_row) as cursor:
        cursor.execute(statement, parameters, prepare=prepare)
        if not cursor.description:
            return []
        return cursor.fetchall()


def _close_pool_of_process(pools: dict[int, Pool]) -> None:
    pool = pools.pop(os.getpid(), None)
    if pool is not None:
        pool.close(timeout=1)


def _first_line(error: Exception) -> str:
    """Later lines can quote the values of a row."""
    return str(error).strip().partition("\n")[0]


def _place_of(settings: Settings) -> str:
    address = settings.get("host", "")
    name = settings.get("dbname", "")
    if not address and not name:
        return "PostgreSQL"
    if settings.get("port"):
        address = f"{address}:{settings['port']}"
    return f"PostgreSQL at {address}/{name}"


def _settings_of(given: object) -> Settings:
    if isinstance(given, psycopg.Connection | psycopg.AsyncConnection):
        settings = _settings_of_connection(given)
    elif isinstance(given, psycopg_pool.AsyncConnectionPool):
        settings = _settings_of_pool(given)
    elif isinstance(given, str):
        settings = _parse_url(given)
    else:
        raise TypeError(f"Expected a postgresql:// URL, or a psycopg pool or connection, not {type(given).__name__}.")
    return {**_TIMEOUTS, "fallback_application_name": "toolbind", **settings, "client_encoding": "UTF8"}


def _settings_of_connection(connection: Connection | AsyncConnection) -> Settings:
    if connection.closed:
        raise StorageError("The PostgreSQL connection is closed.")
    settings: Settings = {**connection.info.get_parameters(), "password": connection.info.password or None}
    if connection.prepare_threshold is None:
        settings["prepare_threshold"] = None
    return settings


def _settings_of_pool(pool: AsyncPool) -> Settings:
    if callable(pool.conninfo) or callable(pool.kwargs):
        raise TypeError("An async pool that computes its settings cannot be used. Pass a ConnectionPool.")
    settings = _parse_url(pool.conninfo)
    for key, value in (pool.kwargs or {}).items():
        if key not in ("autocommit", "row_factory", "cursor_factory"):  # `Database` chooses these itself
            settings[key] = value
    return settings


def _parse_url(url: str) -> Settings:
    """No part of a bad URL is quoted: an unescaped @ or / moves some of the password into the host or the name."""
    try:
        settings = psycopg.conninfo.conninfo_to_dict(url)
    except (psycopg.Error, ValueError):
        settings = None
    if settings is None or any("@" in str(settings.get(key)) for key in ("host", "port", "dbname")):
        raise StorageError(
            "The database URL is not valid. Write postgresql://USER:PASSWORD@HOST:PORT/NAME, "
            "and percent-encode any @, /, % or space in the password."
        )
    return settings
