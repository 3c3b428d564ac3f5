"""How an agent asks for its structured answer, when a provider does not take the strongest way."""

import asyncio

import pytest
from pydantic import BaseModel
from support.providers import model_for, turn
from support.server import Server, error

from toolbind import ModelError, ProviderStrategy, create_agent


class Total(BaseModel):
    sum: int


class Scores(BaseModel):
    by_name: dict[str, int]


NO_SCHEMA = error(400, "output_config.format: Schema is too complex for compilation")
TOTAL = turn("anthropic", "", ("Total", {"sum": 3}))


def ways_in(server):
    bodies = [request.json for request in server.requests]
    return ["native" if "output_config" in body else body.get("tool_choice", {}).get("type", "auto") for body in bodies]


def test_a_schema_with_no_strict_form_goes_to_claude_as_a_tool():
    with Server(always=turn("anthropic", "", ("Scores", {"by_name": {"a": 1}}))) as server:
        model = model_for("anthropic", server)
        state = create_agent(model, response_format=Scores).invoke("Go")
        assert state["structured_response"] == model.with_structured_output(Scores).invoke("Go")
    assert ways_in(server) == ["any", "tool"]


def test_a_refused_schema_is_asked_for_as_a_call_from_then_on():
    with Server(NO_SCHEMA, always=TOTAL) as server:
        agent = create_agent(model_for("anthropic", server), response_format=Total)
        assert agent.invoke("Go")["structured_response"] == Total(sum=3)
        assert asyncio.run(agent.ainvoke("Go"))["structured_response"] == Total(sum=3)
    assert ways_in(server) == ["native", "any", "any"]


@pytest.mark.filterwarnings("ignore:.*forced tool_choice")
def test_a_refused_forced_call_is_only_offered_from_then_on():
    with Server(NO_SCHEMA, error(400, "tool_choice is not supported"), always=TOTAL) as server:
        agent = create_agent(model_for("anthropic", server), response_format=Total)
        agent.batch(["Go", "Go"], {"max_concurrency": 1})
    assert ways_in(server) == ["native", "any", "auto", "auto"]


def test_after_the_fall_a_wrong_answer_is_corrected():
    with Server(NO_SCHEMA, turn("anthropic", "", ("Total", {"sum": "many"})), TOTAL) as server:
        state = create_agent(model_for("anthropic", server), response_format=Total).invoke("Go")
    assert state["structured_response"] == Total(sum=3)


@pytest.mark.parametrize(
    ("response_format", "refusal"), [(ProviderStrategy(Total), NO_SCHEMA), (Total, error(400, "No credit is left"))]
)
def test_a_named_strategy_or_another_error_does_not_fall_back(response_format, refusal):
    with Server(always=refusal) as server, pytest.raises(ModelError):
        create_agent(model_for("anthropic", server), response_format=response_format).invoke("Go")
    assert len(server.requests) == 1
