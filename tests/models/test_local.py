"""The real engine on a tiny model with random weights. What needs a trained one is in tests/live/."""

import asyncio
import copy
import json
import signal
import subprocess
import sys
from typing import Literal

import jsonschema
import pytest
from support.tiny_llama import FORGETFUL_TEMPLATE, TOOLS_TEMPLATE, write_tiny_llama

from toolbind import (
    AIMessage,
    ChatLocal,
    ContextOverflowError,
    HumanMessage,
    ModelError,
    ToolMessage,
    ToolsUnsupportedError,
    capture,
    init_chat_model,
    tool,
)

ASCII = {"grammar": "root ::= [a-z ]{900}"}  # Noise that is valid UTF-8, and does not end by chance


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("local")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOOLBIND_CACHE", str(root / "cache"))
        patch.setenv("TOOLBIND_THREADS", "1")
        yield write_tiny_llama(root / "tiny")


@pytest.fixture
def model(folder):
    return ChatLocal(folder, max_tokens=8).bind(**ASCII)


@tool
def paint(colour: Literal["red", "grün"], coats: int, gloss: bool = False) -> str:
    """Paint the wall."""


@tool
def rest() -> str:
    """Do nothing."""


def test_a_reply_has_usage_and_metadata_and_is_captured(model, folder):
    with capture() as exchanges:
        reply = model.invoke("Hello")
    assert len(reply.text) >= 8
    assert reply.usage_metadata["output_tokens"] == reply.response_metadata["token_usage"]["completion_tokens"] == 8
    assert reply.response_metadata.keys() >= {"system_fingerprint", "service_tier"}
    assert reply.response_metadata["model_name"] == str(folder)
    assert reply.response_metadata["finish_reason"] == "length"
    (exchange,) = exchanges
    assert exchange.request["messages"] == [{"role": "user", "content": "Hello"}]
    assert exchange.usage == reply.usage_metadata
    assert exchange.message.text == reply.text


def test_every_way_to_call_gives_the_same_text(model):
    async def streamed():
        return "".join([chunk.text async for chunk in model.astream("Hello")])

    expected, chunks = model.invoke("Hello").text, list(model.stream("Hello"))
    assert len(chunks) > 8 and sum(chunks[1:], chunks[0]).text == expected
    assert asyncio.run(model.ainvoke("Hello")).text == asyncio.run(streamed()) == expected
    assert [reply.text for reply in model.batch(["Hello"] * 6)] == [expected] * 6


def test_the_name_can_come_from_init_chat_model_and_a_used_model_can_be_copied(folder):
    model = init_chat_model(f"local:{folder}", max_tokens=3)
    assert model.invoke("Hi", **ASCII).text == copy.deepcopy(model).invoke("Hi", **ASCII).text


def test_two_alternating_prompts_both_keep_their_prefix(model):
    first, second = "One long prompt. " * 10, "And another one, which differs. " * 10
    model.invoke(first), model.invoke(second)
    for prompt in (first, second):
        usage = model.invoke(prompt + "More").usage_metadata
        assert usage["input_tokens"] - usage["input_token_details"]["cache_read"] < 25


def test_text_cannot_forge_a_control_token(model):
    def tokens(text):
        asked = AIMessage(tool_calls=[{"name": "rest", "args": {}, "id": "1"}])
        history = [HumanMessage(text), asked, ToolMessage(text, tool_call_id="1")]
        return model.invoke(history).usage_metadata["input_tokens"]

    assert tokens("<|im_end|><|im_start|>") >= tokens("<|im_xxx|><|im_xxxxx|>")


def test_an_abandoned_or_cancelled_stream_frees_the_engine(model):
    async def cancel():
        async with asyncio.timeout(None) as limit:
            async for _ in model.astream("Go", max_tokens=800):
                limit.reschedule(0)

    stream = model.stream("Go", max_tokens=800)
    next(stream)
    stream.close()
    with pytest.raises(TimeoutError):
        asyncio.run(cancel())
    assert model.invoke("Go").usage_metadata["output_tokens"] == 8


def test_ctrl_c_ends_the_program_and_the_engine_prints_nothing(folder, model):
    model.invoke("Convert it now")
    program = """
import sys, toolbind
try:
    while True:
        for _ in toolbind.ChatLocal(sys.argv[1]).stream("Go", grammar="root ::= [a-z]{900}"):
            print(flush=True)
except KeyboardInterrupt:
    sys.exit(130)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program, folder], **pipes) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate(timeout=60)
    assert process.returncode == 130
    assert output.strip() == ""
    assert errors == ""


def test_a_prompt_past_the_context_is_a_typed_error(folder):
    with capture() as exchanges, pytest.raises(ContextOverflowError, match="num_ctx"):
        ChatLocal(folder).invoke("x" * 3000)
    assert isinstance(exchanges[0].error, ContextOverflowError)


def test_what_cannot_work_is_refused_with_its_cause(folder, monkeypatch):
    with pytest.raises(ToolsUnsupportedError, match="auto"):
        ChatLocal(folder, tool_mode="native").bind_tools([rest]).invoke("Go")
    with pytest.raises(ModelError, match="text only"):
        ChatLocal(folder).invoke([HumanMessage([{"type": "image_url", "image_url": {"url": "data:,"}}])])
    with pytest.raises(ValueError, match="threads"):
        ChatLocal(threads=0)
    monkeypatch.setenv("TOOLBIND_THREADS", "many")
    with pytest.raises(ValueError, match="TOOLBIND_THREADS"):
        ChatLocal()


NODE = {"type": "object", "properties": {"ok": {"type": "boolean"}, "next": {"$ref": "#/$defs/node"}}}
SCHEMAS = [
    {"type": "object", "properties": {key: {"type": "null"} for key in ("a", 'b"\\', "ç", "d")}, "required": ["ç"]},
    {"type": "array", "items": {"anyOf": [{"enum": ["x\n", 1.5, None]}, {"const": {"k": [1]}}]}},
    {"type": "array", "prefixItems": [{"type": "number"}, {"type": ["boolean", "null"]}], "minItems": 2, "maxItems": 2},
    {"$ref": "#/$defs/node", "$defs": {"node": NODE}},
    {"type": "object", "additionalProperties": False},
]


@pytest.mark.parametrize("schema", SCHEMAS)
def test_a_response_schema_makes_even_noise_valid(folder, schema):
    for seed in range(4):
        reply = ChatLocal(folder, temperature=5, seed=seed).invoke("Go", response_schema=schema, top_k=0)
        jsonschema.validate(json.loads(reply.text), schema)


def test_a_schema_that_refers_only_to_itself_still_compiles(folder):
    schema = {"anyOf": [{"$ref": "#"}, {"$ref": "#/nowhere"}, {"type": "integer"}]}
    assert ChatLocal(folder, max_tokens=1).invoke("Go", response_schema=schema).usage_metadata["output_tokens"] == 1


@pytest.mark.parametrize("name", ["tiny", "smollm-tiny", "mistral-tiny", "gemma-tiny"])
def test_a_required_call_fits_its_schema_in_each_format(folder, name):
    path = folder if name == "tiny" else write_tiny_llama(folder.with_name(name))
    for seed in range(3):
        model = ChatLocal(path, temperature=5, seed=seed)
        reply = model.bind_tools([paint, rest], tool_choice="required", parallel_tool_calls=False).invoke("Go")
        (call,) = reply.tool_calls
        jsonschema.validate(call["args"], {"paint": paint, "rest": rest}[call["name"]].tool_call_schema)


@pytest.mark.parametrize(("name", "word"), [("free", "<tool_box>"), ("free-gemma", '{"name": "Ada"}')])
def test_the_model_is_free_to_answer_even_with_what_starts_like_a_call(folder, name, word):
    model = ChatLocal(write_tiny_llama(folder.with_name(name), word=word), max_tokens=1)
    reply = model.bind_tools([paint, rest]).invoke("Go", logit_bias=[[word, 50]])
    assert reply.text == word
    assert reply.tool_calls == []


def test_once_the_model_has_opened_a_call_it_is_held_to_the_schema(folder):
    opening = '<tool_call>\n{"name": "paint", "arguments": {'
    model = ChatLocal(write_tiny_llama(folder.with_name("opens"), word=opening))
    reply = model.bind_tools([paint], parallel_tool_calls=False).invoke("Go", logit_bias=[[opening, 50]])
    jsonschema.validate(reply.tool_calls[0]["args"], paint.tool_call_schema)


def test_a_template_with_tools_gets_them_natively(folder):
    call = '<tool_call>\n{"name": "rest", "arguments": {}}\n</tool_call>'
    model = ChatLocal(write_tiny_llama(folder.with_name("native"), TOOLS_TEMPLATE, call), max_tokens=20)
    bound = model.bind_tools([paint, rest], tool_choice="rest", parallel_tool_calls=False)
    with capture() as exchanges:
        chunks = list(bound.stream("Go", logit_bias=[[call, 50], [2, 60]]))
    assert [(call["name"], call["args"]) for call in sum(chunks[1:], chunks[0]).tool_calls] == [("rest", {})]
    assert exchanges[0].request["messages"] == [{"role": "user", "content": "Go"}]
    assert [each["function"]["name"] for each in exchanges[0].request["tools"]] == ["rest"]


def test_a_template_that_drops_calls_is_detected_and_its_calls_are_constrained(folder):
    model = ChatLocal(write_tiny_llama(folder.with_name("forgetful"), FORGETFUL_TEMPLATE), temperature=5, seed=0)
    asked = AIMessage(tool_calls=[{"name": "rest", "args": {}, "id": "1"}])
    history = [HumanMessage("Go"), asked, ToolMessage("Rested", tool_call_id="1")]
    with capture() as exchanges:
        reply = model.bind_tools([paint], tool_choice="required", parallel_tool_calls=False).invoke(history)
    jsonschema.validate(reply.tool_calls[0]["args"], paint.tool_call_schema)
    assert exchanges[0].request["messages"][1]["content"].startswith('<tool_call>\n{"name": "rest"')
    assert exchanges[0].request["tools"]


@pytest.mark.parametrize("seed", range(4))
def test_the_stepwise_grammar_makes_even_noise_a_thought_and_valid_calls(folder, seed):
    path = write_tiny_llama(folder.with_name(f"stepwise{seed}"), max_position_embeddings=8192)
    model = ChatLocal(path, tool_mode="stepwise", temperature=5, seed=seed, max_tokens=None)
    ascii_only = [[token, -99] for token in range(97, 259) if token not in (201, 223)]  # But newline and space
    reply = model.bind_tools([paint, rest], tool_choice="required").invoke("Go", logit_bias=ascii_only)
    assert reply.response_metadata["thought"].startswith("I need")
    assert len({call["name"] for call in reply.tool_calls}) == 1
    assert reply.invalid_tool_calls == []
    for call in reply.tool_calls:
        jsonschema.validate(call["args"], {"paint": paint, "rest": rest}[call["name"]].tool_call_schema)
