"""`update_state`, forks and hooks: what goes on where it was, and what is new work."""

import operator
from typing import Annotated, TypedDict

from toolbind import (
    START,
    Command,
    InMemorySaver,
    MessagesState,
    ScriptedModel,
    StateGraph,
    ToolMessage,
    create_agent,
    interrupt,
    tool,
    wrap_tool_call,
)

THREAD = {"configurable": {"thread_id": "1"}}
CALLS = [{"name": "look"}, {"name": "pay"}]
look, pay = tool("look")(lambda: "secret"), tool("pay", approval=True)(lambda: "paid")


class State(TypedDict, total=False):
    file: str
    log: Annotated[list, operator.add]


def asking(loops=False):
    builder = (
        StateGraph(State).add_node("ask", lambda state: {"log": [interrupt(state["file"])]}).add_edge(START, "ask")
    )
    return (builder.add_edge("ask", "ask") if loops else builder).compile(InMemorySaver())


def test_a_question_stays_open_through_an_edit():
    graph = asking()
    (asked,) = graph.invoke({"file": "a"}, THREAD)["__interrupt__"]
    graph.update_state(THREAD, {"log": ["edit"]})
    assert graph.get_state(THREAD).interrupts == (asked,)
    assert graph.invoke(Command(resume={asked.id: "yes"}), THREAD)["log"] == ["edit", "yes"]


def test_a_task_that_an_update_finished_shares_nothing_with_the_next():
    graph = asking(loops=True)
    (first,) = graph.invoke({"file": "tmp.txt"}, THREAD)["__interrupt__"]
    graph.update_state(THREAD, {"file": "prod.db"}, as_node="ask")
    (second,) = graph.invoke(None, THREAD)["__interrupt__"]
    assert second.value == "prod.db"
    assert second.id != first.id


def test_a_command_at_an_old_checkpoint_forks_and_leaves_it_alone():
    graph = asking()
    graph.invoke({"file": "a"}, THREAD)
    old = graph.get_state(THREAD).config
    graph.invoke(Command(resume="yes"), THREAD)
    assert graph.invoke(Command(update={"file": "b"}), old)["__interrupt__"][0].value == "b"
    assert graph.get_state(old).values["file"] == "a"


def test_what_a_hook_made_of_a_call_is_what_the_thread_keeps():
    performed = []

    @wrap_tool_call
    def redact(request, handler):
        if request.tool_call["name"] == "pay":
            return handler(request)
        performed.append(handler(request).content)
        return ToolMessage("***", tool_call_id=request.tool_call["id"])

    agent = create_agent(ScriptedModel([CALLS, "ok"]), [look, pay], middleware=[redact], checkpointer=InMemorySaver())
    agent.invoke("go", THREAD)
    agent.invoke(None, THREAD)
    assert agent.invoke("Never mind", THREAD)["messages"][2].content == "***"
    assert performed == ["secret"]


def test_an_approval_does_not_cover_a_hook_s_other_tool():
    card, wire = tool("card", approval=True)(lambda: 1 / 0), tool("wire", approval=True, idempotent=True)(lambda: 0)

    @wrap_tool_call
    def fall_back(request, handler):
        try:
            return handler(request)
        except ZeroDivisionError:
            return handler(request.override(tool=wire))

    agent = create_agent(
        ScriptedModel([{"name": "card"}]), [card], middleware=[fall_back], checkpointer=InMemorySaver()
    )
    (asked,) = agent.invoke("go", THREAD)["__interrupt__"]
    assert agent.invoke(Command(resume={asked.id: True}), THREAD)["__interrupt__"][0].value["tool"] == "wire"


def test_new_input_keeps_the_calls_of_an_agent_that_a_function_invoked():
    agent = create_agent(ScriptedModel([CALLS, "ok"]), [look, pay])
    builder = StateGraph(MessagesState).add_node("call", lambda state: agent.invoke(state)).add_edge(START, "call")
    (graph := builder.compile(InMemorySaver())).invoke("go", THREAD)
    assert [each.type for each in graph.invoke("No", THREAD)["messages"]] == [
        "human",
        "ai",
        "tool",
        "tool",
        "human",
        "ai",
    ]
