import asyncio
import random
import sqlite3
from contextlib import closing, suppress
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.server import Server, calls, error, text

from toolbind import (
    START,
    ChatAnthropic,
    ChatGoogleGenerativeAI,
    ChatOllama,
    ChatOpenAI,
    Command,
    Exchange,
    HumanMessage,
    InMemorySaver,
    MessagesState,
    ModelError,
    ScriptedModel,
    SqliteSaver,
    StateGraph,
    SystemMessage,
    capture,
    create_agent,
    interrupt,
    tool,
)
from toolbind.cli import main
from toolbind.journal.timeline import Timeline, read_request, read_timeline
from toolbind.runtime.observe import observing

CONFIG = {"configurable": {"thread_id": "t"}}


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def one_node(function, saver):
    return StateGraph(MessagesState).add_node("work", function).add_edge(START, "work").compile(checkpointer=saver)


def requests_in(saver):
    return [read_request(saver, "t", entry["id"]) for entry in read_timeline(saver, "t") if entry["kind"] == "model"]


def stored_text(path):
    with closing(sqlite3.connect(path)) as database:
        return "".join(body for (body,) in database.execute("SELECT body FROM toolbind_records"))


def prose(seed, words):
    pick = random.Random(seed)
    return " ".join(f"{pick.getrandbits(24):x}{pick.choice(['', '', '', '', '', '', ',', '.'])}" for _ in range(words))


@pytest.mark.parametrize("is_async", [False, True])
def test_calls_survive_a_copy_with_their_exact_requests_and_repairs(tmp_path, is_async):
    with Server(calls(("add", "{'a': 1, 'b': 2,}")), text("It is 3")) as server, SqliteSaver(tmp_path / "db") as saver:
        agent = create_agent(
            server.model(api_key="sk-very-secret"), [add], system_prompt="Sé breve", checkpointer=saver
        )
        with observing(Timeline()):
            asyncio.run(agent.ainvoke("1 + 2?", CONFIG)) if is_async else agent.invoke("1 + 2?", CONFIG)
    assert main(["threads", "copy", str(tmp_path / "db"), str(tmp_path / "copy")]) == 0
    with SqliteSaver(tmp_path / "copy") as saver:
        first, used, last = read_timeline(saver, "t")
        assert requests_in(saver) == [request.body for request in server.requests]
        assert read_request(saver, "t", used["id"]) is None
        assert "sk-very-secret" not in stored_text(tmp_path / "db")
        saver.delete_thread("t")
        assert read_timeline(saver, "t") == []
    assert first["node"] == "model"
    assert first["outcome"] == "done"
    assert first["usage"]["total_tokens"] == 15
    assert first["repairs"] == ["add: repaired the JSON of its arguments"]
    assert first["calls"] == [{"name": "add", "args": '{"a": 1, "b": 2}', "error": None}]
    assert used["kind"] == "tool"
    assert used["node"] == "tools"
    assert used["name"] == "add"
    assert used["result"] == "3"
    assert last["reply"] == "It is 3"
    assert last["repairs"] == []


def test_a_failed_request_is_kept_without_the_key():
    saver = InMemorySaver()
    with Server(error(401, "Bad key sk-very-secret")) as server, observing(Timeline()), pytest.raises(ModelError):
        create_agent(server.model(api_key="sk-very-secret"), checkpointer=saver).invoke("Hi", CONFIG)
    (entry,) = read_timeline(saver, "t")
    assert entry["outcome"] == "failed" and entry["error"].startswith("AuthenticationError")
    assert "sk-very-secret" not in str(entry)
    assert requests_in(saver) == [server.requests[0].body]


def test_tools_that_ask_or_are_still_at_work():
    saver, seen = InMemorySaver(), []

    @tool
    def ask() -> str:
        """Ask the user."""
        seen.extend(read_timeline(saver, "t", running=running)[-1]["outcome"] for running in (True, False))
        return interrupt("Which?")

    with observing(Timeline()):
        create_agent(ScriptedModel([{"name": "ask"}]), [ask], checkpointer=saver).invoke("Hi", CONFIG)
    assert seen == ["running", "unknown"]
    assert read_timeline(saver, "t")[-1]["outcome"] == "paused"


def test_a_subgraphs_calls_name_their_node_and_a_run_without_a_thread_is_left_alone():
    saver = InMemorySaver()
    with observing(Timeline()):
        one_node(create_agent(ScriptedModel(["Hello"])), saver).invoke("Hi", CONFIG)
        assert create_agent(ScriptedModel(["Alone"])).invoke("Hi")["messages"][-1].content == "Alone"
    assert [entry["node"] for entry in read_timeline(saver, "t")] == ["work:model"]


@settings(max_examples=40)
@given(st.lists(st.lists(st.binary() | st.sampled_from([b"x" * 3000, b"}." * 900, "é".encode() * 700])), max_size=3))
def test_any_bytes_come_back_exactly(parts):
    bodies = [b"".join(each) for each in parts]

    def send(state):
        for body in bodies:
            Exchange(provider="p", model="m", body=body, url="https://me:secret@host/v1?key=secret").start().finish()

    with SqliteSaver(":memory:") as saver, observing(Timeline()):
        one_node(send, saver).invoke("Hi", CONFIG)
        assert requests_in(saver) == bodies
        assert all(entry["url"] == "https://host/v1" for entry in read_timeline(saver, "t"))


def assert_linear(path, send, turns):
    """Equal batches of requests cost about the same, each sent as if by a new process, and all come back."""
    sizes, sent = [0], []
    for batch in range(4):

        def work(state, batch=batch):
            for turn in range(batch * turns, (batch + 1) * turns):
                send(turn)

        with SqliteSaver(path) as saver, observing(Timeline()), capture() as exchanges:
            one_node(work, saver).invoke("Go", CONFIG)
            sent += [exchange.body for exchange in exchanges]
            assert requests_in(saver) == sent
        sizes.append(len(stored_text(path)))
    costs = [after - before for before, after in pairwise(sizes)]
    assert costs[-1] < 1.25 * costs[1], costs
    assert costs[-1] < sum(map(len, sent[-turns:])) / 5


HISTORY = [HumanMessage(prose(turn, 80)) for turn in range(160)]
SHAPES = {
    "growing": lambda turn: HISTORY[: turn + 1],
    "sliding": lambda turn: HISTORY[max(0, turn - 30) : turn + 1],
    "two agents": lambda turn: [SystemMessage(prose(turn % 2 + 999, 200)), *HISTORY[turn % 2 : turn + 1 : 2]],
    "changing system prompt": lambda turn: [SystemMessage(f"It is turn {turn}."), *HISTORY[: turn + 1]],
    "one growing prompt": lambda turn: " ".join(message.content for message in HISTORY[: turn + 1]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_growth_is_linear_however_the_history_moves(tmp_path, shape):
    model = ScriptedModel(lambda messages: "Yes").bind_tools([add])
    assert_linear(tmp_path / "db", lambda turn: model.invoke(SHAPES[shape](turn)), 40)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (ChatOpenAI, {"api_key": "k"}),
        (ChatOpenAI, {"api_key": "k", "use_responses_api": True}),
        (ChatOpenAI, {"api_key": "k", "tool_mode": "react"}),
        (ChatAnthropic, {"api_key": "k"}),
        (ChatGoogleGenerativeAI, {"api_key": "k"}),
        (ChatOllama, {}),
    ],
)
def test_growth_is_linear_on_every_protocol(tmp_path, kind, options):
    with Server(always=error(400)) as server:
        model = kind(model="m", base_url=server.url, max_retries=0, **options).bind_tools([add])

        def send(turn):
            with suppress(ModelError):  # Only the request matters here
                model.invoke(HISTORY[: turn + 1])

        assert_linear(tmp_path / "db", send, 15)


def test_a_faulty_call_has_one_entry_however_often_its_task_is_resumed():
    saver = InMemorySaver()
    ask = tool("ask")(lambda: interrupt("Which?"))
    model = ScriptedModel([[{"name": "add", "args": {"a": "x"}}, {"name": "ask"}], "Done"])
    agent = create_agent(model, [add, ask], checkpointer=saver)
    with observing(Timeline()):
        agent.invoke("Hi", CONFIG)
        agent.invoke(Command(resume="That"), CONFIG)
    assert [entry["outcome"] for entry in read_timeline(saver, "t") if entry["name"] == "add"] == ["refused"]
