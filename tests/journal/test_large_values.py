"""Large values are stored as their changes, and every checkpoint still reads back exactly."""

import datetime
import random
import sqlite3
from contextlib import closing
from typing import Any, TypedDict

import pytest

from toolbind import END, START, InMemorySaver, Send, SqliteSaver, StateGraph, StorageError

THREAD = {"configurable": {"thread_id": "1"}, "recursion_limit": 2000}


class State(TypedDict):
    count: int
    value: Any


def loop(saver, node, steps):
    builder = StateGraph(State).add_node("work", node).add_edge(START, "work")
    return builder.add_conditional_edges("work", lambda state: "work" if state["count"] < steps else END).compile(saver)


def changing(change):
    def node(state):
        change(state["value"], state["count"])
        return {"count": state["count"] + 1}

    return node


def add_a_record(state):
    return {"count": state["count"] + 1, "value": {**state["value"], f"k{state['count']}": "x" * 60}}


def add_and_drop(value, count):
    value.pop(f"draft{count - 1}", None)
    value.update({f"k{count}": "x" * 60, f"draft{count}": 1})


def write_beside_a_date(value, count):
    value.update(day=datetime.date(2026, 1, 2), text=value.get("text", "") + "word " * 20)


def through_sends(saver, steps):
    def hand_over(state):
        return Send("work", dict(state)) if state["count"] < steps else END

    builder = StateGraph(State).add_node("work", add_a_record).add_edge(START, "work")
    return builder.add_conditional_edges("work", hand_over).compile(saver)


SUBGRAPH = StateGraph(State).add_node(add_a_record).add_edge(START, "add_a_record").compile()
GROWING = {
    "drops a key": lambda saver, steps: loop(saver, changing(add_and_drop), steps),
    "a text beside a date": lambda saver, steps: loop(saver, changing(write_beside_a_date), steps),
    "a subgraph": lambda saver, steps: loop(saver, SUBGRAPH, steps),
    "a Send": through_sends,
}


def bodies(path):
    with closing(sqlite3.connect(path)) as connection:
        return [body for (body,) in connection.execute("SELECT body FROM toolbind_records")]


@pytest.mark.parametrize("way", GROWING)
def test_a_growing_dict_takes_linear_space(tmp_path, way):
    sizes = []
    for steps in 100, 400:
        path = tmp_path / f"{steps}.db"
        with SqliteSaver(path) as saver:
            live = GROWING[way](saver, steps).invoke({"count": 0, "value": {}}, THREAD)
        with SqliteSaver(path) as saver:
            assert repr(saver.read_thread("1").values["value"]) == repr(live["value"])
        sizes.append(sum(map(len, bodies(path))))
    assert sizes[1] < 5 * sizes[0]


def test_a_small_state_stays_in_format_1(tmp_path):
    with SqliteSaver(tmp_path / "threads.db") as saver:
        for build in GROWING.values():
            build(saver, 5).invoke({"count": 0, "value": {}}, THREAD)
    assert not any('/2"' in body for body in bodies(tmp_path / "threads.db"))


def as_seen(value):
    return repr({**value, "members": sorted(value["members"])})


@pytest.mark.parametrize("extra", [None, datetime.date(2026, 1, 2)], ids=["plain", "with objects"])
@pytest.mark.parametrize("seed", range(4))
def test_every_checkpoint_of_a_large_value_reads_back_exactly(tmp_path, seed, extra):
    choices = random.Random(seed)
    seen = []

    def change(value, count):
        records = value["records"]
        key = choices.choice(list(records))
        match choices.randrange(9):
            case 0:
                del records[key]
            case 1:
                records[key] = records.pop(key)
            case 2:
                records[key]["flag"] = choices.choice([1, True, 1.0])
            case 3:
                value["queue"][:] = [*value["queue"][2:], f"new {count}"]
            case 4:
                value["members"] ^= {f"member {count}", f"new {count}"}
            case 5:
                records[f"new {count}"] = {"flag": 0}
        seen.append(as_seen(value))

    value = {
        "records": {f"k{number}": {"flag": 1, "extra": extra} for number in range(80)},
        "queue": [f"item {number}" for number in range(200)],
        "members": {f"member {number}" for number in range(200)},
    }
    with SqliteSaver(tmp_path / "threads.db") as saver:
        loop(saver, changing(change), 60).invoke({"count": 0, "value": value}, THREAD)
    with SqliteSaver(tmp_path / "threads.db") as saver:
        history = list(loop(saver, changing(change), 60).get_state_history(THREAD, limit=60))
    assert [as_seen(state.values["value"]) for state in reversed(history)] == seen


@pytest.mark.parametrize("seed", range(4))
def test_every_checkpoint_reads_back_while_long_texts_come_and_go(seed):
    choices = random.Random(seed)
    seen = []

    def change(value, count):
        item = choices.choice([count, "short", f"{count} " * 4000, {"text": "long " * 3000}, bytearray(b"raw")])
        match choices.randrange(4):
            case 0:
                value["list"].append(item)
            case 1:
                del value["list"][:2]
            case 2:
                value["files"][f"file {count % 5}"] = item
            case 3:
                value["files"].pop(f"file {count % 5}", None)
        seen.append(repr(value))

    graph = loop(InMemorySaver(), changing(change), 80)
    graph.invoke({"count": 0, "value": {"list": [], "files": {}}}, THREAD)
    history = list(graph.get_state_history(THREAD, limit=80))
    assert [repr(state.values["value"]) for state in reversed(history)] == seen


def test_a_bytearray_among_many_items_is_watched():
    graph = loop(InMemorySaver(), changing(lambda value, count: value[0].append(count)), 3)
    graph.invoke({"count": 0, "value": [bytearray(), *range(50)]}, THREAD)
    assert graph.get_state(THREAD).values["value"][0] == bytearray([0, 1, 2])


def test_a_value_that_comes_to_hold_itself_is_refused():
    def link(value, count):
        if count == 2:
            value["children"] = [{"parent": value}, {"parent": value}]

    graph = loop(InMemorySaver(), changing(link), 5)
    with pytest.raises(StorageError, match="holds itself"):
        graph.invoke({"count": 0, "value": {str(number): [number] for number in range(50)}}, THREAD)
