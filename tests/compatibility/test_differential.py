"""The same programs on toolbind and on the installed LangGraph, which serves as a black-box oracle."""

import asyncio
import operator
import re
import warnings
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Annotated, Literal, TypedDict

import pytest
from pydantic import BaseModel
from support.random_graphs import observe, observe_events, observe_subgraph_replay

import toolbind


@pytest.fixture(scope="module")
def oracle():
    import langchain.agents
    import langchain.tools
    import langchain_core.messages
    import langchain_core.tools
    import langgraph.checkpoint.memory
    import langgraph.config
    import langgraph.graph
    import langgraph.managed
    import langgraph.prebuilt
    import langgraph.types
    from langchain_core.language_models import GenericFakeChatModel

    class Fake(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    homes = [langchain_core.messages, langchain_core.tools, langgraph.checkpoint.memory, langgraph.config]
    homes += [langgraph.graph, langgraph.managed, langgraph.types, langgraph.prebuilt, langchain.agents]
    with warnings.catch_warnings(action="ignore"):
        found = {name: getattr(home, name) for home in homes for name in toolbind.__all__ if hasattr(home, name)}
    return SimpleNamespace(**{**found, "GenericFakeChatModel": Fake})


def stream_async(graph, *args, **options):
    async def collect():
        return [event async for event in graph.astream(*args, **options)]

    return asyncio.run(collect())


@pytest.mark.slow
@pytest.mark.parametrize("first_seed", range(0, 150, 25))
def test_random_graphs_give_the_same_results_streams_and_history(oracle, first_seed):
    for seed in range(first_seed, first_seed + 25):
        expected = observe(oracle, seed)
        assert observe(toolbind, seed) == expected, f"seed {seed}"
        assert observe(toolbind, seed, stream_async) == expected, f"seed {seed}, async"


@pytest.mark.slow
@pytest.mark.parametrize("look", [observe_events, observe_subgraph_replay])
@pytest.mark.parametrize("first_seed", [0, 30])
def test_random_graphs_give_the_same_events_and_replays_of_a_subgraph(oracle, look, first_seed):
    expected = {seed: look(oracle, seed) for seed in range(first_seed, first_seed + 30)}
    assert sum(isinstance(seen, str) for seen in expected.values()) < 15, "most runs must end well"
    for seed, seen in expected.items():
        assert look(toolbind, seed) == seen, f"seed {seed}"


class Log(TypedDict, total=False):
    log: Annotated[list, operator.add]
    x: int


THREAD = {"configurable": {"thread_id": "1"}}
PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


def chain(lib, schema=Log, checkpointer=None, **nodes):
    return (
        lib.StateGraph(schema)
        .add_sequence(list(nodes.items()))
        .add_edge(lib.START, next(iter(nodes)))
        .compile(checkpointer)
    )


def says(name):
    return lambda state: {"log": [name]}


@program
def recursion_limit_counts_the_input_step(lib):
    graph = chain(lib, a=says("a"), b=says("b"), c=says("c"))
    yield graph.invoke({"x": 1}, {"recursion_limit": 4})
    with pytest.raises(RecursionError):
        graph.invoke({"x": 1}, {"recursion_limit": 3})


@program
def remaining_steps(lib):
    State = TypedDict(  # noqa: UP013
        "State", {"log": Annotated[list, operator.add], "left": lib.RemainingSteps, "last": lib.IsLastStep}
    )
    note = lambda state: {"log": [(state["left"], state["last"])]}  # noqa: E731
    yield chain(lib, State, a=note, b=note).invoke({"log": []}, {"recursion_limit": 3})


@program
def tasks_checkpoints_and_debug_streams(lib):
    keep = ("name", "input", "result", "values", "next", "triggers", "step", "type", "error")
    for mode in ("tasks", "checkpoints", "debug"):
        graph = chain(lib, checkpointer=lib.InMemorySaver(), a=says("a"), b=lambda state: None)
        yield [
            (sorted(e.keys() - {"metadata"}), [e.get(key) for key in keep])
            for e in graph.stream({"x": 1}, THREAD, stream_mode=mode)
        ]


@program
def custom_stream_and_subgraph_namespaces(lib):
    def talk(state):
        lib.get_stream_writer()("working")
        return {"log": ["inner"]}

    graph = chain(lib, first=says("first"), sub=chain(lib, talk=talk))
    yield list(graph.stream({"x": 1}, stream_mode=["custom", "updates"]))
    yield list(graph.stream({"x": 1}, stream_mode=["custom", "updates", "values"], subgraphs=True))
    yield list(graph.stream({"x": 1}, stream_mode=["values", "updates"], version="v2"))
    yield graph.invoke({"x": 1}, stream_mode="updates")


@program
def dataclass_and_pydantic_states(lib):
    @dataclass
    class Data:
        log: Annotated[list, operator.add] = field(default_factory=list)
        x: int = 7

    class Model(BaseModel):
        log: Annotated[list, operator.add] = []
        x: int = 7
        note: str | None = None

    for schema in (Data, Model):
        graph = chain(lib, schema, a=lambda state: {"log": [state.x]}, b=lambda state, schema=schema: schema(x=1))
        yield graph.invoke({"log": ["in"]}), graph.invoke(schema(x=3))


@program
def input_output_and_private_schemas(lib):
    class In(TypedDict):
        question: str

    class Out(TypedDict):
        answer: str

    class All(In, Out):
        pass

    class Private(TypedDict):
        scratch: str

    def read(state: Private):
        return {"answer": repr(state)}

    builder = lib.StateGraph(All, input_schema=In, output_schema=Out)
    builder.add_sequence([("write", lambda state: {"scratch": state["question"]}), read]).set_entry_point("write")
    yield builder.compile().invoke({"question": "q", "answer": "ignored"})
    yield list(builder.compile().stream({"question": "q"}, stream_mode="values"))


@program
def plain_dict_and_list_states(lib):
    yield chain(lib, dict, a=lambda state: {**state, "a": 1}, b=lambda state: {"b": state["a"]}).invoke({"in": 0})
    yield chain(lib, Annotated[list, operator.add], a=lambda state: [len(state)]).invoke(["in"])


@program
def optional_lists_take_their_first_write(lib):
    class State(TypedDict):
        items: Annotated[list | None, lambda left, right: [*(left or []), "+", *right]]

    yield chain(lib, State, a=lambda state: {"items": ["a"]}).invoke({"items": ["in"]})


@program
def update_state_then_resume(lib):
    graph = chain(lib, Log, lib.InMemorySaver(), a=says("a"), b=lambda state: {"log": [lib.interrupt(state["x"])]})
    yield graph.invoke({"x": 1}, THREAD)["__interrupt__"][0].value
    graph.update_state(THREAD, {"x": 2})
    yield graph.get_state(THREAD)[:2]
    yield graph.invoke(lib.Command(resume="yes"), THREAD)
    yield graph.invoke(lib.Command(resume="late"), THREAD), graph.invoke(None, THREAD)


@program
def command_as_input(lib):
    graph = chain(lib, Log, lib.InMemorySaver(), a=says("a"), b=lambda state: {"log": [lib.interrupt("?"), state["x"]]})
    graph.invoke({"x": 1}, THREAD)
    yield graph.invoke(lib.Command(resume=False, update={"x": 5}), THREAD)
    yield [(each.values, each.next, each.metadata["source"]) for each in graph.get_state_history(THREAD)]
    yield graph.invoke(lib.Command(goto="a"), THREAD)["log"]
    yield [each.metadata["step"] for each in graph.get_state_history(THREAD, filter={"source": "loop"}, limit=2)]


@program
def subgraph_state_and_memory(lib):
    inner = chain(lib, Log, True, ask=lambda state: {"log": [lib.interrupt(len(state["log"]))]})
    graph = chain(lib, Log, lib.InMemorySaver(), call=lambda state: {"x": len(inner.invoke({"log": ["in"]})["log"])})
    for turn in "ab":
        yield graph.invoke({"x": 0}, THREAD)["__interrupt__"][0].value
        yield graph.invoke(lib.Command(resume=turn), THREAD)
    graph = chain(
        lib, Log, lib.InMemorySaver(), sub=chain(lib, a=says("a"), b=lambda s: {"log": [lib.interrupt(0), s["x"]]})
    )
    graph.invoke({"x": 1}, THREAD)
    nested = graph.get_state(THREAD, subgraphs=True).tasks[0].state
    yield nested.values, nested.next
    graph.update_state(nested.config, {"x": 9})
    yield graph.invoke(lib.Command(resume="ok"), THREAD)


@program
def drawn_edges(lib):
    def route(state) -> Literal["b", "__end__"]:
        return "b"

    builder = lib.StateGraph(Log).add_node("a", says("a")).add_node("b", chain(lib, x=says("x"), y=says("y")))
    graph = builder.add_edge(lib.START, "a").add_conditional_edges("a", route).add_edge("b", "a").compile()
    for xray in (False, True):
        drawing = graph.get_graph(xray=xray)
        yield sorted(drawing.nodes), sorted((edge.source, edge.target, edge.conditional) for edge in drawing.edges)


def brief(value):
    if hasattr(value, "content"):
        return value.type, value.content, value.name, getattr(value, "tool_calls", None)
    if isinstance(value, dict):
        return {key: brief(item) for key, item in value.items()}
    return [brief(item) for item in value] if isinstance(value, list | tuple) else value


@program
def agents(lib):
    @lib.tool
    def add(a: int, b: int) -> int:
        """Add."""
        return a + b

    @lib.tool(return_direct=True)
    def finish() -> dict:
        """Finish."""
        return {"done": "sí"}

    for make in (lib.create_agent, lib.create_react_agent):
        for name, args in (("add", {"a": 1, "b": 2}), ("finish", {})):
            script = [lib.AIMessage("", tool_calls=[{"name": name, "args": args, "id": "1"}]), lib.AIMessage("ok")]
            agent = make(lib.GenericFakeChatModel(messages=iter(script)), [add, finish], name="helper")
            yield brief(list(agent.stream({"messages": [("user", "hi")]}, stream_mode=["updates", "values"])))
            yield sorted((edge.source, edge.target) for edge in agent.get_graph().edges)


@program
def messages_stream(lib):
    model = lib.GenericFakeChatModel(messages=iter(["one two", "hidden"]))
    graph = chain(
        lib,
        lib.MessagesState,
        talk=lambda state: {"messages": model.invoke(state["messages"])},
        quiet=lambda state: model.with_config(tags=["nostream"]).invoke("x") and None,
        note=lambda state: {"messages": [*state["messages"], lib.AIMessage("noted")]},
    )
    events = graph.stream({"messages": "hi"}, stream_mode="messages")
    yield [(m.content, meta["langgraph_node"], meta["langgraph_step"]) for m, meta in events if m.content]


@program
def messages_print_alike(lib):
    call = {"name": "add", "args": {"a": 1}, "id": "1"}
    messages = [lib.HumanMessage("hi", name="ana", id="1"), lib.AIMessage("so", tool_calls=[call], id="2")]
    messages += [lib.ToolMessage("3", tool_call_id="1", id="3"), lib.SystemMessage("be brief", id="4")]
    yield [(message.pretty_repr(), repr(message), message.model_dump()) for message in messages]
    yield [sorted(each.items()) for each in lib.convert_to_openai_messages(messages)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("run", PROGRAMS, ids=lambda run: run.__name__)
def test_program_behaves_alike(oracle, run):
    def seen(lib):
        return [re.sub(r":[0-9a-f-]{32,36}", ":id", repr(item)) for item in run(lib)]

    for ours, theirs in zip(seen(toolbind), seen(oracle), strict=True):
        assert ours == theirs
