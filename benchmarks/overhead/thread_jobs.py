"""Jobs on long threads, many threads and large state. `api` has LangGraph's names, as in `graph_jobs`."""

import gc
import itertools
import shutil
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypedDict

from overhead import meter
from overhead.meter import expect, megabytes, samples

ANSWER = "An answer. " * 8
ROTATION_TURNS = 75  # Of each thread, before the rotation begins
RECORD_STEPS = 40


def question(number):
    return f"Question {number}. " * 5


def config(thread="long", steps=25):
    return {"configurable": {"thread_id": str(thread)}, "recursion_limit": steps + 10}


@contextmanager
def saver_at(api, path, **options):
    with closing(sqlite3.connect(path, check_same_thread=False)) as connection:
        saver = api.SqliteSaver(connection, **options)
        yield saver
        if is_toolbind(api):
            saver.close()  # It may have a connection of its own, and the file is complete only once all are closed


@contextmanager
def new_saver(api, **options):
    with TemporaryDirectory() as folder, saver_at(api, Path(folder, "threads.db"), **options) as saver:
        yield saver


def is_toolbind(api):
    return api.__name__ == "toolbind"


def chat_agent(api, saver):
    """With a scripted model that keeps no requests."""
    if not is_toolbind(api):
        return api.scripted_agent(ANSWER, saver)

    def answer(messages):
        model.requests.clear()
        return ANSWER

    model = api.ScriptedModel(answer)
    return api.create_agent(model, [], system_prompt="Be brief.", checkpointer=saver)


def take_turn(agent, thread="long"):
    return agent.invoke({"messages": [("user", question(0))]}, config(thread))["messages"]


def seed(agent, thread, turns):
    """Many turns in one input."""
    messages = [each for number in range(turns) for each in [("user", question(number)), ("assistant", ANSWER)]]
    agent.invoke({"messages": messages[:-1]}, config(thread))


@contextmanager
def long_thread(api, size):
    """A copy of a thread of `size` turns, which the first worker to need it has written.

    toolbind takes every turn. LangGraph would need minutes, and reads only its newest checkpoints, so it takes five.
    """
    original = Path(meter.scratch, f"{api.__name__}-{size}.db")
    if not original.exists():
        with saver_at(api, original) as saver:
            agent = chat_agent(api, saver)
            turns = size if is_toolbind(api) else 5
            if turns < size:
                seed(agent, "long", size - turns)
            for _ in range(turns):
                take_turn(agent)
    with TemporaryDirectory() as folder:
        yield shutil.copy(original, folder)


def turn(api, size):
    """A sample is the mean of 30 turns, so that it has its share of work that is done only now and then."""
    with long_thread(api, size) as path, saver_at(api, path) as saver:
        agent = chat_agent(api, saver)
        turns = 30 if is_toolbind(api) else 3
        lengths = itertools.count(2 * (size + 1 + turns), 2 * turns)
        take_turn(agent)

        def work():
            return [len(take_turn(agent)) for _ in range(turns)][-1]

        yield from per(turns, samples(work, lambda length: expect("the messages", length, next(lengths)), 0))


def per(count, taken):
    return ({**sample, "cpu": sample["cpu"] / count} for sample in taken)


def check_messages(messages, size):
    expect("the number of messages", len(messages), 2 * size)
    expect("the answers", {message.content for message in messages[1::2]}, {ANSWER})


def on_new_saver(api, size, action, check):
    """Closing the saver, and freeing what it has read, is not counted."""
    with long_thread(api, size) as path:
        with saver_at(api, path) as saver:
            take_turn(chat_agent(api, saver), "another")  # For the imports
        while True:
            with saver_at(api, path) as saver:
                agent = chat_agent(api, saver)
                gc.collect()
                yield {"cpu": meter.timed(lambda agent=agent: action(agent), check)}


def opening(api, size):
    def read(agent):
        return agent.get_state(config()).values["messages"]

    return on_new_saver(api, size, read, lambda messages: check_messages(messages, size))


def first_turn(api, size):
    sizes = itertools.count(size + 1)
    return on_new_saver(api, size, take_turn, lambda messages: check_messages(messages, next(sizes)))


def history(api, size):
    def check(states):
        expect("the number of snapshots", len(states), 10)
        check_messages(states[0].values["messages"], size)

    with long_thread(api, size) as path, saver_at(api, path) as saver:
        agent = chat_agent(api, saver)
        agent.get_state(config())
        yield from samples(lambda: list(agent.get_state_history(config(), limit=10)), check, 0)


def rotation(api, size, **options):
    """One turn on each of `size` threads in order. LangGraph keeps no thread in memory, so 20 of them stand for all."""
    threads = range(size if is_toolbind(api) else min(size, 20))
    with new_saver(api, **options) as saver:
        agent = chat_agent(api, saver)
        take_turn(agent, "another")
        idle = megabytes("VmRSS")
        for thread in threads:
            seed(agent, thread, ROTATION_TURNS)
        lengths = itertools.count(2 * ROTATION_TURNS + 2, 2)

        def lap():
            return {len(take_turn(agent, thread)) for thread in threads}

        def check(found):
            expect("the threads' lengths", found, {next(lengths)})

        for _ in range(2):
            check(lap())
        for sample in per(len(threads), samples(lap, check, 0)):
            yield {**sample, "added_mb": sample["peak_mb"] - idle}


def tight_rotation(api, size):
    return rotation(api, size, cache_mb=256)


class Work(TypedDict):
    count: int
    records: dict


def counting_graph(api, node, steps, saver):
    builder = api.StateGraph(Work).add_node("work", node).add_edge(api.START, "work")
    builder.add_conditional_edges("work", lambda state: "work" if state["count"] < steps else api.END)
    return builder.compile(checkpointer=saver)


def step_beside_records(api, size):
    """A long run's time less a short one's. That leaves out storing the records at first, and counts late writes."""
    records = {f"k{number}": {"id": number, "title": f"item {number}", "tags": ["a", "b"]} for number in range(size)}
    threads = itertools.count()

    def seconds(graph, steps):
        settings = config(next(threads), steps)

        def check(_):
            expect("the saved state", graph.get_state(settings).values, {"count": steps, "records": records})

        gc.collect()
        return meter.timed(lambda: graph.invoke({"count": 0, "records": records}, settings), check)

    def count(state):
        return {"count": state["count"] + 1}

    with new_saver(api) as saver:
        short, long = (counting_graph(api, count, steps, saver) for steps in (2, 2 + RECORD_STEPS))
        seconds(short, 2)
        while True:
            yield {"cpu": (seconds(long, 2 + RECORD_STEPS) - seconds(short, 2)) / RECORD_STEPS}


def stored_size(api, size, node):
    with TemporaryDirectory() as folder:
        path = Path(folder, "threads.db")
        with saver_at(api, path) as saver:
            graph = counting_graph(api, node, size, saver)
            state = graph.invoke({"count": 0, "records": {}}, config(steps=size))
        with saver_at(api, path) as saver:
            expect("the saved state", counting_graph(api, node, size, saver).get_state(config()).values, state)
        found = {"mb": path.stat().st_size / 1e6}
    while True:
        yield found


def add_a_record(state):
    return {"count": state["count"] + 1, "records": {**state["records"], f"k{state['count']}": "x" * 60}}


def dropping_a_key(api, size):
    def node(state):
        update = add_a_record(state)
        update["records"].pop(f"draft{state['count'] - 1}", None)
        update["records"][f"draft{state['count']}"] = 1
        return update

    return stored_size(api, size, node)


def through_a_subgraph(api, size):
    return stored_size(
        api, size, api.StateGraph(Work).add_node(add_a_record).add_edge(api.START, "add_a_record").compile()
    )
