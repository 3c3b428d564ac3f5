"""`@entrypoint` and `@task`."""

import asyncio
import threading

import pytest

from toolbind import (
    Command,
    GraphDefinitionError,
    InMemorySaver,
    RetryPolicy,
    ScriptedModel,
    SqliteSaver,
    create_agent,
    entrypoint,
    interrupt,
    task,
    tool,
)

THREAD = {"configurable": {"thread_id": "1"}}


def doubling(ran):
    @task
    def double(number):
        ran.append(number)
        return number * 2

    return double


def asking_flow(ran, saver):
    double = doubling(ran)

    @entrypoint(checkpointer=saver)
    def flow(number):
        futures = [double(number), double(number + 1)]
        return [*(future.result() for future in futures), interrupt("Go on?")]

    return flow


def test_finished_tasks_do_not_run_again_after_a_restart(tmp_path):
    ran = []
    with SqliteSaver(tmp_path / "a.db") as saver:
        assert asking_flow(ran, saver).invoke(1, THREAD)["__interrupt__"][0].value == "Go on?"
    with SqliteSaver(tmp_path / "a.db") as saver:
        assert asking_flow(ran, saver).invoke(Command(resume="yes"), THREAD) == [2, 4, "yes"]
    assert sorted(ran) == [1, 2]


def resumed_with(ran, first, second):
    numbers = iter([first, second])
    double = doubling(ran)

    @entrypoint(checkpointer=InMemorySaver())
    def flow(_):
        futures = {number: double(number) for number in next(numbers)}
        results = {number: future.result() for number, future in futures.items()}
        interrupt("Go on?")
        return results

    flow.invoke("Go", THREAD)
    return flow.invoke(Command(resume="yes"), THREAD)


@pytest.mark.filterwarnings("error::UserWarning")
def test_tasks_that_start_in_another_order_each_get_their_own_result():
    ran = []
    assert resumed_with(ran, [1, 2, 3], [3, 1, 2, 4]) == {1: 2, 2: 4, 3: 6, 4: 8}
    assert sorted(ran) == [1, 2, 3, 4]


def test_a_task_whose_arguments_have_changed_does_not_run_again_and_warns():
    ran = []
    with pytest.warns(UserWarning, match="'double' was called with other arguments"):
        assert resumed_with(ran, [1], [5]) == {5: 2}
    assert ran == [1]


def test_a_new_run_on_the_thread_runs_its_tasks_afresh():
    ran = []
    flow = asking_flow(ran, InMemorySaver())
    for _ in range(2):
        assert list(flow.invoke(1, THREAD)) == ["__interrupt__"]
        flow.invoke(Command(resume="yes"), THREAD)
    assert len(ran) == 4


def test_after_an_error_only_the_failed_task_runs_again():
    ran = []
    double = doubling(ran)
    failures = [OSError("Down")]

    @task
    def shaky():
        if failures:
            raise failures.pop()
        return "up"

    flow = entrypoint(InMemorySaver())(lambda number: [double(number).result(), shaky().result()])
    with pytest.raises(OSError, match="Down"):
        flow.invoke(1, THREAD)
    assert flow.invoke(None, THREAD) == [2, "up"]
    assert ran == [1]


def test_gathered_tasks_each_get_their_own_answer():
    @task
    async def ask(who):
        return f"{who}: {interrupt(who)}"

    @entrypoint(checkpointer=InMemorySaver())
    async def flow(people):
        return await asyncio.gather(*map(ask, people))

    async def main():
        questions = (await flow.ainvoke(["ann", "bo"], THREAD))["__interrupt__"]
        return await flow.ainvoke(Command(resume={each.id: each.value.upper() for each in questions}), THREAD)

    assert asyncio.run(main()) == ["ann: ANN", "bo: BO"]


def test_an_approved_call_in_a_task_runs_once():
    paid = []

    @tool(approval=True)
    def pay() -> str:
        """Pay."""
        paid.append(1)
        return "Paid"

    agent = create_agent(ScriptedModel([{"name": "pay"}, "Done"]), [pay])
    work = task(lambda: agent.invoke("Pay")["messages"][-1].content)
    flow = entrypoint(InMemorySaver())(lambda _: [work().result(), interrupt("More?")])
    (approval,) = flow.invoke(1, THREAD)["__interrupt__"]
    flow.invoke(Command(resume={approval.id: True}), THREAD)
    assert flow.invoke(Command(resume="no"), THREAD) == ["Done", "no"]
    assert paid == [1]


def test_previous_is_what_the_last_run_saved():
    @entrypoint(checkpointer=InMemorySaver())
    def total(number, *, previous=0):
        return entrypoint.final(value=f"was {previous}", save=previous + number)

    assert [total.invoke(number, THREAD) for number in (1, 2, 0)] == ["was 0", "was 1", "was 3"]
    assert total.get_state(THREAD).values == "was 3"


def test_a_tasks_update_streams_while_the_entrypoint_runs():
    seen = threading.Event()
    double = doubling([])

    @entrypoint()
    def flow(number):
        return [double(number).result(), seen.wait(30)]

    stream = flow.stream(1)
    assert next(stream) == {"double": 2}
    seen.set()
    assert list(stream) == [{"flow": [2, True]}]


def test_the_run_waits_for_a_task_that_nobody_waits_for():
    ran = []
    slow = task(lambda: threading.Event().wait(0.05) or ran.append(1))
    entrypoint()(lambda _: slow() and None).invoke(1)
    assert ran == [1]


def test_a_task_is_retried_by_its_policy():
    failures = [OSError(), OSError()]

    @task(retry_policy=RetryPolicy(initial_interval=0, retry_on=OSError))
    def shaky():
        if failures:
            raise failures.pop()
        return "up"

    assert entrypoint()(lambda _: shaky().result()).invoke(1) == "up"


def test_max_concurrency_holds_for_tasks_and_leaves_room_for_theirs():
    running = []
    most = []
    double = doubling([])

    @task
    def outer(number):
        running.append(number)
        most.append(len(running))
        result = double(number).result()
        running.remove(number)
        return result

    flow = entrypoint()(lambda numbers: [future.result() for future in list(map(outer, numbers))])
    assert flow.invoke([1, 2, 3], {"max_concurrency": 1}) == [2, 4, 6]
    assert max(most) == 1


def test_a_task_outside_a_run_is_an_error():
    with pytest.raises(RuntimeError, match="The task 'double' works only inside"):
        doubling([])(1)


def test_the_decorator_without_its_parentheses_is_an_error():
    with pytest.raises(GraphDefinitionError, match="parentheses"):
        entrypoint(lambda number: number)


def test_a_sync_entrypoint_works_inside_a_running_loop():
    async def as_in_a_notebook():
        return asking_flow([], InMemorySaver()).invoke(1, THREAD)

    assert list(asyncio.run(as_in_a_notebook())) == ["__interrupt__"]


def test_a_task_gets_the_config_unless_its_caller_gives_one():
    @task
    def thread_of(_, config):
        return config["configurable"]["thread_id"]

    @entrypoint()
    def flow(_):
        return thread_of(0).result(), thread_of(0, {"configurable": {"thread_id": "own"}}).result()

    assert flow.invoke("Go", THREAD) == ("1", "own")
