"""`astream_events`. tests/compatibility compares the events of random graphs with LangGraph's."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.callbacks import adispatch_custom_event as their_dispatch

from toolbind import (
    START,
    ChatPromptTemplate,
    MessagesState,
    RunnableLambda,
    ScriptedModel,
    StateGraph,
    StrOutputParser,
    adispatch_custom_event,
    create_agent,
    dispatch_custom_event,
    tool,
)


@tool(tags=["math"])
def add(a: int, b: int) -> int:
    """Add."""
    return a + b


def agent():
    return create_agent(ScriptedModel([{"name": "add", "args": {"a": 1, "b": 2}}, "It is 3."]), [add])


def events_of(runnable, input, config=None, **options):
    async def collect():
        return [event async for event in runnable.astream_events(input, config, **options)]

    return asyncio.run(collect())


def test_a_model_streams_though_its_node_invokes_it():
    events = events_of(agent(), "Go", include_types=["chat_model"])
    chunks = [event["data"]["chunk"].content for event in events if event["event"] == "on_chat_model_stream"]
    assert len(chunks) > 2
    assert "".join(chunks) == events[-1]["data"]["output"].content == "It is 3."


def test_a_tools_events_have_its_arguments_result_and_place():
    start, end = events_of(agent(), "Go", {"tags": ["billing"]}, include_tags=["math"])
    assert start["data"] == {"input": {"a": 1, "b": 2}}
    assert end["data"]["output"].content == "3"
    assert end["metadata"]["langgraph_node"] == "tools"
    assert len(end["parent_ids"]) == 2
    assert "billing" in end["tags"]


def test_an_exclusion_wins_over_an_inclusion():
    events = events_of(agent(), "Go", include_types=["chain"], exclude_names=["model", "LangGraph"])
    assert {event["name"] for event in events} == {"tools"}


def test_each_step_of_a_chain_is_a_child_of_the_chain():
    chain = ChatPromptTemplate([("user", "{q}")]) | ScriptedModel(["a b"]) | StrOutputParser()
    root, *events = events_of(chain, {"q": "Hi"})
    steps = {(event["event"], *event["tags"]) for event in events if event["parent_ids"] == [root["run_id"]]}
    assert steps >= {
        ("on_prompt_end", "seq:step:1"),
        ("on_chat_model_stream", "seq:step:2"),
        ("on_parser_stream", "seq:step:3"),
    }
    assert events[-1]["data"] == {"output": "a b"}


@pytest.mark.parametrize("dispatch", [adispatch_custom_event, their_dispatch], ids=["ours", "LangChain's"])
def test_a_custom_event(dispatch):
    async def work(value):
        await dispatch("progress", {"done": 1})

    (event,) = events_of(RunnableLambda(work), 1, include_names=["progress"])
    assert (event["event"], event["data"]) == ("on_custom_event", {"done": 1})


def test_a_custom_event_finds_its_run_from_another_thread_by_the_config():
    def work(state, config):
        with ThreadPoolExecutor() as pool:
            pool.submit(dispatch_custom_event, "progress", 1, config=config).result()

    graph = StateGraph(MessagesState).add_node(work).add_edge(START, "work").compile()
    (event,) = events_of(graph, {"messages": []}, include_names=["progress"])
    assert (event["data"], event["metadata"]["langgraph_node"]) == (1, "work")


def test_an_error_is_an_event_and_is_then_raised():
    seen = []

    async def consume():
        async for event in create_agent(ScriptedModel([KeyError("x")])).astream_events("Go"):
            seen.append(event["event"])

    with pytest.raises(KeyError):
        asyncio.run(consume())
    assert seen[-3:] == ["on_chat_model_error", "on_chain_error", "on_chain_error"]


def test_leaving_the_stream_cancels_the_run():
    cancelled = []

    async def wait(value):
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.append(True)

    async def leave():
        events = RunnableLambda(wait).astream_events(1)
        await anext(events)
        await events.aclose()
        return list(cancelled)

    assert asyncio.run(leave()) == [True]


def test_another_version_is_refused():
    with pytest.raises(ValueError, match="v2"):
        events_of(agent(), "Go", version="v1")
