"""The store in PostgreSQL, in a database that it can share with a checkpointer."""

from __future__ import annotations

from typing import Any, Self

from toolbind.databases.postgres import POOL_SIZE, RETRY_SECONDS, Database
from toolbind.store.sql import SCHEMA, SqlStore


class PostgresStore(SqlStore):
    """Takes a URL, or a psycopg pool or connection, and the same options for them as `PostgresSaver`."""

    def __init__(
        self, conn: Any, *, pool_size: int = POOL_SIZE, retry_seconds: float = RETRY_SECONDS, **options: Any
    ) -> None:
        super().__init__(**options)
        self._database = Database(conn, pool_size, retry_seconds)
        try:
            self._database.create("toolbind_store_format", ";".join(SCHEMA).format(bytewise='COLLATE "C"'))
            self._check_format(self._database.place)
        except BaseException:
            self.close()
            raise

    @classmethod
    def from_conn_string(cls, conn_string: str, *, pipeline: bool = False, **options: Any) -> Self:
        """A store on this database, for use with or without `with`. `pipeline` has no effect."""
        return cls(conn_string, **options)

    def _execute(self, statement: str, *parameters: Any) -> list[Any]:
        return self._database.query(statement.replace("?", "%s"), parameters)

    def close(self) -> None:
        """Close what the store opened. A pool or connection that you passed in stays open."""
        self._database.close()


class AsyncPostgresStore(PostgresStore):
    """The same store, for programs that `await store.setup()`."""

    async def setup(self) -> None:
        """Does nothing: the tables are made when the store is opened."""
