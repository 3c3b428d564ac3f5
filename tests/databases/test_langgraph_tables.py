"""A database that LangGraph has used."""

import importlib
import sqlite3
from contextlib import closing

import psycopg
import pytest
from langgraph.graph import START, MessagesState, StateGraph
from support.postgres import PASSWORD, new_database
from support.savers import DATABASES, new_address, open_saver

from toolbind import PostgresSaver, PostgresStore, ScriptedModel, SqliteStore, create_agent

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CONFIG = {"configurable": {"thread_id": "1"}}


@pytest.fixture(params=DATABASES)
def address(request, tmp_path):
    return new_address(request.param, tmp_path)


def is_postgres(address):
    return address.startswith("postgres")


def open_store(address, **options):
    return (PostgresStore if is_postgres(address) else SqliteStore)(address, **options)


def sql(address, statement):
    with closing((psycopg if is_postgres(address) else sqlite3).connect(address)) as connection:
        cursor = connection.execute(statement)
        rows = cursor.fetchall() if cursor.description else []
        connection.commit()
        return rows


def names_in(address):
    """Of tables, indexes, sequences and triggers."""
    if is_postgres(address):
        rows = sql(address, "SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace")
    else:
        rows = sql(address, "SELECT name FROM sqlite_master WHERE name NOT LIKE 'sqlite_%'")
    return {name for (name,) in rows}


def use_langgraph(address, *, threads=False, items=False):
    kind = "Postgres" if is_postgres(address) else "Sqlite"
    saver_class = getattr(importlib.import_module(f"langgraph.checkpoint.{kind.lower()}"), f"{kind}Saver")
    store_class = getattr(importlib.import_module(f"langgraph.store.{kind.lower()}"), f"{kind}Store")
    with saver_class.from_conn_string(address) as saver, store_class.from_conn_string(address) as store:
        saver.setup()
        store.setup()
        if threads:
            graph = StateGraph(MessagesState).add_node("only", lambda state: {}).add_edge(START, "only").compile(saver)
            graph.invoke({"messages": "Hi"}, CONFIG)
        if items:
            store.put(("a",), "k", {"n": 1})


def use_toolbind(address):
    with open_saver(address) as saver, open_store(address, index={"embed": lambda texts: [[1]]}) as store:
        create_agent(ScriptedModel(["Hello"]), checkpointer=saver).invoke("Hi", CONFIG)
        store.put(("a",), "k", {"n": 2})
        saver.delete_thread("2")


def test_a_saver_reports_threads_each_time_and_a_store_does_not(address):
    use_langgraph(address, threads=True)
    for _ in range(2):
        with pytest.warns(UserWarning, match="LangGraph's threads.*toolbind threads import") as seen:
            open_saver(address).close()
    assert PASSWORD not in str(seen[0].message)
    open_store(address).close()


def test_a_store_reports_items_and_a_saver_does_not(address):
    use_langgraph(address, items=True)
    with pytest.warns(UserWarning, match="LangGraph's store items.*toolbind threads import"):
        open_store(address).close()
    open_saver(address).close()


def test_the_warning_quotes_a_path_for_the_shell(tmp_path):
    path = str(tmp_path / "old threads.db")
    use_langgraph(path, threads=True)
    with pytest.warns(UserWarning) as seen:
        open_saver(path).close()
    assert str(seen[0].message).endswith(f"toolbind threads import '{path}' --db '{path}'")


def test_nothing_is_said_once_our_tables_hold_data(address):
    use_toolbind(address)
    use_langgraph(address, threads=True, items=True)
    use_toolbind(address)


def test_a_programs_own_tables_with_those_names_are_not_reported(address):
    for table in ("checkpoints", "store"):
        sql(address, f"CREATE TABLE {table} AS SELECT 1 AS key")
    use_toolbind(address)


def test_their_tables_stay_as_they_are_and_ours_have_a_prefix(address):
    def their_rows():
        return [sql(address, f"SELECT * FROM {table}") for table in ("checkpoints", "store")]

    use_langgraph(address, threads=True, items=True)
    their_names, rows = names_in(address), their_rows()
    with pytest.warns(UserWarning):
        use_toolbind(address)
    assert their_rows() == rows
    assert {name for name in names_in(address) if not name.startswith("toolbind_")} == their_names


@pytest.mark.live
def test_a_role_that_may_not_read_their_tables_opens_the_database():
    address = new_database()
    use_langgraph(address, threads=True, items=True)
    sql(address, f"CREATE ROLE newcomer LOGIN PASSWORD '{PASSWORD}'; GRANT CREATE ON SCHEMA public TO newcomer")
    use_toolbind(address.replace("//toolbind:", "//newcomer:"))


@pytest.mark.live
@pytest.mark.parametrize("kind", [PostgresSaver, PostgresStore])
def test_langgraphs_pipeline_option_is_reported(kind):
    with pytest.warns(UserWarning, match="pipeline=True has no effect"):
        kind.from_conn_string(new_database(), pipeline=True).close()
