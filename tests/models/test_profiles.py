"""`model.profile`: the table of habits, as users read it and override it, and its effect on requests."""

import copy
import json
import pickle
import warnings
from functools import cached_property

import pytest
from langchain_core.language_models import ModelProfile
from support.providers import model_for, turn
from support.server import Server, text

from toolbind import (
    AIMessage,
    ChatAnthropic,
    ChatLocal,
    ChatOllama,
    ChatOpenAI,
    ScriptedModel,
    SummarizationMiddleware,
    create_agent,
    init_chat_model,
    tool,
)


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@pytest.fixture
def server():
    with Server(always=text("ok")) as server:
        yield server


def claude_request(**fields):
    with Server(turn("anthropic", "ok")) as server:
        model_for("anthropic", server, **fields).invoke("Hi")
    return server.requests[0]


def test_a_profile_is_a_dict_of_plain_values():
    assert json.loads(json.dumps(ChatAnthropic("claude-sonnet-5-6").profile)) == {
        "api": "anthropic",
        "refused_options": ["temperature", "top_k", "top_p"],
        "max_input_tokens": 1_000_000,
        "max_output_tokens": 128_000,
        "tool_calling": True,
        "structured_output": True,
    }


@pytest.mark.parametrize(
    ("name", "api"),
    [
        ("openai:gpt-6-sol", "responses"),
        ("azure:gpt-6-sol", "responses"),
        ("azure:prod", "chat"),
        ("groq:m", "chat"),
        ("google_genai:m", "gemini"),
        ("ollama:m", "ollama"),
        ("local", "local"),
    ],
)
def test_the_api_that_takes_tools(name, api):
    assert init_chat_model(name).bind_tools([add]).profile["api"] == api


def test_a_model_of_the_users_own_has_one_too():
    assert ScriptedModel([]).profile == {"api": "custom", "refused_options": [], "tool_calling": True}


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("gpt-5.6-sol", 922_000),
        ("gpt-5.4", 922_000),
        ("gpt-5.4-mini", 272_000),
        ("claude-haiku-4-5-20251001", 200_000),
        ("gemini-3.5-flash", 1_048_576),
        ("gemini-3-pro-image", None),
        ("gpt-9", None),
        ("claude-opus-9", None),
        ("ollama:qwen3", None),
    ],
)
def test_a_limit_is_given_only_where_it_is_known(name, limit):
    assert init_chat_model(name).profile.get("max_input_tokens") == limit


@pytest.mark.parametrize("kind", [ChatOllama, ChatLocal])
def test_num_ctx_is_the_limit(kind):
    assert kind("m", num_ctx=8192).profile["max_input_tokens"] == 8192


def test_an_option_in_the_table_is_never_sent_and_warns_once(server):
    model = server.model(model="gpt-5.6-sol", temperature=0)
    with pytest.warns(UserWarning, match="gpt-5.6-sol does not take temperature") as caught:
        model.batch(["Hi", "Hi"])
    assert len(caught) == 1
    assert ["temperature" in request.json for request in server.requests] == [False, False]


def test_a_gpt_that_does_not_reason_gets_its_temperature(server):
    server.model(model="gpt-5.6-sol", temperature=0, reasoning_effort="none").invoke("Hi")
    assert server.requests[0].json["temperature"] == 0


def test_an_override_names_only_what_differs():
    table = ChatOpenAI("gpt-6-sol").profile
    assert ChatOpenAI("gpt-6-sol", profile={"max_input_tokens": 5}).profile == table | {"max_input_tokens": 5}


@pytest.mark.parametrize(
    "change",
    [
        lambda model: setattr(model, "profile", {"max_input_tokens": 5}),
        lambda model: setattr(model, "profile", model.profile | {"max_input_tokens": 5}),
        lambda model: model.profile.update(max_input_tokens=5),
        lambda model: model.profile.__setitem__("max_input_tokens", 5),
    ],
)
def test_an_override_reaches_copies_and_not_the_original(change):
    original = ChatOpenAI("gpt-6-sol")
    model = original.model_copy()
    change(model)
    assert pickle.loads(pickle.dumps(model)).profile["max_input_tokens"] == 5
    assert original.profile["max_input_tokens"] == 922_000


def test_none_brings_the_table_back():
    model = ChatOpenAI("gpt-6-sol", profile={"max_input_tokens": 5})
    assert model.model_copy(update={"profile": None}).profile["max_input_tokens"] == 922_000


def test_a_copy_of_a_profile_holds_no_model():
    assert type(copy.deepcopy(ChatOpenAI("m", api_key="k").profile)) is dict


@pytest.mark.filterwarnings("ignore:mock does not take")
@pytest.mark.parametrize("profile", [{"refused_options": ["temperature"]}, {"temperature": False}])
def test_an_option_can_be_added_to_the_refused(server, profile):
    server.model(temperature=0, profile=profile).invoke("Hi")
    assert "temperature" not in server.requests[0].json


@pytest.mark.parametrize("profile", [{"refused_options": []}, {"temperature": True}])
def test_an_option_can_be_taken_off_the_refused(profile):
    assert claude_request(model="claude-sonnet-5-6", temperature=0, profile=profile).json["temperature"] == 0


def test_the_api_can_be_overridden():
    with Server(turn("responses", "ok")) as server:
        server.model(profile={"api": "responses"}).bind_tools([add]).invoke("Hi")
    assert server.requests[0].path == "/v1/responses"


def test_without_tool_calling_the_tools_are_prompted(server):
    server.model(profile={"tool_calling": False}).bind_tools([add]).invoke("Hi")
    assert "tools" not in server.requests[0].json
    assert b"Add two numbers" in server.requests[0].body


def test_with_structured_output_the_server_gets_the_schema(server):
    server.add(text("{}"))
    schema = {"title": "Answer", "type": "object", "properties": {}}
    server.model(profile={"structured_output": True}).with_structured_output(schema).invoke("Hi")
    assert server.requests[0].json["response_format"]["type"] == "json_schema"


def test_all_of_langchains_keys_are_taken_and_kept():
    given = dict.fromkeys(ModelProfile.__annotations__, True) | {"max_input_tokens": 1, "max_output_tokens": 1}
    with warnings.catch_warnings(action="error"):
        assert ChatOpenAI("m", profile=given).profile.items() >= given.items()


def test_an_unknown_key_gets_a_hint():
    with pytest.warns(UserWarning, match="Did you mean 'max_input_tokens'"):
        ChatOpenAI("m", profile={"max_input_token": 5})


@pytest.mark.parametrize(
    ("profile", "words"),
    [
        ({"refused_options": ["store"]}, "'store' cannot be left out"),
        ({"refused_options": ["temprature"]}, "Did you mean 'temperature'"),
        ({"refused_options": "seed"}, "must be a list"),
        ({"api": "gemini"}, "'chat' or 'responses'"),
        ({"max_input_tokens": "8k"}, "whole number"),
        ({"tool_calling": "no"}, "True or False"),
        ("fast", "must be a dict"),
    ],
)
def test_a_faulty_override_is_named(profile, words):
    with pytest.raises((ValueError, TypeError), match=words):
        ChatOpenAI("m", profile=profile)


class WithField(ChatOpenAI):
    profile: str = "work"


class WithConstant(ChatOpenAI):
    profile = "work"


class WithCachedProperty(ChatOpenAI):
    profile = cached_property(lambda self: "work")


class WithAttribute(ChatOpenAI):
    def __init__(self, **fields):
        self.profile = "work"
        super().__init__(**fields)


def test_a_subclass_keeps_a_dict_of_its_own():
    model = type("Mine", (ChatOpenAI,), {})("m")
    model.profile = {"name": "Bob", "api": "v2"}
    assert model.profile == {"name": "Bob", "api": "v2"}


@pytest.mark.parametrize("kind", [WithField, WithConstant, WithCachedProperty, WithAttribute])
def test_a_subclass_keeps_its_own_meaning_of_the_name(server, kind):
    model = kind(model="mock", base_url=server.base_url, api_key="k")
    assert model.invoke("Hi").content == "ok"
    assert model.profile == "work"


def test_a_subclasss_required_field_of_that_name_stays_required():
    class Mine(ChatOpenAI):
        profile: str

    assert Mine("m", profile="work").profile == "work"
    with pytest.raises(TypeError, match="needs a value for 'profile'"):
        Mine("m")


def test_a_summary_is_triggered_by_a_fraction_of_the_tables_limit(server):
    summarizer = server.model(model="gpt-5.6-sol")
    middleware = SummarizationMiddleware(summarizer, trigger=("fraction", 0.001), keep=("messages", 1))
    agent = create_agent(ScriptedModel(["Hi", "Hi"]), middleware=[middleware])
    for words in (100, 2000):
        agent.invoke({"messages": ["word " * words, AIMessage("Yes"), "Go on"]})
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("fields", "max_tokens"),
    [
        ({"model": "claude-sonnet-5-6"}, 64_000),
        ({"model": "claude-sonnet-5", "thinking": {"type": "disabled"}}, 16_384),
        ({"model": "claude-opus-4-6"}, 16_384),
        ({"model": "claude-opus-4-6", "thinking": {"type": "adaptive"}}, 64_000),
        ({"model": "claude-haiku-4-5", "thinking": {"type": "enabled", "budget_tokens": 60_000}}, 64_000),
        ({"model": "other", "profile": {"max_output_tokens": 8000}}, 8000),
        ({"model": "claude-sonnet-5-6", "max_tokens": 5}, 5),
    ],
)
def test_claudes_default_limit_leaves_room_for_thinking(fields, max_tokens):
    assert claude_request(**fields).json["max_tokens"] == max_tokens


def test_langchains_newer_arguments_reach_claude():
    servers = [{"type": "url", "url": "https://example.com/mcp", "name": "docs"}]
    fields = {"output_config": {"effort": "low"}, "mcp_servers": servers, "inference_geo": "us", "container": "c1"}
    request = claude_request(**fields)
    assert request.json.items() >= fields.items()
    assert request.headers["anthropic-beta"].startswith("mcp-client-")


def test_mistral_gets_the_seed_under_its_own_name(server):
    init_chat_model("mistralai:m", base_url=server.base_url, api_key="k", seed=1).invoke("Hi")
    assert server.requests[0].json["random_seed"] == 1
    assert "seed" not in server.requests[0].json
