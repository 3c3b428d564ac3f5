"""Sub-agents that a node or a tool starts: each keeps its own calls, however and in whatever order they start."""

import asyncio
import copy
import itertools
import json
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import pytest
from support.office import THREAD, State, answer, approve, around, clerk, effect, results

from toolbind import (
    START,
    Command,
    InMemorySaver,
    RetryPolicy,
    ScriptedModel,
    StateGraph,
    ToolRuntime,
    create_agent,
    interrupt,
    tool,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def whole_call(who):
    return {"type": "tool_call", "name": "pay", "args": {"who": who}, "id": who}


async def resume_on_a_lasting_loop(graph):
    paused = await graph.ainvoke({}, THREAD)
    await asyncio.sleep(0.05)  # What the node has left behind goes on meanwhile
    return await graph.ainvoke(approve(paused), THREAD)


# Beside a pause


def test_sub_agents_that_start_after_a_pause_wait_for_the_resume():
    ran = []
    sub = clerk(ran, approval=lambda who: who == "u0")

    async def work(state):
        limit = asyncio.Semaphore(2)

        async def one(number):
            await asyncio.sleep(number * 0.004)
            async with limit:
                return answer(await sub.ainvoke(f"u{number}"))

        return {"out": await asyncio.gather(*map(one, range(8)))}

    state = asyncio.run(resume_on_a_lasting_loop(around(work)))
    assert state["out"] == [f"paid u{number}" for number in range(8)]
    assert sorted(ran) == [f"u{number}" for number in range(8)]


def test_the_questions_of_gathered_sub_agents_come_together():
    both_in_their_step = threading.Barrier(2, timeout=30)  # One that is a step behind asks after the resume
    sub = clerk([], approval=lambda who: both_in_their_step.wait() >= 0)

    async def work(state):
        await asyncio.gather(sub.ainvoke("ana"), sub.ainvoke("bo"))

    paused = asyncio.run(around(work).ainvoke({}, THREAD))
    assert sorted(question.value["args"]["who"] for question in paused["__interrupt__"]) == ["ana", "bo"]


def test_a_task_group_does_not_cut_off_a_call_beside_one_that_pauses():
    @tool(approval=lambda who: who == "ana")
    async def pay(who: str):
        await asyncio.sleep(0.03)
        return f"paid {who}"

    async def work(state):
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(pay.ainvoke(whole_call(who))) for who in ("bo", "ana")]
        return {"out": [task.result().text for task in tasks]}

    assert asyncio.run(resume_on_a_lasting_loop(around(work)))["out"] == ["paid bo", "paid ana"]


def test_an_error_beside_a_pause_in_a_task_group_comes_without_the_pause():
    async def ask():
        interrupt("Go on?")

    async def fail():
        raise ConnectionError

    async def work(state):
        async with asyncio.TaskGroup() as group:
            group.create_task(ask())
            group.create_task(fail())

    with pytest.raises(ExceptionGroup) as raised:
        asyncio.run(around(work).ainvoke({}, THREAD))
    assert [type(error) for error in raised.value.exceptions] == [ConnectionError]


def test_a_watcher_that_the_node_cancels_does_not_hold_the_pause_up():
    async def poll(state):
        await asyncio.sleep(3600)

    watcher = StateGraph(State).add_node(poll).add_edge(START, "poll").compile()

    async def work(state):
        watching = asyncio.create_task(watcher.ainvoke({}))
        try:
            await clerk([], approval=True).ainvoke("ana")
        finally:
            watching.cancel()

    assert asyncio.run(around(work).ainvoke({}, THREAD))["__interrupt__"]


def test_a_sub_agent_inside_a_plainly_invoked_tool_waits_for_the_resume_too():
    ran = []
    sub = clerk(ran, approval=lambda who: who == "ana")

    @tool
    async def delegate(who: str):
        await asyncio.sleep(0.02 if who == "bo" else 0)
        return answer(await sub.ainvoke(who))

    async def work(state):
        return {"out": await asyncio.gather(*[delegate.ainvoke({"who": who}) for who in ("ana", "bo")])}

    assert asyncio.run(resume_on_a_lasting_loop(around(work)))["out"] == ["paid ana", "paid bo"]
    assert sorted(ran) == ["ana", "bo"]


def test_a_batch_asks_all_its_questions_and_runs_each_call_as_it_is_approved():
    ran = []
    graph = around(lambda state: clerk(ran, approval=True).batch(["ana", "bo", "cy"], {"max_concurrency": 1}) and None)
    *_, last = graph.invoke({}, THREAD)["__interrupt__"]
    assert len(graph.invoke(Command(resume={last.id: True}), THREAD)["__interrupt__"]) == 2
    assert ran == ["cy"]


def test_a_pause_counts_even_if_the_node_catches_it():
    ran = []
    sub = clerk(ran, approval=True)

    def work(state):
        with suppress(Exception):
            return {"out": answer(sub.invoke("ana"))}

    graph = around(work)
    assert graph.invoke(approve(graph.invoke({}, THREAD)), THREAD) == {"out": "paid ana"}


def test_a_question_stays_open_while_another_sub_agent_pauses_first():
    sub = clerk([], approval=True)
    orders = iter([["ana", "bo"], ["bo", "ana"]])
    graph = around(lambda state: {"out": [answer(sub.invoke(who)) for who in next(orders)]})
    (first,) = graph.invoke({}, THREAD)["__interrupt__"]
    assert first in graph.invoke(None, THREAD)["__interrupt__"]


def test_a_stream_that_is_left_open_does_not_hold_its_node_up():
    sub = clerk([])

    def work(state):
        events = sub.stream("ana")
        next(events)
        interrupt("Go on?")

    assert around(work).invoke({}, THREAD)["__interrupt__"][0].value == "Go on?"


def test_a_node_that_was_cancelled_starts_no_sub_agent_afterwards():
    ran = []
    sub = clerk(ran)
    began, cancelled, ended = threading.Event(), threading.Event(), threading.Event()

    def work(state):
        began.set()
        cancelled.wait()
        with pytest.raises(RuntimeError, match="paused or failed"):
            sub.invoke("ana")
        ended.set()

    async def cancel():
        run = asyncio.create_task(around(work).ainvoke({}, THREAD))
        await asyncio.to_thread(began.wait)
        run.cancel()
        await asyncio.wait([run])
        cancelled.set()

    asyncio.run(cancel())
    assert ended.wait(10)
    assert ran == []


def test_background_work_of_a_finished_node_stands_alone():
    sub = clerk([])
    configs = []
    around(lambda state, config: configs.append(config)).invoke({}, THREAD)
    assert answer(sub.invoke("ana", configs[0])) == "paid ana"


def test_background_work_that_began_in_time_goes_on_after_its_run():
    ran = []
    began, run_has_ended = threading.Event(), threading.Event()

    def plan(messages):
        began.set()
        run_has_ended.wait(10)
        return "Done" if messages[-1].type == "tool" else {"name": "pay", "args": {"who": "ana"}}

    sub = create_agent(ScriptedModel(plan), [effect(ran)])
    jobs = []
    with ThreadPoolExecutor() as pool:
        around(
            lambda state, config: jobs.append(pool.submit(sub.invoke, "Go", config)) or {"out": began.wait()}
        ).invoke({}, THREAD)
        run_has_ended.set()
    assert results(jobs[0].result()) == ["paid ana"]
    assert ran == ["ana"]


# On a thread that knows only the config


@pytest.mark.parametrize(
    "passed_on",
    [lambda config: config, copy.deepcopy, lambda config: {"configurable": {**config["configurable"], "more": 1}}],
)
def test_a_sub_agent_in_a_thread_pool_pauses_and_is_recorded(passed_on):
    ran = []
    sub = clerk(ran, approval=True)

    def work(state, config):
        with ThreadPoolExecutor() as pool:
            paid = answer(pool.submit(sub.invoke, "ana", passed_on(config)).result())
        return {"out": [paid, interrupt("Publish?")]}

    graph = around(work)
    asked_again = graph.invoke(approve(graph.invoke({}, THREAD)), THREAD)
    assert graph.invoke(approve(asked_again), THREAD) == {"out": ["paid ana", True]}
    assert ran == ["ana"]


def test_a_tools_own_pool_is_recorded_under_that_tool():
    ran = []
    sub = clerk(ran, approval=lambda who: who == "bo")

    @tool
    def delegate(runtime: ToolRuntime):
        with ThreadPoolExecutor() as pool:
            return [answer(state) for state in pool.map(sub.invoke, ["ana", "bo"], [runtime.config] * 2)]

    agent = create_agent(ScriptedModel([{"name": "delegate"}, "Done"]), [delegate], checkpointer=InMemorySaver())
    assert results(agent.invoke(approve(agent.invoke("Go", THREAD)), THREAD)) == ['["paid ana", "paid bo"]']
    assert ran == ["ana", "bo"]


def test_a_tool_in_a_thread_pool_is_recorded():
    ran = []

    def work(state, config):
        with ThreadPoolExecutor() as pool:
            pool.submit(effect(ran).invoke, whole_call("ana"), config).result()
        interrupt("Publish?")

    graph = around(work)
    graph.invoke(approve(graph.invoke({}, THREAD)), THREAD)
    assert ran == ["ana"]


def test_a_nodes_config_is_still_plain_data():
    def work(state, config):
        settings = config["configurable"]
        assert json.loads(json.dumps(settings)) == pickle.loads(pickle.dumps(settings)) == settings
        return {"out": settings}

    graph = around(work)
    assert graph.invoke({}, THREAD) == graph.get_state(THREAD).values


def test_the_config_of_a_paused_node_resumes_its_graph():
    configs = []
    graph = around(lambda state, config: configs.append(config) or {"out": interrupt("Go on?")})
    graph.invoke({}, THREAD)
    assert graph.invoke(Command(resume="yes"), configs[0]) == {"out": "yes"}


# Which earlier run a call continues


def test_after_a_failure_the_next_item_of_a_queue_is_new_work():
    ran = []
    sub = clerk(ran)
    queue = ["ana", "bo"]

    def work(state):
        paid = answer(sub.invoke(queue.pop(0)))
        if queue:
            raise ConnectionError
        return {"out": paid}

    graph = around(work)
    with pytest.raises(ConnectionError):
        graph.invoke({}, THREAD)
    with pytest.warns(UserWarning, match="did not call it with the same input"):
        assert graph.invoke(None, THREAD) == {"out": "paid bo"}
    assert ran == ["ana", "bo"]


def test_a_retry_keeps_the_result_for_the_same_text():
    ran = []
    sub = clerk(ran)
    divisors = iter([0, 1])
    policy = RetryPolicy(initial_interval=0, retry_on=ZeroDivisionError)
    graph = around(lambda state: {"out": [answer(sub.invoke("ana")), 1 // next(divisors)]}, retry_policy=policy)
    assert graph.invoke({}, THREAD) == {"out": ["paid ana", 1]}
    assert ran == ["ana"]


def test_a_sub_agent_that_is_retried_goes_on_where_it_failed():
    ran = []
    replies = iter([{"name": "pay", "args": {"who": "ana"}}, None, "Done"])

    def flaky(messages):
        reply = next(replies)
        if reply is None:
            raise ConnectionError
        return reply

    sub = create_agent(ScriptedModel(flaky), [effect(ran)]).with_retry(wait_exponential_jitter=False)
    graph = around(lambda state: {"out": [answer(sub.invoke("Go")), interrupt("Publish?")]})
    assert graph.invoke(approve(graph.invoke({}, THREAD)), THREAD) == {"out": ["Done", True]}
    assert ran == ["ana"]


def test_a_finished_sub_agent_whose_input_holds_the_time_is_not_run_again_after_a_failure():
    ran = []
    sub = clerk(ran)
    minutes = itertools.count(10)
    divisors = iter([0, 1])
    graph = around(lambda state: {"out": [answer(sub.invoke(f"ana at 12:{next(minutes)}")), 1 // next(divisors)]})
    with pytest.raises(ZeroDivisionError):
        graph.invoke({}, THREAD)
    with pytest.warns(UserWarning, match="other input"):
        graph.invoke(None, THREAD)
    assert ran == ["ana"]


def test_a_message_that_a_model_words_anew_is_still_the_one_that_was_approved():
    sent = []
    model = ScriptedModel(
        lambda seen: "Done" if seen[-1].type == "tool" else {"name": "pay", "args": {"who": seen[0].text}}
    )
    sub = create_agent(model, [effect(sent, approval=True)])
    wordings = iter(["Your order is late", "Your order will come later"])
    graph = around(lambda state: {"out": answer(sub.invoke(next(wordings)))})
    paused = graph.invoke({}, THREAD)
    with pytest.warns(UserWarning, match="other input"):
        graph.invoke(approve(paused), THREAD)
    assert sent == ["Your order is late"]


def test_equal_calls_each_run_once():
    ran = []
    sub = clerk(ran)
    graph = around(lambda state: {"out": [answer(sub.invoke("ana")), answer(sub.invoke("ana")), interrupt("?")]})
    graph.invoke(approve(graph.invoke({}, THREAD)), THREAD)
    assert ran == ["ana", "ana"]


@dataclass
class Desk:
    name: str


def expert(**options):
    @tool
    def desk(runtime: ToolRuntime):
        return runtime.context.name if runtime.context else runtime.config["configurable"].get("desk", "")

    def plan(messages):
        return messages[0].text + messages[-1].text if messages[-1].type == "tool" else {"name": "desk"}

    return create_agent(ScriptedModel(plan), [desk], **options)


@pytest.mark.parametrize(
    "ask",
    [
        lambda name: expert(system_prompt=name).invoke(""),
        lambda name: expert().invoke("", context=Desk(name)),
        lambda name: expert().invoke("", {"configurable": {"desk": name}}),
    ],
    ids=["prompt", "context", "config"],
)
def test_sub_agents_with_the_same_input_are_told_apart(ask):
    orders = iter([["tax", "law"], ["law", "tax"]])
    graph = around(lambda state: {"out": [{name: answer(ask(name)) for name in next(orders)}, interrupt("?")][0]})
    assert graph.invoke(approve(graph.invoke({}, THREAD)), THREAD)["out"] == {"tax": "tax", "law": "law"}


@pytest.mark.parametrize("approval", [True, False], ids=["paused", "finished"])
def test_a_sub_agent_whose_input_holds_the_time_goes_on_with_a_warning(approval):
    ran = []
    sub = clerk(ran, approval=approval)
    minutes = itertools.count(10)

    def work(state):
        paid = answer(sub.invoke(f"ana at 12:{next(minutes)}"))
        return {"out": (approval or interrupt("Publish?")) and paid}

    graph = around(work)
    paused = graph.invoke({}, THREAD)
    with pytest.warns(UserWarning, match="other input"):
        assert graph.invoke(approve(paused), THREAD) == {"out": "paid ana"}
    assert ran == ["ana"]


def test_a_node_starts_again_if_one_sub_agent_was_taken_for_another():
    ran = []
    sub = clerk(ran, approval=lambda who: who == "ana")
    jobs = {"ana": "ana is owed her wages", "bo": "bo sent an invoice"}
    orders = itertools.chain([["ana", "bo"]], itertools.repeat(["bo", "ana"]))
    graph = around(lambda state: {"out": {who: answer(sub.invoke(jobs[who])) for who in next(orders)}})
    paused = graph.invoke({}, THREAD)
    with pytest.warns(UserWarning, match="other input"):
        assert graph.invoke(approve(paused), THREAD)["out"] == {"ana": "paid ana", "bo": "paid bo"}
    assert ran == ["ana", "bo"]


@pytest.mark.parametrize("changed", ["system_prompt", "name"])
def test_a_sub_agent_that_was_redeployed_keeps_its_calls(changed):
    ran = []
    saver = InMemorySaver()

    def deployed(text):
        return around(lambda state: {"out": answer(clerk(ran, True, **{changed: text}).invoke("ana"))}, saver)

    paused = deployed("Be brief.").invoke({}, THREAD)
    assert deployed("Be kind.").invoke(approve(paused), THREAD) == {"out": "paid ana"}
    assert ran == ["ana"]


@pytest.mark.parametrize("checkpointer", [True, False])
def test_a_subgraph_that_keeps_all_or_none_of_its_state_repeats_no_call(checkpointer):
    ran = []
    sub = clerk(ran, approval=lambda who: who == "bo", checkpointer=checkpointer)
    graph = around(lambda state: {"out": [answer(sub.invoke(who)) for who in ("ana", "bo")]})
    assert graph.invoke(approve(graph.invoke({}, THREAD)), THREAD) == {"out": ["paid ana", "paid bo"]}
    assert ran == ["ana", "bo"]


def test_an_answer_reaches_the_subgraph_that_asked():
    inner = StateGraph(State).add_node("ask", lambda state: {"out": interrupt(f"Age of {state['out']}?")})
    ask = inner.add_edge(START, "ask").compile()
    orders = itertools.chain([["ana", "bo"]], itertools.repeat(["bo", "ana"]))
    graph = around(lambda state: {"out": {who: ask.invoke({"out": who})["out"] for who in next(orders)}})
    graph.invoke({}, THREAD)
    assert graph.invoke(Command(resume=30), THREAD)["__interrupt__"][0].value == "Age of bo?"
    assert graph.invoke(Command(resume=40), THREAD)["out"] == {"ana": 30, "bo": 40}
