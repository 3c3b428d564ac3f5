"""Approvals and the record of calls, in `create_agent` and in a hand-built graph alike."""

import asyncio
import operator
import threading
from typing import Annotated

import pytest
from support.server import Server, calls, text

from toolbind import (
    START,
    AgentState,
    AlreadyAnsweredError,
    ApprovalRequiredError,
    Command,
    GraphDefinitionError,
    HumanInTheLoopMiddleware,
    InMemorySaver,
    ResumeError,
    RetryPolicy,
    ScriptedModel,
    StateGraph,
    ToolMessage,
    ToolNode,
    ToolRuntime,
    create_agent,
    interrupt,
    tool,
    tools_condition,
)

THREAD = {"configurable": {"thread_id": "1"}}


class State(AgentState):
    draft: Annotated[dict, operator.or_]


def by_hand(model, tools, checkpointer=None, retry=None, **_):
    builder = StateGraph(State).add_node("tools", ToolNode(tools), retry_policy=retry).add_edge("tools", "model")
    builder.add_node("model", lambda state: {"messages": model.bind_tools(tools).invoke(state["messages"])})
    return builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).compile(checkpointer)


@pytest.fixture(params=[create_agent, by_hand])
def agent(request):
    """Builds an agent whose model is a strict server, which refuses any history with a call that lacks its result."""
    with Server(always=text("Done")) as server:

        def build(tools, *replies, checkpointer=True):
            server.add(*replies)
            return request.param(
                server.model(), tools, checkpointer=checkpointer and InMemorySaver(), state_schema=State
            )

        yield build


@pytest.fixture
def ran():
    return []


@pytest.fixture
def pay(ran):
    @tool(approval=True)
    def pay(amount: int):
        ran.append(amount)
        return "paid"

    return pay


@pytest.fixture
def look(ran):
    return tool("look")(lambda: ran.append("look") or "seen")


def results(state):
    return [message.content for message in state["messages"] if message.type == "tool"]


def resume(graph, decisions):
    return graph.invoke(Command(resume=decisions), THREAD)


def test_an_approval_is_asked_first_and_counts_once(agent, pay, look, ran):
    graph = agent([pay, look], calls(("pay", {"amount": "5"}), ("look", {})), calls(("pay", {"amount": 5})))
    (asked,) = graph.invoke("go", THREAD)["__interrupt__"]
    assert asked.value["id"] == asked.id
    assert asked.value["tool"] == "pay"
    assert asked.value["args"] == {"amount": 5}
    assert ran == ["look"]
    (again,) = resume(graph, {asked.id: True})["__interrupt__"]
    with pytest.raises(AlreadyAnsweredError):
        resume(graph, {asked.id: True})
    assert results(resume(graph, {again.id: False})) == ["paid", "seen", "The user rejected this call. It was not run."]
    assert ran == ["look", 5]


def test_equal_calls_are_decided_one_by_one(agent, pay, ran):
    graph = agent([pay], calls(*[("pay", {"amount": 1}, "same")] * 3))
    first, second, third = graph.invoke("go", THREAD)["__interrupt__"]
    assert resume(graph, {second.id: {"args": {"amount": 2}}})["__interrupt__"] == [first, third]
    rejected, edited, approved = results(
        resume(graph, {first.id: {"message": "Too much"}, third.id: {"approve": True}})
    )
    assert "Too much" in rejected
    assert '{"amount": 2}' in edited
    assert approved == "paid"
    assert ran == [2, 1]


@pytest.mark.parametrize(
    "decision",
    [
        "no",
        1,
        None,
        {},
        {"aprove": True},
        {"approve": "false"},
        {"type": "approve", "approve": False},
        {"args": {"amount": "x"}},
    ],
)
def test_a_malformed_decision_runs_nothing_and_leaves_the_thread_resumable(agent, pay, ran, decision):
    graph = agent([pay], calls(("pay", {"amount": 1}), ("pay", {"amount": 2})))
    first, second = graph.invoke("go", THREAD)["__interrupt__"]
    for faulty in ({first.id: True, second.id: decision}, True):
        with pytest.raises(ResumeError):
            resume(graph, faulty)
    assert ran == []
    assert results(resume(graph, {first.id: True, second.id: True})) == ["paid", "paid"]


def test_a_new_message_rejects_what_is_pending_and_keeps_what_ran(agent, pay, look, ran):
    graph = agent([pay, look], calls(("pay", {"amount": 1}), ("look", {})))
    (asked,) = graph.invoke("go", THREAD)["__interrupt__"]
    rejected, seen = results(graph.invoke("Never mind", THREAD))
    with pytest.raises(ResumeError):
        resume(graph, {asked.id: True})
    assert "rejected" in rejected
    assert seen == "seen"
    assert ran == ["look"]


def test_without_a_checkpointer_it_fails_closed(agent, pay, ran):
    with pytest.raises(ApprovalRequiredError, match="checkpointer"):
        agent([pay], calls(("pay", {"amount": 1})), checkpointer=None).invoke("go")
    with pytest.raises(ApprovalRequiredError):
        pay.invoke({"amount": 1})
    assert ran == []


def test_a_predicate_decides_and_cannot_undo_a_rejection(agent, ran):
    limit = [10]

    @tool(approval=lambda amount: amount > limit[0])
    def pay(amount: int):
        ran.append(amount)

    graph = agent([pay], calls(("pay", {"amount": 1}), ("pay", {"amount": 99})))
    (asked,) = graph.invoke("go", THREAD)["__interrupt__"]
    limit[0] = 1000
    resume(graph, {asked.id: False})
    assert ran == [1]


def test_an_approval_is_bound_to_its_preview_which_sees_the_siblings(agent, ran):
    @tool
    def save(title: str, runtime: ToolRuntime):
        ran.append("save")
        return Command(
            update={"draft": {"title": title}, "messages": [ToolMessage("ok", tool_call_id=runtime.tool_call_id)]}
        )

    @tool(approval=True, preview=lambda state: state["draft"])
    def file(runtime: ToolRuntime):
        ran.append(runtime.state["draft"])

    graph = agent([save, file], calls(("file", {}), ("save", {"title": "new"})))
    (asked,) = graph.invoke({"messages": "go", "draft": {"title": "old"}}, THREAD)["__interrupt__"]
    assert asked.value["preview"] == {"title": "new"}
    graph.update_state(THREAD, {"draft": {"slug": "added"}})
    (again,) = resume(graph, {asked.id: True})["__interrupt__"]
    assert ran == ["save"]
    resume(graph, {again.id: True})
    assert ran == ["save", {"title": "new", "slug": "added"}]


def test_an_answer_reaches_only_the_tool_that_asked(agent, look, ran):
    @tool
    def ask(name: str):
        ran.append(name)
        return f"{name}={interrupt(name)}"

    graph = agent([ask, look], calls(("ask", {"name": "a"}), ("look", {}), ("ask", {"name": "b"})))
    a, b = graph.invoke("go", THREAD)["__interrupt__"]
    assert resume(graph, {b.id: 2})["__interrupt__"] == [a]
    assert results(resume(graph, 1)) == ["a=1", "seen", "b=2"]
    assert sorted(ran) == ["a", "a", "b", "b", "look"]


@pytest.mark.parametrize("idempotent", [False, True])
@pytest.mark.parametrize("then", [None, "A new message"])
def test_after_an_exception_no_recorded_call_runs_again(agent, look, ran, idempotent, then):
    tries = []

    @tool(idempotent=idempotent)
    def flaky(runtime: ToolRuntime):
        tries.append(runtime.idempotency_key)
        return 1 / (runtime.attempt - 1)

    graph = agent([flaky, look], calls(("flaky", {}), ("look", {})))
    with pytest.raises(ZeroDivisionError):
        graph.invoke("go", THREAD)
    outcome, seen = results(graph.invoke(then, THREAD))
    repeats = idempotent and then is None
    assert ran == ["look"]
    assert seen == "seen"
    assert len(tries) == 1 + repeats
    assert len(set(tries)) == 1
    assert outcome == "1.0" if repeats else "ZeroDivisionError" in outcome


def test_a_cancelled_call_comes_back_as_unknown(agent, ran):
    started, finish = threading.Event(), threading.Event()

    @tool
    def slow():
        ran.append("slow")
        started.set()
        finish.wait(20)

    async def cancel(graph):
        run = asyncio.create_task(graph.ainvoke("go", THREAD))
        await asyncio.to_thread(started.wait, 20)
        run.cancel()
        await asyncio.wait([run])

    asyncio.run(cancel(graph := agent([slow], calls(("slow", {})))))
    finish.set()
    assert "outcome unknown" in results(graph.invoke(None, THREAD))[0]
    assert ran == ["slow"]


def test_a_node_retry_repeats_only_the_call_that_failed(look, ran):
    @tool
    def flaky():
        ran.append("flaky")
        if ran.count("flaky") < 2:
            raise ConnectionError

    model = ScriptedModel([[{"name": "look"}, {"name": "flaky"}], "Done"])
    by_hand(model, [look, flaky], retry=RetryPolicy(initial_interval=0)).invoke("go")
    assert sorted(ran) == ["flaky", "flaky", "look"]


def test_a_hand_written_tool_loop_is_guarded_too(pay, look, ran):
    def tools(state):
        return {"messages": [{"pay": pay, "look": look}[c["name"]].invoke(c) for c in state["messages"][-1].tool_calls]}

    graph = StateGraph(State).add_node(tools).add_edge(START, "tools").compile(InMemorySaver())
    reply = ScriptedModel([[{"name": "look"}, {"name": "pay", "args": {"amount": 1}}]]).invoke("go")
    (asked,) = graph.invoke([reply], THREAD)["__interrupt__"]
    assert results(resume(graph, {asked.id: True})) == ["seen", "paid"]
    assert ran == ["look", 1]


def test_an_approval_inside_an_agent_that_is_a_tool(agent, pay, ran):
    inner = create_agent(ScriptedModel([{"name": "pay", "args": {"amount": 3}}, "Settled"]), [pay])
    graph = agent([tool("clerk")(lambda: inner.invoke("pay")["messages"][-1].content)], calls(("clerk", {})))
    (asked,) = graph.invoke("go", THREAD)["__interrupt__"]
    with pytest.raises(ResumeError, match="amount"):
        resume(graph, {asked.id: {"args": {"amount": "x"}}})
    assert results(resume(graph, {asked.id: True})) == ["Settled"]
    assert ran == [3]


def test_review_middleware_rests_on_the_same_mechanism(look, pay, ran):
    review = HumanInTheLoopMiddleware({"look": {"allowed_decisions": ["approve", "reject"]}, "pay": True})
    model = ScriptedModel([[{"name": "look"}, {"name": "pay", "args": {"amount": 1}}], "Done"])
    graph = create_agent(model, [look, pay], middleware=[review], checkpointer=InMemorySaver())
    (asked,) = graph.invoke("go", THREAD)["__interrupt__"]
    assert [each["name"] for each in asked.value["action_requests"]] == ["look", "pay"]
    edit = {"type": "edit", "edited_action": {"name": "pay", "args": {"amount": 2}}}
    for faulty in ([edit], [{"type": "respond", "message": "no"}, edit]):
        with pytest.raises(ResumeError):
            resume(graph, {"decisions": faulty})
    resume(graph, {"decisions": [{"type": "reject"}, edit]})
    with pytest.raises(AlreadyAnsweredError):
        resume(graph, {"decisions": [{"type": "reject"}, edit]})
    assert ran == [2]
    with pytest.raises(GraphDefinitionError, match="Did you mean 'pay'"):
        create_agent(model, [pay], middleware=[HumanInTheLoopMiddleware({"pai": True})])


def test_a_loop_of_identical_calls_ends_with_an_answer(agent, look, ran):
    last = agent([look], *[calls(("look", {}))] * 9).invoke("go", THREAD)["messages"][-1]
    assert len(ran) == 4
    assert last.tool_calls == []
    assert "seen" in last.content


def test_invalid_calls_are_explained_a_bounded_number_of_times(agent, pay, ran):
    state = agent([pay], *[calls(("pay", f'{{"amount": {n}')) for n in range(9)]).invoke("go", THREAD)
    assert len(results(state)) == 3
    assert ran == []
    assert "invalid" in state["messages"][-1].content


def test_calls_per_turn_are_bounded(agent, look, ran):
    state = agent([look], calls(*[("look", {})] * 130)).invoke("go", THREAD)
    assert len(ran) == 128
    assert len(results(state)) == 130
    assert "at most 128" in results(state)[-1]
