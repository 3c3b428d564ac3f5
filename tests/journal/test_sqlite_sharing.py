"""A SQLite file that a fork, another writer or a full disk comes between, and classes that change between runs."""

import asyncio
import enum
import multiprocessing
import os
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from support.office import THREAD, around, clerk

from toolbind import (
    ScriptedModel,
    SqliteSaver,
    SqliteStore,
    StorageError,
    ThreadBusyError,
    create_agent,
    tool,
)
from toolbind.journal.timeline import Timeline, read_timeline
from toolbind.runtime.observe import observing

PREFORK = """
import os, sqlite3, sys
from toolbind import ScriptedModel, SqliteSaver, SqliteStore, create_agent

path, given = sys.argv[1:]
source = sqlite3.connect(path) if given == "connection" else path
may_start, go = os.pipe()
with SqliteSaver(source) as saver, SqliteStore(source) as store:
    agent = create_agent(ScriptedModel(lambda messages: "Hello"), checkpointer=saver)
    agent.invoke("Hi", {"configurable": {"thread_id": "parent"}})
    for worker in "abc":
        if not os.fork():
            os.read(may_start, 1)
            for turn in range(10):
                agent.invoke("Hi", {"configurable": {"thread_id": worker}})
                store.put((worker,), str(turn), {})
            os._exit(0)
    agent.invoke("Hi", {"configurable": {"thread_id": "parent"}})
os.write(go, b"abc")
sys.exit(any(os.wait()[1] for _ in "abc"))
"""

GENERIC = """
import sys
from typing import Any, Generic, TypedDict, TypeVar
from pydantic import BaseModel
from toolbind import START, SqliteSaver, StateGraph

T = TypeVar("T")

class Row(BaseModel):
    number: int

class Page(BaseModel, Generic[T]):
    items: list[T]

class State(TypedDict):
    page: Any

builder = StateGraph(State).add_node("fetch", lambda state: {"page": Page[list[Row]](items=[[Row(number=1)]])})
graph = builder.add_edge(START, "fetch").compile(SqliteSaver(sys.argv[1]))
config = {"configurable": {"thread_id": "1"}}
print((graph.get_state(config).values or graph.invoke({}, config))["page"].items)
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "threads.db"


def python(program, *arguments):
    return subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True, check=True
    ).stdout


@contextmanager
def locked(path):
    with closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("given", ["path", "connection"])
def test_workers_that_were_forked_after_the_file_was_opened_lose_nothing(path, given):
    python(PREFORK, path, given)
    with SqliteSaver(path) as saver, SqliteStore(path) as store:
        assert [len(saver.read_thread(name).values["messages"]) for name in ("a", "b", "c", "parent")] == [20] * 3 + [4]
        assert len(store.search((), limit=100)) == 30


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_fork_leaves_the_parents_connection_usable_and_the_child_free_of_its_locks(path):
    with SqliteSaver(path) as saver, ThreadPoolExecutor(1) as other:
        around(lambda state: {"out": 1}, saver).invoke({}, THREAD)
        connection = saver.conn
        lock = saver.journal.load("1").lock
        other.submit(lock.acquire).result()
        child = multiprocessing.get_context("fork").Process(target=saver.read_thread, args=["1"], daemon=True)
        child.start()
        child.join(30)
        assert child.exitcode == 0
        assert connection.execute("SELECT name FROM toolbind_threads").fetchall() == [("1",)]


def test_a_shared_cache_serves_many_threads(path):
    with SqliteSaver(f"file:{path}?cache=shared") as saver, ThreadPoolExecutor(8) as pool:
        agent = clerk([], checkpointer=saver)
        list(pool.map(lambda who: agent.invoke(who, {"configurable": {"thread_id": who}}), map(str, range(40))))
        assert len(saver.list_threads()) == 40


def test_a_run_that_waits_for_the_file_holds_up_neither_the_loop_nor_a_reader(path):
    """The lock is given back by the loop, and only after the reads. If either were held up, the run would fail."""

    async def main(saver, store):
        has_locked, may_write = asyncio.Event(), asyncio.Event()
        sub = clerk([])

        async def work(state):
            has_locked.set()
            await may_write.wait()
            await ScriptedModel(["Hello"]).ainvoke("Hi")
            await sub.ainvoke("ana")

        graph = around(work, saver)
        with observing(Timeline()):
            run = asyncio.create_task(graph.ainvoke({}, THREAD))
        await has_locked.wait()
        with locked(path):
            may_write.set()
            put = asyncio.create_task(store.aput(("users",), "ana", {}))
            await asyncio.sleep(0.1)
            assert graph.get_state(THREAD).next == ("work",)
            assert store.get(("users",), "ana") is None
            assert not run.done()
        await asyncio.gather(run, put)

    with SqliteSaver(path) as saver, SqliteStore(path) as store:
        asyncio.run(main(saver, store))
        assert [entry["outcome"] for entry in read_timeline(saver, "1")] == ["done"] * 4


def test_a_saver_does_not_take_the_expired_lease_of_its_own_live_run(path):
    def stalled(state):
        with closing(sqlite3.connect(path)) as other, other:
            other.execute("UPDATE toolbind_threads SET expires = 0")
        with pytest.raises(ThreadBusyError):
            saver.delete_thread("1")
        return {"out": "kept"}

    with SqliteSaver(path, lock_timeout=0.05) as saver:
        assert around(stalled, saver).invoke({}, THREAD) == {"out": "kept"}


def test_every_call_of_a_run_reports_a_full_disk_as_such(path):
    is_full = threading.Event()

    @tool
    def slow():
        is_full.wait(10)
        threading.Event().wait(0.1)

    @tool
    def large():
        saver.conn.execute("PRAGMA max_page_count = 1")
        is_full.set()
        return os.urandom(9000).hex()

    model = ScriptedModel([[{"name": "slow"}, {"name": "large"}], "Done"])
    with SqliteSaver(path) as saver, pytest.raises(StorageError, match="disk is full"):
        create_agent(model, [slow, large], checkpointer=saver).invoke("Go", THREAD)


def test_a_flush_reaches_the_disk_on_macos_too(path):
    with SqliteSaver(path) as saver:
        assert saver.conn.execute("PRAGMA fullfsync").fetchone() == (1,)


def test_a_generic_model_is_read_after_a_restart(path):
    assert python(GENERIC, path) == python(GENERIC, path) == "[[Row(number=1)]]\n"


def test_an_enum_that_has_lost_a_member_is_named_and_can_still_be_looked_at(path, monkeypatch):
    def deploy(members):
        monkeypatch.setitem(globals(), "Colour", enum.Enum("Colour", members, module=__name__))
        return globals()["Colour"]

    blue = deploy("RED BLUE").BLUE
    with SqliteSaver(path) as saver:
        around(lambda state: {"out": blue}, saver).invoke({}, THREAD)
    deploy("RED")
    with SqliteSaver(path) as saver:
        with pytest.raises(StorageError, match=r"Colour.* no longer fits"):
            around(lambda state: None, saver).get_state(THREAD)
        assert saver.read_thread("1").values == {"out": 2}
