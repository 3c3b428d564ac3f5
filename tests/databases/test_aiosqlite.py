"""A saver and a store on an `aiosqlite` connection."""

import asyncio

import aiosqlite
import pytest

from toolbind import AsyncSqliteSaver, AsyncSqliteStore, ScriptedModel, SqliteSaver, SqliteStore, create_agent

CONFIG = {"configurable": {"thread_id": "1"}}


async def use(connection):
    """Adds a turn and an item, and gives how many messages and items there are."""
    saver, store = AsyncSqliteSaver(connection), AsyncSqliteStore(connection)
    async with saver, store:
        await saver.setup()
        await store.setup()
        state = await create_agent(ScriptedModel(["Hello"]), checkpointer=saver).ainvoke("Hi", CONFIG)
        await store.aput(("a",), state["messages"][-1].id, {})
        return len(state["messages"]), len(await store.asearch(()))


@pytest.mark.parametrize("name", ["a.db", ":memory:"])
def test_a_second_saver_and_store_on_the_connection_see_the_data(tmp_path, monkeypatch, name):
    async def main():
        async with aiosqlite.connect(name) as connection:
            connection.row_factory = lambda cursor, row: {"row": row}
            await use(connection)
            assert await use(connection) == (4, 2)
            assert await connection.execute_fetchall("SELECT 1") == [{"row": (1,)}]

    monkeypatch.chdir(tmp_path)
    asyncio.run(main())


def test_a_connection_that_nobody_awaited_names_its_file_and_can_still_be_opened(tmp_path):
    async def main():
        connection = aiosqlite.connect(tmp_path / "a.db")
        await use(connection)
        async with connection:
            assert await connection.execute_fetchall("SELECT name FROM toolbind_threads") == [("1",)]

    asyncio.run(main())


def test_the_saver_gives_the_connection_back(tmp_path):
    async def main():
        async with aiosqlite.connect(tmp_path / "a.db") as connection, AsyncSqliteSaver(connection) as saver:
            assert saver.conn is connection

    asyncio.run(main())


@pytest.mark.parametrize("kind", [SqliteSaver, SqliteStore])
def test_anything_else_is_refused_by_name(kind):
    with pytest.raises(TypeError, match="aiosqlite one, not int"):
        kind(3)
