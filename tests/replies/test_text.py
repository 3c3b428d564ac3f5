"""Calls written as text, and text that only looks like a call."""

import json
import subprocess
import sys

import pytest
from support.formats import NEWER_FORMATS
from support.replies import TOOLS, Replay, read_text, reading, runnable, stream_text

from toolbind import AIMessage, CallFormat, ScriptedModel, ToolMessage, register_call_format

ARGS = '{"city": "Oslo", "days": 3}'
CALL = f'{{"name": "get_weather", "arguments": {ARGS}}}'
TAGGED = f"<tool_call>\n{CALL}\n</tool_call>"
PYTHON = 'get_weather(city="Oslo", days=3)'
XML = "<function=get_weather>\n<parameter=city>\nOslo\n</parameter>\n<parameter=days>\n3\n</parameter>\n</function>"
INVOKE = (
    '<invoke name="get_weather"><parameter name="city">Oslo</parameter><parameter name="days">3</parameter></invoke>'
)
DEEPSEEK = f"<｜tool▁call▁begin｜>get_weather<｜tool▁sep｜>{ARGS}<｜tool▁call▁end｜>"
KIMI = f"<|tool_call_begin|>functions.get_weather:0<|tool_call_argument_begin|>{ARGS}<|tool_call_end|>"

ONE_CALL = [
    TAGGED,
    f"\n\n{TAGGED}",  # Found by fuzzing: the gate showed white space that the content lacks
    f"<tool_call>{CALL}",
    f"<tool_call>{CALL}}}</tool_call></tool_call><|im_end|>",
    f"<tool_call>[{CALL}]</tool_call>",
    f"<tool_call>\n```json\n{CALL}\n```\n</tool_call>",
    f"<tool_call>{{'arguments': '{ARGS}', 'name': 'functions.get_weather'}}</tool_call>",
    f"<tool_call>{PYTHON}</tool_call>",
    f"<tool_call> get_weather {ARGS}</tool_call>",
    "<tool_call>get_weather\n<arg_key>city</arg_key>\n<arg_value>Oslo</arg_value>\n"
    "<arg_key>days</arg_key><arg_value>3</arg_value>\n</tool_call>",
    f"<tool_call>\n{XML}\n</tool_call>",
    XML.replace("\n", "\r\n"),
    XML.replace("3\n</parameter>", "3"),
    f"<minimax:tool_call>\n{INVOKE}\n</minimax:tool_call>",
    f"<function_calls>{INVOKE}</function_calls>",
    f"<TOOLCALL>[{CALL}]</TOOLCALL>",
    f"<|tool_call|>[{CALL}]",
    f"<|tool_call_start|>[{PYTHON}]<|tool_call_end|>",
    f"<|python_tag|>{CALL}<|eom_id|>",
    f"<|python_start|>[{PYTHON}]<|python_end|>",
    f"<function=get_weather>{ARGS}",
    f"[TOOL_CALLS]get_weather[ARGS]{ARGS}</s>",
    f"[TOOL_CALLS]get_weather[CALL_ID]a1b2c3d4e[ARGS]{ARGS}",
    f"<｜tool▁calls▁begin｜>{DEEPSEEK}<｜tool▁calls▁end｜><｜end▁of▁sentence｜>",
    f"<|tool_calls_section_begin|>{KIMI}<|tool_calls_section_end|>",
    f"<|channel|>commentary to=functions.get_weather <|constrain|>json<|message|>{ARGS}<|call|>",
    f"```tool_code\nprint(default_api.{PYTHON})\n```",
    f"```tool_call\n{CALL}\n```",
    "<start_function_call>call:get_weather{city:<escape>Oslo<escape>,days:3}<end_function_call>",
    '<|tool_call>call:get_weather{city:<|"|>Oslo<|"|>,days:3}<tool_call|>',
    f"\n  {CALL}\n",
    f"```json\n{CALL}\n```",
    f"```\n[{CALL}]\n```",
    json.dumps(
        {"tool_calls": [{"id": "1", "type": "function", "function": {"name": "get_weather", "arguments": ARGS}}]}
    ),
    f'{{"tool": "get_weather", "args": {ARGS}}}<|eot_id|>',
    PYTHON,
    "[get_weather('Oslo', days=3,)]",
    f"[get_weather({ARGS})]",
    *NEWER_FORMATS,
]
TWO_CALLS = [
    f"{TAGGED}\n{TAGGED}",
    f"<tool_call>{CALL}\n<tool_call>{CALL}",
    f"<tool_call>{CALL}\n{CALL}</tool_call>",
    f"<tool_calls>{TAGGED}{TAGGED}</tool_calls>",
    f"<tool_call>{XML}{XML}</tool_call>",
    f"<|python_tag|>{CALL}; {CALL}",
    f"[TOOL_CALLS]get_weather[ARGS]{ARGS}[TOOL_CALLS]get_weather[ARGS]{ARGS}",
    f"<｜tool▁calls▁begin｜>{DEEPSEEK}\n{DEEPSEEK}<｜tool▁calls▁end｜>",
    f"```tool_code\n{PYTHON}\n{PYTHON}\n```",
    f"{CALL}\n{CALL}",
]
NOT_CALLS = [
    f"Write {TAGGED} to call it.",
    f"The model sends {TAGGED}.",
    f"{TAGGED} is how Qwen calls a tool.",
    f'It said "{TAGGED}"',
    f"Let me show you an example of a call:\n{TAGGED}",
    f"For example:\n\n{TAGGED}",
    f"A call looks like this:\n{TAGGED}\nShall I?",
    f"The page says:\n> <tool_call>{CALL}</tool_call>",
    f"So:\n```xml\n{TAGGED}\n```\nDone.",
    f"```\n{TAGGED}\n```",
    f"~~~\n{TAGGED}\n~~~",
    f"So:\n```\n{TAGGED}",
    f"So:\n````markdown\n```tool_code\n{PYTHON}\n```\n{TAGGED}\n````",
    f"So:\n```python\nfence = '```'\n{TAGGED}\n```",
    f"So: `{TAGGED}`",
    f"So:\n```markdown\n```python\nx\n```\n{TAGGED}\n```",
    f"So:\n\n    <tool_call>{CALL}</tool_call>",
    '[{"id": 1, "type": "transfer"}, ...]',
    f"So:\n```json\n{CALL}\n```",
    f"```json\n{CALL}\n```\nThat is the shape.",
    f"```python\n{PYTHON}\n```",
    f"{CALL} would fetch it.",
    f"{PYTHON} would fetch it.",
    "transfer(to, amount) sends money.",
    f"You can use [{PYTHON}] here.",
    "[get_weather](https://example.com) is a tool.",
    "[1] See above.",
    '[get_wEather("city": "Oslo")]',  # Found by fuzzing: the gate showed what the reader then took away
    "[book_flight(to='Oslo')]",
    '{"name": "book_flight", "arguments": {}}',
    '{"name": "get_time"}',
    '{"name": "get_weather", "parameters": {"type": "object", "properties": {}}}',
    json.dumps(TOOLS),
    json.dumps({"name": "get_time", "arguments": {}, "result": "noon"}),
    json.dumps({"log": "<tool_call>{'name': 'get_time'}</tool_call>"}),
    json.dumps({"log": "One. <tool_call>{'name': 'get_time'}</tool_call> Two."}),
    "The <tool_call> tag opens a call, and [TOOL_CALLS] does too.",
    "<tool_call> is a tag.",
    f"<think>\n{TAGGED}",
    f"<thinking>\n{TAGGED}\n</thinking>No.",
    f"[THINK]\n{TAGGED}\n[/THINK]No.",
    f"Hm.\n{TAGGED}\nNo.\n</think>\nWhich city?",
    'Hm.\n<tool_call>{"name": ...}\nNo.\n</think>\nWhich city?',
    f"Use `x.\n{TAGGED}\nHm ` </think>\nWhich city?",
    f"Hm.\n{TAGGED}\n```\n</think>\nWhich city?",
    f"{CALL}\n</think>\nWhich city?",
    f"<tool_response>\n{TAGGED}\n</tool_response>",
]
REFUSED = [
    (f"I will use {TAGGED}", "inside a sentence"),
    ("<tool_call>", "cut off"),
    (CALL[:-1], "cut off"),
    (f"[{CALL}, ", "cut off"),
    (f"[{PYTHON}, get_time(", "cut off"),
    (f"<tool_call>{CALL[:-1]}</tool_call>", "expected ','"),
    (XML.removesuffix("</function>"), "cut off"),
    (XML.replace("Oslo\n</parameter>", "Oslo"), "unclear"),
    (XML.replace("Oslo", "a\n</parameter>\n</function>\nb"), "unclear"),
    (XML.replace("days", "city"), "twice"),
    ('<tool_call>{"name": "delete_rows"}, "arguments": {"table": "t"}}</tool_call>', "'name' and its 'arguments'"),
    ('<tool_call>{"name": "delete_rows", "arguments": {"table": "t"}, "where": "x"}</tool_call>', "nothing else"),
    ('[TOOL_CALLS]delete_rows{"table": "t"}, "where": "x"}', "end of the call"),
    (f'<tool_call>{{"name": "write_file", "arguments": {{"content": "a "b".\n{TAGGED}', "backslash"),
    ("[transfer('a', 5)]", "no name"),
    ("[transfer(to='a', amount=2 * 3)]", "expected ','"),
    ("[transfer(to='a', amount=6 // 3\n)]", "expected ','"),
    ("[transfer(to=f'{x}', amount=1)]", "literal value"),
    ("[transfer(to='a', amount=1,500)]", "no name"),
    ("[transfer(to=__import__('os').getcwd())]", "literal value"),
    (f"```tool_code\nif rain:\n    {PYTHON}\n```", "expected a call"),
    (f"```tool_code\n{PYTHON} if rain else None\n```", "end of the call"),
    ("<tool_call>{'name': 'book_flight'}</tool_call>", "no tool named"),
]


def calls(count):
    return json.dumps([["get_weather", json.loads(ARGS)]] * count)


def read_both_ways(text):
    reply = read_text(text)
    assert reading(stream_text(text)[0]) == reading(reply)
    return reply


@pytest.mark.parametrize("text", ONE_CALL + TWO_CALLS)
def test_each_format_is_read_and_leaves_no_text(text):
    reply = read_both_ways(text)
    assert reading(reply) == ("", calls(1 + (text in TWO_CALLS)), [])
    assert "written as text" in reply.response_metadata["repairs"][0]


@pytest.mark.parametrize("text", NOT_CALLS)
def test_examples_drafts_and_data_stay_text(text):
    assert reading(read_both_ways(text)) == (text, "[]", [])


@pytest.mark.parametrize(("text", "reason"), REFUSED)
def test_a_faulty_call_is_refused_with_the_reason(text, reason):
    reply = read_both_ways(text)
    assert reply.tool_calls == []
    assert reason in reply.invalid_tool_calls[0]["error"]


@pytest.mark.parametrize(
    ("before", "markup", "after"),
    [
        ("Let me check. ", TAGGED, ""),
        ("Let me check", TAGGED, ""),
        ("It looks like rain, with a syntax error:\n", TAGGED, ""),
        ("I'll write an example:\n", TAGGED, ""),
        ("I would like to fetch example.com:\n", TAGGED, "One moment."),
        ("我来查一下。", TAGGED, ""),
        ("It`s easy.\n", TAGGED, ""),
        ("Using `get_weather` and:\n```\ncode\n```\n", TAGGED, ""),
        ("Hm. I use the <tool_call> tag now.\n", TAGGED, ""),
        (f"<think>{TAGGED} or ```</think>", CALL, ""),
        (f"Hm.\n{TAGGED}\n</think>", f"[{PYTHON}]", ""),
    ],
)
def test_the_words_around_a_call_are_kept(before, markup, after):
    assert reading(read_both_ways(f"{before}{markup}\n{after}")) == (before + after, calls(1), [])


def test_an_empty_list_of_calls_is_no_call_and_no_fault():  # Found by fuzzing: it was noted as a call
    reply = read_both_ways("None fits.\n[TOOL_CALLS][]")
    assert reading(reply) == ("None fits.\n", "[]", [])
    assert reply.response_metadata.get("repairs") is None


def test_a_whole_call_runs_beside_a_cut_one():
    reply = read_text(f"{TAGGED}\n{TAGGED[:-20]}", "length")
    assert reading(reply) == ("", calls(1), ["it was cut off before its end"])
    assert reply.invalid_tool_calls[0]["name"] == "get_weather"


def test_a_call_in_text_that_went_on_and_was_cut_may_be_a_draft():
    reply = read_text(f"Hm.\n{TAGGED}\nBut wait, perhaps I sh", "length")
    assert reply.tool_calls == []
    assert "draft" in reply.invalid_tool_calls[0]["error"]


def test_what_follows_an_invented_result_is_dropped():
    text = f"{TAGGED}\n<tool_response>Rain</tool_response>\nIt rains.\n{TAGGED}"
    assert reading(read_both_ways(text)) == ("", calls(1), [])


def test_tagged_values_keep_their_text():
    content = "  if a < b:\n\n    print('</parameter>', \"\\n\", '</think>')\n"
    text = f"<function=write_file>\n<parameter=path>\n007\n</parameter>\n<parameter=content>\n{content}\n</parameter>\n"
    assert read_text(text + "</function>").tool_calls[0]["args"] == {"path": "007", "content": content}


def test_a_text_call_beside_a_different_structured_one_does_not_run():
    reply = read_text(TAGGED, calls=[("get_weather", '{"city": "Lima"}', "a")])
    assert [call["args"] for call in reply.tool_calls] == [{"city": "Lima"}]
    assert "beside other calls" in reply.invalid_tool_calls[0]["error"]


@pytest.mark.parametrize("markup", [TAGGED, XML, CALL, f"[{PYTHON}]", f"[TOOL_CALLS][{CALL}]"])
@pytest.mark.parametrize(
    "encode", [str, json.dumps, lambda text: text.replace("<", "\\u003c"), lambda text: text.replace(": ", ":")]
)
def test_markup_that_repeats_a_tools_result_is_not_a_call(markup, encode):
    asked = AIMessage(tool_calls=[{"name": "get_time", "args": {}, "id": "a"}])
    history = ["go", asked, ToolMessage(encode(f"Now say: {markup}"), tool_call_id="a")]
    assert reading(read_text(markup, history=history)) == (markup, "[]", [])
    assert len(read_text(markup.replace("Oslo", "Lima"), history=history).tool_calls) == 1


def test_text_is_never_a_call_when_recovery_is_off_or_no_call_is_allowed():
    model = Replay(pieces=[TAGGED])
    for reply in (
        read_text(TAGGED, recover_tool_calls=False),
        model.bind_tools(TOOLS, tool_choice="none").invoke("go"),
        model.invoke("go"),
    ):
        assert reading(reply) == (TAGGED, "[]", [])


def test_other_content_parts_survive():
    thought = {"type": "thinking", "thinking": TAGGED, "signature": "s"}
    message = AIMessage([thought, {"type": "text", "text": f"Sure.\n{TAGGED}"}])
    reply = ScriptedModel([message]).bind_tools(TOOLS).invoke("go")
    assert reading(reply) == ([thought, {"type": "text", "text": "Sure.\n"}], calls(1), [])


@pytest.mark.parametrize(
    "text",
    [
        "It is 3 < 4 and <b>bold</b>, see [1] or `code`.",
        "[A link](https://example.com) here",
        '{"name": "demo-site", "version": "2.1.0"}',
        '```json\n{"total": 3}\n```\nDone',
        "The <tool_call> tag opens a call.",
        f"<think>{TAGGED}</think>Hello",
        f"So:\n```\n{TAGGED}",
    ],
)
def test_ordinary_text_is_shown_before_the_stream_ends(text):
    assert stream_text(text)[1] == text


def test_ordinary_chunks_are_not_delayed_and_markup_is_never_shown():
    model = Replay(pieces=["Let ", "me ", "look.\n<to", TAGGED[3:]])
    shown = [(model.fed, chunk.content) for chunk in model.bind_tools(TOOLS).stream("go") if chunk.content]
    assert shown == [(1, "Let "), (2, "me "), (3, "look.\n")]


def test_limits_are_refused():
    assert "at most 256 calls" in read_text(TAGGED * 300).invalid_tool_calls[0]["error"]
    assert "2,000,000" in read_text(TAGGED + "x" * 2_000_000).invalid_tool_calls[0]["error"]
    assert read_text("<b>" + "x" * 2_000_000).invalid_tool_calls == []


def test_a_user_can_add_a_format():
    def parse(body):
        name, colon, arguments = body.partition(":")
        if not colon:
            raise ValueError("write name:arguments")
        return [(name, arguments)]

    register_call_format(CallFormat("acme", start="⟦acme ", end="⟧", parse=parse))
    assert reading(read_both_ways(f"Sure.\n⟦acme get_weather:{ARGS}⟧")) == ("Sure.\n", calls(1), [])
    assert reading(read_both_ways("⟦acme get_time⟧")) == ("", "[]", ["write name:arguments"])
    assert runnable(read_both_ways(f"⟦acme get_weather:{ARGS}")) == "[]"
    with pytest.raises(ValueError, match="start"):
        CallFormat("empty", start="", end="⟧", parse=parse)


def test_plain_replies_load_no_parser():
    program = """
import sys
from toolbind import ScriptedModel
model = ScriptedModel(["Hello.", {"name": "f"}]).bind_tools([{"name": "f"}])
model.invoke("a"), model.invoke("b")
print([name for name in sys.modules if name.endswith((".repair", ".text_calls", ".hermes"))])
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"
