"""The program that wrote tests/fixtures/format-1-nested.db under the first release. Never write that file again.

Each thread stopped in a real process that died, or at an approval inside a sub-agent.
"""

import os
import sys
from typing import Any, TypedDict

import toolbind
from toolbind import (
    START,
    HumanInTheLoopMiddleware,
    InMemoryStore,
    ScriptedModel,
    SqliteSaver,
    StateGraph,
    create_agent,
    tool,
    wrap_tool_call,
)


def thread(name):
    return {"configurable": {"thread_id": name}}


def calling(*calls):
    """A model that makes these calls, and answers once it has their results."""
    planned = [{"name": name, "args": args} for name, args in calls]
    return ScriptedModel(lambda messages: "Done" if messages[-1].type == "tool" else planned)


@wrap_tool_call
def passing_on(request, handler):
    return handler(request)


def office(saver, effects, *, hooked, crash=False):
    """A supervisor hands a payment to a sub-agent, where it waits for approval, and then sends a letter."""

    @tool
    def reserve(amount: int):
        effects.append("reserve")
        return "reserved"

    @tool(approval=not hooked)
    def pay(to: str):
        effects.append(f"pay {to}")
        return "paid"

    hooks = [passing_on] if hooked else []
    review = [HumanInTheLoopMiddleware({"pay": True})] if hooked else []
    plan = calling(("reserve", {"amount": 5}), ("pay", {"to": "Ana"}))
    clerk = create_agent(plan, [reserve, pay], middleware=[*hooks, *review])

    @tool
    def delegate(job: str):
        results = clerk.invoke(job)["messages"][2:4]
        return " and ".join(result.content for result in results)

    @tool
    def send(to: str):
        effects.append(f"send {to}")
        if crash:
            os._exit(0)
        return "sent"

    plan = calling(("delegate", {"job": "Pay Ana"}), ("send", {"to": "Ana"}))
    agent = create_agent(plan, [delegate, send], middleware=hooks, checkpointer=saver)
    return agent.with_config(max_concurrency=1)


class Kept(TypedDict, total=False):
    value: Any


def keeper(saver, value=None):
    return StateGraph(Kept).add_node("keep", lambda state: {"value": value}).add_edge(START, "keep").compile(saver)


def own_objects():
    """One of each class of toolbind's that a program can get hold of and put in its state."""
    store = InMemoryStore()
    store.put(("users",), "ana", {"city": "Cádiz"})
    saver = toolbind.InMemorySaver()
    graph = keeper(saver)
    reply = toolbind.AIMessage("Hello")
    return [
        store.get(("users",), "ana"),
        graph.invoke({}, thread("1"), version="v2"),
        graph.get_state(thread("1")),
        graph.get_graph().edges[0],
        graph.get_graph().nodes[START],
        saver.list_threads()[0],
        saver.read_thread("1"),
        saver.get_tuple(thread("1")),
        toolbind.PregelTask("id", "name", ()),
        toolbind.RetryPolicy(retry_on=()),
        toolbind.ModelResponse([reply]),
        toolbind.ChatResult(generations=[]),
        toolbind.ChatGeneration(message=reply),
        toolbind.ChatGenerationChunk(message=reply),
        toolbind.ToolStrategy({"title": "Answer"}),
        toolbind.ProviderStrategy({"title": "Answer"}),
        toolbind.Exchange(provider="openai", model="gpt", body=b"{}"),
        toolbind.MessagesPlaceholder("history"),
        toolbind.PromptTemplate("Hi").invoke({}),
        toolbind.ChatPromptTemplate(["Hi"]).invoke({}),
    ]


def write(saver, name):
    if name == "objects":
        keeper(saver, own_objects()).invoke({}, thread(name))
    else:
        office(saver, [], hooked=name == "hooked", crash=True).invoke("Settle up", thread(name))


if __name__ == "__main__":
    write(SqliteSaver(sys.argv[1]), sys.argv[2])
