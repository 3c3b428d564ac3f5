"""A random graph is moved to toolbind at a random pause, and must end as it does on LangGraph."""

import os
import random

import pytest
from support.langgraph_threads import CONFIG, langgraph, move  # noqa: F401
from support.random_graphs import build, random_spec

import toolbind

# ruff: noqa: F811

SEEDS = int(os.environ.get("TOOLBIND_IMPORT_SEEDS", "25"))
LIMITED = {**CONFIG, "recursion_limit": 12}


def waiting(state):
    return [each for task in state.tasks if task.result is None for each in task.interrupts]


def go_on(lib, graph, rounds):
    for _ in range(rounds):
        state = graph.get_state(CONFIG)
        answers = {each.id: f"<{each.value}>" for each in waiting(state)}
        if state.next:
            graph.invoke(lib.Command(resume=answers) if answers else None, LIMITED)


def seen(state):
    return state.values, state.next, state.metadata, sorted(each.value for each in waiting(state))


def history(graph):
    return [(each.values, each.next, each.metadata) for each in graph.get_state_history(CONFIG)]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_moved_thread_looks_and_ends_the_same(move, seed):
    from langgraph.errors import GraphRecursionError, InvalidUpdateError

    rng = random.Random(seed)
    spec = random_spec(rng)
    for node in rng.sample(spec.nodes, 2):
        node.asks = rng.randint(1, 2)

    def program(lib, saver):
        return build(lib, spec, saver)

    old = move.before(program)
    try:
        old.invoke({"log": ["in"]}, LIMITED)
        go_on(langgraph(), old, rng.randint(0, 3))
        state_before = seen(old.get_state(CONFIG))
        history_before = history(old)
        outcome = move.run(build=program)
        go_on(langgraph(), old, 6)
    except (GraphRecursionError, InvalidUpdateError):
        return  # This graph does not work on LangGraph either

    assert outcome.status == 0, outcome
    new = move.after(program)
    assert seen(new.get_state(CONFIG)) == state_before
    assert history(new) == history_before
    go_on(toolbind, new, 6)
    assert seen(new.get_state(CONFIG)) == seen(old.get_state(CONFIG))
