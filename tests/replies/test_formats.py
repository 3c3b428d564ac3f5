"""What is particular to one family's format."""

import json

import pytest
from support.formats import CALL, NEWER_FORMATS, minimax
from support.replies import TOOLS, read_text, reading, runnable, stream_text
from support.server import Server, calls

from toolbind import AIMessage, ToolMessage

OSLO = json.dumps([["get_weather", {"city": "Oslo", "days": 3}]])
KIMI = "<|tool_call_begin|>functions.get_time:{}<|tool_call_argument_begin|>{{}}<|tool_call_end|>"


@pytest.mark.slow
@pytest.mark.parametrize("markup", NEWER_FORMATS)
@pytest.mark.parametrize("before", ["", "One moment.\n", "A copy of it. ", "See [1].", "Of {a}\n"])
def test_a_stream_may_be_split_anywhere(before, markup):
    whole = before + markup
    readings = {str(reading(stream_text([whole[:at], whole[at:]])[0])) for at in range(len(whole))}
    assert readings == {str((before, OSLO, []))}


@pytest.mark.parametrize("markup", NEWER_FORMATS)
@pytest.mark.parametrize("finish", ["stop", "length"])
def test_a_call_that_is_cut_before_its_last_value_ends_never_runs(markup, finish):
    end = markup.rindex("3") + 1
    assert [size for size in range(end + 1) if read_text(markup[:size], finish).tool_calls] == []


@pytest.mark.parametrize("marker", ["<|tool_call|> ", "<tool_call> ", "functools"])
def test_words_may_follow_a_list_that_has_no_closing_tag(marker):
    assert reading(read_text(f"{marker}[{CALL}]\nIt is on its way.")) == ("It is on its way.", OSLO, [])


@pytest.mark.parametrize("before", ["天気を調べます ", "Je regarde la météo "])
def test_a_special_token_needs_no_full_stop_before_it(before):
    assert reading(read_text(f"{before}[TOOL_CALLS][{CALL}]")) == (before, OSLO, [])


def test_a_special_token_as_the_object_of_a_sentence_does_not_run():
    assert read_text(f"Mistral writes [TOOL_CALLS][{CALL}]").tool_calls == []


@pytest.mark.parametrize("answer", ["Look up functools[0] there.", f"myfunctools[{CALL}]", "A list of", '[{"a": 1}]'])
def test_text_that_resembles_a_newer_marker_is_shown_at_once(answer):
    assert stream_text(answer.partition("["))[1] == answer


def test_a_minimax_call_right_after_a_brace_is_read_alike_in_a_stream():
    whole = "{a}" + minimax("get_weather", "<city>Oslo</city><days>3</days>")
    assert reading(stream_text(whole)[0]) == reading(read_text(whole)) == ("{a}]", OSLO, [])


@pytest.mark.parametrize(
    ("elements", "args"),
    [
        ("<labels><item>a</item><item>7</item></labels>", {"labels": ["a", "7"]}),
        ("<labels><item>a</item></labels>", {"labels": ["a"]}),
        ("<labels></labels>", {"labels": []}),
        ("<owner>\n<team>ops</team>\n</owner>", {"owner": {"team": "ops"}}),
    ],
)
def test_minimax_nests_lists_and_objects(elements, args):
    reply = read_text(minimax("create_ticket", f"<title>T</title>{elements}"))
    assert reply.tool_calls[0]["args"] == {"title": "T", **args}


def test_minimax_keeps_tags_inside_a_value():
    markup = minimax("write_file", "<path>a</path><content>@</content>").replace("@", " <content><p>x</p></content>\n")
    assert read_text(markup).tool_calls[0]["args"]["content"] == " <content><p>x</p></content>\n"


def test_minimax_refuses_a_value_that_another_tag_closes():
    assert read_text(minimax("get_weather", "<city>Oslo</days>")).invalid_tool_calls


@pytest.mark.parametrize(
    "markup",
    [
        "<function=get_weather><parameter=city>Oslo</parameter><parameter=days>\n\n</parameter></function>",
        "<tool_call>get_weather<arg_key>city</arg_key><arg_value>Oslo</arg_value>"
        "<arg_key>days</arg_key><arg_value></arg_value></tool_call>",
        minimax("get_weather", "<city>Oslo</city><days></days>"),
    ],
)
def test_an_empty_tag_for_an_optional_number_is_left_out(markup):
    assert read_text(markup).tool_calls[0]["args"] == {"city": "Oslo"}


def test_an_empty_tag_for_an_optional_string_is_an_empty_string():
    markup = "<function=delete_rows><parameter=table>t</parameter><parameter=where></parameter></function>"
    assert read_text(markup).tool_calls[0]["args"] == {"table": "t", "where": ""}


def test_kimis_ids_are_kept():
    reply = read_text(KIMI.format(4) + KIMI.format(5))
    assert [call["id"] for call in reply.tool_calls] == ["functions.get_time:4", "functions.get_time:5"]


def test_a_repeated_id_of_kimis_keeps_its_form():
    earlier = AIMessage(tool_calls=[{"name": "get_time", "args": {}, "id": "functions.get_time:0"}])
    history = ["go", earlier, ToolMessage("noon", tool_call_id="functions.get_time:0")]
    assert read_text(KIMI.format(0), history=history).tool_calls[0]["id"] == "functions.get_time:1"


@pytest.mark.parametrize("streaming", [False, True])
def test_null_is_no_arguments_even_without_repairs(streaming):
    with Server(calls(("get_time", "null"))) as server:
        reply = server.model(streaming=streaming, recover_tool_calls=False).bind_tools(TOOLS).invoke("go")
    assert runnable(reply) == '[["get_time", {}]]'
