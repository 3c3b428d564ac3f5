"""LangGraph's PostgreSQL database as a source. Every transaction is read-only, so a role that may only read will do."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from toolbind.errors import StorageError
from toolbind.migration.stored.objects import ObjectReader
from toolbind.migration.stored.source import Source, langgraph_module

_PACKAGES = "langgraph-checkpoint-postgres 'toolbind[postgres]'"
# Two URLs can spell one server in many ways, and any role may ask for these
_IDENTITY = "SELECT pg_postmaster_start_time(), current_database()"
_COLUMNS = "SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass(?)"


class PostgresSource(Source):
    writes_table = "checkpoint_writes"
    value_column = "blob"

    def __init__(self, url: str) -> None:
        self._savers = langgraph_module("langgraph.checkpoint.postgres", _PACKAGES)
        self._psycopg = langgraph_module("psycopg", _PACKAGES)
        self._connection = self._connect(url, "the source")
        info = self._connection.info
        self.place = f"The database {info.dbname} at {info.host}:{info.port}"

    def _connect(self, url: str, role: str) -> Any:
        try:
            connection = self._psycopg.connect(url, prepare_threshold=None, connect_timeout=10)
        except self._psycopg.ProgrammingError:  # Its message may quote any part of the URL
            raise StorageError(f"The URL of {role} is malformed. Percent-encode the password's symbols.") from None
        except self._psycopg.Error as error:
            # A password's own "@" makes the rest of it a part of the host's name, which the message would show
            reason = "its URL has more than one @" if url.count("@") > 1 else str(error).partition("\n")[0]
            raise StorageError(f"Cannot connect to {role}: {reason}") from None
        connection.read_only = True
        connection.isolation_level = self._psycopg.IsolationLevel.REPEATABLE_READ
        return connection

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        try:
            with self._connection.transaction():
                yield
        except self._psycopg.Error as error:
            reason = str(error).partition("\n")[0]
            raise StorageError(f"{self.place} cannot be read: {reason}") from None

    def rows(self, statement: str, *parameters: object) -> Iterator[tuple[Any, ...]]:
        yield from self._connection.execute(statement.replace("?", "%s"), parameters)

    def columns_of(self, table: str) -> set[str]:
        return {name for (name,) in self.rows(_COLUMNS, table)}

    def saver(self, reader: ObjectReader) -> Any:
        return self._savers.PostgresSaver(self._connection, serde=reader)

    def is_also(self, db: str) -> bool:
        if not db.startswith(("postgresql://", "postgres://")):
            return False
        with self._connect(db, "the target") as other:
            theirs = other.execute(_IDENTITY).fetchall()
        with self.snapshot():
            return bool(list(self.rows(_IDENTITY)) == theirs)

    def close(self) -> None:
        self._connection.close()
