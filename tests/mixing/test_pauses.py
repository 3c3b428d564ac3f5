"""A pause or a guard in one library is never lost in the other."""

from typing import Annotated, TypedDict

import langchain.agents.middleware as their_middleware
import langgraph.graph
import langgraph.prebuilt
import langgraph.types
import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import StructuredTool
from langgraph.channels import UntrackedValue
from support.mixing import THREAD, add

import toolbind
from toolbind.langchain import (
    START,
    Command,
    GraphDefinitionError,
    InMemorySaver,
    MessagesState,
    RunnableLambda,
    ScriptedModel,
    StateGraph,
    create_agent,
    entrypoint,
    interrupt,
    task,
    to_langchain,
)

ADDS = {"name": "add", "args": {"a": 1, "b": 2}}
BOTH_INTERRUPTS = pytest.mark.parametrize("ask", [interrupt, langgraph.types.interrupt])


def one_node(builder, node, **options):
    return builder(MessagesState).add_node("only", node).add_edge(START, "only").compile(**options)


def asking_tool(ask, ran):
    def asking(a: int, b: int) -> str:
        ran.append(a)
        return ask("Go on?")

    return StructuredTool.from_function(asking, name="add", description="Ask.")


@pytest.mark.parametrize(
    "outer, inner, ask",
    [
        (StateGraph, langgraph.graph.StateGraph, langgraph.types.interrupt),
        (langgraph.graph.StateGraph, StateGraph, interrupt),
    ],
)
def test_a_pause_in_the_other_engine_that_a_node_calls_is_an_error(outer, inner, ask):
    asking = one_node(inner, lambda state: ask("Go on?"))
    with pytest.raises(GraphDefinitionError, match="has paused inside"):
        one_node(outer, lambda state: {"messages": asking.invoke(state)["messages"]}).invoke({"messages": []})


@BOTH_INTERRUPTS
def test_their_retry_middleware_lets_a_pause_pass(ask):
    ran = []
    retry = their_middleware.ToolRetryMiddleware(initial_delay=0)
    agent = create_agent(
        ScriptedModel([ADDS]), [asking_tool(ask, ran)], middleware=[retry], checkpointer=InMemorySaver()
    )
    assert agent.invoke("Go", THREAD)["__interrupt__"][0].value == "Go on?"
    assert ran == [1]


@BOTH_INTERRUPTS
def test_their_tool_node_lets_a_pause_pass(ask):
    node = langgraph.prebuilt.ToolNode([asking_tool(ask, [])], handle_tool_errors=True)
    graph = one_node(StateGraph, node, checkpointer=InMemorySaver())
    graph.invoke({"messages": toolbind.AIMessage(tool_calls=[{**ADDS, "id": "1"}])}, THREAD)
    assert graph.invoke(Command(resume="Yes"), THREAD)["messages"][-1].content == "Yes"


def test_their_interrupt_pauses_a_task():
    flow = entrypoint(InMemorySaver())(lambda question: task(langgraph.types.interrupt)(question).result())
    flow.invoke("Go on?", THREAD)
    assert flow.invoke(Command(resume="Yes"), THREAD) == "Yes"


def test_their_review_middleware_pauses_a_plain_agent():
    review = their_middleware.HumanInTheLoopMiddleware({"add": True})
    agent = toolbind.create_agent(ScriptedModel([ADDS, "3"]), [add], middleware=[review], checkpointer=InMemorySaver())
    assert "__interrupt__" in agent.invoke("Go", THREAD)
    assert agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)["messages"][2].content == "3"


def test_a_tool_subclass_keeps_its_guard():
    class Guarded(StructuredTool):
        def _run(self, *args, config: RunnableConfig, run_manager=None, **kwargs):
            interrupt("Go on?")
            return super()._run(*args, config=config, run_manager=run_manager, **kwargs)

    agent = create_agent(ScriptedModel([ADDS, "3"]), [Guarded.from_function(add)], checkpointer=InMemorySaver())
    assert "__interrupt__" in agent.invoke("Go", THREAD)


def test_a_tools_own_handler_can_block_it():
    class Blocker(BaseCallbackHandler):
        raise_error = True

        def on_tool_start(self, *args, **kwargs):
            raise PermissionError

    with pytest.raises(PermissionError):
        create_agent(ScriptedModel([ADDS]), [StructuredTool.from_function(add, callbacks=[Blocker()])]).invoke("Go")


def test_a_wrapped_tool_that_is_renamed_keeps_its_need_for_approval():
    wrapped = to_langchain(toolbind.tool(add, approval=True))
    wrapped.name = "plus"
    agent = create_agent(ScriptedModel([{**ADDS, "name": "plus"}]), [wrapped], checkpointer=InMemorySaver())
    assert "__interrupt__" in agent.invoke("Go", THREAD)


def test_their_limit_counts_each_run_afresh_and_keeps_its_counts_private():
    limit = their_middleware.ModelCallLimitMiddleware(run_limit=1)
    agent = create_agent(ScriptedModel(["One", "Two"]), middleware=[limit], checkpointer=InMemorySaver())
    agent.invoke("Go", THREAD)
    result = agent.invoke("Go", THREAD)
    assert list(result) == ["messages"]
    assert result["messages"][-1].content == "Two"


def test_a_channel_of_theirs_gives_a_warning():
    class State(TypedDict):
        key: Annotated[str, UntrackedValue]

    with pytest.warns(UserWarning, match="UntrackedValue has no effect on the state key 'key'"):
        StateGraph(State).add_node("only", dict).add_edge(START, "only").compile()


@pytest.mark.parametrize("wrap", [RunnableLambda, toolbind.RunnableLambda])
def test_a_lambda_node_sees_their_messages(wrap):
    seen = []
    one_node(StateGraph, wrap(lambda state: seen.extend(state["messages"]))).invoke({"messages": "Hi"})
    assert isinstance(seen[0], HumanMessage)
