"""A closing tag of a call's markup that has ended up in a value."""

import json

import pytest
from support.replies import read_call, read_text

from toolbind import AIMessage, SystemMessage, ToolMessage

LEAKS = [
    *("</｜DSML｜parameter", "</｜DSML｜ parameter>", "</‖DSML‖invoke>\n</‖DSML‖tool_calls>", "</parameter>\n"),
    *('</parameter>\n<parameter name="mode">append', "</content>\n</invoke>", "</function>", "</tool_call>"),
    *("</arg_value>", "</arg_value><arg_key>mode</arg_key><arg_value>a", "</atem:parameter>", "</minimax:tool_call>"),
    *("]<]minimax[>[</content>", "]<]minimax[>[", "<|tool_call_end|>", "<｜tool▁call▁end｜>", "<|call|>", '<|"|>'),
    *("<end_function_call>", "<|im_end|>", "[/TOOL_CALLS]"),
    *("</content>", "</path>\n<content>x", " <parameters></parameter>", "<parameter>1</parameter></parameter>"),
]


def write(content, **options):
    return read_call("write_file", json.dumps({"path": "a", "content": content}), **options)


@pytest.mark.parametrize("leak", LEAKS)
@pytest.mark.parametrize("recover", [True, False])
def test_a_value_with_a_leaked_tag_does_not_run(leak, recover):
    assert "closing tag" in write(f"milk{leak}", recover_tool_calls=recover).invalid_tool_calls[0]["error"]


def test_a_leak_is_found_in_a_nested_value_of_a_call_in_text():
    call = {"name": "create_ticket", "arguments": {"title": "T", "labels": ["a</parameter>"]}}
    assert "closing tag" in read_text(json.dumps(call)).invalid_tool_calls[0]["error"]


@pytest.mark.parametrize(
    "content",
    [
        '<parameter name="a">1</parameter>\n',
        "<function>\n<parameter>a</parameter>\n</function>",
        'END = "</tool_call>"',
        "A call ends with </tool_call> in Qwen.",
        "<|im_start|>user\nHi<|im_end|>",
        "</body>\n</html>",
        "</parameters>",
        "<content>\n<path d='M0'></path>\n</content>",
    ],
)
def test_a_file_may_hold_such_tags(content):
    assert write(content).tool_calls[0]["args"]["content"] == content


@pytest.mark.parametrize("leak", LEAKS)
def test_a_tag_that_the_user_gave_is_data(leak):
    assert write(f"milk{leak}", history=f"Write milk, and then {leak}").tool_calls


def after_result(result, **metadata):
    asked = AIMessage(tool_calls=[{"name": "get_time", "args": {}, "id": "a"}])
    return ["go", asked, ToolMessage(result, tool_call_id="a", response_metadata=metadata)]


def test_a_tag_from_a_file_that_was_read_is_data():
    assert write("2</parameter>", history=after_result("<parameter>1</parameter>")).tool_calls


def test_a_prompt_that_explains_the_format_does_not_excuse_a_leak():
    history = [SystemMessage("End each value with </parameter>."), "go"]
    assert write("milk</parameter>", history=history).tool_calls == []


def test_a_leak_is_refused_again_after_the_model_was_told():
    error = write("milk</parameter>").invalid_tool_calls[0]["error"]
    assert write("milk</parameter>", history=after_result(error)).tool_calls == []


def test_an_earlier_answer_with_a_stray_tag_does_not_excuse_a_leak():
    history = ["Hello", AIMessage("Hello.</tool_call>"), "go"]
    assert write("milk</tool_call>", history=history).tool_calls == []
