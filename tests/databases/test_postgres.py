"""What only PostgreSQL has: many machines, a pool, a password and restarts. The shared suites cover the rest."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool, ConnectionPool
from support import cluster_graphs
from support.postgres import PASSWORD, Postgres, free_port, need_postgres, new_database
from support.temporal import wait_until

from toolbind import (
    AsyncPostgresSaver,
    AsyncPostgresStore,
    PostgresSaver,
    PostgresStore,
    StorageError,
    ThreadBusyError,
)

pytestmark = pytest.mark.live


@pytest.fixture
def db():
    return new_database()


@pytest.fixture
def config(tmp_path):
    return {"configurable": {"thread_id": "t", "folder": str(tmp_path)}}


@pytest.fixture
def effects(tmp_path):
    (tmp_path / "effects").touch()
    return lambda: (tmp_path / "effects").read_text().split()[::2]


def agent(saver):
    return cluster_graphs.agent.copy({"checkpointer": saver})


def sql(db, statement):
    with psycopg.connect(db) as connection:
        cursor = connection.execute(statement)
        return cursor.description and cursor.fetchall()


def python(code, *args, **options):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    return subprocess.Popen([sys.executable, "-c", code, *map(str, args)], env=environment, text=True, **options)


def test_any_text_comes_back(db, config):
    text = "nul \0, half a pair \ud83d, 語, %s, '; --"
    config["configurable"]["thread_id"] = "語%s'" * 125
    with PostgresSaver.from_conn_string(db) as saver:
        agent(saver).invoke(text, config)
    with PostgresSaver.from_conn_string(db) as saver:
        assert agent(saver).get_state(config).values["messages"][0].content == text
    with pytest.raises(StorageError, match="closed"):
        saver.list_threads()


def test_processes_set_up_one_database_at_once(db):
    code = """if True:
        import sys
        from toolbind import PostgresSaver, PostgresStore
        print(flush=True), input()
        PostgresSaver(sys.argv[1]), PostgresStore(sys.argv[1])"""
    children = [python(code, db, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(5)]
    for child in children:
        child.stdout.readline()
    for child in children:
        print(file=child.stdin, flush=True)
    assert [child.wait() for child in children] == [0] * 5
    assert sql(db, "SELECT * FROM toolbind_meta, toolbind_store_format") == [(1, 1)]


def test_what_langgraph_programs_pass_is_accepted_and_left_open(db, config):
    sql(db, 'CREATE SCHEMA "my app"')
    with psycopg.connect(db, row_factory=dict_row) as connection:
        connection.execute('SET search_path = "my app"')
        with PostgresSaver(connection) as saver:
            saver.setup()
            agent(saver).invoke("one", config)
        assert connection.execute('SELECT count(*) FROM "my app".toolbind_threads').fetchone() == {"count": 1}
    with ConnectionPool(db, min_size=1, kwargs={"row_factory": dict_row}) as pool:
        with PostgresSaver(pool) as saver, PostgresStore(pool) as store:
            agent(saver).invoke("one", config)
            store.put(("a",), "k", {"v": 1})
        with pool.connection() as connection:
            assert not connection.autocommit

    async def main():
        async with AsyncConnectionPool(db, open=False, kwargs={"autocommit": True, "prepare_threshold": 0}) as pool:
            await (saver := AsyncPostgresSaver(pool)).setup()
            await agent(saver).ainvoke("two", config)
        async with await psycopg.AsyncConnection.connect(db) as connection, AsyncPostgresStore(connection) as store:
            await store.setup()
            assert (await store.aget(("a",), "k")).value == {"v": 1}
        async with AsyncPostgresSaver.from_conn_string(db) as saver:
            return await agent(saver).ainvoke("three", config)

    assert [message.text for message in asyncio.run(main())["messages"][::2]] == ["one", "two", "three"]


@pytest.mark.parametrize(
    ("kind", "table"), [(PostgresSaver, "toolbind_meta"), (PostgresStore, "toolbind_store_format")]
)
def test_a_newer_format_is_refused_untouched(db, kind, table):
    sql(db, f"CREATE TABLE {table} AS SELECT 2 AS format, 2 AS version")
    with pytest.raises(StorageError, match="format 2"):
        kind(db)
    assert sql(db, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == [(table,)]


@pytest.mark.parametrize("password", ["hunter2", "hun@ter2", "hun/ter2", "hun%ter2", "hun ter2", "hun:ter2?x#"])
def test_no_error_shows_a_password(db, password):
    for url in (db, f"postgresql://me:{PASSWORD}@127.0.0.1:{free_port()}/x"):
        with pytest.raises(StorageError, match=r"authentication failed|refused|percent-encode") as raised:
            PostgresSaver(url.replace(PASSWORD, password))
        assert "ter2" not in "".join(traceback.format_exception(raised.value))


def test_waiting_runs_hold_no_connection(db, tmp_path, effects):
    configs = [{"configurable": {"thread_id": number, "folder": str(tmp_path)}} for number in range(20)]
    with PostgresSaver(db, pool_size=1) as saver, ThreadPoolExecutor() as pool:
        running = pool.submit(agent(saver).batch, ["hold"] * 20, configs)
        wait_until(lambda: len(effects()) == 20)
        assert [each.running for each in saver.list_threads()] == [True] * 20
        (tmp_path / "go").touch()
        assert {each["messages"][-1].text for each in running.result()} == {"Done: held"}


def test_a_writer_that_wakes_up_is_fenced_off_before_its_next_tool(db, config, effects, tmp_path):
    code = """if True:
        import sys
        from support.cluster_graphs import agent
        from toolbind import PostgresSaver
        agent.checkpointer = PostgresSaver(sys.argv[1])
        agent.invoke("hold mark", {"configurable": {"thread_id": "t", "folder": sys.argv[2]}})"""
    child = python(code, db, tmp_path, stderr=subprocess.PIPE)
    try:
        wait_until(effects)
        child.send_signal(signal.SIGSTOP)
        with PostgresSaver(db) as saver:
            agent(saver).invoke("never mind", config)
    finally:
        (tmp_path / "go").touch()
        child.send_signal(signal.SIGCONT)
    assert "ThreadBusyError" in child.communicate()[1]
    assert effects() == ["hold"]


def test_an_append_that_waits_behind_a_takeover_fails(db, config, effects, tmp_path):
    with PostgresSaver(db) as saver, ThreadPoolExecutor() as pool:
        running = pool.submit(agent(saver).invoke, "hold mark", config)
        wait_until(effects)
        with psycopg.connect(db) as takeover:
            (last,) = takeover.execute("UPDATE toolbind_threads SET owner = 'other' RETURNING last_seq").fetchone()
            (tmp_path / "go").touch()
            blocked = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE '%INSERT%'"
            wait_until(lambda: sql(db, blocked))
        with pytest.raises(ThreadBusyError):
            running.result()
    assert sql(db, "SELECT max(seq) FROM toolbind_records") == [(last,)]
    assert effects() == ["hold"]


@pytest.fixture
def lossy(db):
    """The database behind a proxy that drops the connection in place of every third answer to an append."""
    port, answers = psycopg.conninfo.conninfo_to_dict(db)["port"], []

    def pump(source, sink, from_server):
        with suppress(OSError):
            while data := source.recv(65536):
                if from_server and b"case\0" in data:  # The name of the column that an append returns
                    answers.append(data)
                    if len(answers) % 3 == 0:
                        break
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
        source.close()

    def accept():
        with suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for ends in ((near, far, False), (far, near, True)):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield db.replace(f":{port}/", f":{listener.getsockname()[1]}/"), answers


def test_an_append_whose_answer_is_lost_lands_once(db, lossy, config, effects):
    url, answers = lossy
    with PostgresSaver(url) as saver:
        assert agent(saver).invoke("mark mark", config)["messages"][-1].text == "Done: marked, marked"
    assert len(answers) > sql(db, "SELECT count(*) FROM toolbind_records")[0][0] > 10
    with PostgresSaver(db) as saver:
        assert len(agent(saver).get_state(config).values["messages"]) == 6
        assert effects() == ["mark", "mark"]


def test_a_restart_in_mid_run_loses_neither_a_record_nor_the_lease(config, effects, tmp_path):
    need_postgres()
    with Postgres(synchronous_commit="off") as server, ThreadPoolExecutor() as pool:
        patient, hasty = PostgresSaver(server.url()), PostgresSaver(server.url(), retry_seconds=0.2)
        first = pool.submit(agent(patient).invoke, "mark hold mark", config)
        wait_until(lambda: len(effects()) == 2)
        second = pool.submit(agent(PostgresSaver(server.url())).invoke, "next", config)
        server.stop()
        with pytest.raises(StorageError, match=r"127\.0\.0\.1.* out of reach"):
            hasty.list_threads()
        (tmp_path / "go").touch()
        time.sleep(6)  # Longer than a lease
        server.start()
        assert first.result()["messages"][-1].text == "Done: marked, held, marked"
        assert len(second.result()["messages"]) == 10
        assert effects() == ["mark", "hold", "mark"]
        assert len(hasty.list_threads()) == 1


def test_a_forked_child_opens_connections_of_its_own(db):
    code = """if True:
        import os, sys
        from toolbind import PostgresStore
        store = PostgresStore(sys.argv[1], retry_seconds=0)
        child = os.fork()
        for number in range(50):
            store.put(("child" if child == 0 else "parent",), number, {})
        if child:
            os.wait()
            print(len(store.search((), limit=200)))"""
    assert python(code, db, stdout=subprocess.PIPE).communicate()[0] == "100\n"
