"""Chat templates that take tools but drop earlier calls, and llama.cpp's options for thinking."""

import pytest
from support.llama_cpp import LlamaCpp
from support.server import Reply, Server, calls, text

from toolbind import AIMessage, ChatLocal, ToolMessage, create_agent, tool

TAGGED = '<tool_call>\n{"name": "add", "arguments": {"a": 1, "b": 2}}\n</tool_call>'
LISTED = '[{"name": "add", "arguments": {"a": 1, "b": 2}}]'


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@pytest.mark.parametrize(
    ("template", "reply", "in_history"),
    [("… <tool_call> …", TAGGED, TAGGED), ("… <|tool_call|> …", LISTED, f"<|tool_call|>{LISTED}")],
)
def test_earlier_calls_are_written_in_the_format_that_the_template_teaches(template, reply, in_history):
    with LlamaCpp(reply, "It is 3.", file="alias.gguf", template=template) as server:
        messages = create_agent(server.named_model(), [add]).invoke("1 + 2?")["messages"]
    assert [message.text for message in messages[1:]] == ["", "3", "It is 3."]
    question, asked, result = server.chats[1]["messages"]
    assert (question["content"], asked["content"]) == ("1 + 2?", in_history)
    assert '"3"' in result["content"]
    assert server.chats[1]["tools"][0]["function"]["name"] == "add"


def test_a_server_that_shows_what_it_is_only_by_answering_is_asked_again():
    with LlamaCpp("dropped", TAGGED, "It is 3.", file="alias.gguf") as server:
        agent = create_agent(server.model(), [add])
        shown = [chunk.text for chunk, _ in agent.stream("1 + 2?", stream_mode="messages")]
    assert "".join(shown) == "3It is 3."
    assert server.chats[2]["messages"][1]["content"] == TAGGED


def test_calls_are_written_out_with_no_tools_bound_too():
    asked = AIMessage(tool_calls=[{"name": "add", "args": {"a": 1, "b": 2}, "id": "1"}])
    with LlamaCpp("It is 3.", file="alias.gguf") as server:
        server.named_model().invoke(["1 + 2?", asked, ToolMessage("3", tool_call_id="1")])
    assert server.chats[0]["messages"][1]["content"] == TAGGED


def test_a_template_that_keeps_calls_gets_them_as_they_are():
    with LlamaCpp(calls(("add", {"a": 1, "b": 2})), "It is 3.", keeps_calls=True) as server:
        create_agent(server.named_model(), [add]).invoke("1 + 2?")
    assert server.chats[1]["messages"][1]["tool_calls"]
    assert "grammar" not in server.chats[1]


def test_granite_is_told_how_to_call_when_a_system_prompt_replaces_its_own():
    with LlamaCpp("Hi", file="granite-3.3-8b.gguf", template="<|tool_call|>") as server:
        create_agent(server.named_model(), [add], system_prompt="Be kind.").invoke("Hello")
    system = server.chats[0]["messages"][0]["content"]
    assert system.startswith("Be kind.\n\n")
    assert "<|tool_call|>" in system


@pytest.mark.parametrize(
    ("file", "fields", "is_stepwise"),
    [
        ("SmolLM3-Q4_K_M.gguf", {}, True),
        ("granite-3.3-2b-instruct-Q4_0.gguf", {"thinking": False}, True),
        ("granite-3.3-8b-instruct-Q4_0.gguf", {}, False),
        ("SmolLM3-Q4_K_M.gguf", {"tool_mode": "native"}, False),
        ("SmolLM3-Q4_K_M.gguf", {"thinking_budget": 50}, False),
    ],
)
def test_auto_leads_only_the_measured_models_step_by_step(file, fields, is_stepwise):
    with LlamaCpp("Hello", file=file) as server:
        server.named_model(**fields).bind_tools([add]).invoke("Hi")
    assert ("tools" not in server.chats[0]) == is_stepwise


@pytest.mark.parametrize("written", [TAGGED, LISTED, '{"name": "add", "arguments": {"a": 1, "b": 2}}'])
def test_a_stuck_model_that_writes_its_call_as_text_does_not_answer_with_it(written):
    with Server(*[calls(("add", {"a": 1, "b": 2}))] * 4, text(written)) as server:
        agent = create_agent(server.model(), [add])
        shown = [chunk.text for chunk, _ in agent.stream("1 + 2?", stream_mode="messages") if chunk.type != "tool"]
    assert "".join(shown).startswith("Stopped because the same tool calls")


def test_a_stuck_model_with_reliable_calls_keeps_the_markup_in_its_answer():
    answer = {"model": "gpt-5", "choices": [{"message": {"content": TAGGED}, "finish_reason": "stop"}]}
    with Server(*[calls(("add", {"a": 1, "b": 2}))] * 4, Reply(answer)) as server:
        messages = create_agent(server.model(), [add]).invoke("1 + 2?")["messages"]
    assert messages[-1].text == TAGGED


@pytest.mark.parametrize(
    ("fields", "is_on", "budget"),
    [
        ({"thinking": False}, False, None),
        ({"thinking": True}, True, None),
        ({"thinking_budget": 40}, True, 40),
        ({"thinking_budget": 0}, False, None),
    ],
)
def test_thinking_reaches_llama_cpp_under_its_names(fields, is_on, budget):
    with LlamaCpp("asked too soon", "Hello") as server:
        assert server.model(**fields).invoke("Hi").text == "Hello"
    chat = server.chats[-1]
    assert chat["chat_template_kwargs"] == {"enable_thinking": is_on, "thinking": is_on}
    assert chat.get("thinking_budget_tokens") == budget
    assert not chat.keys() & fields


def test_another_server_gets_those_options_as_they_are():
    fields = {"thinking": {"type": "enabled"}, "thinking_budget": 40}
    with Server(text("Hello")) as server:
        server.model(**fields).invoke("Hi")
    assert server.requests[0].json.items() >= fields.items()


def test_the_switch_warns_on_another_server():
    with Server(text("Hello")) as server, pytest.warns(UserWarning, match="only llama.cpp"):
        server.model(thinking=False).invoke("Hi")


@pytest.mark.parametrize("fields", [{"thinking": "yes"}, {"thinking_budget": -1}, {"thinking_budget": 1.5}])
def test_a_bad_setting_for_thinking_is_named(fields):
    with pytest.raises(ValueError, match=next(iter(fields))):
        ChatLocal(**fields)
