"""Real provider traffic from ../shared/recordings, replayed."""

import json
import random
import re

import httpx2
import pytest
from support.server import Reply, Server

from toolbind import (
    AuthenticationError,
    ChatAnthropic,
    ChatGoogleGenerativeAI,
    ChatOllama,
    ChatOpenAI,
    ContextOverflowError,
    ModelError,
    ModelNotFoundError,
    RateLimitError,
    ToolMessage,
    ToolsUnsupportedError,
)

MODELS = {
    "openai_chat": ChatOpenAI,
    "openai_responses": lambda **fields: ChatOpenAI(use_responses_api=True, **fields),
    "anthropic": ChatAnthropic,
    "gemini": ChatGoogleGenerativeAI,
    "ollama_native": ChatOllama,
}
# Written apart from the product's own patterns: what each recorded error is, by its status and words
ERRORS = [
    (AuthenticationError, ("401 ", "API key not valid", "Incorrect API key")),
    (RateLimitError, ("429 ",)),
    (ContextOverflowError, ("too long", "maximum context", "exceeds the")),
    (ModelNotFoundError, ("404 ", "Invalid model", "does not exist")),
    (ToolsUnsupportedError, ("--jinja",)),
]
CARRIED = {"signature", "thoughtSignature", "thought_signature", "encrypted_content", "data", "phase", "thinking"}
CARRIED |= {"reasoning", "reasoning_content", "id", "call_id", "tool_call_id", "tool_use_id"}


@pytest.fixture(scope="module")
def conversations(shared):
    files = sorted((shared / "recordings").glob("*.jsonl"))
    return [json.loads(line) for file in files for line in file.read_text(encoding="utf-8").splitlines()]


def model_for(conversation, exchange, **fields):
    fields["max_empty_retries"] = None  # Each exchange is decoded as it is, also an empty one
    model = MODELS[conversation["protocol"]](model="m", api_key="key", max_retries=0, tool_mode="native", **fields)
    names = {call["name"] for call in exchange["expect"]["tool_calls"]} or {"get_something_by_name"}
    schema = {"type": "object", "additionalProperties": True}
    return model.bind_tools([{"name": name, "parameters": schema} for name in names])


def reply_for(exchange):
    response = exchange["response"]
    return Reply(response["body"], response["status"], {"content-type": response["content_type"]})


def ask(model, exchange, messages="Hello"):
    if not exchange["response"]["stream"]:
        return model.invoke(messages)
    first, *rest = model.stream(messages)
    return first + rest


def check(conversation, exchange, model):
    expect = exchange["expect"]
    if failure := expect.get("error"):
        if "did not match schema" in failure["message"]:  # Groq's verdict on a call is a mistake of the model's
            reply = ask(model, exchange)
            assert not reply.tool_calls and "did not match schema" in reply.invalid_tool_calls[0]["error"]
            return
        with pytest.raises(ModelError) as raised:
            ask(model, exchange)
        words = f"{failure['status']} {failure['message']}"
        assert raised.type is next((kind for kind, marks in ERRORS if any(m in words for m in marks)), ModelError)
        assert failure["in_stream"] or raised.value.status == failure["status"]
        return
    reply = ask(model, exchange)
    assert reply.content == expect["text"]
    assert reply.response_metadata["provider_finish_reason"] == (expect["finish"] or None)
    assert reply.additional_kwargs.get("refusal") == (expect.get("refusal") or None)
    check_calls(reply, expect)
    check_usage(reply.usage_metadata, expect, conversation["protocol"])


def check_calls(reply, expect):
    wanted = [call for call in expect["tool_calls"] if call["args"] is not None]
    if reply.response_metadata["finish_reason"] == "length":  # The last call may only look whole
        wanted = [call for call in wanted if call is not expect["tool_calls"][-1]]
    assert [(c["name"], c["args"]) for c in reply.tool_calls] == [(c["name"], c["args"]) for c in wanted]
    assert all(got["id"] == (call["id"] or got["id"]) for got, call in zip(reply.tool_calls, wanted, strict=True))
    assert len(reply.invalid_tool_calls) == len(expect["tool_calls"]) - len(wanted)


def check_usage(usage, expect, protocol):
    if expect["input_tokens"] is not None:
        cached = sum(usage.get("input_token_details", {}).values()) if protocol == "anthropic" else 0
        assert usage["input_tokens"] == expect["input_tokens"] + cached
    if expect["output_tokens"] is not None:
        thought = usage.get("output_token_details", {}).get("reasoning", 0) if protocol == "gemini" else 0
        assert usage["output_tokens"] == expect["output_tokens"] + thought


def each_exchange(conversations):
    pairs = [(conversation, exchange) for conversation in conversations for exchange in conversation["exchanges"]]
    assert len(pairs) == 395
    return pairs


def failures_of(pairs, attempt):
    failures = []
    for conversation, exchange in pairs:
        try:
            attempt(conversation, exchange)
        except (Exception, pytest.fail.Exception) as error:
            failures.append(f"{conversation['id']}: {error!r:.400}")
    return "\n".join(failures)


def test_every_exchange_decodes(conversations):
    with Server() as server:

        def attempt(conversation, exchange):
            server.always = reply_for(exchange)
            check(conversation, exchange, model_for(conversation, exchange, base_url=server.url))

        assert failures_of(each_exchange(conversations), attempt) == ""


@pytest.mark.parametrize("longest", [12, 700])
def test_where_the_bytes_are_split_changes_nothing(conversations, longest):
    dice = random.Random(longest)

    def attempt(conversation, exchange):
        recorded = exchange["response"]
        body, pieces = recorded["body"].encode(), []
        at = 0
        while at < len(body):
            pieces.append(body[at : (at := at + dice.randint(1, longest))])
        response = httpx2.Response(
            recorded["status"], headers={"content-type": recorded["content_type"]}, content=iter(pieces)
        )
        client = httpx2.Client(transport=httpx2.MockTransport(lambda request: response))
        check(
            conversation, exchange, model_for(conversation, exchange, base_url="http://127.0.0.1", http_client=client)
        )

    assert failures_of(each_exchange(conversations), attempt) == ""


def strings_in(value, keys=None, key=None):
    if isinstance(value, dict):
        return {text for name, item in value.items() for text in strings_in(item, keys, name)}
    if isinstance(value, list):
        return {text for item in value for text in strings_in(item, keys, key)}
    return {value} if isinstance(value, str) and value and (keys is None or key in keys) else set()


def joined_fields(body):
    """For each key in a response, all its strings in a row, which puts a stream's pieces together."""
    fields = {}
    for key, text in re.findall(r'"(\w+)": ?("(?:[^"\\]|\\.)*")', body):
        fields.setdefault(key, []).append(json.loads(text))
    return "\0".join("".join(texts) for texts in fields.values())


def test_the_next_request_carries_back_what_the_real_one_did(conversations):
    loops = [
        (conversation, (exchange, following))
        for conversation in conversations
        for exchange, following in zip(conversation["exchanges"], conversation["exchanges"][1:], strict=False)
        if "tool_loop" in conversation["features"] and exchange["expect"]["tool_calls"]
    ]
    compared = []

    def attempt(conversation, pair):
        exchange, following = pair
        server.always = reply_for(exchange)
        model = model_for(conversation, exchange, base_url=server.url)
        reply = ask(model, exchange)
        results = [ToolMessage("ok", tool_call_id=call["id"]) for call in reply.tool_calls]
        ask(model, exchange, ["Hello", reply, *results])
        added = strings_in(following["request"]["body"], CARRIED) - strings_in(exchange["request"]["body"])
        # What the recording library made up itself did not come from the provider
        came = joined_fields(exchange["response"]["body"])
        wanted = {text for text in added if text in came}
        compared.extend(wanted)
        assert wanted - strings_in(server.requests[-1].json) == set()

    with Server() as server:
        assert failures_of(loops, attempt) == ""
    assert len(loops) > 90 and len(compared) > 150
