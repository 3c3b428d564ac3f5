"""The guard where a call's place or form changes between a pause and its resume."""

import asyncio
import itertools
import operator
from typing import Annotated, TypedDict

import pytest
from pydantic import BaseModel, Field

from toolbind import (
    START,
    AgentState,
    AIMessage,
    Command,
    HumanInTheLoopMiddleware,
    InMemorySaver,
    InvalidUpdateError,
    MessagesState,
    ResumeError,
    RetryPolicy,
    RunnableLambda,
    ScriptedModel,
    Send,
    SqliteSaver,
    StateGraph,
    ToolMessage,
    ToolNode,
    ToolRuntime,
    create_agent,
    interrupt,
    tool,
    wrap_tool_call,
)

THREAD = {"configurable": {"thread_id": "1"}}
BOTH = [{"name": "send", "args": {"to": "Bob"}}, {"name": "pay"}]
ran = []


@pytest.fixture(autouse=True)
def forget():
    ran.clear()


@tool
def send(to: str):
    ran.append(to)
    return "sent"


@tool(approval=True)
def pay():
    ran.append("pay")
    return "paid"


def planner(calls=BOTH):
    return ScriptedModel(lambda messages: "Done" if any(each.type == "tool" for each in messages) else calls)


def around(node, schema=MessagesState, saver=None, **options):
    return (
        StateGraph(schema).add_node("node", node, **options).add_edge(START, "node").compile(saver or InMemorySaver())
    )


def pause(graph, input="go"):
    return graph.invoke(input, THREAD)["__interrupt__"][0]


def results(state):
    return [message.content for message in state["messages"] if message.type == "tool"]


def test_update_state_repeats_no_call_of_a_paused_subgraph():
    graph = around(create_agent(planner(), [send, pay]))
    asked = pause(graph)
    graph.update_state(THREAD, {"messages": []})
    assert results(graph.invoke(Command(resume={asked.id: True}), THREAD)) == ["sent", "paid"]
    assert ran == ["Bob", "pay"]


def test_a_subgraph_that_called_no_tool_starts_again_with_the_edit_or_for_a_retry():
    class State(TypedDict):
        text: str

    inner = StateGraph(State).add_node("ask", lambda state: {"text": state["text"] + interrupt("?")})
    graph = around(inner.add_edge(START, "ask").compile(), State)
    pause(graph, {"text": "old"})
    graph.update_state(THREAD, {"text": "new"})
    assert graph.invoke(Command(resume="!"), THREAD) == {"text": "new!"}

    agent = create_agent(ScriptedModel(["0", "4"]))
    policy = RetryPolicy(initial_interval=0, retry_on=ZeroDivisionError)
    picky = around(
        lambda state: {"text": 8 // int(agent.invoke("n?")["messages"][-1].text)}, State, retry_policy=policy
    )
    assert picky.invoke({}, THREAD) == {"text": 2}


@pytest.mark.parametrize("wrap", [lambda node: lambda state: node.invoke(state), lambda node: node.with_retry(), None])
def test_new_input_keeps_recorded_results_however_the_tools_are_wrapped(wrap):
    graph = around(wrap(ToolNode([send, pay])) if wrap else create_agent(planner(), [send, pay]))
    pause(graph, [planner().invoke("go")] if wrap else "go")
    sent, rejected = results(graph.invoke("Never mind", THREAD))
    assert sent == "sent"
    assert "rejected" in rejected
    assert ran == ["Bob"]


def test_a_call_that_new_input_rejected_cannot_be_approved_at_its_old_checkpoint():
    graph = create_agent(planner(), [send, pay], checkpointer=InMemorySaver())
    asked, old = pause(graph), graph.get_state(THREAD).config
    graph.invoke("No!", THREAD)
    with pytest.raises(ResumeError, match="moved on"):
        graph.invoke(Command(resume={asked.id: True}), old)
    assert ran == ["Bob"]


def test_a_hook_that_changes_arguments_repeats_nothing():
    numbers = itertools.count()

    @wrap_tool_call
    def stamp(request, handler):
        call = request.tool_call
        return handler(request.override(tool_call={**call, "args": dict.fromkeys(call["args"], f"#{next(numbers)}")}))

    graph = create_agent(planner(), [send, pay], middleware=[stamp], checkpointer=InMemorySaver())
    graph.invoke(Command(resume={pause(graph).id: True}), THREAD)
    assert ran == ["#0", "pay"]


def test_what_was_shown_is_what_runs():
    numbers = itertools.count()

    @tool(approval=True)
    def wire(account: int = Field(default_factory=numbers.__next__)):
        return account

    graph = create_agent(planner({"name": "wire"}), [wire], checkpointer=InMemorySaver())
    asked = pause(graph)
    assert results(graph.invoke(Command(resume={asked.id: True}), THREAD)) == [str(asked.value["args"]["account"])]


def test_an_old_approval_does_not_outlive_a_later_rejection():
    price = [10]
    buy = tool("buy", approval=True, preview=lambda: price[0])(lambda: ran.append("buy"))
    graph = create_agent(planner({"name": "buy"}), [buy], checkpointer=InMemorySaver())
    first, price[0] = pause(graph), 12
    second, price[0] = pause(graph, Command(resume={first.id: True})), 10
    assert "rejected" in results(graph.invoke(Command(resume={second.id: False}), THREAD))[0]
    assert ran == []


def test_a_review_refuses_a_bare_yes():
    review = HumanInTheLoopMiddleware({"send": True})
    graph = create_agent(planner(BOTH[0]), [send], middleware=[review], checkpointer=InMemorySaver())
    pause(graph)
    with pytest.raises(ResumeError, match="name its call"):
        graph.invoke(Command(resume=True), THREAD)


def test_an_answer_stays_with_its_question_when_calls_are_edited():
    ask = tool("ask")(lambda about: interrupt(about))
    graph = create_agent(planner({"name": "ask", "args": {"about": "unit"}}), [ask], checkpointer=InMemorySaver())
    asked, reply = pause(graph), graph.get_state(THREAD).values["messages"][-1]
    reply.tool_calls.insert(0, {"name": "ask", "args": {"about": "wipe"}, "id": "new"})
    graph.update_state(THREAD, {"messages": [reply]})
    assert pause(graph, Command(resume={asked.id: "yes"})).value == "wipe"


def test_removing_one_of_several_sent_calls_repeats_no_other():
    builder = StateGraph(MessagesState).add_node("tools", ToolNode([send, pay])).add_node("model", lambda state: None)
    builder.add_conditional_edges("model", lambda state: [Send("tools", [c]) for c in state["messages"][0].tool_calls])
    graph, reply = builder.add_edge(START, "model").compile(InMemorySaver()), planner(BOTH[::-1]).invoke("go")
    pause(graph, [reply])
    graph.update_state(THREAD, {"messages": [AIMessage(tool_calls=reply.tool_calls[1:], id=reply.id)]})
    assert results(graph.invoke(None, THREAD)) == ["sent"]
    assert ran == ["Bob"]


def test_conflicting_updates_from_tools_do_not_block_the_thread():
    class State(AgentState):
        user: str

    rename = tool("rename")(lambda name: Command(update={"user": name}))
    model = planner([{"name": "rename", "args": {"name": name}} for name in "ab"])
    graph = create_agent(model, [rename], state_schema=State, checkpointer=InMemorySaver())
    with pytest.raises(InvalidUpdateError):
        graph.invoke("go", THREAD)
    state = graph.invoke("And now?", THREAD)
    assert results(state) == ["Done.", "Done."]
    assert state["user"] == "b"


def test_a_hand_off_takes_its_siblings_results_along():
    @tool
    def transfer(runtime: ToolRuntime):
        messages = [*runtime.state["messages"], ToolMessage("moved", tool_call_id=runtime.tool_call_id)]
        return Command(graph=Command.PARENT, update={"messages": messages})

    graph = around(create_agent(planner([BOTH[0], {"name": "transfer"}]), [send, transfer]))
    assert sorted(results(graph.invoke("go", THREAD))) == ["moved", "sent"]


def test_a_subgraph_with_the_only_saver_still_pauses_its_parent():
    builder = StateGraph(MessagesState).add_node(
        "agent", create_agent(planner(), [send, pay], checkpointer=InMemorySaver())
    )
    assert pause(builder.add_edge(START, "agent").compile()).value["tool"] == "pay"


class Log(TypedDict):
    log: Annotated[list, operator.add]


def test_leaving_a_stream_stops_a_subgraph_and_an_open_stream_does_not_block_its_reader():
    inner = (
        StateGraph(Log).add_node("step", lambda state: ran.append(1)).add_edge(START, "step").add_edge("step", "step")
    )
    events = around(inner.compile(), Log).stream({}, THREAD, subgraphs=True)
    next(events)
    events.close()
    assert len(ran) < 10_000

    graph = around(lambda state: {"log": [1]}, Log, InMemorySaver(lock_timeout=20))
    kept = graph.stream({"log": [0]}, THREAD, stream_mode="values")
    next(kept)
    assert graph.invoke(None, THREAD) == {"log": [0, 1]}


def test_an_early_cancel_leaves_no_lease_behind(tmp_path):
    async def cancel_early(graph):
        for ticks in range(20):
            run = asyncio.create_task(graph.ainvoke({}, THREAD))
            for _ in range(ticks):
                await asyncio.sleep(0)
            run.cancel()
            await asyncio.wait([run])

    with SqliteSaver(tmp_path / "t.db", lock_timeout=3) as saver:
        asyncio.run(cancel_early(graph := around(RunnableLambda(lambda state: {"log": [1]}), Log, saver)))
        assert graph.invoke({}, THREAD)["log"][-1] == 1


class Notes(BaseModel):
    items: list[str] = []


class Growing(MessagesState):
    notes: Notes
    seen: set
    by_number: dict


def test_growth_is_linear_for_objects_sets_dicts_and_a_supervisor(tmp_path):
    agent = create_agent(ScriptedModel(lambda messages: "Done" if messages[-1].type == "tool" else BOTH[0]), [send])

    def grow(state):
        turn, notes = len(state["messages"]), state["notes"].items
        last = agent.invoke({"messages": state["messages"]})["messages"][-1]
        more = {"seen": {*state["seen"], f"page {turn}"}, "by_number": {**state["by_number"], turn: "a row"}}
        return {"messages": last, "notes": Notes(items=[*notes, f"note {turn}"]), **more}

    with SqliteSaver(tmp_path / "t.db") as saver:
        graph, sizes = around(grow, Growing, saver), []
        live = graph.invoke({"messages": "go", "notes": Notes(), "seen": set(), "by_number": {}}, THREAD)
        for _ in range(3):
            for _ in range(25):
                live = graph.invoke("more", THREAD)
            sizes.append(saver.conn.execute("SELECT sum(length(body)) FROM toolbind_records").fetchone()[0])
    assert sizes[2] - sizes[1] < 1.05 * (sizes[1] - sizes[0])
    with SqliteSaver(tmp_path / "t.db") as saver:
        assert around(grow, Growing, saver).get_state(THREAD).values == live
        assert saver.get(THREAD)["channel_values"] == live
        assert {each.config["configurable"]["thread_id"] for each in saver.list(None, limit=2)} == {"1"}
