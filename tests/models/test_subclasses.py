"""A user's subclass of a model may give its helpers any name that starts with one underscore."""

import asyncio
import copy
import pickle
import re

import pytest
from support.providers import PROTOCOLS, model_for, turn
from support.server import Server, error, text

import toolbind
from toolbind import (
    AIMessage,
    AzureChatOpenAI,
    BaseChatModel,
    ChatGeneration,
    ChatLocal,
    ChatResult,
    FakeMessagesListChatModel,
    GenericFakeChatModel,
    ScriptedModel,
    tool,
)

HELPERS = (
    "_ask _validate _turn _headers _url _client _reply _respond _converse _mode _server _model_name _next _script "
    "_key _options _route _check _encode _endpoint _engine _request _result _provider _preset _sent _native_output"
)
HOOKS = {"_generate", "_agenerate", "_stream", "_astream"}
MODELS = {
    "ChatOpenAI": {"model": "m"},
    "AzureChatOpenAI": {"model": "m"},
    "ChatAnthropic": {"model": "m"},
    "ChatGoogleGenerativeAI": {"model": "m"},
    "ChatOllama": {"model": "m"},
    "ChatLocal": {},
    "BaseChatModel": {},
    "ScriptedModel": {},
    "GenericFakeChatModel": {"messages": []},
    "FakeMessagesListChatModel": {"responses": []},
}


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


class Echo(BaseChatModel):
    def _generate(self, messages, **options):
        return ChatResult(generations=[ChatGeneration(message=AIMessage(messages[-1].text))])


def with_helpers(base):
    def helper(self):
        return "mine"

    return type("Mine", (base,), dict.fromkeys(HELPERS.split(), helper))


def streamed(model):
    return "".join(chunk.text for chunk in model.stream("Hi"))


@pytest.mark.parametrize("name", MODELS)
def test_a_model_takes_no_name_that_a_helper_could_have(name):
    model = getattr(toolbind, name)(**MODELS[name])
    taken = {member for member in dir(model) if re.fullmatch(r"_[a-z]\w*", member)}
    assert taken - HOOKS - {"_abc_impl", "_is_protocol"} == set()  # The last two are Python's


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("mode", ["auto", "prompted"])
def test_helpers_do_not_disturb_a_providers_model(protocol, mode):
    with Server(always=turn(protocol, "Hello")) as server:
        plain = model_for(protocol, server)
        fields = {"base_url": server.url, "api_key": "test", "tool_mode": mode}
        if protocol == "responses":
            fields["use_responses_api"] = True
        if protocol == "ollama":
            server.routes["/api/show"] = error(404)
        model = with_helpers(type(plain))(plain.model, **fields)
        assert model.invoke("Hi").text == "Hello"
        assert asyncio.run(model.ainvoke("Hi")).text == "Hello"
        assert streamed(model) == "Hello"
    assert model._headers() == "mine"


def test_helpers_do_not_disturb_azure():
    with Server(always=text("Hello")) as server:
        model = with_helpers(AzureChatOpenAI)(azure_deployment="d", azure_endpoint=server.url, api_key="test")
        assert model.invoke("Hi").text == "Hello"


@pytest.mark.parametrize(
    ("base", "fields"),
    [
        (Echo, {}),
        (ScriptedModel, {"replies": ["Hi", "Hi"]}),
        (GenericFakeChatModel, {"messages": ["Hi", "Hi"]}),
        (FakeMessagesListChatModel, {"responses": [AIMessage("Hi")]}),
    ],
)
def test_helpers_do_not_disturb_a_model_without_a_server(base, fields):
    model = with_helpers(base)(**fields)
    assert model.bind_tools([add]).invoke("Hi").text == "Hi"
    assert streamed(model) == "Hi"


def test_helpers_do_not_disturb_the_embedded_model(tmp_path):
    model = with_helpers(ChatLocal)(tmp_path / "missing.gguf")
    with pytest.raises(toolbind.ToolbindError, match=r"missing\.gguf"):
        model.invoke("Hi")


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_keeps_what_the_model_had_learned(duplicate):
    with Server(error(400, "Unknown field: stream_options"), always=text("ok")) as server:
        model = server.model()
        streamed(model)
        streamed(duplicate(model))
    assert "stream_options" not in server.requests[-1].json


def test_what_a_copy_learns_is_its_own():
    with Server(error(400, "This model does not support tools"), always=text("ok")) as server:
        model = server.model()
        model.model_copy(update={"model": "small"}).bind_tools([add]).invoke("Hi")
        model.bind_tools([add]).invoke("Hi")
    assert "tools" in server.requests[-1].json
