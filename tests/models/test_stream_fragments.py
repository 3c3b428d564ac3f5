"""Chat Completions streams that are framed, numbered or repeated oddly."""

import json
from itertools import pairwise

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.providers import ask
from support.server import DONE, delta

from toolbind import ChatOpenAI, ModelConnectionError, ModelError

TOOLS = [{"name": name, "parameters": {"type": "object", "additionalProperties": True}} for name in ("get_a", "get_b")]


def read(*pieces):
    response = httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=iter(pieces))
    client = httpx2.Client(transport=httpx2.MockTransport(lambda request: response), trust_env=False)
    model = ChatOpenAI("m", base_url="http://127.0.0.1", http_client=client, max_retries=0)
    return ask(model.bind_tools(TOOLS), "Go", stream=True)


def framed(*events):
    return "".join(
        f"data: {json.dumps(e, ensure_ascii=False)}\n\n" if isinstance(e, dict) else e for e in events
    ).encode()


def fragment(arguments, name=None, index=0, id=None):
    return delta(tool_calls=[{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}])


def calls_in(*fragments):
    return [(call["name"], call["args"]) for call in read(framed(*fragments, delta("tool_calls"), DONE)).tool_calls]


ONE = [("get_a", {"x": 1})]
TWO = [*ONE, ("get_a", {"x": 2})]
ODDITIES = {
    "interleaved": ([('{"x"', "get_a", 0, "a"), ('{"x"', "get_a", 1, "b"), (":1}", None, 0), (":2}", None, 1)], TWO),
    "interleaved by id": (
        [("{", "get_a", 0, "a"), ("{", "get_a", 0, "b"), ('"x":1}', None, 0, "a"), ('"x":2}', None, 0, "b")],
        TWO,
    ),
    "one index, no ids": ([('{"x":1}', "get_a"), ("", "get_a"), ('{"x":2}',)], TWO),
    "one index, two names": ([('{"x":1}', "get_a"), ("{}", "get_b")], [*ONE, ("get_b", {})]),
    "no arguments, then another": ([("", "get_b", None), ('{"x":1}', "get_a", None)], [("get_b", {}), *ONE]),
    "one id, two indices": ([('{"x":1}', "get_a", 0, "a"), ('{"x":2}', "get_a", 1, "a")], TWO),
    "one call under two indices": ([('{"x":1}', "get_a", 0, "a"), ('{"x":1}', "get_a", 1, "a")], ONE),
    "announced, then sent": ([("", "get_a", 0, "a"), ('{"x":1}', "get_a", 1, "a")], ONE),
    "new id and the name each time": (
        [("", "get_a", 0, "a"), ('{"x"', "get_a", 0, "b"), (":1}", "get_a", 0, "c")],
        ONE,
    ),
    "arguments under a new id and index": ([("", "get_a", 0, "a"), ('{"x":1}', "", 1, "b")], ONE),
    "the same call twice, on purpose": ([('{"x":1}', "get_a", 0, "a"), ('{"x":1}', "get_a", 1, "b")], ONE * 2),
    "null at the end": ([('{"x":1}', "get_a", 0, "a"), ("null",)], ONE),
    "index only at first": ([('{"x"', "get_a", 3, "a"), (":1}", None, None)], ONE),
    "index counts fragments": ([("{", "get_a", 0, "a"), ('"x"', None, 1), (":1}", None, 2)], ONE),
    "new id each time": ([('{"x"', "get_a", 0, "a"), (":1}", None, 0, "b")], ONE),
    "name in pieces": ([("", "get_", 0, "a"), ("", "a"), ('{"x":1}',)], ONE),
    "name last": ([('{"x":1}', None, 0, "a"), ("", "get_a")], ONE),
    "growing snapshots": ([('{"x', "get_a", 0, "a"), ('{"x":',), ('{"x":1}',)], ONE),
    "placeholder": ([("{}", "get_a", 0, "a"), ('{"x":1}',)], ONE),
    "resent with its name": ([('{"x":1}', "get_a", 0, "a"), ('{"x": 1}', "get_a", 0, "a")], ONE),
    "an object": ([({"x": 1}, "get_a", 0, "a")], ONE),
    "a snapshot, or a cut nested value": ([('{"x":', "get_a", 0, "a"), ('{"x":1}',)], []),
    "sloppy and nested": ([("{'x': ", "get_a", 0, "a"), ("{'x': 1}}",)], [("get_a", {"x": {"x": 1}})]),
    "snapshots that gain a key": ([('{"x":1}', "get_a", 0, "a"), ('{"x":1,"y":2}', "get_a", 0, "a")], []),
    "announced under another id": ([("", "get_a", 0, "a"), ('{"x":1}', "get_a", 0, "b")], ONE),
    "two objects in one call": ([('{"x":1}', "get_a", 0, "a"), ('{"x":2}',)], []),
}


@pytest.mark.parametrize("kind", ODDITIES)
def test_odd_fragments(kind):
    fragments, expected = ODDITIES[kind]
    assert calls_in(*(fragment(*each) for each in fragments)) == expected


values = st.recursive(
    st.sampled_from([1, "{", "}", '{"a": 1}', "é"]), lambda inner: st.dictionaries(st.just("a"), inner)
)


@given(value=values, cuts=st.lists(st.integers(0, 40), max_size=6), repeats_name=st.booleans(), lost=st.integers(0, 3))
def test_whole_arguments_are_never_altered_and_a_prefix_never_runs(value, cuts, repeats_name, lost):
    text = json.dumps({"a": value})
    text = text[: len(text) - lost]
    edges = [0, *sorted(cuts), len(text) + 40]
    pieces = [text[start:end] for start, end in pairwise(edges)]
    fragments = [fragment(piece, "get_a" if repeats_name or not n else None) for n, piece in enumerate(pieces)]
    assert calls_in(*fragments) == ([] if lost else [("get_a", {"a": value})])


@given(cuts=st.lists(st.integers(0, 500), max_size=8), line_end=st.sampled_from([b"\n", b"\r\n"]))
def test_framing_does_not_depend_on_where_bytes_are_split(cuts, line_end):
    spread = (
        "".join(f"data: {line}\n" for line in json.dumps(delta(content=" 世界\u2028"), indent=1).split("\n")) + "\n"
    )
    tight = f"event: chunk\ndata:{json.dumps(delta('stop'))}"
    body = framed("\ufeff", delta(content="héllo"), ": ping\n\n", "data: ping\n\n", spread, tight).replace(
        b"\n", line_end
    )
    edges = [0, *sorted(cuts), len(body) + 500]
    assert read(*(body[start:end] for start, end in pairwise(edges))).content == "héllo 世界\u2028"


def test_a_damaged_event_is_not_skipped():
    start, lost, end = fragment('{"x": 1', "get_a"), 'data: {"choices": [{"del\n\n', fragment("0}")
    assert read(framed(start), framed(lost), framed(end, delta("tool_calls"), DONE)).tool_calls == []
    with pytest.raises(ModelConnectionError, match="damaged"):
        read(framed(delta(content="Hi"), lost, delta("stop")))


@pytest.mark.parametrize(
    "event",
    ['event: error\ndata: {"message": "boom"}\n\n', "event: error\ndata: boom\n\n", 'error: {"message": "boom"}\n\n'],
)
def test_an_error_event_of_any_shape_is_raised(event):
    with pytest.raises(ModelError, match="boom"):
        read(framed(fragment("", "get_a", id="a"), event, DONE))


def test_an_event_that_lost_its_start_is_not_skipped():
    with pytest.raises(ModelConnectionError, match="damaged"):
        calls_in(fragment('{"x":1', "get_a", id="a"), 'data: ts":",\\"y\\":2"}}]}}]}\n\n', fragment("}"))


def test_a_call_begun_after_the_finish_and_then_cut_never_runs():
    assert (
        read(framed(fragment("{}", "get_a", 0, "a"), delta("tool_calls"), fragment("", "get_b", 1, "b"))).tool_calls
        == []
    )


@pytest.mark.parametrize("finish", ["max_tokens", "MAX_TOKENS", "cancelled", "network_error"])
def test_other_words_for_a_cut(finish):
    assert read(framed(fragment("", "get_a", id="a"), delta(finish), DONE)).tool_calls == []


def test_calls_that_come_only_in_a_last_whole_message():
    message = {"tool_calls": [{"id": "a", "function": {"name": "get_a", "arguments": '{"x":1}'}}]}
    assert calls_in({"choices": [{"delta": {}, "message": message}]}) == ONE


def test_a_whole_reply_sent_as_one_event():
    assert read(framed({"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]})).content == "Hi"


def test_a_native_length_overrides_a_finish_that_claims_calls():
    end = delta("tool_calls")
    end["choices"][0]["native_finish_reason"] = "length"
    reply = read(framed(fragment("", "get_a"), end, DONE))
    assert reply.tool_calls == []
    assert reply.response_metadata["finish_reason"] == "length"
