"""The store in SQL that SQLite and PostgreSQL both accept. Each database adds its connection and makes the tables."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Self, TypeAlias, Unpack

from toolbind.concurrency.workers import Job
from toolbind.errors import StorageError
from toolbind.store.backend import Embedding, Row, StoreBackend
from toolbind.store.base import BaseStore, StoreOptions

FORMAT = 1
# Paths must be compared byte by byte: {bytewise} is COLLATE BINARY in SQLite and COLLATE "C" in PostgreSQL.
SCHEMA = (
    "CREATE TABLE IF NOT EXISTS toolbind_store_format (version INTEGER NOT NULL)",
    "CREATE TABLE IF NOT EXISTS toolbind_store (path TEXT {bytewise} NOT NULL, key TEXT {bytewise} NOT NULL, "
    "value TEXT NOT NULL, created_at DOUBLE PRECISION NOT NULL, updated_at DOUBLE PRECISION NOT NULL, "
    "PRIMARY KEY (path, key))",
    f"INSERT INTO toolbind_store_format SELECT {FORMAT} WHERE NOT EXISTS (SELECT 1 FROM toolbind_store_format)",
)
# Only a store with an index makes this table, and the format stays 1: a program that knows nothing of it can still
# write items. It then changes the item's `updated_at`, which no longer equals the one here, so the vectors go unused.
VECTORS_TABLE = (
    "CREATE TABLE IF NOT EXISTS toolbind_store_vectors (path TEXT {bytewise} NOT NULL, key TEXT {bytewise} NOT NULL, "
    "updated_at DOUBLE PRECISION NOT NULL, fields TEXT, dims INTEGER NOT NULL, vectors {bytes} NOT NULL, "
    "PRIMARY KEY (path, key), FOREIGN KEY (path, key) REFERENCES toolbind_store ON DELETE CASCADE)"
)

Statement: TypeAlias = tuple[str, Sequence[object]]

_SELECT = "SELECT path, key, value, created_at, updated_at FROM toolbind_store"
_READ = f"{_SELECT} WHERE path = ? AND key = ?"
_DELETE = "DELETE FROM toolbind_store WHERE path = ? AND key = ?"
_UPSERT = (
    "INSERT INTO toolbind_store VALUES (?, ?, ?, ?, ?) "
    "ON CONFLICT (path, key) DO UPDATE SET value = excluded.value, updated_at = excluded.updated_at"
)
_IN_RANGE = f"{_SELECT} WHERE path >= ? AND path < ?"
_NEWEST_FIRST = "ORDER BY updated_at DESC, path DESC, key DESC LIMIT ?"
_FIRST_PAGE = f"{_IN_RANGE} {_NEWEST_FIRST}"
_NEXT_PAGE = f"{_IN_RANGE} AND (updated_at, path, key) < (?, ?, ?) {_NEWEST_FIRST}"

_REPLACE_VECTORS = (
    "ON CONFLICT (path, key) DO UPDATE SET "
    "updated_at = excluded.updated_at, fields = excluded.fields, dims = excluded.dims, vectors = excluded.vectors"
)
_UPSERT_VECTORS = f"INSERT INTO toolbind_store_vectors VALUES (?, ?, ?, ?, ?, ?) {_REPLACE_VECTORS}"
_UPSERT_VECTORS_IF_CURRENT = (
    "INSERT INTO toolbind_store_vectors SELECT path, key, updated_at, ?, ?, ? FROM toolbind_store "
    f"WHERE path = ? AND key = ? AND updated_at = ? {{lock_row}} {_REPLACE_VECTORS}"
)
_EMBEDDED_PAGE = (
    "SELECT path, key, value, created_at, updated_at, fields, dims, vectors "
    "FROM toolbind_store LEFT JOIN toolbind_store_vectors USING (path, key, updated_at) "
    "WHERE (path, key) > (?, ?) AND path < ? ORDER BY path, key LIMIT ?"
)

_EMBEDDED_PAGE_SIZE = 512
_FIRST_PAGE_SIZE = 32
_PAGE_GROWTH = 8


class SqlStore(BaseStore):
    """`search` lists the most recently updated items first. Use it in `with` or `async with` to close it."""

    def __init__(self, connect: Callable[[], SqlStoreBackend], **options: Unpack[StoreOptions]) -> None:
        super().__init__(**options)  # Bad options are refused before anything is opened
        self.__backend = connect()
        if self.index_config is not None:
            try:
                self.__backend.create_vectors_table()
            except BaseException:
                self.__backend.close()
                raise

    @property
    def __backend__(self) -> SqlStoreBackend:
        return self.__backend

    def setup(self) -> Any:  # The async stores return an awaitable
        """Does nothing: the tables are made when the store is opened."""

    def close(self) -> None:
        """Close what the store opened. A pool or connection that you passed in stays open."""
        self.__backend__.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await Job.awaited(self.close)


class SqlStoreBackend(StoreBackend):
    lock_row: ClassVar[str] = ""  # What makes a SELECT keep other writers from its row until it has committed

    @abstractmethod
    def execute(self, statement: str, *parameters: object) -> list[tuple[Any, ...]]:
        """Run and commit one statement with `?` placeholders, and return its rows. Raises `StorageError`."""

    @abstractmethod
    def execute_together(self, first: Statement, second: Statement) -> None:
        """Commit both of these writes, or neither."""

    def execute_each(self, statements: Sequence[Statement]) -> None:
        for statement, parameters in statements:
            self.execute(statement, *parameters)

    @abstractmethod
    def create_vectors_table(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def check_format(self, place: str) -> None:
        """Refuse tables that a newer toolbind wrote, or that are damaged. `place` names the database."""
        versions = [version for (version,) in self.execute("SELECT version FROM toolbind_store_format")]
        if versions == [FORMAT]:
            return
        problem = "is damaged"
        if len(versions) == 1 and isinstance(versions[0], int) and versions[0] > FORMAT:
            problem = f"has format {versions[0]}, and this toolbind reads {FORMAT}: upgrade it"
        raise StorageError(f"The store in {place} {problem}. Nothing was changed.")

    def read(self, path: str, key: str) -> Row | None:
        rows = self._select(_READ, path, key)
        if not rows:
            return None
        return rows[0]

    def write(self, path: str, key: str, value: str | None, now: float) -> None:
        if value is None:
            self.execute(_DELETE, path, key)
        else:
            self.execute(_UPSERT, path, key, value, now, now)

    def scan(self, prefix: str) -> Iterator[Row]:
        """Pages grow, so a short search reads little. Each starts after the last row, so no row comes twice."""
        end = _end_of(prefix)
        size = _FIRST_PAGE_SIZE
        page = self._select(_FIRST_PAGE, prefix, end, size)
        yield from page
        while len(page) == size:
            last = page[-1]
            size *= _PAGE_GROWTH
            page = self._select(_NEXT_PAGE, prefix, end, last.updated_at, last.path, last.key, size)
            yield from page

    def paths(self) -> list[str]:
        return [path for (path,) in self.execute("SELECT DISTINCT path FROM toolbind_store")]

    def write_embedded(self, path: str, key: str, value: str, now: float, embedding: Embedding) -> None:
        self.execute_together((_UPSERT, (path, key, value, now, now)), (_UPSERT_VECTORS, (path, key, now, *embedding)))

    def set_embeddings(self, embedded: Sequence[tuple[Row, Embedding]]) -> None:
        statement = _UPSERT_VECTORS_IF_CURRENT.format(lock_row=self.lock_row)
        self.execute_each([(statement, (*new, row.path, row.key, row.updated_at)) for row, new in embedded])

    def scan_embedded(self, prefix: str) -> Iterator[tuple[Row, Embedding | None]]:
        """A page at a time, so that a search holds few vectors in memory."""
        after = (prefix, "")
        while True:
            page = self.execute(_EMBEDDED_PAGE, *after, _end_of(prefix), _EMBEDDED_PAGE_SIZE)
            for *columns, fields, dims, vectors in page:
                embedding = None if vectors is None else Embedding(fields, dims, vectors)
                yield Row(*columns), embedding
            if len(page) < _EMBEDDED_PAGE_SIZE:
                return
            after = page[-1][:2]

    def _select(self, statement: str, *parameters: object) -> list[Row]:
        return [Row(*columns) for columns in self.execute(statement, *parameters)]


def _end_of(prefix: str) -> str:
    return prefix + "~"  # A longer path goes on with a quote, which sorts before this
