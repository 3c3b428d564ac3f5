"""Finds the database behind an `aiosqlite` connection, so that toolbind can open it for itself.

Such a connection works only through `await`, and a saver or a store also serves sync callers.
"""

from __future__ import annotations

import os
import sqlite3
from contextlib import closing
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from toolbind.concurrency.workers import on_background_loop

if TYPE_CHECKING:
    import aiosqlite

_FIND_FILE = "SELECT file FROM pragma_database_list WHERE name = 'main'"

_stand_ins: WeakKeyDictionary[aiosqlite.Connection, dict[str, sqlite3.Connection]] = WeakKeyDictionary()


def database_behind(connection: aiosqlite.Connection, user: str) -> sqlite3.Connection | str:
    """The path of the connection's file.

    A database in memory cannot be opened a second time, so another stands in for it. Every `user` of one kind,
    such as every saver, gets the same stand-in for as long as the connection exists.
    """
    path = _file_of(connection)
    if path:
        return path
    stand_ins = _stand_ins.setdefault(connection, {})
    if user not in stand_ins:
        stand_ins[user] = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    return stand_ins[user]


def _file_of(connection: aiosqlite.Connection) -> str:
    try:
        return on_background_loop(_ask_for_file(connection))  # The caller may be blocking its own loop
    except ValueError:  # The connection is not open, as when nobody has awaited `aiosqlite.connect(path)`
        pass
    # Opening it would start a thread that keeps the process alive, and aiosqlite has no public way to read its path
    with closing(connection._connector()) as twin:  # noqa: SLF001
        [(path,)] = twin.execute(_FIND_FILE)
    return os.fsdecode(path)


async def _ask_for_file(connection: aiosqlite.Connection) -> str:
    async with connection.cursor() as cursor:
        cursor.row_factory = None  # The program's own factory may make dicts
        await cursor.execute(_FIND_FILE)
        [(path,)] = await cursor.fetchall()
    return os.fsdecode(path)
