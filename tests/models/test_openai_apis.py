"""Which of OpenAI's two APIs a request goes to, and what it takes along."""

import pytest
from support.providers import turn
from support.server import Reply, Server, error, text

from toolbind import AzureChatOpenAI, ModelError, SystemMessage, create_agent, init_chat_model, tool

pytestmark = pytest.mark.filterwarnings("ignore:(mock|prod|gpt-)")

USE_RESPONSES = (
    "Function tools with reasoning_effort are not supported for this model in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
)
NO_TOOLS_ON_CHAT = Reply({"error": {"message": USE_RESPONSES, "param": "reasoning_effort"}}, 400)


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def api_of(request):
    return "responses" if "/responses" in request.path else "chat"


def apis(server):
    return [api_of(request) for request in server.requests]


def serving(chat=None, responses=None):
    replies = {"chat": chat or text("ok"), "responses": responses or turn("responses", "ok")}
    return Server(always=lambda request: replies[api_of(request)])


@pytest.fixture
def server():
    with serving() as server:
        yield server


@pytest.fixture
def gateway():
    """It passes requests on to a model that takes tools only in Responses."""
    with serving(chat=lambda request: NO_TOOLS_ON_CHAT if "tools" in request.json else text("ok")) as server:
        yield server


@pytest.fixture
def own_host(server, monkeypatch):
    monkeypatch.setattr("toolbind.models.providers.openai.owner_of", lambda url: "openai")
    return server


def azure(server, deployment="prod", path="", **fields):
    return AzureChatOpenAI(azure_endpoint=server.url + path, azure_deployment=deployment, api_key="k", **fields)


@pytest.mark.parametrize(
    ("name", "tools", "api"),
    [
        ("gpt-6-sol", [add], "responses"),
        ("gpt-6-sol", [], "chat"),
        ("gpt-5.5-pro", [], "responses"),
        ("x", [add], "chat"),
    ],
)
def test_azure_goes_by_the_model(server, name, tools, api):
    create_agent(azure(server, model=name, api_version="2024-10-21"), tools).invoke("Hi")
    assert apis(server) == [api]


@pytest.mark.parametrize("path", ["", "/openai/v1", "/models", "/openai/deployments/prod"])
def test_azures_responses_are_found_from_any_of_its_addresses(server, path):
    azure(server, path=path, model="gpt-6-sol", api_version="2024-10-21").bind_tools([add]).invoke("Hi")
    assert server.requests[0].path == "/openai/v1/responses"
    assert server.requests[0].json["model"] == "prod"


def test_azure_tells_reasoning_by_the_model_and_not_the_deployment(server):
    azure(server, model="gpt-4.1", use_responses_api=True).invoke("Hi")
    assert "include" not in server.requests[0].json


@pytest.mark.parametrize(
    "options", [{"tools": [{"type": "web_search"}]}, {"reasoning": {"effort": "low"}}, {"truncation": "auto"}]
)
def test_what_only_responses_has_goes_there(server, options):
    azure(server).invoke("Hi", **options)
    assert apis(server) == ["responses"]


def test_another_providers_chat_keeps_its_own_reasoning_option(server):
    init_chat_model("openrouter:m", base_url=server.base_url, api_key="k", reasoning={"effort": "low"}).invoke("Hi")
    assert apis(server) == ["chat"]


@pytest.mark.parametrize(("penalty", "api"), [(0, "responses"), (0.5, "chat")])
def test_only_a_penalty_with_an_effect_picks_chat(own_host, penalty, api):
    own_host.model(frequency_penalty=penalty).invoke("Hi")
    assert apis(own_host) == [api]
    assert own_host.requests[0].json.get("frequency_penalty") == (penalty or None)


def test_tools_matter_more_than_a_seed(own_host):
    model = own_host.model(model="gpt-5.6-sol", seed=1)
    with pytest.warns(UserWarning, match="Responses API, which does not take seed"):
        model.bind_tools([add]).invoke("Hi")
    assert apis(own_host) == ["responses"]
    assert "seed" not in own_host.requests[0].json


def test_stop_has_its_effect_on_responses():
    with serving(responses=turn("responses", "One END two")) as server:
        assert server.model(use_responses_api=True, stop="END").invoke("Hi").content == "One "


def test_a_refusal_moves_the_requests_with_tools_to_responses(gateway):
    model = gateway.model()
    with pytest.warns(UserWarning, match="needs the Responses API"):
        model.bind_tools([add]).invoke("Hi")
    model.bind_tools([add]).invoke("Hi")
    model.invoke("Hi")
    assert apis(gateway) == ["chat", "responses", "responses", "chat"]
    assert model.profile["api"] == "responses"


def test_the_move_keeps_every_limit_and_stores_nothing(gateway):
    model = gateway.model(max_tokens=5, reasoning_effort="low")
    model.bind_tools([add], tool_choice="none", parallel_tool_calls=False).invoke("Hi")
    limits = {"store": False, "max_output_tokens": 5, "tool_choice": "none", "parallel_tool_calls": False}
    assert gateway.requests[1].json.items() >= {**limits, "reasoning": {"effort": "low"}}.items()


def test_a_model_that_is_kept_on_chat_stays_there_and_keeps_its_effort(gateway):
    with pytest.raises(ModelError, match="use_responses_api=False keeps"):
        gateway.model(use_responses_api=False, reasoning_effort="low").bind_tools([add]).invoke("Hi")
    assert apis(gateway) == ["chat"]


def test_it_stays_there_whatever_another_object_has_learned(gateway):
    gateway.model().bind_tools([add]).invoke("Hi")
    assert gateway.model(use_responses_api=False).profile["api"] == "chat"


@pytest.mark.parametrize(
    ("refusal", "options"),
    [
        (error(404, "This model is only supported in v1/responses and not in v1/chat/completions."), {}),
        (error(400, "The chatCompletion operation does not work with the specified model, x."), {}),
        (error(400, "The requested operation is unsupported."), {}),
        (error(404, "This is not a chat model and thus not supported in the v1/chat/completions endpoint."), {}),
        (error(400, 'model "x" is not accessible via the /chat/completions endpoint'), {}),
        (error(400, "Unknown parameter: 'reasoning'."), {"reasoning": {"effort": "low"}}),
        (error(400, "Missing required parameter: 'tools[0].function'."), {"tools": [{"type": "web_search"}]}),
    ],
)
def test_other_refusals_that_lead_to_responses(refusal, options):
    with serving(chat=refusal) as server:
        server.model().invoke("Hi", **options)
    assert apis(server) == ["chat", "responses"]


def test_a_server_without_responses_is_asked_on_chat_from_then_on():
    with serving(responses=error(404, "Resource not found")) as server:
        for _ in range(2):
            azure(server, "gpt-5.6-sol").bind_tools([add]).invoke("Hi")
    assert apis(server) == ["responses", "chat", "chat"]


def test_if_neither_api_will_do_the_error_is_the_telling_one():
    with serving(chat=NO_TOOLS_ON_CHAT, responses=error(404, "Not found")) as server:
        with pytest.raises(ModelError, match="Function tools"):
            server.model().bind_tools([add]).invoke("Hi")
        assert apis(server) == ["chat", "responses", "chat"]


def test_context_management_goes_to_responses(server):
    azure(server, context_management=[{"type": "compaction"}]).invoke("Hi")
    assert server.requests[0].json["context_management"] == [{"type": "compaction"}]
    assert apis(server) == ["responses"]


def test_with_the_previous_response_only_what_is_new_is_sent(server):
    model = server.model(use_previous_response_id=True)
    first = [SystemMessage("Be brief."), "One"]
    model.invoke([*first, model.invoke(first), "Two"])
    wanted = {"previous_response_id": "resp_1", "store": True, "input": [{"role": "user", "content": "Two"}]}
    assert server.requests[1].json.items() >= wanted.items()
    assert b"use_previous" not in server.requests[0].body + server.requests[1].body


def test_if_the_server_has_lost_it_the_whole_history_is_sent(server):
    model = server.model(use_previous_response_id=True)
    reply = model.invoke("One")
    server.add(error(400, "Previous response with id 'resp_1' not found."))
    model.invoke(["One", reply, "Two"])
    assert [len(request.json["input"]) for request in server.requests] == [1, 1, 3]


@pytest.mark.parametrize("field", ["store", "use_responses_api"])
def test_the_previous_response_overrules_no_refusal_of_the_users(server, field):
    with pytest.raises(ValueError, match=f"{field}=False"):
        server.model(use_previous_response_id=True, **{field: False}).invoke("Hi")


def test_a_gpt_that_does_not_reason_takes_tools_on_chat(server):
    azure(server, "gpt-5.6-sol", reasoning_effort="none").bind_tools([add]).invoke("Hi")
    assert apis(server) == ["chat"]


def test_the_move_keeps_the_limits_in_extra_body(gateway):
    gateway.model(extra_body={"max_completion_tokens": 5, "user": "u"}).bind_tools([add]).invoke("Hi")
    assert gateway.requests[1].json.items() >= {"max_output_tokens": 5, "user": "u"}.items()


def test_the_way_back_to_chat_does_not_lose_the_reasoning_effort():
    unknown = error(400, "Unknown parameter: 'reasoning'.")
    with serving(unknown, error(404, "Not found")) as server, pytest.raises(ModelError, match="reasoning"):
        azure(server, reasoning={"effort": "minimal"}).invoke("Hi")


def test_a_profile_that_is_given_back_leaves_the_routing(server):
    model = azure(server)
    model.profile = {**model.profile, "max_input_tokens": 5}
    model.bind_tools([{"type": "web_search"}]).invoke("Hi")
    assert apis(server) == ["responses"]
