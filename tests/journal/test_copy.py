"""`toolbind threads copy` and the function behind it."""

import sqlite3
from contextlib import closing

import pytest
from support import cluster_graphs
from support.postgres import new_database

from toolbind import Command, PostgresSaver, SqliteSaver, StorageError
from toolbind.journal.copy import copy_threads


@pytest.fixture
def source(tmp_path):
    with SqliteSaver(tmp_path / "source.db") as saver:
        yield saver


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.live)])
def dest(request, tmp_path):
    with SqliteSaver(tmp_path / "dest.db") if request.param == "sqlite" else PostgresSaver(new_database()) as saver:
        yield saver


@pytest.fixture
def on(tmp_path):
    return lambda thread_id: {"configurable": {"thread_id": thread_id, "folder": str(tmp_path)}}


def graph(saver):
    return cluster_graphs.mixed.copy({"checkpointer": saver})


def test_history_and_a_pending_approval_move_whole(source, dest, on, tmp_path):
    graph(source).invoke("odd \0 \ud800 text", on("older"))
    (asked,) = graph(source).invoke("mark pay", on("newer"))["__interrupt__"]
    assert list(copy_threads(source, dest)) == ["older", "newer"]
    assert [each.thread_id for each in dest.list_threads()] == ["newer", "older"]
    for config in (on("older"), on("newer")):
        assert list(graph(dest).get_state_history(config)) == list(graph(source).get_state_history(config))
    assert graph(dest).invoke(Command(resume={asked.id: True}), on("newer"))["messages"][-1].text.endswith("paid 5")
    assert (tmp_path / "effects").read_text().split()[::2] == ["mark", "pay"]


def test_a_second_copy_adds_what_is_new_and_undoes_nothing(source, dest, on):
    for name in "ab":
        graph(source).invoke("one", on(name))
    list(copy_threads(source, dest))
    graph(source).invoke("two", on("a"))
    graph(dest).invoke("two", on("b"))
    assert sorted(copy_threads(source, dest)) == ["a", "b"]
    assert [len(dest.read_thread(name).values["messages"]) for name in "ab"] == [4, 4]


def test_threads_that_cannot_be_copied_are_named_and_the_rest_arrive(source, dest, on, tmp_path):
    for name in ("damaged", "taken", "fine"):
        graph(source).invoke("ours", on(name))
    graph(dest).invoke("theirs", on("taken"))
    with closing(sqlite3.connect(tmp_path / "source.db")) as connection, connection:
        connection.execute("UPDATE toolbind_records SET body = '{}' WHERE thread = 1 AND seq = 2")
    copied = []
    with pytest.raises(StorageError, match=r"(?s)3 thread.*is damaged.*different thread.*no such thread"):
        copied.extend(copy_threads(source, dest, ["damaged", "taken", "missing", "fine"]))
    assert copied == ["fine"]
    assert dest.read_thread("damaged") is None
    assert dest.read_thread("taken").values["messages"][0].text == "theirs"
