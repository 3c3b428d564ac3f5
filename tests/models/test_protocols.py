"""What every protocol must do alike, and each one's own rules, on made-up replies."""

import datetime
import itertools
import json

import pytest
from support.providers import PIXEL, PROTOCOLS, ask, model_for, turn
from support.server import Reply, Server, error, sse, text

from toolbind import (
    AIMessage,
    ContextOverflowError,
    HumanMessage,
    ModelConnectionError,
    ModelError,
    SystemMessage,
    ToolMessage,
    init_chat_model,
    tool,
)

every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)
both_ways = pytest.mark.parametrize("stream", [False, True])
IMAGE = {"type": "image", "base64": PIXEL, "mime_type": "image/png"}


@tool
def weather(city: str, days: int = 1) -> str:
    """The forecast."""
    return "rain"


@pytest.fixture
def server():
    with Server() as server:
        yield server


def results(reply, content="rain"):
    return [ToolMessage(content, tool_call_id=call["id"]) for call in reply.tool_calls]


def sent(protocol, server, messages="Hi", tools=(), fields=None, **options):
    server.add(turn(protocol, "ok"))
    model_for(protocol, server, **fields or {}).bind_tools(tools, **options).invoke(messages)
    return server.requests[-1].json


@every_protocol
@both_ways
def test_a_turn_reads_the_same_everywhere(server, protocol, stream):
    server.add(
        turn(protocol, "Let me see.", ("weather", {"city": "Oslo"}), ("weather", {"city": "Lima"}), thought="Hm")
    )
    reply = ask(model_for(protocol, server).bind_tools([weather]), "Weather?", stream)
    assert reply.content == "Let me see."
    assert [call["args"] for call in reply.tool_calls] == [{"city": "Oslo"}, {"city": "Lima"}]
    assert len({call["id"] for call in reply.tool_calls}) == 2
    assert reply.additional_kwargs["reasoning_content"] == "Hm"
    assert reply.usage_metadata.items() >= {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}.items()
    assert reply.response_metadata["finish_reason"] == "tool_calls"
    assert reply.response_metadata["token_usage"]["prompt_tokens"] == 10
    assert " ".join(sorted(reply.response_metadata)) == (
        "finish_reason id model_name model_provider provider_finish_reason service_tier system_fingerprint token_usage"
    )
    assert json.loads(json.dumps(reply.additional_kwargs)) == reply.additional_kwargs


@every_protocol
@both_ways
def test_a_call_at_the_token_limit_never_runs(server, protocol, stream):
    server.add(turn(protocol, "", ("weather", {"city": "Os"}), cut=True), turn(protocol, "ok"))
    model = model_for(protocol, server).bind_tools([weather])
    reply = ask(model, "Weather?", stream)
    assert reply.tool_calls == []
    assert reply.response_metadata["finish_reason"] == "length"
    model.invoke(["Weather?", reply])
    assert b"cut off" in server.requests[-1].body and b'Os"' not in server.requests[-1].body


@every_protocol
def test_a_stream_that_breaks_gives_invalid_calls_or_an_error(server, protocol):
    def broken(reply):
        def answer(request):
            whole = reply(request)
            return Reply(chunks=whole.chunks[: -3 if protocol == "chat" else -1], headers=whole.headers, cut=True)

        return answer

    server.add(broken(turn(protocol, "", ("weather", {"city": "Oslo"}))), broken(turn(protocol, "Half an ans")))
    model = model_for(protocol, server).bind_tools([weather])
    reply = ask(model, "Weather?", stream=True)
    assert reply.tool_calls == []
    assert len(reply.invalid_tool_calls) == 1
    assert reply.response_metadata["finish_reason"] == "incomplete"
    with pytest.raises(ModelConnectionError):
        ask(model, "Weather?", stream=True)


@pytest.mark.parametrize(("first", "second"), list(itertools.product(PROTOCOLS, repeat=2)))
def test_reasoning_goes_back_only_to_where_it_came_from(server, first, second):
    server.add(turn(first, "Let me see.", ("weather", {"city": "Oslo"}), thought="Pondering"))
    reply = ask(model_for(first, server).bind_tools([weather]), "Weather?", stream=True)
    body = json.dumps(sent(second, server, ["Weather?", reply, *results(reply)], [weather]))
    assert ("SIGNED" in body or "Pondering" in body) == (first == second)
    assert body.index("Let me see.") < body.index("Oslo") < body.index("rain")


@every_protocol
def test_a_changed_message_is_sent_as_it_now_is(server, protocol):
    server.add(
        turn(protocol, "Let me see.", ("weather", {"city": "Oslo"}), ("weather", {"city": "Lima"}), thought="Hm")
    )
    reply = model_for(protocol, server).bind_tools([weather]).invoke("Weather?")
    assert "Oslo" in json.dumps(sent(protocol, server, ["Weather?", reply, *results(reply)], [weather]))
    reply.content = "Checking."
    del reply.tool_calls[0]
    reply.tool_calls[0]["args"]["city"] = "Quito"
    body = json.dumps(sent(protocol, server, ["Weather?", reply, *results(reply)], [weather]))
    assert "Checking." in body and "Quito" in body
    assert not any(old in body for old in ("Let me", "Oslo", "Lima"))
    assert protocol in ("chat", "ollama") or "SIGNED" in body


@every_protocol
@both_ways
def test_names_that_providers_refuse_are_mapped_there_and_back(server, protocol, stream):
    names = ["files.read", "files_read", "9 lives", "x" * 100]
    tools = [{"name": name, "parameters": {"type": "object"}} for name in names]
    body = json.dumps(sent(protocol, server, tools=tools, tool_choice="files.read" if protocol != "ollama" else None))
    assert "files.read" not in body and "x" * 65 not in body
    offered = list(
        dict.fromkeys(
            part.split('"')[0] for part in json.dumps(server.requests[0].json["tools"]).split('"name": "')[1:]
        )
    )
    server.add(turn(protocol, "", *((name, {}) for name in offered)))
    reply = ask(model_for(protocol, server).bind_tools(tools), "Go", stream)
    assert [call["name"] for call in reply.tool_calls] == names
    assert "files.read" not in json.dumps(sent(protocol, server, ["Go", reply, *results(reply)], tools))


@every_protocol
def test_images_reach_the_model_from_users_and_from_tools(server, protocol):
    url = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXEL}"}}
    called = AIMessage(tool_calls=[{"name": "weather", "args": {}, "id": id} for id in "ab"])
    messages = [HumanMessage([{"type": "text", "text": "Look"}, url]), called, *results(called, ["Map", IMAGE])]
    body = sent(protocol, server, messages, [weather])
    assert json.dumps(body).count(PIXEL) == 3
    if protocol == "chat":
        assert [message["role"] for message in body["messages"]] == ["user", "assistant", "tool", "tool", "user"]


@pytest.mark.parametrize(
    ("protocol", "event"),
    [
        ("chat", {"error": {"message": "It broke", "code": 502}}),
        ("responses", {"type": "response.failed", "response": {"status": "failed", "error": {"message": "It broke"}}}),
        ("responses", {"type": "error", "code": "server_error", "message": "It broke"}),
        ("anthropic", {"type": "error", "error": {"type": "overloaded_error", "message": "It broke"}}),
        ("gemini", {"error": {"code": 500, "message": "It broke"}}),
        ("ollama", {"error": "It broke"}),
    ],
)
def test_an_error_inside_a_200_is_raised(server, protocol, event):
    server.add(sse(event), Reply(event.get("response", event)))
    for stream in (True, False) if "code" not in event else (True,):
        with pytest.raises(ModelError, match="It broke"):
            ask(model_for(protocol, server), "Hi", stream)


@every_protocol
@pytest.mark.parametrize("body", ["<html>Sign in</html>", {"status": "fine"}, [1], None])
def test_a_reply_from_something_else_is_a_clear_error(server, protocol, body):
    server.add(Reply(json.dumps(body) if body is None else body))
    with pytest.raises(ModelError, match="Check base_url"):
        model_for(protocol, server).invoke("Hi")


def test_tool_choice_in_each_protocol(server):
    options = {"tools": [weather], "tool_choice": "weather", "parallel_tool_calls": False}
    assert sent("chat", server, **options)["tool_choice"] == {"type": "function", "function": {"name": "weather"}}
    assert sent("responses", server, **options)["tool_choice"] == {"type": "function", "name": "weather"}
    choice = {"type": "tool", "name": "weather", "disable_parallel_tool_use": True}
    assert sent("anthropic", server, **options)["tool_choice"] == choice
    choice = {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["weather"]}}
    assert sent("gemini", server, **options)["toolConfig"] == choice
    assert "tools" not in sent("ollama", server, tools=[weather], tool_choice="none")


def test_schemas_are_adapted_to_each_subset(server):
    mode = {"const": "fast", "title": "Mode"}
    schema = {"type": "object", "required": ["mode"], "definitions": {"Mode": mode}}
    schema["properties"] = {
        "mode": {"$ref": "#/definitions/Mode"},
        "n": {"type": "integer", "minimum": 1, "default": 2},
    }
    tools = [{"name": "go", "parameters": schema}]
    assert sent("chat", server, tools=tools)["tools"][0]["function"]["parameters"] == schema
    assert sent("responses", server, tools=tools)["tools"][0]["strict"] is False
    strict = sent("responses", server, tools=tools, strict=True)["tools"][0]["parameters"]
    assert strict["required"] == ["mode", "n"]
    assert strict["additionalProperties"] is False
    assert strict["properties"]["n"] == {"anyOf": [{"type": "integer", "minimum": 1}, {"type": "null"}]}
    strict = sent("anthropic", server, tools=tools, strict=True)["tools"][0]["input_schema"]
    assert strict["required"] == ["mode"]
    assert strict["properties"]["n"] == {"type": "integer", "description": "(minimum: 1)"}
    declared = sent("gemini", server, tools=tools)["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"]
    for adapted in (declared, sent("ollama", server, tools=tools)["tools"][0]["function"]["parameters"]):
        assert adapted["properties"]["mode"]["enum"] == ["fast"] and "$ref" not in str(adapted)


def test_a_schema_with_no_strict_form_keeps_its_meaning(server):
    schema = {
        "type": "object",
        "properties": {"labels": {"type": "object", "additionalProperties": {"type": "string"}}},
    }
    function = sent("chat", server, tools=[{"name": "tag", "parameters": schema}], strict=True)["tools"][0]["function"]
    assert function["strict"] is False
    assert function["parameters"] == schema


def test_tuples_and_dates_reach_providers_in_a_form_that_they_keep(server):
    def plan(pair: tuple[int, str], day: datetime.date): ...

    for protocol in ("chat", "ollama"):
        server.add(turn(protocol, "ok"))
        model_for(protocol, server).bind_tools([plan]).invoke("Go")
    chat, ollama = (each.json["tools"][0]["function"]["parameters"]["properties"] for each in server.requests)
    assert chat["pair"]["items"] == {}
    assert ollama["day"]["description"] == "(format: date)"


def test_a_filtered_choice_needs_no_message_and_a_wrong_path_is_named(server):
    server.add(Reply({"choices": [{"finish_reason": "content_filter"}]}), Reply("Not Found", 404))
    assert server.model().invoke("Go").response_metadata["finish_reason"] == "content_filter"
    with pytest.raises(ModelError, match="Check base_url"):
        server.model().invoke("Go")


def test_responses_stores_nothing_unless_told_to(server):
    body = sent("responses", server, fields={"max_tokens": 9, "reasoning_effort": "low"})
    assert body["store"] is False
    assert body["include"] == ["reasoning.encrypted_content"]
    assert body["max_output_tokens"] == 9
    assert body["reasoning"] == {"effort": "low"}
    assert sent("responses", server, fields={"store": True})["store"] is True


def test_anthropic_gets_a_system_field_alternating_roles_and_cache_marks(server):
    cached = {"type": "text", "text": "Rules", "cache_control": {"type": "ephemeral"}}
    called = AIMessage(tool_calls=[{"name": "weather", "args": {}, "id": "functions.weather:0"}])
    failed = ToolMessage("No", tool_call_id="functions.weather:0", status="error")
    body = sent("anthropic", server, [SystemMessage([cached]), "Hi", AIMessage(""), "Well?", called, failed, "And?"])
    assert body["system"] == [cached]
    assert [message["role"] for message in body["messages"]] == ["user", "assistant", "user"]
    (call,), (result, _) = (message["content"] for message in body["messages"][1:])
    assert call["id"].isalnum() and (result["tool_use_id"], result["is_error"]) == (call["id"], True)
    assert server.requests[0].headers.items() >= {"x-api-key": "test", "anthropic-version": "2023-06-01"}.items()


def test_a_signature_that_is_no_longer_good_is_left_out(server):
    stale = error(400, "messages.1.content.0: Invalid `signature` in `thinking` block")
    server.add(turn("anthropic", "Hello", thought="Hm"), stale, turn("anthropic", "ok"))
    model = model_for("anthropic", server)
    assert model.invoke(["Hi", model.invoke("Hi"), "Again"]).content == "ok"
    assert [b"SIGNED" in request.body for request in server.requests] == [False, True, False]


@pytest.mark.parametrize("reason", ["refusal", "schema_enforcement_failed"])
def test_calls_that_anthropic_flags_never_run(server, reason):
    call = {"type": "tool_use", "id": "a", "name": "weather", "input": {"city": "Oslo"}}
    server.add(Reply({"content": [call], "stop_reason": reason}))
    reply = model_for("anthropic", server).bind_tools([weather]).invoke("Hi")
    assert not reply.tool_calls and reason in reply.invalid_tool_calls[0]["error"]


def test_gemini_gets_results_in_call_order_and_a_stand_in_signature(server):
    called = AIMessage(tool_calls=[{"name": name, "args": {}, "id": name} for name in ("one", "two")])
    contents = sent("gemini", server, ["Hi", called, *reversed(results(called)), "And?"])["contents"]
    assert [part.get("thoughtSignature") for part in contents[1]["parts"]] == ["skip_thought_signature_validator", None]
    assert [part["functionResponse"]["name"] for part in contents[2]["parts"]] == ["one", "two"]
    assert server.requests[0].path == "/v1beta/models/gemini-3-flash:generateContent"


def test_geminis_blocks_and_malformed_calls(server):
    malformed = {"finishReason": "MALFORMED_FUNCTION_CALL", "finishMessage": "Malformed function call: weather(city=Os"}
    server.add(Reply({"promptFeedback": {"blockReason": "SAFETY"}}), Reply({"candidates": [malformed]}))
    model = model_for("gemini", server).bind_tools([weather])
    assert model.invoke("Hi").response_metadata["finish_reason"] == "content_filter"
    assert [call["name"] for call in model.invoke("Hi").invalid_tool_calls] == ["weather"]


def test_ollama_never_truncates_and_grows_its_context(server):
    assert sent("ollama", server).items() >= {"truncate": False, "shift": False, "options": {}}.items()
    assert sent("ollama", server, "word " * 5000)["options"] == {"num_ctx": 16384}
    overflow = Reply({"error": "the prompt is longer than the context length currently available"}, 400)
    server.add(overflow, turn("ollama", "ok"), overflow)
    assert model_for("ollama", server).invoke("7" * 5000).content == "ok"
    with pytest.raises(ContextOverflowError, match="num_ctx"):
        model_for("ollama", server, num_ctx=512).invoke("word " * 5000)
    assert [request.json["options"].get("num_ctx") for request in server.requests[2:]] == [None, 16384, 512]


def test_the_habits_of_compatible_hosts(server):
    called = AIMessage(tool_calls=[{"name": "weather", "args": {}, "id": "toolu_0123456789"}])
    server.always = text("ok")
    for provider in ("mistral", "deepseek"):
        init_chat_model(f"{provider}:m", base_url=server.url).invoke(["Hi", called, *results(called)])
    mistral, deepseek = (request.json["messages"][1] for request in server.requests)
    assert len(mistral["tool_calls"][0]["id"]) == 9 and deepseek["reasoning_content"] == ""


def test_a_call_that_groq_rejects_is_the_models_mistake(server):
    failed = {
        "code": "tool_use_failed",
        "message": "No city",
        "failed_generation": '{"name": "weather", "arguments": {}}',
    }
    server.add(Reply({"error": failed}, 400))
    reply = server.model().bind_tools([weather]).invoke("Hi")
    assert [(call["name"], call["error"]) for call in reply.invalid_tool_calls] == [("weather", "No city")]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_stored_thought_of_none_is_sent_like_no_thought(protocol):
    with Server(always=turn(protocol, "Hi", thought="Hm.")) as server:
        model = model_for(protocol, server)
        reply = model.invoke("go")
        reply.additional_kwargs["reasoning_content"] = None
        model.invoke(["go", reply, "more"])
        del reply.additional_kwargs["reasoning_content"]
        model.invoke(["go", reply, "more"])
    assert server.requests[1].json == server.requests[2].json
