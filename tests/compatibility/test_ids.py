"""How calls, tasks and questions get their ids is part of the stored format: under another key, a call runs again.

tests/data/format-1-ids.json has the ids that the first release derives. Never change an entry.
"""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import TypedDict

import pytest
from support.format_1_nested import calling, office, passing_on, thread

from toolbind import (
    START,
    BaseTool,
    Command,
    MessagesState,
    Send,
    SqliteSaver,
    StateGraph,
    ToolNode,
    ToolRetryMiddleware,
    create_agent,
    interrupt,
    tool,
    wrap_tool_call,
)

GOLDEN = Path(__file__).parents[1] / "data/format-1-ids.json"
THREAD = thread("1")
SEQUENTIAL = {**THREAD, "max_concurrency": 1}


@tool
def echo(text: str):
    return text


def whole_call(name, **args):
    return {"type": "tool_call", "name": name, "args": args, "id": "by-hand"}


def one_node(saver, action):
    return StateGraph(MessagesState).add_node("only", action).add_edge(START, "only").compile(saver)


def answer_all(graph, answer=True):
    while waiting := graph.get_state(THREAD).interrupts:
        graph.invoke(Command(resume={each.id: answer for each in waiting}), SEQUENTIAL)


def equal_calls(saver):
    plan = calling(("echo", {"text": "é"}), ("echo", {"text": "é"}), ("echo", {"text": "b"}))
    create_agent(plan, [echo], checkpointer=saver).invoke("Go", SEQUENTIAL)


def hooks(saver):
    @wrap_tool_call
    def busy(request, handler):
        echo.invoke(whole_call("echo", text="from the hook"))
        handler(request)
        return handler(request.override(tool_call={**request.tool_call, "args": {"text": "changed"}}))

    plan = calling(("echo", {"text": "a"}))
    create_agent(plan, [echo], middleware=[passing_on, busy], checkpointer=saver).invoke("Go", THREAD)


def retried(saver):
    failures = [OSError("once")]

    @tool
    def flaky():
        if failures:
            raise failures.pop()
        return "fine"

    retry = ToolRetryMiddleware(initial_delay=0)
    create_agent(calling(("flaky", {})), [flaky], middleware=[retry], checkpointer=saver).invoke("Go", THREAD)


def call_in_a_call(saver):
    @tool
    def outer():
        echo.invoke({"text": "plain"})
        interrupt("Go on?")
        return echo.invoke(whole_call("echo", text="plain")).content

    agent = create_agent(calling(("outer", {})), [outer], checkpointer=saver)
    agent.invoke("Go", THREAD)
    answer_all(agent)


def replaced_invoke(saver):
    class Logged(BaseTool):
        name: str = "logged"

        def invoke(self, input, config=None, **kwargs):
            return super().invoke(dict(input), config, **kwargs)

        def _run(self):
            return "ran"

    create_agent(calling(("logged", {})), [Logged()], checkpointer=saver).invoke("Go", THREAD)


def calls_by_hand(saver):
    def node(state):
        results = [echo.invoke(whole_call("echo", text="a")) for _ in range(2)]
        ToolNode([echo]).invoke([whole_call("echo", text="a")])
        return {"messages": results}

    one_node(saver, node).invoke("Go", THREAD)


def sub_agents_in_a_node(saver):
    inner = create_agent(calling(("echo", {"text": "a"})), [echo])
    one_node(saver, lambda state: inner.invoke("First") and inner.invoke("Second")).invoke("Go", THREAD)


def lasting_subgraph(saver):
    inner = create_agent(calling(("echo", {"text": "a"})), [echo], checkpointer=True)
    graph = one_node(saver, inner)
    graph.invoke("Go", THREAD)
    graph.invoke("Again", THREAD)


def approval_in_a_sub_agent(saver):
    agent = office(saver, [], hooked=False)
    agent.invoke("Go", THREAD)
    answer_all(agent)


def review_in_a_sub_agent(saver):
    agent = office(saver, [], hooked=True)
    agent.invoke("Go", THREAD)
    answer_all(agent)


def sends_and_an_edit(saver):
    class State(TypedDict, total=False):
        note: str

    builder = StateGraph(State).add_node("ask", lambda question: {} if interrupt(question) else None)
    graph = builder.add_conditional_edges(START, lambda state: [Send("ask", "a"), Send("ask", "b")]).compile(saver)
    graph.invoke({}, SEQUENTIAL)
    graph.update_state(THREAD, {"note": "edited"})
    answer_all(graph)


PROGRAMS = [
    equal_calls,
    hooks,
    retried,
    call_in_a_call,
    replaced_invoke,
    calls_by_hand,
    sub_agents_in_a_node,
    lasting_subgraph,
    approval_in_a_sub_agent,
    review_in_a_sub_agent,
    sends_and_an_edit,
]


def ids_in(record):
    if record.get("t") == "note" and not record["key"].startswith("subgraphs/"):
        note = record["note"]
        yield f"call {record['key']} {note['state']}"
        yield from (f"{field} {note[field]}" for field in ("task", "approval", "args", "preview") if field in note)
    yield from (f"answer {key}" for key in record.get("answers", ()))
    yield from (f"{field} {record[field]}" for field in ("ns", "caller", "slots") if field in record)


def ids_written_by(program, path):
    with pytest.MonkeyPatch.context() as patch, SqliteSaver(path) as saver:
        patch.setattr(os, "urandom", bytes)  # Every id derives from the thread's random epoch
        program(saver)
    with closing(sqlite3.connect(path)) as database:
        bodies = database.execute("SELECT body FROM toolbind_records ORDER BY seq").fetchall()
    return [entry for (body,) in bodies for entry in ids_in(json.loads(body))]


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_ids_are_those_of_the_first_release(program, tmp_path):
    golden = json.loads(GOLDEN.read_text(encoding="utf-8"))
    assert ids_written_by(program, tmp_path / "threads.db") == golden[program.__name__]
