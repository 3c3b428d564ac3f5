"""A SQLite file that the threads of this process, and other processes, use at the same time."""

from __future__ import annotations

import os
import sqlite3
import time
from typing import TypeAlias

BUSY_SECONDS = 30

Path: TypeAlias = str | os.PathLike[str]


def file_of(connection: sqlite3.Connection) -> str:
    """The path of a connection's database, or "" if it is in memory."""
    cursor = connection.cursor()
    cursor.row_factory = None  # The program's own factory may make dicts
    _number, _name, path = cursor.execute("PRAGMA database_list").fetchone()
    return str(path or "")


def connect(path: Path) -> sqlite3.Connection:
    """A connection that commits each statement by itself, and works from any thread."""
    path = os.path.expanduser(path)
    is_uri = path.startswith("file:")
    if not is_uri and os.path.dirname(path):
        os.makedirs(os.path.dirname(path), exist_ok=True)
    return sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=is_uri)


def switch_to_wal(connection: sqlite3.Connection) -> None:
    """Lets readers go on beside a writer."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
            return
        except sqlite3.OperationalError as error:  # This pragma does not wait for a lock by itself
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
