"""A user's subclass may give its helpers any name that starts with one underscore."""

import asyncio
import inspect
import re

import pytest

import toolbind
from toolbind import (
    START,
    AgentMiddleware,
    BaseTool,
    MessagesState,
    Runnable,
    ScriptedModel,
    StateGraph,
    ToolNode,
    create_agent,
)

HOOKS = {"_generate", "_agenerate", "_stream", "_astream", "_run", "_arun"}  # LangChain's, for subclasses to define
OTHERS = {"_repr_svg_", "_abc_impl", "_is_protocol", "_is_runtime_protocol"}  # Jupyter's and Python's
HELPERS = "_validate _ask _before_model _wrap_tool_call _invoke _iterate _body _signature _hooks _attach _shape _fields"

CLASSES = [
    name
    for name in toolbind.__all__
    if inspect.isclass(value := getattr(toolbind, name)) and not issubclass(value, tuple | dict | Exception)
]
INSTANCES = [
    lambda: toolbind.tool("name")(lambda: ""),
    lambda: ToolNode([]),
    lambda: StateGraph(MessagesState),
    lambda: create_agent(ScriptedModel([])),
    lambda: toolbind.HumanMessage("Hi"),
    toolbind.InMemorySaver,
    lambda: toolbind.SqliteSaver(":memory:"),
    toolbind.InMemoryStore,
    toolbind.ToolRetryMiddleware,
    lambda: toolbind.ToolCallLimitMiddleware(run_limit=1),
    lambda: toolbind.SummarizationMiddleware(ScriptedModel([]), trigger=("messages", 9)),
    lambda: toolbind.ChatPromptTemplate(["Hi"]),
]


def private_names(value):
    """A mangled name, such as `_StateGraph__joins`, cannot clash."""
    return {name for name in dir(value) if re.fullmatch(r"_[a-z]\w*", name)} - HOOKS - OTHERS


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_takes_no_private_name(name):
    assert private_names(getattr(toolbind, name)) == set()


@pytest.mark.parametrize("make", INSTANCES)
def test_an_instance_takes_no_private_name(make):
    assert private_names(make()) == set()


def with_helpers(base, **members):
    def helper(self):
        raise AssertionError("toolbind called the user's own helper")

    return type("Mine", (base,), {**dict.fromkeys(HELPERS.split(), helper), **members})


@pytest.mark.parametrize("is_async", [False, True])
def test_an_agent_of_subclasses_with_such_helpers_runs(is_async):
    model = with_helpers(ScriptedModel)([{"name": "echo", "args": {"text": "Hi"}}, "Done"])
    echo = with_helpers(BaseTool, _run=lambda self, text: text)(name="echo")
    agent = create_agent(model, with_helpers(ToolNode)([echo]), middleware=[with_helpers(AgentMiddleware)()])
    last_step = with_helpers(Runnable, invoke=lambda self, input, config=None: {"messages": ["Thanks"]})()
    builder = with_helpers(StateGraph)(MessagesState).add_sequence([("agent", agent), ("last", last_step)])
    graph = builder.add_edge(START, "agent").compile(with_helpers(toolbind.InMemorySaver)())

    config = {"configurable": {"thread_id": "1"}}
    state = asyncio.run(graph.ainvoke("Go", config)) if is_async else graph.invoke("Go", config)
    assert [message.content for message in state["messages"]] == ["Go", "", "Hi", "Done", "Thanks"]
