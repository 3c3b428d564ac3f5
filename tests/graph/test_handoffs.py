"""Several commands for the parent graph in one step."""

import asyncio
import operator
from typing import Annotated

import pytest

from toolbind import (
    START,
    Command,
    MessagesState,
    ScriptedModel,
    StateGraph,
    ToolMessage,
    ToolRuntime,
    create_agent,
    tool,
)


class State(MessagesState):
    log: Annotated[list, operator.add]
    owner: str


def handoff(name, **update):
    return Command(graph=Command.PARENT, goto=name, update={"log": [f"to {name}"], **update})


def parent_of(inner):
    builder = StateGraph(State).add_node("inner", inner).add_edge(START, "inner")
    for name in ("a", "b"):
        builder.add_node(name, lambda state, name=name: {"log": [name]})
    return builder.compile()


def side_by_side(*nodes):
    builder = StateGraph(State)
    for index, node in enumerate(nodes):
        builder.add_node(f"n{index}", node).add_edge(START, f"n{index}")
    return builder.compile()


def calling_both(body):
    calls = [{"name": "transfer", "args": {"name": name}, "id": name} for name in ("a", "b")]
    return create_agent(ScriptedModel([calls]), [tool("transfer")(body)])


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    "inner",
    [
        lambda: calling_both(lambda name: handoff(name)),
        lambda: side_by_side(lambda state: handoff("a"), lambda state: handoff("b")),
        lambda: side_by_side(lambda state: [handoff("a"), handoff("b")]),
    ],
    ids=["tools", "nodes", "list"],
)
def test_each_command_has_its_update_and_its_route(inner, is_async):
    graph = parent_of(inner())
    state = asyncio.run(graph.ainvoke("Go")) if is_async else graph.invoke("Go")
    assert state["log"] == ["to a", "to b", "a", "b"]


def test_commands_from_graphs_inside_tools_all_reach_the_graph_that_runs_the_tools():
    model = ScriptedModel([[{"name": "hand", "args": {"name": name}} for name in "ab"], "Done"])

    def hand(name: str):
        side_by_side(lambda state: Command(graph=Command.PARENT, update={"log": [name]})).invoke({})

    assert create_agent(model, [hand], state_schema=State).invoke("Go")["log"] == ["a", "b"]


def test_the_commands_of_a_batch_of_subgraphs_all_count():
    inner = side_by_side(lambda state: handoff(state["owner"]))
    state = parent_of(lambda state: inner.batch([{"owner": "a"}, {"owner": "b"}])).invoke("Go")
    assert sorted(state["log"]) == ["a", "b", "to a", "to b"]


def test_handoffs_that_each_carry_the_conversation_give_it_once():
    def transfer(name: str, runtime: ToolRuntime):
        return handoff(name, messages=[*runtime.state["messages"], ToolMessage(name, tool_call_id=name)])

    state = parent_of(calling_both(transfer)).invoke("Go")
    assert [message.text for message in state["messages"]] == ["Go", "", "a", "b"]


def test_of_two_values_for_a_key_without_a_reducer_the_first_counts_with_a_warning():
    with pytest.warns(UserWarning, match="'owner'"):
        assert parent_of(calling_both(lambda name: handoff(name, owner=name))).invoke("Go")["owner"] == "a"
