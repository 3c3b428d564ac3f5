"""Replay and fork from any checkpoint of a subgraph."""

import operator
from typing import Annotated, TypedDict

import pytest

from toolbind import START, Command, InMemorySaver, SqliteSaver, StateGraph, interrupt

THREAD = {"configurable": {"thread_id": "1"}}


class State(TypedDict):
    log: Annotated[list, operator.add]


def chain(checkpointer=None, **nodes):
    return StateGraph(State).add_sequence(list(nodes.items())).add_edge(START, next(iter(nodes))).compile(checkpointer)


def step(name, ran, asks=False):
    def act(state):
        answer = interrupt(name) if asks else ""
        ran.append(name)
        return {"log": [name + answer]}

    return act


def nested(ran, saver, how):
    inner = chain(
        True if how == "with its own state" else None, x=step("x", ran), y=step("y", ran), z=step("z", ran, True)
    )
    if how == "in a function":
        return chain(saver, a=step("a", ran), sub=lambda state: inner.invoke(state), b=step("b", ran))
    if how == "two deep":
        return chain(saver, a=step("a", ran), sub=chain(inner=inner), b=step("b", ran))
    return chain(saver, a=step("a", ran), sub=inner, b=step("b", ran))


def before_y(graph):
    state = graph.get_state(THREAD, subgraphs=True)
    while state.tasks[0].state:
        state = state.tasks[0].state
    namespace = {"thread_id": "1", "checkpoint_ns": state.config["configurable"]["checkpoint_ns"]}
    return next(each for each in graph.get_state_history({"configurable": namespace}) if each.next == ("y",)).config


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("how", ["a node", "with its own state", "in a function", "two deep"])
@pytest.mark.parametrize("has_ended", [False, True])
@pytest.mark.parametrize("edit", [[], ["edit"]])
def test_only_what_follows_the_checkpoint_runs_again(tmp_path, how, has_ended, edit):
    ran = []
    with SqliteSaver(tmp_path / "a.db") as saver:
        graph = nested(ran, saver, how)
        graph.invoke({"log": []}, THREAD)
        config = before_y(graph)
        if has_ended:
            graph.invoke(Command(resume="1"), THREAD)
        ran.clear()
        paused = graph.invoke(None, graph.update_state(config, {"log": edit}) if edit else config)
    assert paused["__interrupt__"][0].value == "z"
    with SqliteSaver(tmp_path / "a.db") as saver:
        log = nested(ran, saver, how).invoke(Command(resume="2"), THREAD)["log"]
    assert log[log.index("x") :] == ["x", *edit, "y", "z2", "b"]
    assert ran == ["y", "z", "b"]


def test_an_earlier_checkpoint_takes_no_answer():
    graph = nested([], InMemorySaver(), "a node")
    graph.invoke({"log": []}, THREAD)
    with pytest.raises(ValueError, match="Replay it with None"):
        graph.invoke(Command(resume="1"), before_y(graph))
