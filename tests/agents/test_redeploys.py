"""A paused thread meets a changed program, an edit, or a resume that must be refused."""

from dataclasses import dataclass
from typing import TypedDict

import pytest
from pydantic import BaseModel
from support.office import THREAD, answer, approve, around, clerk, effect, results

from toolbind import (
    END,
    START,
    Command,
    GraphDefinitionError,
    InMemorySaver,
    MessagesState,
    RemoveMessage,
    ResumeError,
    ScriptedModel,
    StateGraph,
    ToolMessage,
    ToolNode,
    ToolRuntime,
    create_agent,
    interrupt,
    tool,
    tools_condition,
    wrap_tool_call,
)

CALLS = [{"name": "pay", "args": {"who": "ana"}, "id": "1"}, {"name": "wire", "args": {"who": "bo"}, "id": "2"}]


@pytest.fixture
def saver():
    return InMemorySaver()


def planner():
    return ScriptedModel(lambda messages: "Done" if any(each.type == "tool" for each in messages) else CALLS)


def tools(ran, first="pay"):
    return [effect(ran, first), effect(ran, "wire", approval=True)]


def loop(saver, node, name="tools", detour=False):
    builder = StateGraph(MessagesState).add_node(name, node).add_edge(name, "model").add_edge(START, "model")
    builder.add_node("model", lambda state: {"messages": planner().invoke(state["messages"])})
    if detour:
        builder.add_node("audit", lambda state: None).add_edge("audit", name)
    builder.add_conditional_edges("model", tools_condition, {"tools": "audit" if detour else name, END: END})
    return builder.compile(saver)


@pytest.mark.parametrize("middleware", [[], [wrap_tool_call(lambda request, handler: handler(request))]])
def test_a_finished_call_of_a_renamed_tool_keeps_its_result(saver, middleware):
    ran = []
    paused = create_agent(planner(), tools(ran), checkpointer=saver).invoke("Go", THREAD)
    renamed = create_agent(planner(), tools(ran, "pay_v2"), middleware=middleware, checkpointer=saver)
    assert results(renamed.invoke(approve(paused), THREAD)) == ["paid ana", "paid bo"]


def test_a_tool_node_does_not_repeat_what_a_hand_written_node_has_run(saver):
    ran = []
    by_name = {each.name: each for each in tools(ran)}

    def by_hand(state):
        return {"messages": [by_name[call["name"]].invoke(call) for call in state["messages"][-1].tool_calls]}

    paused = loop(saver, by_hand).invoke("Go", THREAD)
    loop(saver, ToolNode(tools(ran))).invoke(approve(paused), THREAD)
    assert ran.count("ana") == 1


def test_a_resume_that_is_refused_for_a_missing_node_leaves_the_approval_waiting(saver):
    ran = []
    graph = loop(saver, ToolNode(tools(ran)))
    paused = graph.invoke("Go", THREAD)
    with pytest.raises(GraphDefinitionError, match="'tools', which this graph lacks"):
        loop(saver, ToolNode(tools(ran)), "act").invoke(approve(paused), THREAD)
    assert results(graph.invoke(approve(paused), THREAD)) == ["paid ana", "paid bo"]


@pytest.mark.parametrize("place", ["node", "function", "tool"])
def test_so_does_one_that_a_subgraph_refuses(saver, place):
    ran = []

    def deployed(name):
        inner = loop(None, ToolNode(tools(ran)), name)
        if place == "tool":
            model = ScriptedModel(lambda messages: "Done" if messages[-1].type == "tool" else {"name": "delegate"})
            return create_agent(model, [tool("delegate")(lambda: answer(inner.invoke("Go")))], checkpointer=saver)
        return around(inner if place == "node" else lambda state: inner.invoke(state), saver, MessagesState)

    paused = deployed("tools").invoke("Go", THREAD)
    with pytest.raises(ResumeError, match="which this graph lacks"):
        deployed("act").invoke(approve(paused), THREAD)
    deployed("tools").invoke(approve(paused), THREAD)
    assert ran == ["ana", "bo"]


def test_a_renamed_node_takes_over_its_calls_and_their_approvals(saver):
    ran = []
    paused = loop(saver, ToolNode(tools(ran))).invoke("Go", THREAD)
    renamed = loop(saver, ToolNode(tools(ran)), "act")
    renamed.update_state(THREAD, None, as_node="model")
    renamed.update_state(THREAD, None, as_node="model")
    assert results(renamed.invoke(approve(paused), THREAD)) == ["paid ana", "paid bo"]
    assert ran == ["ana", "bo"]


def test_a_renamed_sub_agent_goes_on_where_it_was(saver):
    ran = []
    sub = create_agent(planner(), tools(ran))
    paused = around(sub, saver, MessagesState).invoke("Go", THREAD)
    renamed = around(sub, saver, MessagesState, name="clerk")
    renamed.update_state(THREAD, None, as_node=START)
    assert results(renamed.invoke(approve(paused), THREAD)) == ["paid ana", "paid bo"]
    assert ran == ["ana", "bo"]


def test_a_detour_to_the_same_tools_repeats_no_call(saver):
    ran = []
    loop(saver, ToolNode(tools(ran))).invoke("Go", THREAD)
    rerouted = loop(saver, ToolNode(tools(ran)), detour=True)
    rerouted.update_state(THREAD, None, as_node="model")
    assert results(rerouted.invoke(approve(rerouted.invoke(None, THREAD)), THREAD)) == ["paid ana", "paid bo"]
    assert ran == ["ana", "bo"]


def test_new_input_keeps_the_results_of_a_node_that_is_gone(saver):
    loop(saver, ToolNode(tools([]))).invoke("Go", THREAD)
    assert results(loop(saver, ToolNode(tools([])), "act").invoke("Never mind", THREAD))[0] == "paid ana"


def test_an_update_as_the_tools_node_keeps_a_finished_sibling(saver):
    agent = create_agent(planner(), tools([]), checkpointer=saver)
    agent.invoke("Go", THREAD)
    agent.update_state(THREAD, {"messages": [ToolMessage("by hand", tool_call_id="2")]}, as_node="tools")
    assert results(agent.invoke(None, THREAD)) == ["by hand", "paid ana"]


def test_an_update_that_removes_the_calls_leaves_no_result_behind(saver):
    agent = create_agent(planner(), tools([]), checkpointer=saver)
    reply = agent.invoke("Go", THREAD)["messages"][-1]
    agent.update_state(THREAD, {"messages": [RemoveMessage(reply.id)]}, as_node="tools")
    assert results(agent.get_state(THREAD).values) == []


@dataclass
class AsDataclass:
    user: str


class AsModel(BaseModel):
    user: str


class AsDict(TypedDict):
    user: str


@tool(approval=True)
def whoami(runtime: ToolRuntime):
    return dict(getattr(runtime.context, "__dict__", runtime.context))["user"]


@pytest.mark.parametrize("schema", [AsDataclass, AsModel, AsDict])
@pytest.mark.filterwarnings("ignore:This run began with a context")
@pytest.mark.parametrize("place", ["top", "node", "function"])
def test_a_resume_without_the_required_context_is_refused_before_anything_is_recorded(saver, schema, place):
    model = ScriptedModel([{"name": "whoami"}, "Done"])
    graph = agent = create_agent(model, [whoami], context_schema=schema, checkpointer=saver if place == "top" else None)
    if place != "top":
        graph = around(agent if place == "node" else lambda state: agent.invoke(state), saver, MessagesState)
    paused = graph.invoke("Go", THREAD, context={"user": "ana"})
    with pytest.raises(ResumeError, match=r"context=\w+\(user="):
        graph.invoke(approve(paused), THREAD)
    assert results(graph.invoke(approve(paused), THREAD, context={"user": "ana"})) == ["ana"]


def test_a_run_that_never_had_a_context_needs_none(saver):
    agent = clerk([], approval=True, context_schema=AsDataclass, checkpointer=saver)
    assert answer(agent.invoke(approve(agent.invoke("ana", THREAD)), THREAD)) == "paid ana"


def test_a_context_that_no_schema_requires_is_only_warned_of(saver):
    agent = clerk([], approval=True, checkpointer=saver)
    paused = agent.invoke("ana", THREAD, context=AsDataclass("ana"))
    with pytest.warns(UserWarning, match="began with a context"):
        assert answer(agent.invoke(approve(paused), THREAD)) == "paid ana"


def test_a_nodes_own_question_is_answered_without_the_context(saver):
    builder = StateGraph(MessagesState, AsDataclass).add_node("ask", lambda state: {"messages": interrupt("?")})
    graph = builder.add_edge(START, "ask").compile(saver)
    graph.invoke("Go", THREAD, context=AsDataclass("ana"))
    with pytest.warns(UserWarning, match="began with a context"):
        assert answer(graph.invoke(Command(resume="yes"), THREAD)) == "yes"


def test_a_breakpoint_before_the_tools_is_not_passed_without_the_context(saver):
    ran = []
    agent = clerk(ran, context_schema=AsDataclass, checkpointer=saver, interrupt_before=["tools"])
    agent.invoke("ana", THREAD, context=AsDataclass("ana"))
    with pytest.raises(ResumeError, match="context="):
        agent.invoke(None, THREAD)
    assert ran == []
