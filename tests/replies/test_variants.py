"""More members of each family of faulty replies, most after public reports about open-model servers."""

import json

import pytest
from support.replies import TOOLS, Replay, read_call, read_text, reading, runnable, stream_text

from toolbind import AIMessage, ToolMessage

ARGS = '{"city": "Oslo"}'
CALL = f'{{"name": "get_weather", "arguments": {ARGS}}}'
TAGGED = f"<tool_call>\n{CALL}\n</tool_call>"
XML = "<function=get_weather>\n<parameter=city>\nOslo\n</parameter>\n</function>"
PYTHON = 'get_weather(city="Oslo")'
DSML = '<@tool_calls><@invoke name="get_weather"><@parameter name="city" string="true">Oslo</@parameter></@invoke>'
ONE = json.dumps([["get_weather", {"city": "Oslo"}]])
WORDS = " And so the answer goes on." * 9


def read_both_ways(text):
    reply, (total, shown) = read_text(text), stream_text(text)
    assert reading(total) == reading(reply)
    assert reply.content.startswith(shown)
    return reply


@pytest.mark.parametrize(
    "written",
    [
        *(f"{{{ARGS}}}", '{city="Oslo"}', '{"city"\uff1a"Oslo"}', "{\u2018city\u2019: \u2018Oslo\u2019}"),
        *('{\\n  "city": "Oslo"\\n}', f'{ARGS}"', f'""{ARGS}', f"null{ARGS}", f'"{ARGS}"', f"{ARGS}\0"),
        *(f'{{"{wrapper}": {ARGS}}}' for wrapper in ("kwargs", "properties", "get_weather")),
        f'{{"type": "function", "name": "get_weather", "parameters": {ARGS}}}',
        '{"city": "Oslo", "days": "None"}',
    ],
)
def test_arguments_with_one_reading(written):
    assert runnable(read_call("get_weather", written)) == ONE


@pytest.mark.parametrize("written", ['{"": ""}', '{"": {}}'])
def test_an_empty_key_stands_for_no_arguments(written):
    assert runnable(read_call("get_time", written)) == '[["get_time", {}]]'


@pytest.mark.parametrize(
    "name",
    [
        *("assistant<|channel|>commentary to=functions.get_weather", "[TOOL_CALLS]get_weather", "get_weather[ARGS]"),
        *(
            "get_weather\n</function",
            "function<｜tool▁sep｜>get_weather",
            "functions__get_weather",
            "get_weather\u200b",
        ),
    ],
)
def test_noisy_names(name):
    assert runnable(read_call(name, ARGS)) == ONE


@pytest.mark.parametrize(
    "text",
    [
        *(f"<tools>\n{CALL}\n</tools>", f"<tool_use>{CALL}</tool_use>", f"[TOOL_REQUEST]{CALL}[END_TOOL_REQUEST]"),
        *(f"<tool_call>\n{TAGGED}", f"<tool_call>{{{CALL}}}</tool_call>", TAGGED[:-1], f"{TAGGED[:-1]}s>"),
        f'<|START_ACTION|>[{{"tool_call_id": "0", "tool_name": "get_weather", "parameters": {ARGS}}}]<|END_ACTION|>',
        *(f"<tool_call>{XML}\n</function></tool_call>", f"Let me check that for you {TAGGED}"),
        *(f"<function=get_weather{form}" for form in (f" {ARGS}></function>", f"({ARGS})", f">{ARGS}<function>")),
        *(f"<|python_tag|>{CALL}\n\nOne moment.", f"get_weather{ARGS}", f"get_weather[ARGS]{ARGS}"),
        *(DSML.replace("@", mark) for mark in ("|DSML|", "｜｜DSML｜｜")),
        f"<｜tool▁calls▁begin｜>get_weather<｜tool▁sep｜>{ARGS}<｜tool▁call▁end｜>",
        f"```tool_code\n# Look it up\n{PYTHON}  # The capital\n```",
        f"```tool_code\n{PYTHON}\n```\n```tool_output\nRain\n```\n```tool_code\nget_time()\n```",
        *(f"The bug is in the examples folder.\n{TAGGED}", f"I need to see what the forecast says:\n{TAGGED}"),
        *(f"It might rain, so checking:\n{TAGGED}", f"I didn't call it yet, sorry.\n{TAGGED}", f"[functions.{PYTHON}]"),
        f"The forecast would be useful.\n{TAGGED}",
        f"I couldn't find it, so here is another try:\n{TAGGED}",
        f"For example:\n{TAGGED.replace('Oslo', 'Lima')}\nNow the real one.\n{TAGGED}",
    ],
)
def test_written_calls(text):
    assert reading(read_both_ways(text))[1:] == (ONE, [])


def test_calls_in_a_fence_each():
    assert len(read_both_ways(f"```json\n{CALL}\n```\n" * 2).tool_calls) == 2


@pytest.mark.parametrize(
    "frame",
    [
        *("I won't run this:\n@", "Do NOT send this:\n@\nIt is wrong.", "If you confirm, I will send:\n@\nShall I?"),
        *("I could run:\n@\nBut no.", "Here's how a call would look:\n@", "The file contains:\n@", "例如:\n@"),
        *("Here is an example of its use.\n@", "Example 1:\n@\nExample 2:\n@", "Examples:\n@\n\n@"),
        *("Let me provide an example:\n@", "Let's look at an example:\n@", "I will not run the call below.\n@"),
        *("Examples:\n1. @\n2. @", "+ @", "Example 1:\n@\nand the second:\n@"),
        *("- Hermes: @\n- Mistral: other", "| Qwen | @ |", "**@** is the form."),
        *("<Think>@</Think>No.", "<|begin_of_thought|>\n@\n<|end_of_thought|>No.", "<analysis>\n@\n</analysis>No."),
        *("<function=name> is a tag", "<tools>\n<tool>hammer</tool>\n</tools>", '{"name": "transfer", "amount": 5,'),
    ],
)
def test_what_is_only_shown_stays_text(frame):
    text = frame.replace("@", TAGGED)
    assert reading(read_both_ways(text)) == (text, "[]", [])


@pytest.mark.parametrize("closer", ["</parameter>\n</parameter>", "</city>"])
def test_a_stray_closing_tag_never_ends_up_in_a_value(closer):
    assert "unclear" in read_both_ways(XML.replace("</parameter>", closer)).invalid_tool_calls[0]["error"]


@pytest.mark.parametrize(
    "text",
    [
        *(f"For example:\n{TAGGED}\n{WORDS}", f"Write {TAGGED} to call it.{WORDS}", f"{CALL} would do.{WORDS}"),
        *(f"get_time() tells the time.{WORDS}", f"transfer(to, amount) sends money.{WORDS}"),
        *(f"The [TOOL_CALLS] Token is one.{WORDS}", f"Use <tool_call>...</tool_call> tags.{WORDS}"),
        *(json.dumps({"type": "object", "title": WORDS}), json.dumps([{"id": 1, "title": WORDS}])),
    ],
)
def test_text_flows_again_after_what_only_looked_like_a_call(text):
    assert stream_text(text)[1] == text


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "write_file", "arguments": {"path": "a", "content": "<a href="#top">Top</a>"\n}}',
        '<tool_call>{"name": "write_file", "arguments": {"path": "a", "content": "<img src="//cdn/a">"\n}}',
        '```tool_code\nwrite_file(path="a", content="color = "#fff""\n)\n```',
        '[TOOL_CALLS]write_file[ARGS]{"path": "a", "content": "out += "}; more"}',
    ],
)
def test_an_inner_quote_never_shortens_a_value(text):
    reply = read_both_ways(text)
    assert reply.tool_calls == []
    assert len(reply.invalid_tool_calls) == 1


def test_a_closing_tag_at_the_token_limit_may_be_a_part_of_the_value():
    text = "<function=write_file>\n<parameter=content>\n<function>\nfoo\n</function>"
    assert "cut off" in read_text(text, "length").invalid_tool_calls[0]["error"]


def test_a_stop_token_does_not_make_an_echo_a_call():
    asked = AIMessage(tool_calls=[{"name": "get_time", "args": {}, "id": "a"}])
    history = ["go", asked, ToolMessage(f"A page: {TAGGED}", tool_call_id="a")]
    assert reading(read_text(f"{TAGGED}<|im_end|>", history=history))[1:] == ("[]", [])


def test_sloppy_json_in_a_prompted_call_counts_as_a_repair():
    text = TAGGED.replace('"', "'")
    assert "repaired the JSON" in read_text(text, tool_mode="prompted").response_metadata["repairs"][0]
    assert read_text(text, tool_mode="prompted", recover_tool_calls=False).tool_calls == []


def test_a_long_call_is_never_shown():
    text = f'<tool_call>{{"name": "write_file", "arguments": {{"path": "a", "content": "{WORDS * 40}"}}}}</tool_call>'
    chunks = list(Replay(pieces=text.split(" ")).bind_tools(TOOLS).stream("go"))
    assert [chunk.content for chunk in chunks] == [""]
    assert len(chunks[0].tool_calls) == 1
