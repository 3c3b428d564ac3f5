"""`config["callbacks"]`: LangChain's handlers are told of toolbind's runs, and of LangChain's inside them."""

import asyncio
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import langchain.agents
import pytest
from langchain_core import messages as lc
from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.runnables import RunnableLambda as TheirLambda
from langchain_core.tools import BaseTool as TheirTool
from langchain_core.tools import tool as their_tool
from langgraph.errors import GraphInterrupt
from support.mixing import THREAD, Recorder, add, their_model
from support.server import Server, calls, error, text

import toolbind
import toolbind.langchain
from toolbind import ChatPromptTemplate, RunnableConfig, ScriptedModel, StrOutputParser, create_agent

sync_or_async = pytest.mark.parametrize("is_async", [False, True])


class Adder(TheirTool):
    name: str = "add"
    description: str = "Add two integers."

    def _run(self, a: int, b: int):
        return a + b


def record(runnable, input, is_async=False, **config):
    recorder = Recorder()
    config["callbacks"] = [recorder]
    asyncio.run(runnable.ainvoke(input, config)) if is_async else runnable.invoke(input, config)
    return recorder


def one_node(node, lib=toolbind, **options):
    return lib.StateGraph(toolbind.MessagesState).add_node("only", node).set_entry_point("only").compile(**options)


def agent_run(make_agent, make_model, tool, is_async):
    with Server(calls(("add", {"a": 1, "b": 2})), text("3")) as server:
        agent = make_agent(make_model(server), [tool])
        return record(agent, {"messages": "1 + 2"}, is_async, tags=["billing"], metadata={"user": "ann"})


@sync_or_async
@pytest.mark.parametrize("tool", [add, their_tool(add), Adder()], ids=["function", "their tool", "their subclass"])
@pytest.mark.parametrize("make_model", [Server.model, their_model])
def test_an_agent_has_the_runs_and_tags_that_it_has_under_langgraph(make_model, tool, is_async):
    expected = agent_run(langchain.agents.create_agent, their_model, tool, is_async)
    recorder = agent_run(create_agent, make_model, tool, is_async)
    assert recorder.runs == expected.runs
    for path, details in recorder.details.items():
        assert sorted(details["tags"]) == sorted(expected.details[path]["tags"]), path
        assert details["metadata"]["user"] == "ann"
        assert details["metadata"].get("langgraph_node") == expected.details[path]["metadata"].get("langgraph_node")


def test_handlers_get_langchains_messages_with_the_models_name_and_usage():
    details = agent_run(create_agent, Server.model, add, False).details
    model = details["LangGraph/model/ChatOpenAI"]
    assert isinstance(model["input"][0][0], lc.HumanMessage)
    assert model["metadata"]["ls_model_name"] == "mock"
    assert model["output"].generations[0][0].message.usage_metadata["total_tokens"] > 0
    assert isinstance(details["LangGraph/tools/add"]["output"], lc.ToolMessage)


def test_handlers_never_get_the_key():
    with Server(text("Hi")) as server:
        recorder = record(server.model(api_key="secret-0123456789", default_headers={"x-key": "secret-2"}), "Hi")
    assert "secret" not in repr(recorder.details)


@sync_or_async
def test_a_chain_has_a_run_for_each_step(is_async):
    chain = ChatPromptTemplate([("user", "{q}")]) | ScriptedModel(["Hi"]) | StrOutputParser()
    recorder = record(chain, {"q": "Hi"}, is_async, run_name="greet")
    assert recorder.runs == ["greet/ChatPromptTemplate", "greet/ScriptedModel", "greet/StrOutputParser", "greet"]
    assert recorder.details["greet/ScriptedModel"]["tags"] == ["seq:step:2"]


def test_a_streamed_chain_reports_its_tokens_and_the_same_tree():
    recorder = Recorder()
    list((ScriptedModel(["a b"]) | StrOutputParser()).stream("Hi", {"callbacks": [recorder]}))
    assert "".join(recorder.tokens) == "a b"
    assert recorder.runs == ["RunnableSequence/ScriptedModel", "RunnableSequence/StrOutputParser", "RunnableSequence"]


def test_the_given_run_id_and_name_are_the_roots_alone():
    run_id = uuid.uuid4()
    recorder = record(create_agent(ScriptedModel(["Hi"])), "Hi", run_id=run_id, run_name="desk")
    assert recorder.runs == ["desk/model/ScriptedModel", "desk/model", "desk"]
    assert [path for path, details in recorder.details.items() if details["run_id"] == run_id] == ["desk"]


@sync_or_async
@pytest.mark.parametrize("passes_config", [False, True])
def test_runs_nest_through_both_libraries(is_async, passes_config):
    def inner(value, config):
        return ScriptedModel(["Hi"]).invoke(value, config).text

    def node(state, config):
        TheirLambda(inner).invoke("Hi", config if passes_config else None)

    assert record(one_node(node), {"messages": []}, is_async).runs[0] == "LangGraph/only/inner/ScriptedModel"


def test_a_tools_config_makes_the_tool_the_parent_on_another_thread_too():
    def look(config: RunnableConfig) -> str:
        """Look."""
        with ThreadPoolExecutor() as pool:
            return pool.submit(ScriptedModel(["Seen"]).invoke, "Hi", config).result().text

    recorder = record(create_agent(ScriptedModel([{"name": "look"}, "Done"]), [look]), "Go")
    assert "LangGraph/tools/look/ScriptedModel" in recorder.runs


def test_the_handlers_of_a_graph_a_call_and_a_model_all_count():
    of_graph, of_model = Recorder(), Recorder()
    of_model.on_chat_model_start = lambda *_, **__: of_model.runs.append("model")
    of_model.on_llm_end = lambda *_, **__: None
    agent = create_agent(ScriptedModel(["Hi"], callbacks=[of_model])).with_config(callbacks=[of_graph])
    assert record(agent, "Hi").runs == of_graph.runs != []
    assert of_model.runs == ["model"]


def test_an_async_handler_runs_on_the_programs_loop():
    loops = []

    class Handler(AsyncCallbackHandler):
        async def on_tool_end(self, output, **_):
            loops.append(asyncio.get_running_loop())

    async def main():
        agent = create_agent(ScriptedModel([{"name": "add", "args": {"a": 1, "b": 2}}, "3"]), [add])
        await agent.ainvoke("Go", {"callbacks": [Handler()]})
        return asyncio.get_running_loop()

    assert [asyncio.run(main())] == loops


def test_an_error_reaches_each_run_on_its_way_out():
    recorder = Recorder()
    with Server(error(400, "No")) as server, pytest.raises(toolbind.ModelError):
        create_agent(server.model()).invoke("Hi", {"callbacks": [recorder]})
    assert [type(recorder.details[path]["output"]) for path in recorder.runs] == [toolbind.ModelError] * 3


def test_a_pause_is_told_as_langgraphs_which_handlers_take_for_no_failure():
    graph = one_node(lambda state: toolbind.interrupt("?"), checkpointer=toolbind.InMemorySaver())
    recorder = record(graph, {"messages": []}, **THREAD)
    assert isinstance(recorder.details["LangGraph/only"]["output"], GraphInterrupt)


def test_a_custom_event_reaches_the_handlers_once():
    recorder = record(one_node(lambda state: toolbind.dispatch_custom_event("progress", 1)), {"messages": []})
    assert recorder.events == [("progress", 1, "LangGraph/only")]


def test_a_wrapped_model_is_one_run():
    model = toolbind.langchain.to_langchain(ScriptedModel(["Hi"]))
    graph = one_node(lambda state: {"messages": model.invoke("Hi")}, toolbind.langchain)
    assert record(graph, {"messages": []}).runs == ["LangGraph/only/ScriptedModel", "LangGraph/only", "LangGraph"]


def run_program(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)


def test_without_langchain_the_handlers_get_a_warning():
    blocked = "import sys; sys.modules['langchain_core'] = None; import toolbind"
    result = run_program(f"{blocked}; toolbind.ScriptedModel(['Hi']).invoke('Hi', {{'callbacks': [object()]}})")
    assert result.returncode == 0, result.stderr
    assert "need the package langchain-core" in result.stderr


def test_a_program_that_uses_no_langchain_imports_none():
    result = run_program(
        """
import asyncio, sys, toolbind as tb
def ping() -> str:
    "Ping."
    return "pong"
agent = tb.create_agent(tb.ScriptedModel([{"name": "ping"}, "Done"] * 2), [ping], checkpointer=tb.InMemorySaver())
config = {"configurable": {"thread_id": "1"}, "callbacks": []}
async def events():
    return [event async for event in agent.astream_events("Go", config)]
with tb.capture():
    assert list(agent.stream("Go", config, stream_mode="messages")) and asyncio.run(events())
print([name for name in sys.modules if "langchain" in name or "langgraph" in name])
"""
    )
    assert result.stdout == "[]\n", result.stderr
