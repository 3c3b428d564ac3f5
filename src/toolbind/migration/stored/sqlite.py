"""LangGraph's SQLite file as a source."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from toolbind.errors import StorageError
from toolbind.migration.stored.objects import ObjectReader
from toolbind.migration.stored.source import Source, langgraph_module


class SqliteSource(Source):
    writes_table = "writes"
    value_column = "value"

    def __init__(self, db: str) -> None:
        self.place = db
        self._path = _path_of(db)
        if not self._path.is_file():
            raise StorageError(f"There is no database {db}.")
        self._savers = langgraph_module("langgraph.checkpoint.sqlite", "langgraph-checkpoint-sqlite")

    def _is_at_rest(self) -> bool:
        """Whether the file holds all the data, with no log of a writer beside it."""
        return not any(os.path.exists(f"{self._path}-{suffix}") for suffix in ("wal", "journal"))

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """A read-only connection to a WAL file still makes two files beside it, unless it is told that none writes."""
        try:
            before = self._path.stat().st_mtime_ns
            is_at_rest = self._is_at_rest()
            uri = f"{self._path.as_uri()}?mode=ro&immutable={int(is_at_rest)}"
            with closing(sqlite3.connect(uri, uri=True, timeout=30, isolation_level=None)) as self._connection:
                self._connection.execute("BEGIN")
                yield
            if is_at_rest and self._path.stat().st_mtime_ns != before:
                raise StorageError(f"{self.place} was written to while it was read. Run the import again.")
        except (sqlite3.Error, OSError) as error:
            raise StorageError(f"Cannot read {self.place}: {error}") from None

    def rows(self, statement: str, *parameters: object) -> Iterator[tuple[Any, ...]]:
        return self._connection.execute(statement, parameters)

    def columns_of(self, table: str) -> set[str]:
        return {name for (name,) in self.rows("SELECT name FROM pragma_table_info(?)", table)}

    def saver(self, reader: ObjectReader) -> Any:
        if not self._has_task_paths:
            # `setup` would add this column. A temporary view lives in the connection, and hides the table
            self._connection.execute("CREATE TEMP VIEW writes AS SELECT *, '' AS task_path FROM main.writes")
        saver = self._savers.SqliteSaver(self._connection, serde=reader)
        saver.is_setup = True
        return saver

    def is_also(self, db: str) -> bool:
        other = _path_of(db)
        return os.path.exists(other) and other.samefile(self._path)

    def close(self) -> None:
        """Each snapshot has closed its own connection."""


def _path_of(db: str) -> Path:
    if db.startswith("file:"):
        db = unquote(urlsplit(db).path)
    return Path(db).expanduser().resolve()
