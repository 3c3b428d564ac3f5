"""The store in PostgreSQL, in a database that it can share with a checkpointer."""

from __future__ import annotations

from typing import Any, Self

from toolbind.databases.langgraph import STORE_ITEMS, warn_if_not_imported
from toolbind.databases.postgres import POOL_SIZE, RETRY_SECONDS, Connectable, Database, warn_of_pipeline
from toolbind.store.sql import SCHEMA, SqlStore, SqlStoreBackend


class PostgresStore(SqlStore):
    """Takes a URL, or a psycopg pool or connection, and the same options for them as `PostgresSaver`."""

    def __init__(
        self, conn: Connectable, *, pool_size: int = POOL_SIZE, retry_seconds: float = RETRY_SECONDS, **options: object
    ) -> None:
        super().__init__(**options)
        self.__backend = PostgresStoreBackend(Database(conn, pool_size, retry_seconds))

    @property
    def __backend__(self) -> SqlStoreBackend:
        return self.__backend

    @classmethod
    def from_conn_string(cls, conn_string: str, *, pipeline: bool = False, **options: Any) -> Self:
        """A store on this database, for use with or without `with`."""
        warn_of_pipeline(pipeline)
        return cls(conn_string, **options)


class AsyncPostgresStore(PostgresStore):
    """The same store, for programs that `await store.setup()`."""

    async def setup(self) -> None:
        """Does nothing: the tables are made when the store is opened."""


class PostgresStoreBackend(SqlStoreBackend):
    def __init__(self, database: Database) -> None:
        self._database = database
        script = ";".join(SCHEMA).format(bytewise='COLLATE "C"')
        try:
            database.create("toolbind_store_format", script)
            self.check_format(database.place)
            warn_if_not_imported(database, STORE_ITEMS)
        except BaseException:
            database.close()
            raise

    def execute(self, statement: str, *parameters: object) -> list[tuple[Any, ...]]:
        return self._database.query(statement.replace("?", "%s"), parameters)

    def close(self) -> None:
        self._database.close()
