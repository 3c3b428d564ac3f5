"""A tool that is given up on while it runs may have had its effect, and every report of it says so."""

import asyncio
import threading
from contextlib import suppress

import pytest
from support.office import THREAD, around

from toolbind import InMemorySaver, ScriptedModel, ToolNode, ToolRetryMiddleware, create_agent, tool, wrap_tool_call
from toolbind.journal.timeline import Timeline, read_timeline
from toolbind.runtime.observe import observing

CALL = {"type": "tool_call", "name": "pay", "args": {}, "id": "1"}
UNKNOWN = {"outcome": "unknown"}


@pytest.fixture
def starts():
    return []


@pytest.fixture
def pay(starts):
    may_end = threading.Event()
    yield tool("pay")(lambda: starts.append("pay") or may_end.wait(30))
    may_end.set()


@wrap_tool_call
async def impatient(request, handler):
    return await asyncio.wait_for(handler(request), 0.1)


def result_of(tools, *middleware):
    agent = create_agent(ScriptedModel([CALL, "Done"]), tools, middleware=middleware, checkpointer=InMemorySaver())
    return asyncio.run(agent.ainvoke("Go", THREAD))["messages"][2]


def test_a_hooks_own_time_limit_gives_the_mark(pay):
    assert result_of(ToolNode([pay], handle_tool_errors=True), impatient).response_metadata == UNKNOWN


def test_retry_middleware_does_not_start_a_cancelled_call_again(pay, starts):
    retry = ToolRetryMiddleware(initial_delay=0, retry_on=(TimeoutError,))
    assert result_of([pay], retry, impatient).response_metadata == UNKNOWN
    assert starts == ["pay"]


def test_nor_does_a_nodes_own_loop(pay, starts):
    async def work(state):
        for _ in range(3):
            with suppress(TimeoutError):
                return {"out": await asyncio.wait_for(pay.ainvoke(CALL), 0.1)}
        return None

    assert asyncio.run(around(work).ainvoke({}, THREAD))["out"].response_metadata == UNKNOWN
    assert starts == ["pay"]


def test_the_timeline_shows_a_timeout_as_unknown(pay):
    saver = InMemorySaver()
    agent = create_agent(ScriptedModel([CALL, "Done"]), [pay.model_copy(update={"timeout": 0.05})], checkpointer=saver)
    with observing(Timeline()):
        agent.invoke("Go", THREAD)
    assert [entry["outcome"] for entry in read_timeline(saver, "1")] == ["done", "unknown", "done"]
