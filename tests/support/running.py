"""One test for sync and async runs."""

import asyncio

import pytest

CONFIG = {"configurable": {"thread_id": "1"}}


def call(name, /, **args):
    return {"name": name, "args": args}


def results(state):
    return [message for message in state["messages"] if message.type == "tool"]


def tool_names(exchange):
    return [each["function"]["name"] for each in exchange.request.get("tools", ())]


@pytest.fixture(params=["sync", "async"])
def invoke(request):
    if request.param == "sync":
        return lambda graph, *args, **options: graph.invoke(*args, **options)
    return lambda graph, *args, **options: asyncio.run(graph.ainvoke(*args, **options))
