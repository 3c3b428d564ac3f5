"""Opens the database that `--db` names."""

from __future__ import annotations

import os
import re
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import TYPE_CHECKING

import toolbind
from toolbind.cli.options import DEFAULT_DB
from toolbind.errors import StorageError

if TYPE_CHECKING:
    from toolbind.journal.saver import BaseCheckpointSaver
    from toolbind.store.base import BaseStore, IndexConfig

IN_MEMORY = ":memory:"


def resolve_db(db: str | None) -> str:
    """The path or URL that `--db` stands for."""
    return db or os.environ.get("TOOLBIND_DB") or DEFAULT_DB


def is_postgres(db: str) -> bool:
    """Any other URL or connection string is refused, or it would become the name of a SQLite file."""
    if db.startswith(("postgresql://", "postgres://")):
        return True
    if re.search(r"://|^postgres(ql)?:|\b(host|dbname|password)=", db):
        raise StorageError("A database is the path of a SQLite file, or a URL that starts with postgresql://.")
    return False


def open_saver(db: str | None) -> BaseCheckpointSaver:
    """A saver on this path or URL, or on the default database. Close it, or use it in a `with`."""
    db = resolve_db(db)
    if db == DEFAULT_DB:
        _create_private_folder(Path(db).parent)
    if is_postgres(db):
        return toolbind.PostgresSaver.from_conn_string(db)
    return toolbind.SqliteSaver.from_conn_string(db)


def open_store(db: str, index: IndexConfig | None = None) -> AbstractContextManager[BaseStore]:
    if is_postgres(db):
        return closing(toolbind.PostgresStore.from_conn_string(db, index=index))
    return closing(toolbind.SqliteStore.from_conn_string(db, index=index))


def _create_private_folder(folder: Path) -> None:
    """Other users cannot read it, and Git ignores it."""
    if folder.is_dir():
        return
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
    except OSError as error:
        raise StorageError(f"Cannot create {folder}: {error.strerror}. Use --db PATH, or --db :memory:") from None
