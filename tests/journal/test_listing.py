"""`saver.list` and `get_tuple`, on every saver."""

import asyncio
import time

import pytest
from support.savers import DATABASES, new_address, open_saver

from toolbind import START, InMemorySaver, MessagesState, StateGraph

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RUNS = [("a", "ann"), ("b", "bob"), ("a", "ann"), ("c", 'é"%'), ("b", "ann")]


@pytest.fixture(params=["memory", *DATABASES])
def saver(request, tmp_path):
    with InMemorySaver() if request.param == "memory" else open_saver(new_address(request.param, tmp_path)) as saver:
        yield filled(saver)


def filled(saver, builder=StateGraph, state=MessagesState):
    graph = builder(state).add_node("only", lambda state: {}).add_edge(START, "only").compile(saver)
    for number, (name, owner) in enumerate(RUNS):
        config = {"configurable": {"thread_id": name, "turn": number}, "metadata": {"owner": owner}}
        graph.invoke({"messages": '"owner":"bob"'}, config)
        time.sleep(0.002)  # Times are kept to the millisecond
    return saver


@pytest.fixture(scope="module")
def oracle():
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import MessagesState, StateGraph

    with SqliteSaver.from_conn_string(":memory:") as saver:
        yield filled(saver, StateGraph, MessagesState)


def thread(name, **more):
    return {"configurable": {"thread_id": name, **more}}


def outline(found):
    return [(each.config["configurable"]["thread_id"], each.metadata["step"]) for each in found]


FILTERS = [
    None,
    {"owner": "ann"},
    {"owner": "bob"},
    {"owner": 'é"%'},
    {"owner": "nobody"},
    {"turn": 2},
    {"source": "input", "owner": "ann"},
    {"step": 1},
    {"unset": None},
]


@pytest.mark.parametrize("config", [None, thread("b")], ids=["all", "one"])
def test_a_filter_finds_what_langgraph_finds(saver, oracle, config):
    for wanted in FILTERS:
        assert outline(saver.list(config, filter=wanted)) == outline(oracle.list(config, filter=wanted)), wanted


@pytest.mark.parametrize("config", [None, thread("b")], ids=["all", "one"])
def test_before_keeps_what_langgraph_keeps(saver, oracle, config):
    for ours, theirs in zip(list(saver.list(None)), list(oracle.list(None)), strict=True):
        found = saver.list(config, before=ours.config, limit=4)
        assert outline(found) == outline(oracle.list(config, before=theirs.config, limit=4))


def test_the_async_form_takes_the_same_options(saver):
    async def main():
        before = (await saver.aget_tuple(thread("b"))).config
        return [each async for each in saver.alist(None, filter={"owner": "ann"}, before=before, limit=3)]

    assert outline(asyncio.run(main())) == [("b", 3), ("b", 2), ("a", 4)]


def test_get_gives_the_newest_checkpoint_or_the_one_named(saver):
    newest = saver.get_tuple(thread("a"))
    assert len(newest.checkpoint["channel_values"]["messages"]) == 2
    assert saver.get(newest.parent_config)["id"] == newest.parent_config["configurable"]["checkpoint_id"]
    assert saver.get(thread("a", checkpoint_id="unknown")) is None
    assert saver.get(thread("unknown")) is None


@pytest.mark.parametrize(
    ("act", "error", "words"),
    [
        (lambda saver: saver.get_tuple({"configurable": {}}), ValueError, "thread_id"),
        (lambda saver: saver.list({"thread_id": "a"}), ValueError, "configurable"),
        (lambda saver: saver.list(None, filter="ann"), TypeError, "dict of metadata"),
        (lambda saver: saver.list(None, limit=-1), ValueError, "negative"),
        (lambda saver: list(saver.list(None, before=thread("a"))), ValueError, "checkpoint_id"),
        (lambda saver: list(saver.list(None, before=thread("a", checkpoint_id="99"))), ValueError, "no checkpoint"),
    ],
)
def test_bad_input_is_refused(act, error, words):
    with pytest.raises(error, match=words):
        act(filled(InMemorySaver()))


@pytest.mark.parametrize("wanted", [{"api_key": "k"}, {"session_token": "t"}, {"teams": ["red"]}], ids=str)
def test_a_filter_for_what_runs_do_not_keep_is_reported(wanted):
    saver = InMemorySaver()
    graph = StateGraph(MessagesState).add_node("only", lambda state: {}).add_edge(START, "only").compile(saver)
    graph.invoke({"messages": []}, {**thread("a"), "metadata": wanted})
    with pytest.warns(UserWarning, match="do not keep as metadata"):
        assert list(saver.list(None, filter=wanted)) == []


def test_a_short_listing_does_not_load_old_threads(tmp_path):
    with filled(open_saver(new_address("sqlite", tmp_path))) as saver:
        saver.conn.execute("UPDATE toolbind_threads SET used = 0, expires = 0 WHERE name = 'a'")
        saver.conn.execute("UPDATE toolbind_records SET crc = 0 WHERE thread = 1")  # Loading it would now fail
        assert outline(saver.list(None, limit=1)) == [("b", 4)]
