"""One conformance suite for every back end, and what is special to SQLite files."""

import asyncio
import collections
import datetime
import decimal
import enum
import json
import math
import operator
import os
import pathlib
import sqlite3
import threading
import uuid
import zoneinfo
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, TypedDict
from zlib import crc32

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel
from support.savers import DATABASES, new_address, open_saver

from toolbind import (
    START,
    AIMessage,
    Command,
    HumanMessage,
    InMemorySaver,
    MessagesState,
    ScriptedModel,
    Send,
    SqliteSaver,
    StateGraph,
    StorageError,
    ThreadBusyError,
    ToolMessage,
    create_agent,
    interrupt,
    tool,
)

THREAD = {"configurable": {"thread_id": "1"}}


@pytest.fixture(params=["memory", *DATABASES])
def connect(request, tmp_path):
    """Each call opens the same storage anew, as another process would."""
    if request.param == "memory":
        saver = InMemorySaver()
        yield lambda **options: vars(saver).update(options) or saver
    else:
        address = new_address(request.param, tmp_path)
        with ExitStack() as stack:
            yield lambda **options: stack.enter_context(open_saver(address, **options))


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    value: Any


def graph_of(saver, node=lambda state: None, schema=State):
    return StateGraph(schema).add_node("work", node).add_edge(START, "work").compile(saver)


class Colour(enum.Enum):
    RED = 1


class Pair(NamedTuple):
    left: int
    right: Colour


@dataclass(frozen=True)
class Draft:
    pair: Pair


class Ticket(BaseModel):
    draft: Draft
    due: datetime.date | None = None


VALUES = [
    *(
        None,
        True,
        1.0,
        10**30,
        math.inf,
        "nul\x00 lone\ud800 é",
        "long" * 99,
        b"\xff",
        (1, [2]),
        {1, 2},
        {1: 2},
        {"$": 0},
    ),
    *(datetime.datetime(2026, 7, 1, tzinfo=zoneinfo.ZoneInfo("Europe/Madrid")), datetime.timedelta(1, 2, 3)),
    *(
        decimal.Decimal("1.10"),
        uuid.UUID(int=1),
        pathlib.Path("a/b"),
        collections.deque([1], 3),
        collections.Counter("aab"),
    ),
    Ticket(draft=Draft(Pair(1, Colour.RED)), due=datetime.date(2026, 12, 25)),
    AIMessage("", tool_calls=[{"name": "a", "args": {"$": 1}, "id": "1"}], id="m"),
    ToolMessage([{"type": "text", "text": "a"}], tool_call_id="1", artifact=(1, 2), status="error", id=None),
    Command(goto=[Send("a", {"b": 1})]),
]


def test_values_come_back_exactly(connect):
    graph_of(connect()).invoke({"value": VALUES}, THREAD)
    assert repr(graph_of(connect()).get_state(THREAD).values["value"]) == repr(VALUES)


def test_a_pause_is_resumed_by_another_connection_sync_or_async(connect):
    def ask(state):
        return {"log": [interrupt("?")]}

    graph_of(connect(), ask).invoke({"log": ["in"]}, THREAD)
    assert connect().read_thread("1").interrupts[0].value == "?"
    assert asyncio.run(graph_of(connect(), ask).ainvoke(Command(resume="yes"), THREAD))["log"] == ["in", "yes"]
    history = graph_of(connect(), ask).get_state_history(THREAD)
    assert [each.values["log"] for each in history] == [["in", "yes"], ["in"], []]


def test_threads_are_listed_and_deleted(connect):
    writer, other = graph_of(connect()), connect()
    for name in ("a", "b'; --", 7):
        writer.invoke({"log": [name]}, {"configurable": {"thread_id": name}})
    assert [each.thread_id for each in other.list_threads()] == ["7", "b'; --", "a"]
    other.delete_thread("a")
    assert [each.thread_id for each in other.list_threads(limit=5)] == ["7", "b'; --"]
    assert other.read_thread("a") is None
    graph_of(other).invoke({"log": ["new"]}, {"configurable": {"thread_id": "a"}})
    assert writer.invoke({"log": ["more"]}, {"configurable": {"thread_id": "a"}})["log"] == ["new", "more"]


def test_runs_on_one_thread_take_turns_and_lose_nothing(connect):
    graphs = [graph_of(connect(), lambda state: {"log": [len(state["log"])]}) for _ in range(3)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda turn: graphs[turn % 3].invoke({"value": turn}, THREAD), range(18)))
    assert graphs[0].get_state(THREAD).values["log"] == list(range(18))


def test_waiting_for_a_thread_has_a_limit_and_reading_does_not_wait(connect):
    started, finish = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(graph_of(connect(), lambda state: started.set() or (finish.wait(20) and None)).invoke, {}, THREAD)
        started.wait(20)
        second = graph_of(connect(lock_timeout=0.05))
        assert second.get_state(THREAD).next == ("work",)
        assert second.checkpointer.list_threads()[0].running is True
        with pytest.raises(ThreadBusyError, match="lock_timeout"):
            second.invoke({}, THREAD)
        finish.set()


def test_a_change_in_place_is_stored_as_the_live_run_saw_it(connect):
    def meddle(state):
        state["value"]["seen"].append(True)
        state["log"][0].content = "edited"

    live = graph_of(connect(), meddle).invoke({"value": {"seen": [1]}, "log": [HumanMessage("a")]}, THREAD)
    stored, before, _ = graph_of(connect()).get_state_history(THREAD)
    assert repr(stored.values) == repr(live)
    assert before.values["value"] == {"seen": [1]}
    assert before.values["log"][0].content == "a"


def test_a_value_that_cannot_be_stored_is_named_and_spoils_nothing(connect):
    graph = graph_of(connect(), lambda state: {"value": threading.Lock() if state["value"] else 0})
    with pytest.raises(StorageError, match=r"'value'.*lock"):
        graph.invoke({"value": 1, "log": ["a"]}, THREAD)
    graph.invoke({"value": 0, "log": ["b"]}, THREAD)
    assert graph_of(connect()).get_state(THREAD).values == {"log": ["a", "b"], "value": 0}


def test_a_refused_input_leaves_no_trace_for_other_writers(connect):
    first, second = graph_of(connect()), graph_of(connect())
    first.invoke({"log": [HumanMessage("one")]}, THREAD)
    with pytest.raises(StorageError):
        first.invoke({"log": [HumanMessage("refused"), threading.Lock()]}, THREAD)
    second.invoke({"log": [HumanMessage("two")]}, THREAD)
    assert [each.content for each in first.invoke({}, THREAD)["log"]] == ["one", "two"]


def test_order_and_unset_fields_survive(connect):
    graph, ticket = graph_of(connect()), Ticket(draft=Draft(Pair(1, Colour.RED)))
    for value in ({"a": 1, "b": ticket}, {"b": ticket, "a": 1}):
        graph.invoke({"value": value}, THREAD)
    stored = graph_of(connect()).get_state(THREAD).values["value"]
    assert list(stored) == ["b", "a"]
    assert stored["b"].model_fields_set == {"draft"}


LEAVES = st.none() | st.booleans() | st.integers(0, 1) | st.sampled_from([0.0, "", "a", "a" * 100, "a" * 101])
TREES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab$"), inner))


@settings(max_examples=150)
@given(st.lists(TREES, min_size=2, max_size=6))
def test_any_series_of_values_is_rebuilt_from_its_differences(values):
    graph = graph_of(InMemorySaver())
    configs = [graph.update_state(THREAD, {"value": value}, as_node="work") for value in values]
    assert repr([graph.get_state(config).values["value"] for config in configs]) == repr(values)


def test_two_thousand_messages_take_at_most_twice_their_bytes(tmp_path):
    sizes = []
    for turns in (range(500), range(500, 1000)):
        with SqliteSaver(tmp_path / "t.db") as saver:
            graph = graph_of(saver, lambda state: {"messages": AIMessage(os.urandom(140).hex())}, MessagesState)
            for _ in turns:
                messages = graph.invoke({"messages": [("user", os.urandom(140).hex())]}, THREAD)["messages"]
        sizes.append((tmp_path / "t.db").stat().st_size)
    assert len(messages) == 2000
    assert sizes[1] <= 2 * sum(len(message.content) for message in messages)
    assert sizes[1] <= 2.05 * sizes[0]


@pytest.mark.parametrize("target", [":memory:", "file"])
def test_sqlite_takes_a_connection(tmp_path, target):
    with closing(
        sqlite3.connect(tmp_path / "t.db" if target == "file" else target, check_same_thread=False)
    ) as connection:
        graph = graph_of(SqliteSaver(connection))
        graph.invoke({"log": [1]}, THREAD)
        assert asyncio.run(graph.ainvoke({"log": [2]}, THREAD))["log"] == [1, 2]


@pytest.mark.parametrize(
    ("harm", "reason"),
    [
        ("UPDATE toolbind_meta SET format = 2", "format 2.*Upgrade"),
        ("UPDATE toolbind_records SET body = replace(body, 'hello', 'jello')", "Record 2 .* damaged"),
        ("DELETE FROM toolbind_records WHERE seq = 3", "Record 3 .* missing"),
        (lambda data: b"This is a text file." * 99, "not a database"),
        (lambda data: data[: len(data) // 2], "malformed"),
    ],
)
def test_a_newer_or_damaged_file_is_refused_and_left_untouched(tmp_path, harm, reason):
    path = tmp_path / "t.db"
    with SqliteSaver(path) as saver:
        graph_of(saver).invoke({"value": "hello"}, THREAD)
    if callable(harm):
        path.write_bytes(harm(path.read_bytes()))
    else:
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute(harm)
    before = path.read_bytes()
    with pytest.raises(StorageError, match=reason), SqliteSaver(path) as saver:
        graph_of(saver).invoke({"value": "again"}, THREAD)
    assert path.read_bytes() == before


def test_loading_never_imports_or_calls_what_the_data_names(tmp_path):
    with SqliteSaver(tmp_path / "t.db") as saver:
        graph_of(saver).update_state(THREAD, {"value": "PLACE"}, "work")
        forged = json.dumps({"$": "object", "class": "subprocess:Popen", "v": {"args": ["touch", f"{tmp_path}/ran"]}})
        (body,) = saver.conn.execute(
            "SELECT replace(body, '\"PLACE\"', ?) FROM toolbind_records WHERE seq = 2", [forged]
        )
        saver.conn.execute(
            "UPDATE toolbind_records SET body = ?, crc = ? WHERE seq = 2", [*body, crc32(body[0].encode())]
        )
    with SqliteSaver(tmp_path / "t.db") as saver:
        with pytest.raises(StorageError, match="subprocess:Popen"):
            graph_of(saver).get_state(THREAD)
        assert saver.read_thread("1").values["value"]["args"][0] == "touch"
    assert not (tmp_path / "ran").exists()


def test_secrets_in_the_config_are_not_stored(tmp_path):
    with SqliteSaver(tmp_path / "t.db") as saver:
        graph_of(saver).invoke({}, {"configurable": {"thread_id": "1", "user": "ana", "openai_api_key": "sk-secret"}})
        assert graph_of(saver).get_state(THREAD).metadata["user"] == "ana"
    assert b"sk-secret" not in (tmp_path / "t.db").read_bytes()


def test_a_calls_start_is_flushed_to_disk_before_its_body_runs(tmp_path):
    log = []

    @tool
    def send():
        log.append("the body")

    with SqliteSaver(tmp_path / "t.db") as saver:
        saver.conn.set_trace_callback(log.append)
        create_agent(ScriptedModel([{"name": "send", "args": {}}, "Done"]), [send], checkpointer=saver).invoke(
            "Go", THREAD
        )
    (start,) = [at for at, statement in enumerate(log) if '"state":"started"' in statement]
    settings = [statement for statement in log[:start] if statement.startswith("PRAGMA synchronous")]
    assert settings[-1:] == ["PRAGMA synchronous = FULL"]
    assert start < log.index("the body")


def test_a_connection_whose_rows_are_dicts_still_names_its_own_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect("t.db")) as connection:
        connection.row_factory = lambda cursor, row: dict(sqlite3.Row(cursor, row))
        with SqliteSaver(connection) as saver:
            graph_of(saver).invoke({"value": 1}, THREAD)
    with SqliteSaver("t.db") as saver:
        assert saver.read_thread("1").values["value"] == 1
