"""The store in a SQLite file, which it can share with a checkpointer and with other processes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self, Unpack

from toolbind.databases.langgraph import STORE_ITEMS, warn_if_not_imported
from toolbind.databases.sqlite import Connectable, Database, Path
from toolbind.store.base import StoreOptions
from toolbind.store.sql import SCHEMA, VECTORS_TABLE, SqlStore, SqlStoreBackend, Statement

_FIND_TABLES = "SELECT name FROM sqlite_master WHERE name IN ('toolbind_store', 'toolbind_store_format')"
# SQLite obeys a foreign key only on connections that ask for it. A trigger works for every program that deletes.
_DELETE_VECTORS_TOO = """
CREATE TRIGGER IF NOT EXISTS toolbind_store_deleted AFTER DELETE ON toolbind_store
BEGIN DELETE FROM toolbind_store_vectors WHERE path = old.path AND key = old.key; END
"""


class SqliteStore(SqlStore):
    """Takes a path, or a `sqlite3` or `aiosqlite` connection. It opens a file for itself, safely for any thread."""

    def __init__(self, conn: Connectable, **options: Unpack[StoreOptions]) -> None:
        super().__init__(lambda: SqliteStoreBackend(conn), **options)

    @classmethod
    def from_conn_string(cls, conn_string: Path, **options: Unpack[StoreOptions]) -> Self:
        return cls(conn_string, **options)


class AsyncSqliteStore(SqliteStore):
    """The same store, for programs that `await store.setup()`."""

    async def setup(self) -> None:
        """Does nothing: the tables are made when the store is opened."""


class SqliteStoreBackend(SqlStoreBackend):
    def __init__(self, conn: Connectable) -> None:
        self._database = Database(conn, "The store in")
        try:
            self._prepare()
            warn_if_not_imported(self._database, STORE_ITEMS)
        except BaseException:
            self.close()
            raise

    def _prepare(self) -> None:
        """Reads before it writes, so that a file which is refused stays as it was."""
        has_tables = bool(self.execute(_FIND_TABLES))
        if has_tables:
            self.check_format(self._database.place)
            self.read("", "")  # Fails if the table of items is missing or damaged
        self._database.set_pragma("journal_mode = WAL")  # Readers then go on beside a writer
        if not has_tables:
            self._database.write(*[(statement.format(bytewise="COLLATE BINARY"), ()) for statement in SCHEMA])

    def execute(self, statement: str, *parameters: object) -> list[tuple[Any, ...]]:
        if statement.startswith("SELECT"):
            return self._database.query(statement, parameters)
        self._database.write((statement, parameters), flush=True)
        return []

    def execute_together(self, first: Statement, second: Statement) -> None:
        self.execute_each([first, second])

    def execute_each(self, statements: Sequence[Statement]) -> None:
        self._database.write(*statements, flush=True)

    def create_vectors_table(self) -> None:
        if not self._database.columns_of("toolbind_store_vectors"):
            table = VECTORS_TABLE.format(bytewise="COLLATE BINARY", bytes="BLOB")
            self._database.write((table, ()), (_DELETE_VECTORS_TOO, ()))

    def close(self) -> None:
        self._database.close()
