"""How a reply ended decides whether its calls run, and whether its text is an answer."""

import pytest
from support.claude import claude, found, says, searches, uses
from support.providers import ask, model_for, turn
from support.server import Reply, Server, calls, sse, text

from toolbind import EmptyReplyError, MessagesState, StateGraph, create_agent, init_chat_model, tool

streamed_or_not = pytest.mark.parametrize("stream", [False, True])


@tool
def purge(days: int = 0) -> str:
    """Delete old records."""
    return "Deleted."


def gemini(*parts, finish):
    return Reply({"candidates": [{"content": {"parts": parts}, "finishReason": finish}]})


def call_ending_in(protocol, word):
    if protocol == "chat":
        return calls(("purge", {"days": 3}), finish=word)
    if protocol == "anthropic":
        return claude(uses("purge", days=3), stop=word)
    if protocol == "gemini":
        return gemini({"functionCall": {"name": "purge", "args": {"days": 3}}}, finish=word)
    if protocol == "responses":
        item = {"type": "function_call", "call_id": "c1", "name": "purge", "arguments": '{"days": 3}'}
        return Reply({"status": word, "output": [item]})
    message = {"tool_calls": [{"function": {"name": "purge", "arguments": {"days": 3}}}]}
    return Reply({"message": message, "done": True, "done_reason": word})


def first_result(protocol, reply, **fields):
    with Server(reply, turn(protocol, "ok")) as server:
        return create_agent(model_for(protocol, server, **fields), [purge]).invoke("Go")["messages"][2].content


@pytest.mark.parametrize(
    ("protocol", "word"),
    [
        ("anthropic", "server_timeout"),
        ("anthropic", "something_new"),
        ("gemini", "FINISH_REASON_UNSPECIFIED"),
        ("gemini", "SOMETHING_NEW"),
        ("responses", "aborted"),
        ("chat", "timeout"),
        ("chat", "repetition"),
        ("chat", "halted"),
        ("ollama", "error"),
        ("ollama", "halted"),
    ],
)
def test_the_model_is_told_which_ending_stopped_its_call(protocol, word):
    assert f"not run: the provider stopped the reply ({word})" in first_result(protocol, call_ending_in(protocol, word))


@pytest.mark.parametrize("protocol", ["chat", "responses", "anthropic", "gemini", "ollama"])
@pytest.mark.parametrize("word", [None, "", "stop", "eos", "TOOL_CALLS"])
def test_no_word_or_another_servers_good_word_lets_a_call_run(protocol, word):
    assert first_result(protocol, call_ending_in(protocol, word)) == "Deleted."


@streamed_or_not
@pytest.mark.parametrize("arguments", ["", "{'days': 3}", '{"days": 3'])
def test_after_an_odd_word_nothing_is_repaired(arguments, stream):
    assert "(halted)" in first_result("chat", calls(("purge", arguments), finish="halted"), streaming=stream)


def test_an_odd_word_is_reported_as_unknown():
    with Server(call_ending_in("chat", "halted")) as server:
        reply = init_chat_model("groq:m", base_url=server.base_url, api_key="k").bind_tools([purge]).invoke("Go")
    assert reply.response_metadata["finish_reason"] == "unknown"
    assert reply.tool_calls == []


def test_text_before_an_unknown_word_is_an_answer():
    with Server(claude(says("Hello"), stop="something_new")) as server:
        assert model_for("anthropic", server).bind_tools([purge]).invoke("Go").content == "Hello"


def test_a_router_cannot_hide_a_refusal():
    message = {"tool_calls": [{"id": "c1", "function": {"name": "purge", "arguments": "{}"}}]}
    choice = {"message": message, "finish_reason": "tool_calls", "native_finish_reason": "refusal"}
    with pytest.raises(EmptyReplyError, match=r"blocked .* \(refusal\)"):
        first_result("chat", Reply({"choices": [choice]}))


@pytest.mark.parametrize(
    ("mode", "written"),
    [
        ("native", '<tool_call>{"name": "purge", "arguments": {}}</tool_call>'),
        ("prompted", '<tool_call>{"name": "purge", "arguments": {}}</tool_call>'),
        ("react", "Action: purge\nAction Input: {}\nThought: next"),
    ],
)
def test_a_call_in_the_text_needs_a_good_ending_too(mode, written):
    with Server(text(written, "abort")) as server:
        reply = server.model(tool_mode=mode).bind_tools([purge]).invoke("Go")
    assert "(abort)" in reply.invalid_tool_calls[0]["error"]


def test_a_block_that_claude_gave_up_on_is_no_call():
    events = [
        {"type": "content_block_start", "index": 0, "content_block": uses("purge")},
        {"type": "content_block_stop", "index": 0, "incomplete": True},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "fallback"}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
    ]
    assert "cut off" in first_result("anthropic", sse(*events), streaming=True)


def answer_of(protocol, server, **fields):
    return create_agent(model_for(protocol, server, **fields), [purge]).invoke("Go")["messages"][-1].content


@pytest.mark.parametrize(
    ("protocol", "reply"),
    [
        ("gemini", gemini(finish="MALFORMED_RESPONSE")),
        ("gemini", gemini({"text": "I sha"}, finish="OTHER")),
        ("gemini", gemini({"toolCall": {"id": "1"}}, {"toolResponse": {"id": "1"}}, finish="TOO_MANY_TOOL_CALLS")),
        ("anthropic", claude(says("I sha"), stop="server_timeout")),
        ("anthropic", claude(searches(), found())),
        ("anthropic", claude({"type": "compaction", "content": "So far."})),
        ("responses", Reply({"status": "completed", "output": [{"type": "web_search_call"}]})),
        ("responses", Reply({"status": "incomplete", "incomplete_details": {"reason": "max_messages"}, "output": []})),
    ],
)
def test_a_failed_reply_or_one_with_only_steps_is_asked_for_again(protocol, reply):
    with Server(reply, turn(protocol, "Hello")) as server:
        assert answer_of(protocol, server) == "Hello"


@pytest.mark.parametrize(
    ("protocol", "reply", "cause"),
    [
        ("chat", text("", refusal="I will not."), "refused to answer: 'I will not.'"),
        ("chat", text("", "content_filter"), "blocked"),
        ("chat", call_ending_in("chat", "guardrail_intervened"), "guardrail_intervened"),
        ("anthropic", claude(stop="refusal"), r"blocked .* \(refusal\)"),
        ("anthropic", claude(uses("purge"), stop="refusal"), "blocked"),
        ("gemini", gemini(finish="RECITATION"), "RECITATION"),
        ("gemini", gemini(finish="ESCALATION"), "ESCALATION"),
        ("gemini", Reply({"promptFeedback": {"blockReason": "OTHER"}}), "blocked"),
    ],
)
def test_a_refusal_is_an_error_at_once(protocol, reply, cause):
    with Server(always=reply) as server, pytest.raises(EmptyReplyError, match=cause):
        answer_of(protocol, server)
    assert len(server.requests) == 1


def test_a_plain_invoke_gets_the_refusal_as_a_reply():
    with Server(text("", refusal="No.")) as server:
        assert server.model().bind_tools([purge]).invoke("Go").additional_kwargs["refusal"] == "No."


def test_a_refusal_does_not_end_a_hand_built_graph_silently():
    with Server(text("", refusal="No.")) as server, pytest.raises(EmptyReplyError, match="refused"):
        model = server.model().bind_tools([purge])
        graph = StateGraph(MessagesState).add_node("model", lambda state: {"messages": model.invoke(state["messages"])})
        graph.set_entry_point("model").compile().invoke({"messages": "Go"})


def test_a_failed_reply_that_was_shown_is_not_asked_for_again():
    with Server(always=claude(says("I sha"), stop="server_timeout")) as server:
        with pytest.raises(EmptyReplyError, match="server_timeout"):
            ask(model_for("anthropic", server).bind_tools([purge]), "Go", stream=True)
        assert len(server.requests) == 1


def test_a_hosted_tool_with_effects_is_not_made_to_work_again():
    done = {"type": "mcp_tool_result", "tool_use_id": "mcptoolu_1", "content": []}
    with Server(always=claude(done, stop="server_timeout")) as server, pytest.raises(EmptyReplyError):
        answer_of("anthropic", server)
    assert len(server.requests) == 1


def test_gemini_keeps_what_only_an_earlier_event_says():
    first = {"candidates": [{"content": {"parts": [{"text": "Hi"}]}}], "modelVersion": "gemini-x", "responseId": "r1"}
    with Server(sse(first, {"candidates": [{"finishReason": "STOP"}]})) as server:
        metadata = ask(model_for("gemini", server), "Go", stream=True).response_metadata
    assert metadata["model_name"] == "gemini-x"
    assert metadata["id"] == "r1"


def test_a_failed_reply_is_asked_for_again_with_no_tools_too():
    with Server(gemini(finish="MALFORMED_RESPONSE"), turn("gemini", "Hello")) as server:
        assert model_for("gemini", server).invoke("Go").content == "Hello"


def test_a_call_to_another_tool_than_the_chosen_one_does_not_run():
    other = {"name": "other", "parameters": {}}
    with Server(calls(("purge", {}))) as server:
        reply = server.model().bind_tools([purge, other], tool_choice="other").invoke("Go")
    assert reply.tool_calls == []
    assert "only other may" in reply.invalid_tool_calls[0]["error"]
