"""The program that wrote tests/fixtures/format-1.db, and what every release must find there. Never write it again."""

import datetime
import operator
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, TypedDict

from toolbind import START, Command, MessagesState, ScriptedModel, Send, StateGraph, create_agent, interrupt, tool


@dataclass
class Note:
    day: datetime.date


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    data: dict


def thread(name):
    return {"configurable": {"thread_id": name}}


def agent(saver, ran, replies):
    @tool
    def look(city: str):
        ran.append("look")
        return "sunny " * 20

    @tool(approval=True, preview=lambda city: f"A trip to {city}")
    def book(city: str):
        ran.append("book")
        return "booked"

    return create_agent(ScriptedModel(replies), [look, book], checkpointer=saver)


def graph(saver):
    inner = StateGraph(State).add_node("ask", lambda state: {"log": [interrupt("first?"), interrupt("second?")]})
    builder = StateGraph(State).add_node("sub", inner.add_edge(START, "ask").compile())
    builder.add_node("square", lambda number: {"log": [number**2]})
    return builder.add_conditional_edges(START, lambda state: ["sub", Send("square", 3)]).compile(saver)


def cut_short(saver, body):
    """A call inside a subgraph. How its key is derived is part of the format: another key would run it again."""
    model = ScriptedModel(
        lambda messages: "Done" if messages[-1].type == "tool" else {"name": "send", "args": {"to": "é"}}
    )
    inner = create_agent(model, [tool("send")(body)])
    return StateGraph(MessagesState).add_node("agent", inner).add_edge(START, "agent").compile(saver)


def write_threads(saver):
    with suppress(SystemExit):
        cut_short(saver, lambda to: sys.exit()).invoke("Send it", thread("in flight"))
    calls = [{"name": name, "args": {"city": "Cádiz"}} for name in ("look", "book")]
    agent(saver, [], [calls]).invoke("Plan a trip", thread("approval"))
    graph(saver).update_state(thread("nested"), {"data": {"note": Note(datetime.date(2026, 12, 25))}}, "square")
    graph(saver).invoke({"log": []}, thread("nested"))
    graph(saver).invoke(Command(resume="one", update={"log": [(0,)]}), thread("nested"))


def check_threads(saver):
    ran = []
    state = cut_short(saver, lambda to: ran.append(to)).invoke(None, thread("in flight"))
    assert state["messages"][2].response_metadata == {"outcome": "unknown"}
    trip = agent(saver, ran, ["Done"])
    (waiting,) = trip.get_state(thread("approval")).interrupts
    assert waiting.value["preview"] == "A trip to Cádiz"
    messages = trip.invoke(Command(resume={waiting.id: True}), thread("approval"))["messages"]
    assert [each.content[:6] for each in messages] == ["Plan a", "", "sunny ", "booked", "Done"]
    assert ran == ["book"]
    result = graph(saver).invoke(Command(resume="two"), thread("nested"))
    assert result == {"log": [(0,), "one", "two", 9], "data": {"note": Note(datetime.date(2026, 12, 25))}}
    assert [each.metadata["source"] for each in graph(saver).get_state_history(thread("nested"))][-2:] == [
        "input",
        "update",
    ]
