"""LangChain's models, tools, chains and graphs in toolbind's agents, and toolbind's in LangChain's."""

import asyncio
from typing import Annotated

import langchain.agents
import langchain.agents.middleware as their_middleware
import langgraph.config
import langgraph.graph
import langgraph.prebuilt
import langgraph.types
import pytest
from langchain_core import messages as lc
from langchain_core.language_models import BaseChatModel, GenericFakeChatModel
from langchain_core.output_parsers import JsonOutputParser
from langchain_core.prompts import ChatPromptTemplate as TheirPrompt
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolCallId
from langchain_core.tools import tool as their_tool
from pydantic import BaseModel
from support.mixing import THREAD, add, their_model
from support.server import Server, calls, error, text

import toolbind
from toolbind import Command, InMemorySaver, ScriptedModel, capture, create_agent
from toolbind.langchain import from_langchain, to_langchain

ADDS = calls(("add", {"a": 1, "b": 2}))


def calling(name, **args):
    return ScriptedModel([{"name": name, "args": args}, "Done."])


def streamed(agent):
    return [chunk for chunk, _ in agent.stream("1 + 2", stream_mode="messages")]


async def streamed_async(agent):
    return [chunk async for chunk, _ in agent.astream("1 + 2", stream_mode="messages")]


WAYS = {
    "invoke": lambda agent: agent.invoke("1 + 2")["messages"][1:],
    "ainvoke": lambda agent: asyncio.run(agent.ainvoke("1 + 2"))["messages"][1:],
    "stream": streamed,
    "astream": lambda agent: asyncio.run(streamed_async(agent)),
}


# Their models


@pytest.mark.parametrize("way", WAYS)
def test_their_model_drives_an_agent(way):
    with Server(ADDS, text("It is 3.")) as server:
        messages = WAYS[way](create_agent(their_model(server), [add]))
    assert "".join(message.text for message in messages) == "3It is 3."
    assert all(isinstance(message, toolbind.BaseMessage) for message in messages)
    assert [request.json["stream"] for request in server.requests] == ["stream" in way] * 2


def test_its_requests_are_captured_with_their_usage():
    with Server(ADDS, text("3")) as server, capture() as exchanges:
        reply = create_agent(their_model(server), [add]).invoke("1 + 2")["messages"][-1]
    assert [len(exchange.request["messages"]) for exchange in exchanges] == [1, 3]
    assert exchanges[1].usage == reply.usage_metadata is not None


@pytest.mark.parametrize("way", ["invoke", "stream"])
def test_its_sloppy_call_is_repaired(way):
    with Server(calls(("add", "{'a': 1, 'b': 2,}")), text("Done")) as server:
        WAYS[way](create_agent(their_model(server), [add]))
    assert server.requests[1].json["messages"][-1]["content"] == "3"


@pytest.mark.parametrize("way", ["invoke", "stream"])
@pytest.mark.parametrize("finish", ["length", "tool_calls"])
def test_its_cut_off_call_never_runs(way, finish):
    with Server(calls(("add", '{"a": 1, "b": 2'), finish=finish), text("Sorry")) as server:
        WAYS[way](create_agent(their_model(server), [add]))
    assert "was not run" in server.requests[1].json["messages"][-1]["content"]


def test_its_cut_off_call_never_runs_where_a_node_calls_it():
    with Server(calls(("add", '{"a": 1, "b": 2'), finish="length")) as server:
        model = their_model(server, streaming=True).bind_tools([add])
        graph = toolbind.StateGraph(toolbind.MessagesState).add_node(
            "model", lambda state: {"messages": model.invoke("Add")}
        )
        graph.add_node("tools", toolbind.ToolNode([add])).add_edge(toolbind.START, "model").add_edge("model", "tools")
        assert "was not run" in graph.compile().invoke({"messages": []})["messages"][-1].content


def test_it_may_be_bound_and_have_fallbacks():
    with Server(error(500), ADDS, text("3")) as server:
        model = their_model(server).bind(seed=7).with_fallbacks([their_model(server)])
        assert from_langchain(model).invoke("Hi").tool_calls[0]["name"] == "add"
    assert server.requests[0].json["seed"] == 7


def test_tools_that_the_program_has_bound_stay_as_they_are():
    with Server(ADDS, text("3")) as server:
        model = their_model(server).bind_tools([add], parallel_tool_calls=False)
        assert toolbind.create_react_agent(model, [add]).invoke("Go")["messages"][2].content == "3"
    assert server.requests[0].json["parallel_tool_calls"] is False


def test_one_without_bind_tools_is_prompted():
    written = '<tool_call>{"name": "add", "arguments": {"a": 1, "b": 2}}</tool_call>'
    agent = create_agent(GenericFakeChatModel(messages=iter([written, "Done"])), [add])
    assert agent.invoke("1 + 2")["messages"][2].content == "3"


def test_it_gives_a_structured_answer():
    class Total(BaseModel):
        total: int

    with Server(calls(("Total", {"total": 3}))) as server:
        state = create_agent(their_model(server), response_format=Total).invoke("Go")
    assert state["structured_response"] == Total(total=3)
    assert server.requests[0].json["tool_choice"] == "required"


def test_it_serves_the_ready_made_middleware():
    with Server(text("Hi")) as server:
        fallback = toolbind.ModelFallbackMiddleware(their_model(server))
        agent = create_agent(ScriptedModel([toolbind.ModelError("Down")]), middleware=[fallback])
        assert agent.invoke("Hi")["messages"][-1].content == "Hi"


# Their tools


def test_a_tools_langgraph_command_is_obeyed():
    class State(toolbind.AgentState):
        tier: str

    @their_tool
    def upgrade(call_id: Annotated[str, InjectedToolCallId]):
        """Upgrade."""
        return langgraph.types.Command(
            update={"tier": "gold", "messages": [lc.ToolMessage("Up", tool_call_id=call_id)]}
        )

    state = create_agent(calling("upgrade"), [upgrade], state_schema=State).invoke("Go")
    assert state["tier"] == "gold"
    assert state["messages"][2].content == "Up"


class Asker(BaseTool):
    name: str = "ask"
    description: str = "Ask."

    def _run(self, topic: str):
        return f"{langgraph.types.interrupt(topic)} {langgraph.types.interrupt('And?')}"


@their_tool
def ask(topic: str) -> str:
    """Ask."""
    return Asker()._run(topic)


@pytest.mark.parametrize("tool", [ask, Asker()], ids=["function", "subclass"])
def test_a_tools_langgraph_interrupt_pauses_the_run(tool):
    agent = create_agent(calling("ask", topic="Tea?"), [tool], checkpointer=InMemorySaver())
    assert agent.invoke("Go", THREAD)["__interrupt__"][0].value == "Tea?"
    assert agent.invoke(Command(resume="yes"), THREAD)["__interrupt__"][0].value == "And?"
    assert agent.invoke(Command(resume="milk"), THREAD)["messages"][2].content == "yes milk"


def test_a_tool_finds_the_runs_config_store_and_state():
    class Input(BaseModel):
        messages: Annotated[list, langgraph.prebuilt.InjectedState("messages")]

    class Who(BaseTool):
        name: str = "who"
        description: str = "Who."
        args_schema: type = Input

        def _run(self, messages, config: RunnableConfig):
            langgraph.config.get_store().put(("seen",), "1", {})
            return f"{config['configurable']['user']} {type(messages[0]).__module__}"

    store = toolbind.InMemoryStore()
    state = create_agent(calling("who"), [Who()], store=store).invoke("Go", {"configurable": {"user": "ann"}})
    assert state["messages"][2].content.startswith("ann langchain_core")
    assert store.get(("seen",), "1")


# Their chains, graphs and middleware


@pytest.mark.parametrize("way", ["invoke", "ainvoke", "stream", "astream"])
@pytest.mark.parametrize("prompt", [TheirPrompt, toolbind.ChatPromptTemplate])
def test_their_prompt_and_parser_stand_around_our_model(prompt, way):
    async def last(stream):
        return [chunk async for chunk in stream][-1]

    model = ScriptedModel(['{"a": 1, "b": 2}'])
    output = getattr(prompt([("user", "{q}")]) | model | JsonOutputParser(), way)({"q": "JSON?"})
    finish = {"ainvoke": asyncio.run, "stream": lambda it: list(it)[-1], "astream": lambda it: asyncio.run(last(it))}
    assert finish.get(way, dict)(output) == {"a": 1, "b": 2}
    assert model.requests[0][0].content == "JSON?"


def test_our_prompt_stands_before_their_model():
    with Server(text("Hi")) as server:
        chain = toolbind.ChatPromptTemplate([("user", "{q}")]) | their_model(server) | toolbind.StrOutputParser()
        assert chain.invoke({"q": "Hello"}) == "Hi"


def one_node(node, lib=toolbind):
    return lib.StateGraph(lib.MessagesState).add_node("only", node).set_entry_point("only").compile()


def test_a_langgraph_agent_is_a_node_whose_tokens_stream():
    with Server(ADDS, text("It is 3.")) as server:
        graph = one_node(langchain.agents.create_agent(their_model(server), [add]))
        chunks = [chunk for chunk, _ in graph.stream({"messages": "1 + 2"}, stream_mode="messages")]
    assert "".join(chunk.text for chunk in chunks if chunk.type == "AIMessageChunk") == "It is 3."


def test_a_pause_in_a_langgraph_node_is_an_error_that_says_what_to_do():
    inner = one_node(lambda state: langgraph.types.interrupt("?"), langgraph.graph)
    with pytest.raises(toolbind.GraphDefinitionError, match="Build that graph with toolbind too"):
        one_node(inner).invoke({"messages": "Hi"})


def test_their_middleware_runs_in_our_agent():
    with Server(calls(("write_todos", {"todos": [{"content": "Tea", "status": "pending"}]})), text("Ok")) as server:
        middleware = [their_middleware.PIIMiddleware("email"), their_middleware.TodoListMiddleware()]
        state = create_agent(server.model(), middleware=middleware).invoke("I am ann@example.com")
    assert b"ann@example.com" not in server.requests[0].body
    assert state["todos"] == [{"content": "Tea", "status": "pending"}]


def test_their_saver_is_refused_with_the_way_out():
    from langgraph.checkpoint.memory import InMemorySaver as TheirSaver

    with pytest.raises(toolbind.GraphDefinitionError, match="toolbind threads import"):
        create_agent(ScriptedModel(), checkpointer=TheirSaver())


# Ours, for their code


@pytest.mark.parametrize("way", ["invoke", "stream"])
def test_our_model_and_tool_drive_their_agent(way):
    with Server(ADDS, text("It is 3.")) as server:
        model = to_langchain(server.model())
        agent = langchain.agents.create_agent(model, [to_langchain(toolbind.tool(add))])
        list(agent.stream({"messages": "Go"}, stream_mode="messages")) if way == "stream" else agent.invoke(
            {"messages": "Go"}
        )
    assert isinstance(model, BaseChatModel)
    assert server.requests[1].json["messages"][-1]["content"] == "3"


def test_their_code_is_not_given_a_cut_off_call_to_complete():
    with Server(calls(("add", '{"a": 1, "b": 2'), finish="length")) as server:
        first, *rest = to_langchain(server.model()).bind_tools([add]).stream("Go")
    assert (first + rest if rest else first).tool_calls == []


def test_their_structured_output_works_on_our_model():
    class Total(BaseModel):
        total: int

    with Server(calls(("Total", {"total": 3}))) as server:
        assert to_langchain(server.model()).with_structured_output(Total).invoke("Go") == Total(total=3)


@pytest.mark.parametrize("wrap", [to_langchain, lambda agent: agent], ids=["wrapped", "as it is"])
def test_our_agent_is_a_node_of_their_graph(wrap):
    graph = one_node(wrap(create_agent(calling("add", a=1, b=2), [add])), langgraph.graph)
    messages = graph.invoke({"messages": "1 + 2"})["messages"]
    assert [type(message) for message in messages] == [lc.HumanMessage, lc.AIMessage, lc.ToolMessage, lc.AIMessage]


def test_a_wrapped_tool_keeps_its_need_for_approval():
    wrapped = to_langchain(toolbind.tool(add, approval=True))
    with pytest.raises(toolbind.ApprovalRequiredError):
        wrapped.invoke({"a": 1, "b": 2})
    agent = create_agent(calling("add", a=1, b=2), [wrapped], checkpointer=InMemorySaver())
    assert agent.invoke("Go", THREAD)["__interrupt__"][0].value["tool"] == "add"


def test_a_runnable_that_is_called_says_to_invoke_it():
    with pytest.raises(TypeError, match="invoke"):
        ScriptedModel(["Hi"])("Hi")
