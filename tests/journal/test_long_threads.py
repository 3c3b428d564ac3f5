"""Old messages are not compared at each turn, and still a live run, a resumed run and the next request agree."""

import asyncio
import copy
import gc
import pickle
import random
import subprocess
import sys
import threading
import tracemalloc
from contextlib import ExitStack

import pytest
from support.server import Server, text

from toolbind import (
    START,
    AIMessage,
    HumanMessage,
    MessagesState,
    ScriptedModel,
    SqliteSaver,
    StateGraph,
    StorageError,
    ToolMessage,
    count_tokens_approximately,
    create_agent,
)

THREAD = {"configurable": {"thread_id": "1"}}
ROUNDS = 30


def conversation():
    messages = []
    for number in range(ROUNDS):
        call = {"name": "find", "args": {"words": [f"word {number}"]}, "id": f"call-{number}"}
        messages += [
            HumanMessage([{"type": "text", "text": f"question {number}"}]),
            AIMessage("", tool_calls=[call]),
            ToolMessage(f"result {number}", tool_call_id=call["id"]),
            AIMessage(f"answer {number}"),
        ]
    return messages


def dumped(messages):
    return [message.model_dump() for message in messages]


@pytest.fixture
def connect(tmp_path):
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(SqliteSaver(tmp_path / "threads.db", **options))


def acting_graph(saver, actions):
    """Each turn does the first of `actions` to the messages, if there is one."""

    def act(state):
        if actions:
            actions.pop(0)(state["messages"])
        return {"messages": [AIMessage("done")]}

    return StateGraph(MessagesState).add_node(act).add_edge(START, "act").compile(saver)


def take_turns(graph, count):
    for _ in range(count):
        messages = graph.invoke({"messages": [("user", "Go on")]}, THREAD)["messages"]
    return messages


EDITS = {
    "assignment": lambda messages: setattr(messages[3], "content", "EDITED"),
    "vars": lambda messages: vars(messages[3]).update(content="EDITED"),
    "a block": lambda messages: messages[0].content[0].update(text="EDITED"),
    "an argument": lambda messages: messages[1].tool_calls[0]["args"]["words"].append("EDITED"),
    "the list": lambda messages: messages.__setitem__(3, AIMessage("EDITED", id=messages[3].id)),
}


@pytest.mark.parametrize("is_reopened", [False, True])
@pytest.mark.parametrize("edit", EDITS)
def test_a_change_in_place_to_an_old_message_is_stored(connect, edit, is_reopened):
    actions = []
    graph = acting_graph(connect(), actions)
    graph.invoke({"messages": conversation()}, THREAD)
    if is_reopened:
        graph = acting_graph(connect(), actions)
    take_turns(graph, 10)
    before = graph.get_state(THREAD)

    actions.append(EDITS[edit])
    live = take_turns(graph, 1)

    resumed = acting_graph(connect(), [])
    assert dumped(resumed.get_state(THREAD).values["messages"]) == dumped(live)
    assert "EDITED" in repr(dumped(live))
    assert "EDITED" not in repr(dumped(resumed.get_state(before.config).values["messages"]))


def test_a_list_that_the_program_kept_can_be_changed_many_turns_later(connect):
    kept = []
    actions = [lambda messages: kept.append(messages[1].tool_calls[0]["args"]["words"])]
    actions += [len] * 40
    actions.append(lambda messages: kept[0].append("EDITED"))
    graph = acting_graph(connect(), actions)
    graph.invoke({"messages": conversation()}, THREAD)
    take_turns(graph, 41)

    stored = connect().read_thread("1").values["messages"]
    assert stored[1].tool_calls[0]["args"] == {"words": ["word 0", "EDITED"]}


@pytest.mark.parametrize("edit", EDITS)
def test_a_change_to_a_runs_output_does_not_reach_the_next_turn(connect, edit):
    graph = acting_graph(connect(), [])
    graph.invoke({"messages": conversation()}, THREAD)
    EDITS[edit](take_turns(graph, 10))
    assert "EDITED" not in repr(dumped(take_turns(graph, 1)))


@pytest.mark.parametrize("edit", EDITS)
def test_the_next_request_shows_a_change_to_an_old_message(edit):
    with Server(always=text("Yes")) as server:
        model = server.model()
        messages = conversation()
        for turn in range(11):
            if turn == 10:
                EDITS[edit](messages)
            messages.append(HumanMessage("Go on"))
            messages.append(model.invoke(messages))
    assert [b"EDITED" in request.body for request in server.requests] == [False] * 10 + [True]


@pytest.mark.parametrize("latest", [1000, 40], ids=["anywhere", "near the end"])
@pytest.mark.parametrize("seed", range(5))
def test_any_series_of_changes_is_resumed_as_it_was_seen(connect, seed, latest):
    choices = random.Random(seed)
    kept = [{}]

    def change(messages):
        message = choices.choice(messages[-latest:])
        match choices.randrange(8):
            case 0:
                message.content = f"text {choices.random()}"
            case 1:
                message.additional_kwargs["mark"] = choices.random()
            case 2:
                kept.append(message.response_metadata)
            case 3:
                choices.choice(kept)["mark"] = choices.random()
            case 4:
                messages.remove(message)
            case 5:
                count_tokens_approximately(messages)
            case 6:
                kept.extend(each.additional_kwargs for each in choices.sample(messages, 3))

    actions = [change] * 80
    graph = acting_graph(connect(), actions)
    graph.invoke({"messages": conversation()}, THREAD)
    for _ in range(4):
        live = take_turns(graph, 20)
        assert dumped(connect().read_thread("1").values["messages"]) == dumped(live)


@pytest.mark.parametrize(
    "look",
    [
        repr,
        vars,
        copy.copy,
        copy.deepcopy,
        lambda each: pickle.loads(pickle.dumps(each)),
        lambda each: each.model_dump(),
    ],
)
def test_an_old_message_looks_like_any_other(connect, look):
    expected = conversation()
    for number, message in enumerate(expected):
        message.id = str(number)
    graph = acting_graph(connect(), [])
    graph.invoke({"messages": copy.deepcopy(expected)}, THREAD)

    for messages in take_turns(graph, 10), connect().read_thread("1").values["messages"]:
        assert list(map(look, messages[: len(expected)])) == list(map(look, expected))


def test_a_message_that_stands_twice_does_not_hide_a_change_to_an_earlier_one():
    with Server(always=text("Yes")) as server:
        model = server.model()
        reminder = HumanMessage("Be brief")
        messages = [HumanMessage("First"), reminder, reminder, *conversation()]
        for _ in range(10):
            messages += [HumanMessage("Go on"), AIMessage("Yes")]
            model.invoke(messages)
        assert reminder.additional_kwargs == {}
        messages[0].content = "EDITED"
        model.invoke(messages)
    assert b"EDITED" in server.requests[-1].body


def test_a_count_of_tokens_follows_a_change_in_place():
    messages = conversation()
    before = count_tokens_approximately(messages)
    messages[0].content[0]["text"] += "word" * 100
    assert count_tokens_approximately(messages) == before + 100


def test_a_subclass_keeps_its_setters():
    class Result(ToolMessage):
        artifact = property(lambda self: self.doubled, lambda self, value: setattr(self, "doubled", 2 * value))

    assert Result("Done", tool_call_id="1", artifact=4).artifact == 8


def test_calls_may_be_replaced_by_a_tuple():
    reply = AIMessage("Hello")
    reply.tool_calls = ()
    assert ScriptedModel(["Yes"]).invoke([HumanMessage("Hi"), reply, HumanMessage("Well?")]).content == "Yes"


def test_a_missing_class_in_an_old_message_is_named_when_the_thread_is_read(connect, tmp_path):
    program = """
import dataclasses, sys
from toolbind import *

Source = dataclasses.make_dataclass("SourceOfAnotherProgram", ["page"])
messages = [HumanMessage("Look", additional_kwargs={"source": Source(page)}) for page in range(200)]
builder = StateGraph(MessagesState).add_node("act", lambda state: {}).add_edge(START, "act")
builder.compile(SqliteSaver(sys.argv[1])).invoke({"messages": messages}, {"configurable": {"thread_id": "1"}})
"""
    subprocess.run([sys.executable, "-c", program, tmp_path / "threads.db"], check=True)
    with pytest.raises(StorageError, match="SourceOfAnotherProgram"):
        acting_graph(connect(), []).get_state(THREAD)


def megabytes_kept_by(work):
    tracemalloc.start()
    try:
        _kept = work()
        gc.collect()
        return tracemalloc.get_traced_memory()[0] / 1e6
    finally:
        tracemalloc.stop()


def test_one_message_does_not_keep_its_thread_in_memory(connect, tmp_path):
    acting_graph(connect(), []).invoke({"messages": [f"{number} " * 10_000 for number in range(200)]}, THREAD)

    def last_message():
        with SqliteSaver(tmp_path / "threads.db") as saver:
            return saver.read_thread("1").values["messages"][-1]

    assert megabytes_kept_by(last_message) < 2


def test_cache_mb_holds_when_runs_overlap(connect):
    everyone = asyncio.Barrier(20)

    async def answer(state):
        await everyone.wait()
        return {"messages": [AIMessage(state["messages"][0].content * 500_000)]}

    graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile(connect(cache_mb=3))

    async def turn(name):
        await graph.ainvoke({"messages": [name]}, {"configurable": {"thread_id": name}})

    async def all_at_once():
        await asyncio.gather(*(turn(f"{number:02}") for number in range(20)))

    assert megabytes_kept_by(lambda: asyncio.run(all_at_once())) < 8


def test_changes_from_another_thread_are_never_lost():
    messages = conversation()
    model = ScriptedModel(lambda messages: "Yes")
    rounds = 200

    def mark():
        for number in range(rounds):
            for message in messages[: ROUNDS * 2]:
                message.additional_kwargs.setdefault("marks", []).append(number)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        marker = threading.Thread(target=mark)
        marker.start()
        while marker.is_alive():
            messages.append(HumanMessage("Go on"))
            messages.append(model.invoke(messages))
    finally:
        sys.setswitchinterval(interval)
    assert all(message.additional_kwargs == {"marks": list(range(rounds))} for message in messages[: ROUNDS * 2])


@pytest.mark.parametrize(("cache_mb", "is_kept"), [(0, False), (50, True)])
def test_cache_mb_decides_whether_threads_in_rotation_are_read_again(connect, cache_mb, is_kept):
    agent = create_agent(ScriptedModel(lambda messages: "Yes"), checkpointer=connect(cache_mb=cache_mb))
    configs = [{"configurable": {"thread_id": str(number)}} for number in range(40)]
    first, second = ([agent.invoke("Hi", config)["messages"] for config in configs] for _ in range(2))

    assert {len(messages) for messages in second} == {4}
    assert {one[0] is other[0] for one, other in zip(first, second, strict=True)} == {is_kept}


@pytest.mark.parametrize("cache_mb", [-1, "512", float("nan")])
def test_a_bad_cache_size_is_named(connect, cache_mb):
    with pytest.raises(ValueError, match="cache_mb must be a number"):
        connect(cache_mb=cache_mb)
