"""`toolbind.langchain`: graphs and agents whose program keeps LangChain's messages, models and tools."""

import asyncio
import operator
from dataclasses import dataclass, field
from typing import Annotated, TypedDict

import langgraph.graph
import pytest
from langchain_core import messages as lc
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from langchain_core.runnables import ensure_config
from langchain_core.tools import tool
from pydantic import BaseModel
from support.mixing import THREAD, add, their_model
from support.server import Server, calls, text

import toolbind
from toolbind.langchain import (
    START,
    BaseStore,
    Command,
    InjectedState,
    InMemorySaver,
    InMemoryStore,
    MessagesState,
    RunnableCallable,
    Send,
    SqliteSaver,
    StateGraph,
    ToolNode,
    ToolRuntime,
    add_messages,
    capture,
    create_agent,
    create_react_agent,
    entrypoint,
    interrupt,
    task,
    tools_condition,
)

ADDS = calls(("add", {"a": 1, "b": 2}))


def are_theirs(messages):
    return bool(messages) and all(isinstance(message, lc.BaseMessage) for message in messages)


def tool_loop(server, *tools, **options):
    chain = ChatPromptTemplate([MessagesPlaceholder("messages")]) | their_model(server).bind_tools(tools)
    graph = StateGraph(MessagesState).add_node("model", lambda state: {"messages": chain.invoke(state)})
    graph.add_node("tools", ToolNode(tools)).add_edge(START, "model").add_edge("tools", "model")
    return graph.add_conditional_edges("model", tools_condition).compile(**options)


def test_a_hand_built_loop_gives_their_messages_everywhere():
    with Server(ADDS, text("3")) as server:
        graph = tool_loop(server, tool(add), checkpointer=InMemorySaver())
        updates = list(graph.stream({"messages": [lc.HumanMessage("1 + 2")]}, THREAD))
    assert are_theirs(updates[1]["tools"]["messages"])
    assert are_theirs(graph.get_state(THREAD).values["messages"])
    assert are_theirs(next(graph.get_state_history(THREAD)).values["messages"])
    assert are_theirs(asyncio.run(graph.aget_state(THREAD)).values["messages"])


@pytest.mark.parametrize("stream_mode", ["updates", "messages"])
def test_a_call_that_the_token_limit_cut_off_never_runs(stream_mode):
    with Server(calls(("add", '{"a": 1, "b": 2'), finish="length"), text("Sorry")) as server:
        list(
            tool_loop(server, tool(add), checkpointer=InMemorySaver()).stream(
                {"messages": "Go"}, THREAD, stream_mode=stream_mode
            )
        )
    *_, reply, result = server.requests[1].json["messages"]
    assert [call["id"] for call in reply["tool_calls"]] == [result["tool_call_id"]]
    assert "was not run" in result["content"]


def test_a_model_in_a_node_streams_its_tokens_once_and_is_captured():
    with Server(text("It is 3.")) as server, capture() as exchanges:
        chunks = list(tool_loop(server, tool(add)).stream({"messages": "Go"}, stream_mode="messages"))
    assert "".join(chunk.text for chunk, _ in chunks) == "It is 3."
    assert are_theirs([chunk for chunk, _ in chunks])
    assert chunks[0][1]["langgraph_node"] == "model"
    assert [exchange.message.text for exchange in exchanges] == ["It is 3."]


def test_its_events_stand_under_its_node():
    async def events(graph):
        return [event async for event in graph.astream_events({"messages": "Go"})]

    with Server(text("Hi")) as server:
        found = asyncio.run(events(tool_loop(server, tool(add))))
    names = {event["run_id"]: event["name"] for event in found}
    chunk = next(event for event in found if event["event"] == "on_chat_model_stream")
    assert [names[each] for each in chunk["parent_ids"]] == ["LangGraph", "model", "RunnableSequence"]
    assert are_theirs(found[-1]["data"]["output"]["messages"])


def test_a_thread_goes_on_after_the_whole_move(tmp_path):
    with Server(ADDS, text("3")) as server, SqliteSaver(tmp_path / "a.db") as saver:
        tool_loop(server, tool(add), checkpointer=saver).invoke({"messages": "1 + 2"}, THREAD)
    with SqliteSaver(tmp_path / "a.db") as saver:
        state = toolbind.create_agent(toolbind.ScriptedModel(["Yes"]), checkpointer=saver).invoke("Sure?", THREAD)
    assert [message.content for message in state["messages"]] == ["1 + 2", "", "3", "3", "Sure?", "Yes"]


def test_a_finished_call_does_not_run_again_beside_one_that_pauses():
    ran = []

    @tool
    def pay(who: str) -> str:
        """Pay."""
        if who == "bo":
            interrupt("Sure?")
        ran.append(who)
        return "Paid"

    with Server(calls(("pay", {"who": "ann"}), ("pay", {"who": "bo"})), text("Done")) as server:
        graph = tool_loop(server, pay, checkpointer=InMemorySaver())
        graph.invoke({"messages": "Go"}, THREAD)
        graph.invoke(Command(resume=True), THREAD)
    assert ran == ["ann", "bo"]


def test_injected_parameters_are_hidden_from_their_model_and_hold_their_messages():
    @tool
    def look(state: Annotated[dict, InjectedState], runtime: ToolRuntime) -> str:
        """Look."""
        return str(are_theirs([*state["messages"], *runtime.state["messages"]]))

    with Server(calls(("look", {})), text("Done")) as server:
        assert tool_loop(server, look).invoke({"messages": "Go"})["messages"][2].content == "True"
    assert server.requests[0].json["tools"][0]["function"]["parameters"]["properties"] == {}


def keep_last(current, update):
    assert all(isinstance(message, lc.BaseMessage) for message in [*current, *update])
    return [*current, *update][-2:]


class Typed(TypedDict):
    notes: Annotated[list, operator.add]
    messages: Annotated[list, keep_last]


@dataclass
class Data:
    notes: list = field(default_factory=list)
    messages: Annotated[list, langgraph.graph.add_messages] = field(default_factory=list)


class Model(BaseModel):
    notes: list[lc.AnyMessage] = []
    messages: Annotated[list[lc.AnyMessage], add_messages] = []


@pytest.mark.parametrize("schema", [Typed, Data, Model])
def test_every_key_of_every_kind_of_state_has_their_messages(schema):
    seen = []

    def read(state):
        fields = state if isinstance(state, dict) else vars(state)
        seen.extend([*fields["notes"], *fields["messages"]])
        return "__end__"

    graph = StateGraph(schema).add_node("write", lambda state: schema(notes=[lc.AIMessage("a")], messages=[]))
    graph = graph.add_edge(START, "write").add_conditional_edges("write", read).compile(InMemorySaver())
    output = graph.invoke({"messages": [lc.HumanMessage("Hi")]}, THREAD)
    assert len(seen) == 2
    assert are_theirs([*seen, *output["notes"], *output["messages"]])


def test_a_send_and_the_config_reach_their_code():
    def work(job):
        return {"messages": f"{are_theirs(job['of'])} {ensure_config()['configurable']['user']}"}

    graph = StateGraph(MessagesState).add_node(work)
    graph = graph.add_conditional_edges(START, lambda state: Send("work", {"of": state["messages"]})).compile()
    assert graph.invoke({"messages": "Hi"}, {"configurable": {"user": "ann"}})["messages"][-1].content == "True ann"


def test_a_message_that_a_node_changes_in_place_is_stored():
    def rename(state):
        state["messages"][0].name = "ann"

    saver = InMemorySaver()
    StateGraph(MessagesState).add_node(rename).add_edge(START, "rename").compile(saver).invoke(
        {"messages": "Hi"}, THREAD
    )
    reader = toolbind.create_agent(toolbind.ScriptedModel(), checkpointer=saver)
    assert reader.get_state(THREAD).values["messages"][0].name == "ann"


def test_each_message_is_converted_once():
    seen = []
    graph = StateGraph(MessagesState).add_sequence(
        [(name, lambda state: seen.extend(state["messages"])) for name in "ab"]
    )
    given = lc.HumanMessage("Hi", id="1")
    graph.add_edge(START, "a").compile().invoke({"messages": [given]})
    assert [message is given for message in seen] == [True, True]


def test_the_hooks_of_an_agent_see_their_messages_and_model():
    seen = []

    class Watch(toolbind.AgentMiddleware):
        def after_model(self, state, runtime):
            seen.extend(state["messages"])

        def wrap_model_call(self, request, handler):
            assert request.model is model
            response = handler(request.override(system_message=lc.SystemMessage("Be brief")))
            seen.extend([*request.messages, *response.result])
            return response

        def wrap_tool_call(self, request, handler):
            seen.append(handler(request))
            return lc.ToolMessage("Three", tool_call_id=request.tool_call["id"])

    with Server(ADDS, text("3")) as server:
        model = their_model(server)
        state = create_agent(model, [add], middleware=[Watch(), toolbind.ToolCallLimitMiddleware(run_limit=5)]).invoke(
            "Go"
        )
    assert are_theirs([*seen, *state["messages"]])
    assert [each["content"] for each in server.requests[1].json["messages"]] == ["Be brief", "Go", None, "Three"]


def test_a_review_pauses_their_agent():
    with Server(ADDS, text("3")) as server:
        review = toolbind.HumanInTheLoopMiddleware({"add": True})
        agent = create_agent(their_model(server), [tool(add)], middleware=[review], checkpointer=InMemorySaver())
        agent.invoke("Go", THREAD)
        assert agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)["messages"][2].content == "3"


@pytest.mark.parametrize(
    "prompt",
    [
        lc.SystemMessage("Be brief"),
        ChatPromptTemplate([("system", "Be brief"), MessagesPlaceholder("messages")]),
        lambda state: [
            lc.SystemMessage("Be brief"),
            *lc.trim_messages(state["messages"], max_tokens=9, token_counter=len),
        ],
    ],
    ids=["message", "template", "function"],
)
def test_the_older_agent_takes_their_prompts(prompt):
    with Server(text("Hi")) as server:
        create_react_agent(their_model(server), [], prompt=prompt).invoke("Go")
    assert [each["content"] for each in server.requests[0].json["messages"]] == ["Be brief", "Go"]


def test_an_entrypoint_gets_their_messages_back_from_the_journal():
    @task
    def greet():
        return lc.AIMessage("Hi")

    @entrypoint(checkpointer=InMemorySaver())
    def chat(messages, previous):
        reply = greet().result()
        interrupt("Go on?")
        assert are_theirs([reply, *messages, *(previous or ())])
        return add_messages(previous or [], [*messages, reply])

    for _ in range(2):
        chat.invoke([lc.HumanMessage("Hello")], THREAD)
        output = chat.invoke(Command(resume=True), THREAD)
    assert [message.content for message in output] == ["Hello", "Hi"] * 2


@pytest.mark.parametrize("build", [create_agent, create_react_agent])
def test_an_agents_tool_node_shows_the_tools_that_it_was_given(build):
    with Server(ADDS, text("3")) as server:
        theirs = tool(add)
        agent = build(their_model(server), [theirs])
        node = agent.nodes["tools"]
        assert isinstance(node, ToolNode)
        assert node.tools_by_name["add"] is theirs
        assert agent.invoke("Add")["messages"][2].content == "3"


def test_a_runnable_callable_is_given_the_store_and_their_messages():
    def remember(state, *, store: BaseStore):
        store.put(("seen",), "theirs", {"value": are_theirs(state["messages"])})

    store = InMemoryStore()
    graph = StateGraph(MessagesState).add_node("remember", RunnableCallable(remember)).add_edge(START, "remember")
    graph.compile(store=store).invoke({"messages": "Hi"})
    assert store.get(("seen",), "theirs").value == {"value": True}


def test_a_name_whose_provider_toolbind_lacks_is_built_by_langchain():
    with pytest.raises(ImportError, match=r"langchain.cohere"):
        create_agent("cohere:command-r", [add])


@pytest.mark.parametrize("build", [create_agent, create_react_agent])
def test_a_model_with_bound_tools_is_still_asked_for_the_response_format(build):
    class Sum(BaseModel):
        total: int

    def reply(request):
        if "response_format" in request.json:
            return text('{"total": 3}')
        offered = [each["function"]["name"] for each in request.json["tools"]]
        return calls(("Sum", {"total": 3})) if "Sum" in offered else text("3")

    with Server(reply, reply) as server:
        agent = build(their_model(server).bind_tools([add]), [add], response_format=Sum)
        assert agent.invoke("Add")["structured_response"] == Sum(total=3)
