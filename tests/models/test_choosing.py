"""`init_chat_model(configurable_fields=)`, and the rate limiter."""

import asyncio

import pytest
from langchain_core.rate_limiters import InMemoryRateLimiter
from support.server import Server, calls, text

from toolbind import ModelError, ScriptedModel, create_agent, init_chat_model


def ping() -> str:
    """Ping."""
    return "pong"


@pytest.fixture
def server():
    with Server(always=text("ok")) as server:
        yield server


def model_at(server, *name, **options):
    return init_chat_model(*name, base_url=server.base_url, api_key="k", **options)


def sent(server, key):
    return [request.json.get(key) for request in server.requests]


def test_the_config_changes_only_the_listed_fields_and_only_for_its_call(server):
    model = model_at(server, "vllm:usual", configurable_fields=["model"], temperature=0)
    model.invoke("Hi", {"configurable": {"model": "vllm:chosen", "temperature": 1}})
    list(model.stream("Hi"))
    assert sent(server, "model") == ["chosen", "usual"]
    assert sent(server, "temperature") == [0, 0]


def test_an_agents_config_chooses_its_model_and_the_tools_go_along(server):
    server.add(calls(("ping", {})))
    agent = create_agent(model_at(server, configurable_fields="any"), [ping])
    state = agent.invoke("Hi", {"configurable": {"model": "vllm:chosen", "max_tokens": 5, "user": "ann"}})
    assert state["messages"][2].content == "pong"
    assert sent(server, "max_tokens") == [5, 5]


def test_a_prefix_keeps_two_models_apart(server):
    config = {"configurable": {"judge_model": "vllm:big"}}
    for prefix in ("judge", "writer"):
        model_at(server, "vllm:small", configurable_fields="any", config_prefix=prefix).with_config(config).invoke("Hi")
    assert sent(server, "model") == ["big", "small"]


def test_a_model_that_nobody_names_is_an_error(server):
    with pytest.raises(ModelError, match="No model is named"):
        model_at(server, configurable_fields=["model"]).invoke("Hi")


@pytest.mark.parametrize("is_async", [False, True])
def test_each_request_takes_a_token_of_the_rate_limiter(is_async):
    limiter = InMemoryRateLimiter(requests_per_second=1e-9, max_bucket_size=3)
    limiter.available_tokens = 3
    agent = create_agent(ScriptedModel([{"name": "ping"}, "Done"], rate_limiter=limiter), [ping])
    asyncio.run(agent.ainvoke("Hi")) if is_async else agent.invoke("Hi")
    assert round(limiter.available_tokens) == 1
