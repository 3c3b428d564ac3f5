import asyncio
import json
import threading
import traceback

import pytest
from pydantic import BaseModel
from support.server import Server, calls, text

from toolbind import (
    START,
    AIMessage,
    BaseChatModel,
    ChatGeneration,
    ChatResult,
    HumanMessage,
    InMemorySaver,
    MessagesState,
    ProviderStrategy,
    ScriptedModel,
    StateGraph,
    StructuredOutputError,
    ToolMessage,
    ToolNode,
    ToolStrategy,
    capture,
    create_agent,
    create_react_agent,
    tool,
)

THREAD = {"configurable": {"thread_id": "1"}}
ADD = calls(("add", {"a": 3, "b": 3}))


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


async def collect(stream):
    return [event async for event in stream]


WAYS = {
    "invoke": lambda agent, question: agent.invoke(question),
    "ainvoke": lambda agent, question: asyncio.run(agent.ainvoke(question)),
    "stream": lambda agent, question: list(agent.stream(question, stream_mode=["messages", "values"]))[-1][1],
    "astream": lambda agent, q: asyncio.run(collect(agent.astream(q, stream_mode=["messages", "values"])))[-1][1],
}


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
@pytest.mark.parametrize("make", [create_agent, create_react_agent])
def test_an_agent_loops_to_an_answer_and_capture_sees_the_exact_requests(make, way):
    with Server(ADD, text("It is 6")) as server, capture() as exchanges:
        messages = way(make(server.model(), [add]), "3 + 3")["messages"]
    assert [(each.type, each.content) for each in messages] == [
        ("human", "3 + 3"),
        ("ai", ""),
        ("tool", "6"),
        ("ai", "It is 6"),
    ]
    assert [each.body for each in exchanges] == [each.body for each in server.requests]
    assert exchanges[0].request["messages"] == [{"role": "user", "content": "3 + 3"}]
    assert exchanges[1].usage["total_tokens"] == 15


def test_a_system_prompt_is_sent_verbatim():
    model = ScriptedModel(["a", "b"])
    create_agent(model, system_prompt="Use {braces} and {{more}}").invoke("hi")
    create_react_agent(model, [], prompt="Use {braces} and {{more}}").invoke([("user", "hi")])
    assert [request[0].content for request in model.requests] == ["Use {braces} and {{more}}"] * 2


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
@pytest.mark.parametrize("as_method", [False, True])
def test_a_replaced_generate_sees_every_request(way, as_method):
    printed = []
    with Server(ADD, text("6")) as server:
        llm = server.model()
        agent, original = create_react_agent(llm, [add]), llm._generate

        def spy(self, messages, stop=None, run_manager=None, **kwargs):
            printed.append("\n".join([*(m.pretty_repr() for m in messages), json.dumps(kwargs)]))
            return original(messages, stop=stop, run_manager=run_manager, **kwargs)

        llm._generate = spy.__get__(llm) if as_method else spy
        assert way(agent, "3 + 3")["messages"][-1].content == "6"
    assert [("Add two numbers." in each, "Tool Message" in each) for each in printed] == [(True, False), (True, True)]


def test_capture_sees_parallel_nodes_and_nothing_outside():
    model, builder = ScriptedModel(lambda messages: "ok"), StateGraph(MessagesState)
    for name in "abc":
        builder.add_node(name, lambda state, name=name: {"messages": model.invoke(name)}).add_edge(START, name)
    with capture() as exchanges:
        builder.compile().invoke("go")
    model.invoke("later")
    assert sorted(each.request["messages"][0]["content"] for each in exchanges) == ["a", "b", "c"]


def test_hooks_change_what_the_model_sees_but_not_the_history():
    def first_turn_only(state):
        return {"llm_input_messages": [HumanMessage("short")]} if len(state["messages"]) == 1 else None

    model, checked = ScriptedModel(["a", "b"]), []
    hooks = {
        "pre_model_hook": first_turn_only,
        "post_model_hook": lambda state: checked.append(state["messages"][-1].content),
    }
    agent = create_react_agent(model, [add], checkpointer=InMemorySaver(), **hooks)
    assert list(agent.invoke("long", THREAD)) == ["messages"]
    agent.invoke("next", THREAD)
    assert [[each.content for each in request] for request in model.requests] == [["short"], ["long", "a", "next"]]
    assert checked == ["a", "b"]


@pytest.mark.parametrize("use_async", [False, True])
def test_parallel_calls_run_together_and_answer_in_order(use_async):
    barrier = threading.Barrier(3, timeout=20)

    @tool
    def meet(name: str):
        barrier.wait()
        return name

    reply = AIMessage(tool_calls=[{"name": "meet", "args": {"name": name}, "id": name} for name in "abc"])
    results = asyncio.run(ToolNode([meet]).ainvoke([reply])) if use_async else ToolNode([meet]).invoke([reply])
    assert [each.content for each in results] == ["a", "b", "c"]


def only_key_errors(error: KeyError):
    return "missing"


@pytest.mark.parametrize(
    ("handler", "expected"),
    [
        (True, "Error: ValueError('bad')"),
        ("Try later", "Try later"),
        (ValueError, "Error: ValueError('bad')"),
        (str, "bad"),
    ],
)
def test_tool_errors_propagate_unless_handled(handler, expected):
    @tool
    def fail():
        raise ValueError("bad")

    state = {"messages": [AIMessage(tool_calls=[{"name": "fail", "args": {}, "id": "1"}])]}
    assert ToolNode([fail], handle_tool_errors=handler).invoke(state)["messages"][0].content == expected
    for other in (False, (KeyError,), only_key_errors):
        with pytest.raises(ValueError, match="bad"):
            ToolNode([fail], handle_tool_errors=other).invoke(state)


def test_a_traceback_from_a_tool_is_short():
    with pytest.raises(ZeroDivisionError) as caught:
        create_agent(ScriptedModel([{"name": "fail"}]), [tool("fail")(lambda: 1 / 0)]).invoke("go")
    assert len(traceback.extract_tb(caught.value.__traceback__)) <= 6


def test_any_history_is_closed_before_it_is_sent():
    asks = AIMessage(tool_calls=[{"name": "add", "args": {}, "id": id} for id in "12"])
    history = [
        ToolMessage("orphan", tool_call_id="0"),
        asks,
        HumanMessage("wait"),
        ToolMessage("late", tool_call_id="2"),
    ]
    with Server(text("ok")) as server:
        server.model().invoke(history)
    sent = server.requests[0].json["messages"]
    assert [(each["role"], (each["content"] or "")[:9]) for each in sent] == [
        *(("assistant", ""), ("tool", "No result"), ("tool", "late"), ("user", "wait"))
    ]


def test_a_subclass_with_only_generate_does_everything():
    class Parrot(BaseChatModel):
        times: int = 1

        def _generate(self, messages, stop=None, run_manager=None, **kwargs):
            return ChatResult(generations=[ChatGeneration(message=AIMessage(messages[-1].content * self.times))])

    model = Parrot(times=2)
    assert [each.content for each in model.batch(["a", "b"])] == ["aa", "bb"]
    assert "".join(chunk.content for chunk in asyncio.run(collect(model.astream("a")))) == "aa"
    assert (
        WAYS["stream"](create_agent(model.model_copy(update={"times": 3}), [add]), "a")["messages"][-1].content == "aaa"
    )


class Sum(BaseModel):
    total: int


def test_response_format_by_tool_is_validated_and_corrected():
    with Server(ADD, calls(("Sum", {"total": "six"})), calls(("Sum", {"total": 6}))) as server:
        result = create_agent(server.model(), [add], response_format=ToolStrategy(Sum)).invoke("3 + 3")
    assert result["structured_response"] == Sum(total=6)
    assert "total" in server.requests[2].json["messages"][-1]["content"]


def test_response_format_by_the_provider_is_validated():
    with Server(ADD, text('{"total": 6}'), text('{"sum": 6}')) as server:
        agent = create_agent(server.model(), [add], response_format=ProviderStrategy(Sum))
        assert agent.invoke("3 + 3")["structured_response"] == Sum(total=6)
        with pytest.raises(StructuredOutputError):
            agent.invoke("3 + 3")
    assert server.requests[0].json["response_format"]["type"] == "json_schema"


def test_response_format_on_the_react_agent():
    agent = create_react_agent(
        ScriptedModel(["Six", {"name": "Sum", "args": {"total": 6}}]), [add], response_format=Sum
    )
    assert agent.invoke("3 + 3")["structured_response"] == Sum(total=6)
