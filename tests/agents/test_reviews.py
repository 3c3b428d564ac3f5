"""`HumanInTheLoopMiddleware`: which calls it asks about, and how."""

import pytest

from toolbind import Command, HumanInTheLoopMiddleware, InMemorySaver, ScriptedModel, create_agent

THREAD = {"configurable": {"thread_id": "1"}}


def paying(paid, rule, **options):
    def pay(euros: int) -> str:
        """Pay."""
        paid.append(euros)
        return "Paid"

    model = ScriptedModel([[{"name": "pay", "args": {"euros": euros}} for euros in (5, 500)], "Done"])
    review = HumanInTheLoopMiddleware({"pay": {"allowed_decisions": ["approve", "reject"], **rule}}, **options)
    return create_agent(model, [pay], middleware=[review], checkpointer=InMemorySaver())


def test_only_the_calls_that_when_picks_are_reviewed():
    paid = []
    agent = paying(paid, {"when": lambda request: request.tool_call["args"]["euros"] > 100})
    (review,) = agent.invoke("Go", THREAD)["__interrupt__"]
    assert [request["args"] for request in review.value["action_requests"]] == [{"euros": 500}]
    assert paid == [5]


def test_a_when_that_changes_its_mind_does_not_undo_a_rejection():
    paid = []
    asks = [True, True]
    agent = paying(paid, {"when": lambda request: bool(asks and asks.pop())})
    agent.invoke("Go", THREAD)
    agent.invoke(Command(resume={"decisions": [{"type": "reject"}] * 2}), THREAD)
    assert paid == []


def test_per_call_each_call_is_answered_by_itself():
    paid = []
    agent = paying(paid, {}, interrupt_mode="per_call")
    small, large = agent.invoke("Go", THREAD)["__interrupt__"]
    assert small.value.items() >= {"type": "tool_approval", "name": "pay", "args": {"euros": 5}}.items()
    assert agent.invoke(Command(resume={small.id: {"type": "approve"}}), THREAD)["__interrupt__"] == [large]
    agent.invoke(Command(resume={large.id: {"type": "reject"}}), THREAD)
    assert paid == [5]


def test_a_misspelt_setting_is_warned_of():
    with pytest.warns(UserWarning, match="Did you mean 'when'"):
        paying([], {"whenn": bool})
