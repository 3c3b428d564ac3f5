"""What the differential tests cannot show: errors, concurrency, retries and the places where toolbind differs."""

import asyncio
import operator
import threading
import traceback
from dataclasses import dataclass
from typing import Annotated, Literal, TypedDict

import pytest

from toolbind import (
    END,
    START,
    Command,
    GraphDefinitionError,
    InMemorySaver,
    InMemoryStore,
    InvalidUpdateError,
    ResumeError,
    RetryPolicy,
    Runtime,
    Send,
    StateGraph,
    interrupt,
)

THREAD = {"configurable": {"thread_id": "1"}}


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    value: int


def side_by_side(checkpointer=None, **nodes):
    builder = StateGraph(State)
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(START, name)
    return builder.compile(checkpointer)


def jumps(state) -> Command[Literal["nowhere"]]: ...


@pytest.mark.parametrize(
    ("wire", "reason"),
    [
        (lambda graph: graph, "no entry point"),
        (lambda graph: graph.add_edge(START, "wrk"), "'wrk'.*Did you mean 'work'"),
        (lambda graph: graph.add_edge(END, "work"), "__end__"),
        (lambda graph: graph.add_edge(["work", "gone"], END), "'gone'"),
        (lambda graph: graph.add_conditional_edges(START, str, {"a": "missing"}), "'missing'"),
        (lambda graph: graph.add_node(jumps).add_edge(START, "jumps"), "'jumps'.*'nowhere'"),
        (lambda graph: graph.add_node("work", str), "already a node named 'work'"),
        (lambda graph: graph.add_node("sub", StateGraph(State)), "Compile it first"),
    ],
)
def test_a_broken_graph_is_rejected_by_name(wire, reason):
    with pytest.raises(GraphDefinitionError, match=reason):
        wire(StateGraph(State).add_node("work", str)).compile()


def test_misspelt_keys_warn_and_misspelt_routes_fail():
    with pytest.warns(UserWarning, match="'valeu'.*Did you mean 'value'"):
        side_by_side(work=lambda state: {"valeu": 1}).invoke({})
    with pytest.raises(InvalidUpdateError, match="Did you mean 'work'"):
        side_by_side(work=lambda state: Command(goto="wrok")).invoke({})
    with pytest.raises(InvalidUpdateError, match=r"'work'.*dict"):
        side_by_side(work=lambda state: "text").invoke({})
    with pytest.raises(GraphDefinitionError, match="Did you mean 'work'"):
        side_by_side(work=str).invoke({}, interrupt_before=["wok"])


@pytest.mark.parametrize("use_async", [False, True])
def test_branches_run_at_the_same_time(use_async):
    barrier = threading.Barrier(3, timeout=20)
    graph = side_by_side(**dict.fromkeys("abc", lambda state: {"log": [barrier.wait()]}))
    assert sorted((asyncio.run(graph.ainvoke({})) if use_async else graph.invoke({}))["log"]) == [0, 1, 2]


def test_max_concurrency_bounds_a_fan_out():
    running, peak = set(), []

    async def work(number):
        running.add(number)
        peak.append(len(running))
        await asyncio.sleep(0)
        running.remove(number)
        return {"log": [number]}

    builder = (
        StateGraph(State).add_node(work).add_conditional_edges(START, lambda _: [Send("work", n) for n in range(50)])
    )
    assert asyncio.run(builder.compile().ainvoke({}, {"max_concurrency": 4}))["log"] == list(range(50))
    assert max(peak) == 4


def test_invoke_works_inside_a_running_loop_and_with_async_nodes():
    async def work(state):
        await asyncio.sleep(0)
        return {"value": 1}

    async def notebook():
        return side_by_side(work=work).invoke({}), list(side_by_side(work=work).stream({}, stream_mode="custom"))

    assert asyncio.run(notebook()) == ({"log": [], "value": 1}, [])


def test_custom_events_arrive_while_the_node_runs():
    seen = threading.Event()

    def work(state, writer):
        writer("started")
        return {"value": seen.wait(20)}

    events = side_by_side(work=work).stream({}, stream_mode=["custom", "updates"])
    assert next(events) == ("custom", "started")
    seen.set()
    assert list(events) == [("updates", {"work": {"value": True}})]


def test_nodes_get_the_config_context_and_store():
    @dataclass
    class Context:
        user: str

    def work(state, config, runtime: Runtime[Context], *, store):
        return {"log": [config["configurable"]["x"], runtime.context.user, store is runtime.store is not None]}

    graph = StateGraph(State, Context).add_node(work).add_edge(START, "work").compile(store=InMemoryStore())
    assert graph.invoke({}, {"configurable": {"x": 1}}, context={"user": "ana"})["log"] == [1, "ana", True]


@pytest.mark.parametrize(("error", "attempts"), [(ConnectionError, 3), (KeyError, 1)])
def test_retry_policy_retries_only_what_may_pass(error, attempts):
    tried = []

    def flaky(state):
        tried.append(1)
        raise error

    builder = StateGraph(State).add_node(flaky, retry_policy=RetryPolicy(initial_interval=0)).add_edge(START, "flaky")
    with pytest.raises(error):
        builder.compile().invoke({})
    assert len(tried) == attempts


def test_a_failed_step_resumes_without_its_finished_tasks():
    ran = []

    def fails_once(state):
        ran.append("b")
        return {"log": [1 / (ran.count("b") - 1)]}

    graph = side_by_side(InMemorySaver(), a=lambda state: ran.append("a") or {"log": ["a"]}, b=fails_once)
    with pytest.raises(ZeroDivisionError) as caught:
        graph.invoke({}, THREAD)
    assert "node 'b'" in caught.value.__notes__[0]
    assert "ZeroDivisionError" in graph.get_state(THREAD).tasks[1].error
    assert graph.invoke(None, THREAD)["log"] == ["a", 1]
    assert sorted(ran) == ["a", "b", "b"]


def test_a_traceback_from_a_node_is_short():
    with pytest.raises(ZeroDivisionError) as caught:
        side_by_side(work=lambda state: 1 / 0).invoke({})
    assert len(traceback.extract_tb(caught.value.__traceback__)) <= 6


def test_answers_are_checked_before_anything_is_stored():
    graph = side_by_side(
        InMemorySaver(),
        a=lambda s: {"log": [interrupt("a", response_schema=int)]},
        b=lambda s: {"log": [interrupt("b")]},
    )
    with pytest.raises(ResumeError, match="is empty"):
        graph.invoke(Command(resume=1), THREAD)
    a, b = graph.invoke({}, THREAD)["__interrupt__"]
    for resume, reason in (
        (1, "2 questions"),
        ({"0" * 32: 1}, "Nothing with the id"),
        ({a.id: "x"}, "response_schema"),
    ):
        with pytest.raises(ResumeError, match=reason):
            graph.invoke(Command(resume=resume), THREAD)
    assert graph.invoke(Command(resume={a.id: 1, b.id: None}), THREAD)["log"] == [1, None]


def test_a_stream_can_be_resumed_from_inside_its_own_loop():
    graph = side_by_side(InMemorySaver(lock_timeout=0), ask=lambda state: {"value": interrupt("?")})
    assert [graph.invoke(Command(resume=7), THREAD)["value"] for _ in graph.stream({}, THREAD)] == [7]


def test_leaving_a_stream_stops_the_run_and_frees_the_thread():
    ran = []
    builder = StateGraph(State).add_sequence([(name, lambda state, name=name: ran.append(name)) for name in "ab"])
    graph = builder.add_edge(START, "a").compile(InMemorySaver(lock_timeout=0))
    for _ in graph.stream({}, THREAD):
        break
    assert ran == ["a"]
    assert graph.get_state(THREAD).next == ("b",)
    graph.invoke(None, THREAD)
    assert ran == ["a", "b"]
