"""A reply with neither an answer nor a call."""

import asyncio

import pytest
from support.providers import PIXEL, PROTOCOLS, ask, model_for, turn
from support.replies import Replay
from support.server import Reply, Server, calls, text

from toolbind import (
    AIMessage,
    EmptyReplyError,
    GenericFakeChatModel,
    ScriptedModel,
    StructuredOutputError,
    capture,
    create_agent,
    create_react_agent,
    tool,
)

CALL = '<tool_call>{"name": "send", "arguments": {}}</tool_call>'
SCHEMA = {"title": "Answer", "type": "object", "properties": {"n": {"type": "integer"}}}


@tool
def send() -> str:
    """Send the report."""
    return "Sent."


def summed(chunks):
    total, *rest = chunks
    for chunk in rest:
        total += chunk
    return total


async def collected(stream):
    return [item async for item in stream]


def last(state):
    return state["messages"][-1]


WAYS = {
    "invoke": lambda model: model.bind_tools([send]).invoke("go"),
    "ainvoke": lambda model: asyncio.run(model.bind_tools([send]).ainvoke("go")),
    "stream": lambda model: summed(model.bind_tools([send]).stream("go")),
    "astream": lambda model: summed(asyncio.run(collected(model.bind_tools([send]).astream("go")))),
    "agent": lambda model: last(create_agent(model, [send]).invoke("go")),
    "agent with no tools": lambda model: last(create_agent(model).invoke("go")),
    "async agent with no tools": lambda model: last(asyncio.run(create_agent(model).ainvoke("go"))),
    "streamed agent": lambda model: summed(
        chunk for chunk, _ in create_agent(model).stream("go", stream_mode="messages")
    ),
    "react agent": lambda model: last(create_react_agent(model, [send]).invoke("go")),
    "react agent with no tools": lambda model: last(create_react_agent(model, []).invoke("go")),
}
every_way = pytest.mark.parametrize("way", WAYS)


@every_way
@pytest.mark.parametrize("empty", [text(""), text("\n\n"), text("<think>Hm so</think>"), text("", reasoning="Hm")])
def test_the_model_is_asked_again(way, empty):
    with Server(empty, empty, text("Hello there")) as server:
        assert WAYS[way](server.model()).content == "Hello there"


@every_way
def test_asking_again_ends_with_an_error(way):
    with Server(always=text("")) as server, pytest.raises(EmptyReplyError, match="in 3 attempts"):
        WAYS[way](server.model())
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (text("", "length", reasoning_content="Hm"), "output tokens on reasoning"),
        (text("<think>Hm", "length"), "output tokens on reasoning"),
        (text("", "length"), "Raise max_tokens"),
        (text("", reasoning_content=f"I will send it.\n{CALL}"), "call inside its reasoning"),
        (text(f"<think>I will send it.\n{CALL}</think>"), "call inside its reasoning"),
        (text(f"I will send it.\n{CALL}\n</think>\n"), "call inside its reasoning"),
        (text("", reasoning_content="Hm"), "stopped after its reasoning"),
        (text("", "network_error"), "network_error"),
        (text("[TOOL_CALLS][]"), "was empty"),
    ],
)
def test_the_error_names_the_cause(reply, cause):
    with Server(always=reply) as server, pytest.raises(EmptyReplyError, match=cause):
        WAYS["agent"](server.model())


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("stream", [False, True])
def test_the_reply_is_the_last_attempts_with_the_usage_of_all(protocol, stream):
    with Server(turn(protocol, thought="First."), turn(protocol, "Hello", thought="Second.")) as server:
        reply = ask(model_for(protocol, server).bind_tools([send]), "go", stream)
    assert reply.additional_kwargs["reasoning_content"] == "Second."
    assert reply.usage_metadata["total_tokens"] == 30
    assert reply.response_metadata["empty_replies"] == 1


def test_the_error_has_the_usage_of_all_attempts():
    with Server(always=turn("chat")) as server, pytest.raises(EmptyReplyError) as raised:
        WAYS["invoke"](server.model())
    assert raised.value.reply.usage_metadata["total_tokens"] == 45


def test_each_attempt_is_captured_and_only_the_third_has_a_reminder():
    with Server(text(""), text(""), text("Hello")) as server, capture() as exchanges:
        WAYS["invoke"](server.model())
    roles = [[message["role"] for message in exchange.request["messages"]] for exchange in exchanges]
    assert roles == [["user"], ["user"], ["user", "assistant", "user"]]


def test_the_history_keeps_neither_the_empty_replies_nor_the_reminder():
    with Server(text(""), text(""), calls(("send", {})), text("Done")) as server:
        messages = create_agent(server.model(), [send]).invoke("go")["messages"]
    assert [message.content for message in messages] == ["go", "", "Sent.", "Done"]


@pytest.mark.parametrize("mode", ["prompted", "react"])
def test_the_other_tool_modes_ask_again(mode):
    with Server(text(""), text(""), text("Hello")) as server:
        assert WAYS["stream"](server.model(tool_mode=mode)).content == "Hello"


@pytest.mark.parametrize("stream", [False, True])
def test_a_model_with_nothing_to_add_to_a_result_ends_the_run_with_that_result(stream):
    with Server(calls(("send", {})), always=text("")) as server:
        answer = WAYS["agent"](server.model(streaming=stream))
    assert answer.content == "Stopped because the model had nothing to add. The last result was: Sent."


def test_the_token_limit_is_an_error_after_a_result_too():
    with Server(calls(("send", {})), always=text("", "length")) as server, pytest.raises(EmptyReplyError):
        WAYS["agent"](server.model())


def test_a_model_that_went_in_circles_and_falls_silent_is_said_to_have_gone_in_circles():
    with Server(*[calls(("send", {}))] * 4, text("")) as server:
        assert "the same tool calls" in WAYS["agent"](server.model()).content


def chat_reply(**message):
    return Reply({"choices": [{"message": {"content": None, **message}, "finish_reason": "stop"}]})


IMAGE = {"inlineData": {"mimeType": "image/png", "data": PIXEL}}


@pytest.mark.parametrize(
    ("protocol", "reply"),
    [
        ("chat", chat_reply(images=[{"type": "image_url", "image_url": {"url": PIXEL}}])),
        ("chat", chat_reply(audio={"id": "a", "data": PIXEL})),
        ("chat", text("<think>What a tag means.</think>")),  # From GPT, text is only ever text
        ("ollama", turn("ollama", "<analysis>All is well.</analysis>")),
        ("ollama", turn("ollama", "The tag is </think>")),
        ("gemini", Reply({"candidates": [{"content": {"parts": [IMAGE]}, "finishReason": "STOP"}]})),
        ("responses", Reply({"status": "completed", "output": [{"type": "image_generation_call", "result": PIXEL}]})),
        ("anthropic", Reply({"content": [], "stop_reason": "stop_sequence"})),
    ],
)
def test_other_output_is_not_asked_for_again(protocol, reply):
    with Server(always=reply) as server:
        WAYS["agent"](model_for(protocol, server))
    assert len(server.requests) == 1


def test_a_prefill_may_need_nothing_more():
    with Server(text("")) as server:
        assert server.model().bind_tools([send]).invoke(["go", AIMessage("Yes.")]).content == ""


def test_a_plain_invoke_gets_the_reply_as_it_is():
    with Server(text("", "length")) as server:
        assert server.model().invoke("go").content == ""


def test_the_check_can_be_turned_off():
    with Server(text("")) as server:
        assert WAYS["agent"](server.model(max_empty_retries=None)).content == ""


def test_with_no_retries_the_error_comes_at_once():
    with Server(text("")) as server, pytest.raises(EmptyReplyError, match=r"in 1 attempt\."):
        WAYS["agent"](server.model(max_empty_retries=0))


def test_a_negative_number_of_retries_is_refused():
    with pytest.raises(ValueError, match="max_empty_retries"):
        ScriptedModel(max_empty_retries=-1)


@pytest.mark.parametrize("make", [ScriptedModel, lambda replies: GenericFakeChatModel(messages=replies)])
def test_a_scripts_empty_reply_stands(make):
    assert WAYS["agent"](make([""])).content == ""


def test_a_script_can_play_a_model_that_only_reasons():
    assert WAYS["agent"](ScriptedModel(["<think>Hm</think>", "Hello"])).content == "Hello"


def test_a_users_own_model_does_not_end_an_agent_silently():
    with pytest.raises(EmptyReplyError):
        WAYS["agent"](Replay())


def test_structured_output_keeps_its_own_error():
    with Server(always=text("", "length")) as server:
        output = server.model().with_structured_output(SCHEMA, include_raw=True).invoke("go")
    assert "max_tokens" in str(output["parsing_error"])


def test_an_agents_response_format_keeps_its_own_error():
    with Server(always=text("", "length")) as server, pytest.raises(StructuredOutputError, match="max_tokens"):
        create_agent(server.model(), response_format=SCHEMA).invoke("go")


def test_a_result_does_not_stand_in_for_a_structured_response():
    with Server(calls(("send", {})), always=text("")) as server, pytest.raises(StructuredOutputError, match="empty"):
        create_agent(server.model(), [send], response_format=SCHEMA).invoke("go")


@pytest.mark.parametrize("written", ["Thought: Hm.", "Thought: Hm.\nObservation: 5\nFinal Answer: 5"])
def test_a_react_thought_is_no_answer(written):
    with Server(always=text(written)) as server, pytest.raises(EmptyReplyError, match="only a Thought"):
        WAYS["agent"](server.model(tool_mode="react"))
