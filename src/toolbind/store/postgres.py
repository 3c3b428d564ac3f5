"""The store in PostgreSQL, in a database that it can share with a checkpointer."""

from __future__ import annotations

from typing import Any, Self, Unpack

from toolbind.databases.langgraph import STORE_ITEMS, warn_if_not_imported
from toolbind.databases.postgres import POOL_SIZE, RETRY_SECONDS, Connectable, Database, warn_of_pipeline
from toolbind.store.base import StoreOptions
from toolbind.store.sql import SCHEMA, VECTORS_TABLE, SqlStore, SqlStoreBackend, Statement


class PostgresStore(SqlStore):
    """Takes a URL, or a psycopg pool or connection, and the same options for them as `PostgresSaver`."""

    def __init__(
        self,
        conn: Connectable,
        *,
        pool_size: int = POOL_SIZE,
        retry_seconds: float = RETRY_SECONDS,
        **options: Unpack[StoreOptions],
    ) -> None:
        super().__init__(lambda: PostgresStoreBackend(Database(conn, pool_size, retry_seconds)), **options)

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
    lock_row = "FOR SHARE"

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

    def execute_together(self, first: Statement, second: Statement) -> None:
        first_sql, first_parameters = first
        second_sql, second_parameters = second
        # One statement. Its main part runs first, so the rows are locked in the order in which they were given.
        self.execute(f"WITH afterwards AS ({second_sql}) {first_sql}", *second_parameters, *first_parameters)

    def create_vectors_table(self) -> None:
        self._database.create("toolbind_store_vectors", VECTORS_TABLE.format(bytewise='COLLATE "C"', bytes="BYTEA"))

    def close(self) -> None:
        self._database.close()
