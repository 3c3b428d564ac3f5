"""`add_node(error_handler=)`, and what a node can learn of its run."""

import operator
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest

from toolbind import START, Command, InMemorySaver, NodeError, RetryPolicy, StateGraph, interrupt

THREAD = {"configurable": {"thread_id": "1"}}
RETRY = RetryPolicy(initial_interval=0, max_attempts=2, retry_on=ValueError)


class State(TypedDict):
    log: Annotated[list, operator.add]


def failing(handler, attempts=None, **more):
    def charge(state, runtime):
        if attempts is not None:
            attempts.append(runtime.execution_info)
        raise ValueError("Declined")

    graph = StateGraph(State).add_node(charge, error_handler=handler, retry_policy=RETRY)
    for name in ("ship", "refund"):
        graph.add_node(name, lambda state, name=name: {"log": [name]})
    for name, node in more.items():
        graph.add_node(name, node).add_edge(START, name)
    return graph.add_edge(START, "charge").add_edge("charge", "ship").compile(InMemorySaver())


def to_refund(state, failure: NodeError):
    return Command(update={"log": [f"{failure.node}: {failure.error}"]}, goto="refund")


def test_the_handler_follows_the_retries_and_takes_the_place_of_the_edges():
    attempts = []
    assert failing(to_refund, attempts).invoke({}, THREAD)["log"] == ["charge: Declined", "refund"]
    assert [info.node_attempt for info in attempts] == [1, 2]
    assert {(info.thread_id, info.task_id) for info in attempts} == {("1", attempts[0].task_id)}


def test_that_holds_when_the_step_is_resumed():
    attempts = []
    graph = failing(to_refund, attempts, ask=lambda state: interrupt("?") and None)
    graph.invoke({}, THREAD)
    assert graph.invoke(Command(resume=True), THREAD)["log"] == ["charge: Declined", "refund"]
    assert len(attempts) == 2


def test_the_handler_may_ask():
    graph = failing(lambda state, error: {"log": [interrupt(str(error.error))]})
    assert graph.invoke({}, THREAD)["__interrupt__"][0].value == "Declined"
    assert graph.invoke(Command(resume="Forget it"), THREAD)["log"] == ["Forget it"]


def test_the_handlers_own_error_ends_the_run():
    with pytest.raises(ZeroDivisionError):
        failing(lambda state: 1 / 0).invoke({}, THREAD)


@dataclass
class Optional:
    greeting: str = "Ahoy"


@dataclass
class Required:
    user: str


@pytest.mark.parametrize(("schema", "context"), [(Optional, Optional()), (Required, None)])
def test_a_context_whose_fields_all_have_defaults_need_not_be_given(schema, context):
    graph = StateGraph(State, schema).add_node("read", lambda state, runtime: {"log": [runtime.context]})
    assert graph.add_edge(START, "read").compile().invoke({})["log"] == [context]


def test_a_builder_lists_its_schemas():
    assert list(StateGraph(State).schemas[State]) == ["log"]


def test_a_resume_goes_back_to_a_paused_handler_and_not_to_the_node():
    def ask(state, error):
        return {"log": [interrupt("Cancel?"), repr(error.error)]}

    attempts = []
    graph = failing(ask, attempts)
    graph.invoke({"log": []}, THREAD)
    assert graph.invoke(Command(resume="Yes"), THREAD) == {"log": ["Yes", "ValueError('Declined')"]}
    assert len(attempts) == 2
