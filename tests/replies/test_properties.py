"""What must hold for every reply."""

import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.replies import read_call, read_text, reading, runnable, stream_text

ANY = [{"name": "f", "parameters": {"type": "object", "additionalProperties": True}}]
FRAGMENTS = [
    *("<tool_call>", "</tool_call>", "<think>", "</think>", "<function=get_time>", "</function>", "<parameter=city>"),
    *("</parameter>", "[TOOL_CALLS]", "[ARGS]", "<|python_tag|>", "<tool_response>", "```", "```json", "```tool_code"),
    *('{"name": "get_time", "arguments": {}}', '<tool_call>{"name": "get_time"}</tool_call>', "get_time", "get_time()"),
    *("functools", 'functools[{"name": "get_time"}]', "]<]minimax[>[", '<invoke name="get_time">', "</invoke>"),
    *("For example:\n", "Let me see ", " So it is. ", "{}", '{"id": 1, ', "<tools>", "Use "),
    *('{"name":', " tag is ", "So", "<|eot_id|>", "~~~", "functions.", " " * 120, *"`\n \\\"'{}[](),.:<"),
]
# A closing tag at the end of a value is data only if the model was given it
GIVES_TAGS = "Use the tags </tool_call>, </function>, </parameter>, ]<]minimax[>[</invoke> and <|eot_id|>."

soup = st.lists(st.sampled_from(FRAGMENTS), max_size=10).map("".join)
untagged = st.text(st.characters(codec="utf-8", exclude_characters="<"), max_size=8)
strings = untagged | soup.map(lambda text: text[:40])
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | strings
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(strings, inner), max_leaves=4)
arguments = st.dictionaries(st.sampled_from(["a", "b", "name", "arguments"]), values, min_size=1, max_size=3)

# The text before the arguments, the arguments, and the text after them
WRITERS = [
    lambda args: ('<tool_call>{"name": "f", "arguments": ', json.dumps(args), "}</tool_call>"),
    lambda args: ('{"name": "f", "parameters": ', json.dumps(args, indent=1), "}"),
    lambda args: ("[TOOL_CALLS]f[ARGS]", json.dumps(args, ensure_ascii=False), ""),
    lambda args: ("<function=f>", repr(args), "</function>"),
    lambda args: ("[f", f"({', '.join(f'{key}={value!r}' for key, value in args.items())})", "]"),
    lambda args: ("<｜tool▁call▁begin｜>f<｜tool▁sep｜>", json.dumps(args), "<｜tool▁call▁end｜>"),
]


@settings(max_examples=20)
@given(arguments, st.sampled_from([json.dumps, repr]), st.sampled_from(["length", "tool_calls", "incomplete", None]))
def test_no_proper_prefix_of_structured_arguments_runs(args, write, finish):
    written = write(args)
    # An empty text with an ordinary finish is how servers send a call that has no arguments
    for size in range(finish in ("tool_calls", None), len(written)):
        assert read_call("f", written[:size], finish, ANY).tool_calls == []


@settings(max_examples=30)
@given(arguments, st.sampled_from(WRITERS), st.sampled_from(["length", "stop"]))
def test_no_proper_prefix_of_written_arguments_runs(args, write, finish):
    head, body, _ = write(args)
    for size in range(len(head + body)):
        assert read_text((head + body)[:size], finish, tools=ANY).tool_calls == []


@pytest.mark.parametrize(
    "text",
    [
        "<function=f>\n<parameter=a>\n12\n</parameter>\n<parameter=b>\nx\n</parameter>\n</function>",
        "<tool_call>f<arg_key>a</arg_key><arg_value>12</arg_value><arg_key>b</arg_key><arg_value>x</arg_value></tool_call>",
    ],
)
def test_no_proper_prefix_of_tagged_arguments_runs(text):
    runs = [size for size in range(len(text) + 1) if read_text(text[:size], tools=ANY).tool_calls]
    assert runs == [len(text)]


@given(arguments, st.sampled_from(WRITERS))
def test_valid_arguments_are_never_altered(args, write):
    expected = json.dumps([["f", args]])
    assert runnable(read_call("f", json.dumps(args), tools=ANY, history=GIVES_TAGS)) == expected
    assert runnable(read_call("f", json.dumps(args)[:-1] + ",}", tools=ANY, history=GIVES_TAGS)) == expected
    assert runnable(read_text("".join(write(args)), tools=ANY, history=GIVES_TAGS)) == expected


@given(st.fixed_dictionaries({"title": strings, "labels": st.lists(strings | st.just("[1]"), max_size=3)}))
def test_arguments_that_fit_their_schema_need_no_repair(args):
    reply = read_call("create_ticket", json.dumps(args), history=GIVES_TAGS)
    assert reply.tool_calls[0]["args"] == args
    assert reply.response_metadata.get("repairs") is None


@settings(max_examples=300)
@given(soup, st.lists(st.integers(0, 120), max_size=12))
def test_chunk_boundaries_never_change_the_reading(text, cuts):
    places = [0, *sorted(cuts), len(text) + 120]
    whole = read_text(text)
    for pieces in (text, [text[start:end] for start, end in pairwise(places)]):
        total, shown = stream_text(pieces)
        assert reading(total) == reading(whole)
        assert whole.content.startswith(shown)
