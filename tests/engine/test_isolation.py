"""What one run changes must not leak into another, and no cache may hide a change."""

import asyncio
import operator
from collections import OrderedDict
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Annotated, Any, TypedDict

import pytest
from support.server import Server, text

from toolbind import (
    START,
    AIMessage,
    InMemorySaver,
    MessagesState,
    Send,
    StateGraph,
    ToolMessage,
    create_agent,
    tool,
    wrap_model_call,
)

user = ContextVar("user", default=None)


class Seen(TypedDict):
    seen: Annotated[list, operator.add]


@dataclass(eq=False)
class Document:
    status: str
    tags: set = field(default_factory=set)
    parent: Any = None


@pytest.mark.parametrize("count", [1, 5])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_context_variable_set_in_a_node_stays_there(count, is_async):
    def work(name):
        before = user.get()
        user.set(name)
        return {"seen": [before]}

    async def awork(name):
        await asyncio.sleep(0)
        return work(name)

    async def main():
        user.set("caller")
        state = await graph.ainvoke({"seen": []}) if is_async else graph.invoke({"seen": []})
        return [*state["seen"], user.get()]

    builder = StateGraph(Seen).add_node("work", awork if is_async else work)
    graph = builder.add_conditional_edges(START, lambda _: [Send("work", n) for n in range(count)]).compile()
    assert asyncio.run(main()) == ["caller"] * (count + 1)


def test_an_artifact_that_is_changed_in_place_is_stored():
    def draft(state):
        return {"messages": [ToolMessage("", tool_call_id="a", artifact=Document("draft"))]}

    def approve(state):
        state["messages"][-1].artifact.status = "approved"

    def label(state):
        state["messages"][-1].artifact.tags.add("urgent")

    builder = StateGraph(MessagesState).add_sequence([draft, approve, label]).add_edge(START, "draft")
    graph, thread = builder.compile(checkpointer=InMemorySaver()), {"configurable": {"thread_id": "1"}}
    graph.invoke({"messages": ["Go"]}, thread)
    stored = [each.values["messages"][-1].artifact for each in list(graph.get_state_history(thread))[:3]]
    assert [(each.status, each.tags) for each in stored] == [
        ("approved", {"urgent"}),
        ("approved", set()),
        ("draft", set()),
    ]


def test_a_request_has_the_present_arguments_and_headers():
    circular = Document("draft")
    circular.parent = circular
    args = OrderedDict(a=1)
    asked = AIMessage(tool_calls=[{"name": "f", "args": args, "id": "a"}])
    history = ["Go", asked, ToolMessage("", tool_call_id="a", artifact=circular, memo="any extra field")]
    with Server(always=text("ok")) as server:
        model = server.model(default_headers={"x-tenant": "a"})
        model.invoke(history)
        args["a"], model.default_headers["x-tenant"] = 2, "b"
        model.invoke(history)
    assert server.requests[1].json["messages"][1]["tool_calls"][0]["function"]["arguments"] == '{"a":2}'
    assert server.requests[1].headers["x-tenant"] == "b"


def test_tools_that_middleware_changes_in_place_are_sent_as_they_are_now():
    pick, schema = tool("pick", description="Pick.")(lambda: ""), {"name": "choose", "parameters": {"properties": {}}}

    @wrap_model_call
    def personalise(request, handler):
        if (name := request.messages[-1].text) == "description":
            pick.description = name
        else:
            schema["parameters"]["properties"][name] = {}
        return handler(request.override(tools=[pick, schema]))

    with Server(always=text("ok")) as server:
        agent = create_agent(server.model(), [pick], middleware=[personalise])
        for name in ("a", "b", "description"):
            agent.invoke(name)
    sent = [[each["function"] for each in request.json["tools"]] for request in server.requests]
    assert [(first["description"], list(second["parameters"]["properties"])) for first, second in sent] == [
        ("Pick.", ["a"]),
        ("Pick.", ["a", "b"]),
        ("description", ["a", "b"]),
    ]
