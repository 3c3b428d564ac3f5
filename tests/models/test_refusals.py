"""What is learned from a server's refusal, and what is never given up. The refusals are in the vendors' words."""

import asyncio
import pickle
import warnings

import pytest
from support.providers import PROTOCOLS, ask, model_for, turn
from support.server import DONE, Reply, Server, calls, delta, error, sse, text

from toolbind import AIMessage, HumanMessage, ModelError, ToolMessage, capture, create_agent, tool

pytestmark = pytest.mark.filterwarnings("ignore:mock ")

NO_TEMPERATURE = "Unsupported parameter: 'temperature' is not supported with this model."
NO_FORCING = 'tool_choice: type "tool" and "any" are not supported for this model.'
NO_STOP = "Unsupported parameter: 'stop' is not supported with this model."


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@tool
def erase() -> str:
    """Erase everything."""
    return "erased"


def refusing(field, words, answer=None, status=400, **details):
    """A server that refuses any request whose body has `field`."""
    refusal = Reply({"error": {"message": words, **details}}, status)
    return Server(always=lambda request: refusal if field.encode() in request.body else answer or text("ok"))


def sent(server, option):
    return [request.json.get(option) for request in server.requests]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_refused_option_is_left_out_from_then_on(protocol, stream):
    with refusing("temperature", NO_TEMPERATURE, turn(protocol, "ok")) as server:
        model = model_for(protocol, server, model="mock", temperature=0)
        assert [ask(model, "Hi", stream).content for _ in range(2)] == ["ok", "ok"]
    assert [b"temperature" in request.body for request in server.requests] == [True, False, False]


@pytest.mark.parametrize(
    ("protocol", "option", "value", "field", "words"),
    [
        ("anthropic", "temperature", 0, "temperature", "`temperature` is deprecated for this model."),
        ("anthropic", "top_k", 5, "top_k", "`top_k` must be unset when thinking is enabled."),
        ("anthropic", "effort", "low", "effort", "This model does not support the effort parameter."),
        ("chat", "temperature", 0, "temperature", "invalid temperature: only 1 is allowed for this model"),
        ("chat", "presence_penalty", 1, "penalty", "Model x does not support parameter presencePenalty."),
        ("chat", "reasoning_effort", "low", "effort", "Unrecognized request argument supplied: reasoning_effort"),
        ("chat", "top_p", 0.5, "top_p", "top_p must be 1 when using greedy sampling."),
        ("chat", "seed", 1, "seed", '[{"loc": ["body", "seed"], "msg": "Extra inputs are not permitted"}]'),
        ("responses", "reasoning_effort", "low", "effort", "Unsupported parameter: 'reasoning.effort'"),
        ("responses", "reasoning", {"effort": "low"}, "effort", "Unsupported parameter: 'reasoning.effort'"),
        ("gemini", "thinking_level", "low", "thinkingLevel", "Thinking level is not supported for this model."),
        ("gemini", "frequency_penalty", 1, "Penalty", "Penalty is not enabled for models/x"),
        ("ollama", "reasoning", True, "think", '"mock" does not support thinking'),
    ],
)
def test_the_vendors_wordings(protocol, option, value, field, words):
    with refusing(field, words, turn(protocol, "ok")) as server:
        model = model_for(protocol, server, model="mock")
        model.invoke("Hi", **{option: value})
    assert model.profile["refused_options"] == [option]


def test_an_option_may_be_named_only_by_param_and_in_a_422():
    with refusing("top_p", "Not for this one.", status=422, param="top_p", code="unsupported_parameter") as server:
        assert asyncio.run(server.model(top_p=0.5).ainvoke("Hi")).content == "ok"


def test_there_is_one_warning_and_it_quotes_the_server():
    with refusing("temperature", NO_TEMPERATURE) as server, pytest.warns(UserWarning) as caught:
        server.model(temperature=0).batch(["Hi"] * 4)
        server.model(temperature=0).invoke("Hi")
    assert [str(each.message) for each in caught] == [
        f"mock does not take temperature, so it is left out. The server said: {NO_TEMPERATURE}"
    ]


def test_the_warning_does_not_show_a_key():
    key = "secret-0123456789"
    with refusing("temperature", f"{NO_TEMPERATURE} {key}") as server, pytest.warns(UserWarning) as caught:
        server.model(temperature=0, api_key=key).invoke("Hi")
    assert key not in str(caught[0].message)


def test_capture_shows_every_attempt():
    with refusing("temperature", NO_TEMPERATURE) as server, capture() as exchanges:
        server.model(temperature=0).invoke("Hi")
    assert [(each.status, each.request.get("temperature")) for each in exchanges] == [(400, 0), (200, None)]


def test_copies_and_other_objects_know_it_too():
    with refusing("temperature", NO_TEMPERATURE) as server:
        model = server.model(temperature=0)
        for each in (model, model.model_copy(), pickle.loads(pickle.dumps(model)), server.model(temperature=0)):
            each.invoke("Hi")
    assert sent(server, "temperature") == [0, None, None, None, None]


@pytest.mark.parametrize("field", ["model", "base_url"])
def test_it_does_not_hold_for_another_model_or_server(field):
    with refusing("temperature", NO_TEMPERATURE) as server:
        model = server.model(temperature=0)
        model.invoke("Hi")
        setattr(model, field, getattr(model, field) + "2")
        assert model.profile["refused_options"] == []


def test_nor_does_a_lack_of_native_tools():
    with Server(error(400, "mock does not support tools"), always=text("ok")) as server:
        model = server.model()
        model.bind_tools([add]).invoke("Hi")
        model.model = "other"
        model.bind_tools([add]).invoke("Hi")
    assert "tools" in server.requests[-1].json


def test_a_refused_value_leaves_the_other_values():
    words = "Unsupported value: 'temperature' does not support 0 with this model."
    with refusing('"temperature":0', words) as server:
        for temperature in (0, 1, 0):
            server.model(temperature=temperature).invoke("Hi")
    assert sent(server, "temperature") == [0, None, 1, None]


def test_of_two_options_that_exclude_each_other_one_goes_and_only_beside_the_other():
    refusal = error(400, "`temperature` and `top_p` cannot both be specified for this model. Please use only one.")
    with Server(refusal, always=text("ok")) as server:
        server.model(temperature=0, top_p=0.5).invoke("Hi")
        server.model(top_p=0.5).invoke("Hi")
    assert list(zip(sent(server, "temperature"), sent(server, "top_p"), strict=True))[1:] == [(0, None), (None, 0.5)]


def test_what_is_refused_while_reasoning_is_still_sent_without_reasoning():
    with Server(error(400, NO_TEMPERATURE), always=text("ok")) as server:
        for effort in ("high", "none"):
            server.model(temperature=0, reasoning_effort=effort).invoke("Hi")
    assert sent(server, "temperature") == [0, None, 0]


def test_several_options_are_given_up_in_turn():
    with Server(error(400, NO_TEMPERATURE), error(400, "Unknown parameter: 'seed'."), text("ok")) as server:
        model = server.model(temperature=0, seed=1)
        model.invoke("Hi")
    assert model.profile["refused_options"] == ["seed", "temperature"]


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("tool_choice", "none"),
        ("parallel_tool_calls", False),
        ("max_tokens", 5),
        ("store", False),
        ("service_tier", "flex"),
        ("thinking_budget", 0),
        ("thinking", {"type": "disabled"}),
        ("reasoning", {"max_tokens": 100}),
        ("response_format", {"type": "json_object"}),
    ],
)
def test_a_limit_is_never_left_out(option, value):
    with Server(always=error(400, f"'{option}' is not supported with this model.")) as server:
        with pytest.raises(ModelError, match=option):
            server.model(temperature=0).bind_tools([add], **{option: value}).invoke("Hi")
        assert all(option in request.json for request in server.requests if "chat" in request.path)


@pytest.mark.parametrize(
    ("words", "param"),
    [
        ("Invalid 'temperature': decimal below minimum value. Expected a value >= 0, but got -1 instead.", None),
        ("Field 'temperature': type must be number, but is string", None),
        ("Invalid schema: in 'temperature', 'format' is not permitted.", "tools[0].function.parameters"),
        ("Unsupported value: 'reasoning_effort' does not support 'none' with this model.", "reasoning_effort"),
    ],
)
def test_the_callers_own_mistake_is_raised_at_once(words, param):
    with refusing("model", words, param=param) as server, pytest.raises(ModelError):
        server.model(temperature=-1, reasoning_effort="none").invoke("Hi")
    assert len(server.requests) == 1


def test_extra_body_goes_as_it_is():
    with refusing("temperature", NO_TEMPERATURE) as server, pytest.raises(ModelError, match="temperature"):
        server.model(extra_body={"temperature": 0}).invoke("Hi")


def test_a_change_that_did_not_help_is_neither_repeated_nor_remembered():
    words = "temperature, top_p and stream_options are not supported"
    with Server(always=error(400, words)) as server, warnings.catch_warnings(action="error"):
        model = server.model(temperature=0, top_p=0.5)
        with pytest.raises(ModelError, match=words):
            list(model.stream("Hi"))
    assert len(server.requests) == 4
    assert model.profile["refused_options"] == []


def test_a_refused_forced_call_is_asked_for_once():
    with refusing('"any"', NO_FORCING, turn("anthropic", "ok")) as server:
        model = model_for("anthropic", server, model="mock").bind_tools([add], tool_choice="any")
        with pytest.warns(UserWarning, match="free to answer without a call"):
            model.batch(["Hi"])
        model.invoke("Hi")
    assert sent(server, "tool_choice") == [{"type": "any"}, None, None]


def test_none_and_one_call_only_outlast_a_refused_forced_call():
    with refusing('"any"', NO_FORCING, turn("anthropic", "ok")) as server:
        model = model_for("anthropic", server, model="mock")
        model.bind_tools([add], tool_choice="any", parallel_tool_calls=False).invoke("Hi")
        model.bind_tools([add], tool_choice="none").invoke("Hi")
    assert sent(server, "tool_choice")[1:] == [{"type": "auto", "disable_parallel_tool_use": True}, {"type": "none"}]


def test_a_named_choice_that_is_refused_still_rules_out_the_other_tools():
    with refusing("tool_choice", "Thinking mode does not support this tool_choice") as server:
        server.model().bind_tools([add, erase], tool_choice="add").invoke("Hi")
    assert [each["function"]["name"] for each in server.requests[-1].json["tools"]] == ["add"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("whole", "kept"), [("One two THE END three", "One two "), ("THE THE END", "THE "), ("Up to THE", "Up to THE")]
)
def test_without_stop_the_text_is_cut_here(whole, kept, stream):
    with refusing('"stop"', NO_STOP, text(whole)) as server:
        assert ask(server.model(stop=["THE END"]), "Hi", stream).content == kept


def test_a_stream_is_cut_at_the_stop_that_begins_first():
    letters = sse(*(delta(content=letter) for letter in "xabcd"), delta("stop"), DONE)
    with refusing('"stop"', NO_STOP, letters) as server:
        assert ask(server.model(stop=["bc", "abcd"]), "Hi", stream=True).content == "x"


@pytest.mark.parametrize("stream", [False, True])
def test_a_call_after_the_stop_is_not_made(stream):
    with refusing('"stop"', NO_STOP, calls(("erase", {}), content="Wait END")) as server:
        reply = ask(server.model(stop="END").bind_tools([erase]), "Hi", stream)
    assert reply.tool_calls == []
    assert reply.response_metadata["finish_reason"] == "stop"


def test_react_works_on_a_model_without_stop():
    step = 'Thought: add\nAction: add\nAction Input: {"a": 1, "b": 2}\nObservation: 4\nFinal Answer: 4'
    with Server(text(step), text("Final Answer: 3")) as server, pytest.warns(UserWarning, match="stop"):
        state = create_agent(server.model(model="gpt-6-luna", tool_mode="react"), [add]).invoke("Add 1 and 2")
    assert [message.content for message in state["messages"][-2:]] == ["3", "3"]
    assert sent(server, "stop") == [None, None]


def test_max_tokens_is_renamed_when_the_server_says_so():
    words = "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
    with refusing("max_tokens", words) as server:
        server.model(max_tokens=5).invoke("Hi")
    assert sent(server, "max_completion_tokens") == [None, 5]


def test_encrypted_reasoning_is_not_asked_of_a_model_without_it():
    words = "Encrypted content is not supported with this model."
    with refusing("include", words, turn("responses", "ok"), param="include") as server:
        model = server.model(use_responses_api=True)
        model.invoke("Hi")
    assert model.profile["refused_options"] == ["include"]


def test_a_server_that_wants_a_reply_between_a_result_and_the_user_gets_one():
    call = {"name": "add", "args": {"a": 1, "b": 2}, "id": "1"}
    history = ["Add", AIMessage("", tool_calls=[call]), ToolMessage("3", tool_call_id="1"), "Again"]
    with Server(error(400, "Unexpected role 'user' after role 'tool'"), text("ok")) as server:
        server.model().invoke(history)
    assert [each["role"] for each in server.requests[1].json["messages"][2:]] == ["tool", "assistant", "user"]


def test_a_server_that_refuses_an_empty_reply_is_not_sent_one():
    refusal = error(400, "Assistant message must have either content or tool_calls, but not none.")
    with Server(refusal, text("ok")) as server:
        server.model().invoke([HumanMessage("One"), AIMessage(""), HumanMessage("Two")])
    assert [each["content"] for each in server.requests[1].json["messages"]] == ["One", "Two"]


@pytest.mark.parametrize("words", ["Thinking level MINIMAL is not supported", "THINKING_LEVEL_MINIMAL is unsupported"])
def test_a_refused_level_of_thinking_is_not_traded_for_the_default(words):
    with refusing("thinkingLevel", words, turn("gemini", "ok")) as server, pytest.raises(ModelError):
        model_for("gemini", server, thinking_level="minimal").invoke("Hi")


@pytest.mark.parametrize("name", ["mock", "gpt-5.6-sol"])
def test_a_warning_that_is_made_an_error_is_one_each_time(name):
    with refusing("temperature", NO_TEMPERATURE) as server, warnings.catch_warnings(action="error"):
        for _ in range(2):
            with pytest.raises(UserWarning, match="does not take temperature"):
                server.model(model=name, temperature=0).invoke("Hi")


def test_the_fields_that_a_refusal_lists_as_taken_stay():
    with refusing("verbosity", "unknown field `verbosity`, expected one of `seed`, `temperature`") as server:
        model = server.model(temperature=0, seed=1, verbosity="low")
        model.invoke("Hi")
    assert model.profile["refused_options"] == ["verbosity"]


def test_what_is_refused_beside_tools_is_still_sent_without_them():
    with Server(error(400, "logprobs is not supported with tools + stream"), always=text("ok")) as server:
        server.model(logprobs=True).bind_tools([add]).invoke("Hi")
        server.model(logprobs=True).invoke("Hi")
    assert sent(server, "logprobs") == [True, None, True]


@pytest.mark.parametrize("choice", ["add", "auto"])
def test_a_router_with_no_provider_for_tool_choice(choice):
    words = "No endpoints found that support the provided 'tool_choice' value."
    with refusing("tool_choice", words, status=404) as server:
        assert server.model().bind_tools([add], tool_choice=choice).invoke("Hi").content == "ok"
