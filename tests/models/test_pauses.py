"""A reply that the provider pauses: Claude's `pause_turn` and compaction, and Gemini's continuation."""

import asyncio

import pytest
from support.claude import SEARCH, claude, found, says, searches, uses
from support.providers import ask, model_for
from support.server import Reply, Server, sse

from toolbind import EmptyReplyError, ScriptedModel, StructuredOutputError, capture, create_agent, tool

streamed_or_not = pytest.mark.parametrize("stream", [False, True])

PAUSED = claude(says("Searching. "), searches(), stop="pause_turn")
RESUMED = claude(found(), says("It rains."))
SUMMARY = {"type": "compaction", "content": "So far: rain.", "encrypted_content": "SEALED"}


@tool
def note(words: str = "") -> str:
    """Write something down."""
    return "Noted."


async def summed(stream):
    first, *rest = [chunk async for chunk in stream]
    return first + rest


def tokens_of(agent):
    first, *rest = [chunk for chunk, _ in agent.stream("Weather?", stream_mode="messages")]
    return first + rest


WAYS = {
    "invoke": lambda model: model.bind_tools([SEARCH]).invoke("Weather?"),
    "ainvoke": lambda model: asyncio.run(model.bind_tools([SEARCH]).ainvoke("Weather?")),
    "stream": lambda model: ask(model.bind_tools([SEARCH]), "Weather?", stream=True),
    "astream": lambda model: asyncio.run(summed(model.bind_tools([SEARCH]).astream("Weather?"))),
    "agent": lambda model: create_agent(model, [SEARCH]).invoke("Weather?")["messages"][-1],
    "async agent": lambda model: asyncio.run(create_agent(model, [SEARCH]).ainvoke("Weather?"))["messages"][-1],
    "streamed agent": lambda model: tokens_of(create_agent(model, [SEARCH])),
}


def gemini(*parts, finish="STOP", **fields):
    candidate = {"content": {"parts": parts}, "finishReason": finish, **fields}
    body = {"candidates": [candidate], "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 5}}
    return lambda request: sse(body) if "alt=sse" in request.path else Reply(body)


def gemini_paused(*parts, token="T1"):
    return gemini(*parts, finish="CONTINUATION", continuationToken=token)


def blocks_sent(request):
    return request.json["messages"][1]["content"]


@pytest.mark.parametrize("way", WAYS)
def test_the_pieces_are_one_reply(way):
    with Server(PAUSED, RESUMED) as server:
        reply = WAYS[way](model_for("anthropic", server))
    assert reply.content == "Searching. It rains."
    assert reply.response_metadata["finish_reason"] == "stop"
    assert reply.response_metadata["continuations"] == 1
    assert reply.usage_metadata["total_tokens"] == 30


@streamed_or_not
def test_the_reply_so_far_goes_back_unchanged(stream):
    with Server(PAUSED, claude(found(), searches("srvtoolu_2"), stop="pause_turn"), claude(says("Rain."))) as server:
        ask(model_for("anthropic", server), "Weather?", stream)
    assert blocks_sent(server.requests[2]) == [says("Searching. "), searches(), found(), searches("srvtoolu_2")]


@streamed_or_not
def test_a_later_turn_has_all_blocks_in_their_order(stream):
    with Server(claude(says("One. "), stop="pause_turn"), PAUSED, RESUMED, claude(says("Yes."))) as server:
        model = model_for("anthropic", server)
        model.invoke(["Weather?", ask(model, "Weather?", stream), "Sure?"])
    expected = [says("One. "), says("Searching. "), searches(), found(), says("It rains.")]
    assert blocks_sent(server.requests[3]) == expected


def test_each_request_is_captured_with_its_own_usage():
    with Server(PAUSED, RESUMED) as server, capture() as exchanges:
        WAYS["invoke"](model_for("anthropic", server))
    assert [exchange.usage["total_tokens"] for exchange in exchanges] == [15, 15]


def test_a_call_after_a_pause_runs():
    with Server(PAUSED, claude(found(), uses("note"), stop="tool_use"), claude(says("Done."))) as server:
        messages = create_agent(model_for("anthropic", server), [note, SEARCH]).invoke("Weather?")["messages"]
    assert [message.content for message in messages] == ["Weather?", "Searching. ", "Noted.", "Done."]


@pytest.mark.parametrize("way", WAYS)
def test_at_the_limit_the_reply_says_that_it_is_paused(way, caplog):
    with Server(always=claude(searches(), found(), says("So far. "), stop="pause_turn")) as server:
        reply = WAYS[way](model_for("anthropic", server, max_continuations=2))
    assert reply.response_metadata["finish_reason"] == "paused"
    assert len(server.requests) == 3
    assert "max_continuations=2" in caplog.text


def test_a_pause_at_the_limit_is_no_empty_answer():
    with Server(claude(searches(), stop="pause_turn")) as server, pytest.raises(EmptyReplyError, match="max_contin"):
        WAYS["agent"](model_for("anthropic", server, max_continuations=0))


def test_a_paused_reply_is_no_structured_answer():
    with Server(claude(says("{}"), stop="pause_turn")) as server, pytest.raises(StructuredOutputError, match="paused"):
        model_for("anthropic", server, max_continuations=0).with_structured_output({"properties": {}}).invoke("Go")


def test_no_call_of_a_reply_that_stays_paused_may_run():
    with Server(claude(uses("note", words="a"), stop="pause_turn")) as server:
        reply = model_for("anthropic", server, max_continuations=0).bind_tools([note]).invoke("Go")
    assert "pause_turn" in reply.invalid_tool_calls[0]["error"]


def test_a_program_can_go_on_with_a_paused_reply():
    with Server(PAUSED, RESUMED, claude(says("Yes."))) as server:
        model = model_for("anthropic", server, max_continuations=0)
        history = ["Weather?", model.invoke("Weather?")]
        model.invoke([*history, model.invoke(history), "Sure?"])
    assert blocks_sent(server.requests[2]) == [says("Searching. "), searches(), found(), says("It rains.")]


def test_a_hosted_call_that_the_user_did_not_wait_for_is_left_out():
    with Server(PAUSED, claude(says("Fine."))) as server:
        model = model_for("anthropic", server, max_continuations=0)
        model.invoke(["Weather?", model.invoke("Weather?"), "Never mind."])
    assert blocks_sent(server.requests[1]) == [says("Searching. ")]


@pytest.mark.parametrize("limit", [-1, None, 1.5])
def test_the_limit_must_be_a_count(limit):
    with pytest.raises(ValueError, match="max_continuations"):
        ScriptedModel(max_continuations=limit)


@streamed_or_not
def test_a_summary_goes_back_when_compaction_pauses(stream):
    with Server(claude(SUMMARY, stop="compaction"), claude(says("Rain."))) as server:
        ask(model_for("anthropic", server), "Weather?", stream)
    assert blocks_sent(server.requests[1]) == [SUMMARY]


@streamed_or_not
def test_the_tokens_of_compaction_count_as_spent_but_not_as_context(stream):
    iterations = [
        {"type": "compaction", "input_tokens": 900, "output_tokens": 100},
        {"type": "message", "input_tokens": 10, "output_tokens": 5},
    ]
    with Server(claude(SUMMARY, says("Rain."), usage={"iterations": iterations})) as server:
        reply = ask(model_for("anthropic", server), "Weather?", stream)
    assert reply.usage_metadata["total_tokens"] == 1015
    assert reply.response_metadata["token_usage"]["total_tokens"] == 15


@streamed_or_not
def test_gemini_gets_the_first_request_again_with_the_latest_token(stream):
    pieces = [gemini_paused({"text": "One, "}), gemini_paused({"text": "two, "}, token="T2"), gemini({"text": "go."})]
    with Server(*pieces) as server:
        reply = ask(model_for("gemini", server), "Count", stream)
    first, *later = [request.json for request in server.requests]
    assert later == [{**first, "continuationToken": "T1"}, {**first, "continuationToken": "T2"}]
    assert reply.content == "One, two, go."


def test_a_used_token_is_not_sent_again():
    with Server(gemini_paused({"text": "One, "}), always=gemini({"text": "two."})) as server:
        model = model_for("gemini", server)
        model.invoke(["Count", model.invoke("Count")])
    assert "continuationToken" not in server.requests[2].json


def test_a_continuation_with_no_token_is_a_cut():
    with Server(gemini({"text": "One, "}, finish="CONTINUATION")) as server:
        assert model_for("gemini", server).invoke("Count").response_metadata["finish_reason"] == "length"


def noting(words):
    return {"functionCall": {"name": "note", "args": {"words": words}}}


def test_the_streamed_calls_of_two_pieces_stay_apart():
    with Server(gemini_paused(noting("a")), gemini(noting("b"))) as server:
        reply = ask(model_for("gemini", server).bind_tools([note]), "Go", stream=True)
    assert [call["args"]["words"] for call in reply.tool_calls] == ["a", "b"]
    assert [chunk["index"] for chunk in reply.tool_call_chunks] == [0, 1]


def test_a_bad_last_piece_stops_the_calls_of_an_earlier_one():
    with Server(gemini_paused(noting("a")), gemini(finish="SAFETY")) as server:
        reply = model_for("gemini", server).bind_tools([note]).invoke("Go")
    assert "SAFETY" in reply.invalid_tool_calls[0]["error"]


@streamed_or_not
def test_thoughts_are_joined(stream):
    with Server(gemini_paused({"text": "Hm, ", "thought": True}), gemini({"text": "so.", "thought": True})) as server:
        assert ask(model_for("gemini", server), "Go", stream).additional_kwargs["reasoning_content"] == "Hm, so."


@pytest.mark.parametrize("stop", ["end_turn", "refusal", "max_tokens", "pause_turn"])
def test_the_promise_to_search_is_no_answer(stop):
    with Server(PAUSED, claude(found(), stop=stop)) as server, pytest.raises(EmptyReplyError):
        WAYS["agent"](model_for("anthropic", server, max_continuations=1, max_empty_retries=0))


def test_a_structured_answer_is_the_text_after_the_search():
    schema = {"title": "Weather", "type": "object", "properties": {"rain": {"type": "boolean"}}}
    with Server(PAUSED, claude(found(), says('{"rain": true}'))) as server:
        state = create_agent(model_for("anthropic", server), [SEARCH], response_format=schema).invoke("Weather?")
    assert state["structured_response"] == {"rain": True}


def test_a_hosted_tool_is_forced_only_before_the_pause():
    with Server(PAUSED, RESUMED) as server:
        model_for("anthropic", server).bind_tools([SEARCH], tool_choice="web_search").invoke("Weather?")
    assert ["tool_choice" in request.json for request in server.requests] == [True, False]
