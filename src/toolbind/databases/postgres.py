"""A PostgreSQL database behind a pool, for the journal, the store and the runs on their way to workers.

Every operation is one statement that commits by itself. So a process that stalls holds no lock, no connection is
kept between operations, and a statement whose answer was lost can be sent again, provided that it is written to be.
"""

from __future__ import annotations

import os
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from toolbind.errors import StorageError, require

if TYPE_CHECKING:
    import psycopg
    import psycopg_pool
else:
    psycopg, psycopg_pool = require("psycopg", "postgres"), require("psycopg_pool", "postgres")

POOL_SIZE = 10
RETRY_SECONDS = 30.0

# Without these, a server that vanishes from the network is noticed only after many minutes
_DEFAULTS = {"connect_timeout": 10, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 30_000}
_SETUP_LOCK = int.from_bytes(b"toolbind")
_CONFLICTS = ("40001", "40P01")  # A serialization failure, a deadlock


class DatabaseDownError(StorageError):
    """The server stayed out of reach. Trying again later can help."""


class Database:
    """Takes a URL, or what psycopg programs hold. Only a sync pool is used as it is; the rest say where to connect."""

    def __init__(self, given: Any, pool_size: int = POOL_SIZE, retry_seconds: float = RETRY_SECONDS) -> None:
        self.retry_seconds, self._size, self._closed = retry_seconds, pool_size, False
        self._pools: dict[int, Any] = {}  # By process, since a forked child must not touch its parent's sockets
        self._borrowed = given if isinstance(given, psycopg_pool.ConnectionPool) else None
        self._settings = {} if self._borrowed else _settings_of(given)
        host, port, name = (self._settings.get(key, "") for key in ("host", "port", "dbname"))
        self.place = "PostgreSQL" + (f" at {host}{port and ':'}{port}/{name}" if host or name else "")
        if not self._borrowed:
            try:  # A pool would only log a wrong password, and keep trying
                psycopg.connect(**self._settings).close()
            except psycopg.Error as error:
                raise StorageError(f"Cannot connect to {self.place}: {_first_line(error)}") from None
        self._close_pool = weakref.finalize(self, _close_own, self._pools)

    def close(self) -> None:
        self._closed = True
        self._close_pool()

    def create(self, last_table: str, script: str) -> None:
        """Run the script unless its table exists: as one transaction, and one process at a time."""
        if self.query("SELECT to_regclass(%s)", (last_table,)) == [(None,)]:
            alone = f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({_SETUP_LOCK});"
            self.query(alone + script)

    def query(self, statement: str, parameters: Any = None, *, patience: float | None = None) -> list[Any]:
        """The statement's rows. While the server is away it is sent again, so it may take effect more than once."""
        patience = self.retry_seconds if patience is None else min(patience, self.retry_seconds)
        deadline, pause, cause = time.monotonic() + patience, 0.002, "no connection came free or could be opened"
        while True:
            connection = None
            try:
                with self._connection() as connection, connection.cursor(row_factory=psycopg.rows.tuple_row) as cursor:
                    cursor.execute(statement, parameters, prepare=None if parameters else False)
                    return cursor.fetchall() if cursor.description else []
            except psycopg_pool.PoolTimeout:
                pass
            except psycopg.Error as error:
                cause = _first_line(error)
                if not (error.sqlstate in _CONFLICTS or (connection and connection.closed)):
                    raise StorageError(f"{self.place} cannot be used: {cause}") from None
            if time.monotonic() >= deadline:
                raise DatabaseDownError(f"{self.place} was out of reach for {patience:g} s: {cause}")
            time.sleep(pause := min(pause * 1.5, 0.25))

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        pool = self._borrowed or self._pools.get(os.getpid()) or self._open_pool()
        connection = pool.getconn(timeout=1)
        manual = not connection.autocommit
        try:
            if manual:
                connection.autocommit = True
            yield connection
        finally:
            if manual and connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                connection.autocommit = False
            pool.putconn(connection)

    def _open_pool(self) -> Any:
        if self._closed:
            raise StorageError(f"{self.place} cannot be used: it was closed.")
        settings = {**self._settings, "autocommit": True}
        # The pool gives up on reconnecting at once and `query` asks again: its own back-off would outlast a lease
        new = psycopg_pool.ConnectionPool(
            kwargs=settings, min_size=1, max_size=self._size, open=False, reconnect_timeout=0.5, name="toolbind"
        )
        pool = self._pools.setdefault(os.getpid(), new)
        pool.open()
        return pool


def _close_own(pools: dict[int, Any]) -> None:
    if pool := pools.pop(os.getpid(), None):
        pool.close(timeout=1)


def _first_line(error: Exception) -> str:
    """Later lines can quote the values of a row."""
    return str(error).strip().partition("\n")[0]


def _settings_of(given: Any) -> dict[str, Any]:
    if isinstance(given, psycopg.Connection | psycopg.AsyncConnection):
        if given.closed:
            raise StorageError("The PostgreSQL connection is closed.")
        settings: dict[str, Any] = {**given.info.get_parameters(), "password": given.info.password or None}
        path = (given.pgconn.exec_(b"SHOW search_path").get_value(0, 0) or b"").decode()
        if path != '"$user", public':
            escaped = path.replace("\\", "\\\\").replace(" ", "\\ ")
            settings["options"] = f"{settings.get('options', '')} -c search_path={escaped}"
    elif isinstance(given, psycopg_pool.AsyncConnectionPool):
        if callable(given.conninfo) or callable(given.kwargs):
            raise TypeError("An async pool that computes its settings cannot be used. Pass a ConnectionPool.")
        ours = ("autocommit", "row_factory", "cursor_factory")
        settings = _parse(given.conninfo) | {k: v for k, v in (given.kwargs or {}).items() if k not in ours}
    elif isinstance(given, str):
        settings = _parse(given)
    else:
        raise TypeError(f"Expected a postgresql:// URL, or a psycopg pool or connection, not {type(given).__name__}.")
    return {**_DEFAULTS, "fallback_application_name": "toolbind", **settings, "client_encoding": "UTF8"}


def _parse(url: str) -> dict[str, Any]:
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
