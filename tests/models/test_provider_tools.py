"""A provider's own tools beside a program's."""

import pytest
from support.claude import SEARCH, claude, found, says, searches, uses
from support.providers import ask, model_for, turn
from support.server import Reply, Server

from toolbind import EmptyReplyError, ToolDefinitionError, ToolNode, create_agent, tool

GOOGLE = {"google_search": {}}
CONTAINER = {"id": "container_1", "expires_at": "2030-01-01T00:00:00Z"}
WAITING = claude(searches(), uses("note"), stop="tool_use", container=CONTAINER)
FIELDS = {"defer_loading": True, "allowed_callers": ["direct"], "input_examples": [{"words": "Hi"}]}
SKILLS = {"skills": [{"type": "anthropic", "skill_id": "xlsx"}]}


@tool
def note(words: str = "") -> str:
    """Write something down."""
    return "Noted."


def sent(protocol, tools, model_fields=None, **options):
    with Server(turn(protocol, "ok")) as server:
        model_for(protocol, server, **(model_fields or {})).bind_tools(tools, **options).invoke("Hi")
    return server.requests[0].json


def containers_sent(*replies, stream=False, **options):
    with Server(*replies) as server:
        model = model_for("anthropic", server, streaming=stream).bind(**options)
        create_agent(model, [note, SEARCH]).invoke("Go")
    return [request.json.get("container") for request in server.requests]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("first", [WAITING, claude(searches(), stop="pause_turn", container=CONTAINER)])
def test_the_container_goes_back_while_its_work_is_pending(first, stream):
    assert containers_sent(first, claude(found(), says("Done.")), stream=stream) == [None, "container_1"]


def test_the_container_is_kept_through_several_rounds_of_calls():
    again = claude(uses("note", words="more"), stop="tool_use")
    assert containers_sent(WAITING, again, claude(found(), says("Done."))) == [None, "container_1", "container_1"]


def test_a_container_whose_work_is_done_is_not_asked_for():
    done = claude(searches(), found(), uses("note"), stop="tool_use", container=CONTAINER)
    assert containers_sent(done, claude(says("Done."))) == [None, None]


@pytest.mark.parametrize("given", ["container_mine", {"id": "container_mine", **SKILLS}])
def test_the_users_container_wins(given):
    assert containers_sent(WAITING, claude(found(), says("Done.")), container=given) == [given, given]


def test_a_container_of_only_skills_gets_the_id():
    _, second = containers_sent(WAITING, claude(found(), says("Done.")), container=SKILLS)
    assert second == {"id": "container_1", **SKILLS}


@pytest.mark.parametrize(("choice", "mode"), [(None, "VALIDATED"), ("auto", "VALIDATED"), ("any", "ANY")])
def test_gemini_is_told_of_mixed_tools(choice, mode):
    config = sent("gemini", [note, GOOGLE], tool_choice=choice)["toolConfig"]
    assert config == {"includeServerSideToolInvocations": True, "functionCallingConfig": {"mode": mode}}


@pytest.mark.parametrize(
    ("tools", "name"), [([note], "gemini-3-flash"), ([GOOGLE], "gemini-3-flash"), ([note, GOOGLE], "gemini-2.5-pro")]
)
def test_gemini_is_not_told_otherwise(tools, name):
    assert "toolConfig" not in sent("gemini", tools, {"model": name})


def test_the_users_flag_wins_in_either_spelling():
    config = sent("gemini", [note, GOOGLE], tool_config={"include_server_side_tool_invocations": False})["toolConfig"]
    assert config["includeServerSideToolInvocations"] is False


MCP = {"type": "mcp", "server_label": "wiki", "server_url": "https://example.com/mcp"}
SQL = {"type": "custom", "name": "sql"}


@pytest.mark.parametrize(
    ("protocol", "hosted", "choice", "expected"),
    [
        ("anthropic", SEARCH, "web_search", {"type": "tool", "name": "web_search"}),
        ("anthropic", SEARCH, {"type": "tool", "name": "web_search"}, {"type": "tool", "name": "web_search"}),
        ("responses", {"type": "file_search", "vector_store_ids": []}, "file_search", {"type": "file_search"}),
        ("responses", {"type": "image_generation"}, {"type": "image_generation"}, {"type": "image_generation"}),
        ("responses", MCP, "wiki", {"type": "mcp", "server_label": "wiki"}),
        ("responses", SQL, "sql", SQL),
        ("chat", {"type": "browser_search"}, "browser_search", {"type": "browser_search"}),
    ],
)
def test_a_hosted_tool_can_be_chosen(protocol, hosted, choice, expected):
    fields = {"use_responses_api": False} if protocol == "chat" else {}
    assert sent(protocol, [note, hosted], fields, tool_choice=choice)["tool_choice"] == expected


@pytest.mark.parametrize(
    ("protocol", "hosted", "choice"),
    [
        ("gemini", GOOGLE, "google_search"),
        ("ollama", SEARCH, "web_search"),
        ("anthropic", {"type": "mcp_toolset", "mcp_server_name": "wiki"}, "mcp_toolset"),
    ],
)
def test_a_choice_that_the_provider_cannot_force_is_refused(protocol, hosted, choice):
    with pytest.raises(ToolDefinitionError, match=choice):
        sent(protocol, [note, hosted], tool_choice=choice)


def test_ollama_warns_of_a_hosted_tool(caplog):
    sent("ollama", [note, SEARCH])
    assert "left out: web_search" in caplog.text


@tool(extras=FIELDS)
def deferred(words: str) -> str:
    """Write something down."""
    return "Noted."


@pytest.mark.parametrize("given", [deferred, {"name": "deferred", "input_schema": {"type": "object"}, **FIELDS}])
@pytest.mark.parametrize(
    ("protocol", "known"), [("anthropic", FIELDS), ("responses", ["defer_loading", "allowed_callers"]), ("chat", [])]
)
def test_a_provider_gets_the_fields_of_a_function_that_it_knows(given, protocol, known):
    [entry] = sent(protocol, [given])["tools"]
    function = entry.get("function", entry)
    assert {key: function[key] for key in FIELDS if key in function} == {key: FIELDS[key] for key in known}


def responses(*items):
    return Reply({"status": "completed", "output": items})


QUERY = {"type": "custom_tool_call", "id": "ctc_1", "call_id": "c1", "name": "sql", "input": "SELECT 1"}


@tool
def sql(input: str) -> str:
    """Run a query."""
    return f"Ran {input}"


def items_after_a_custom_call(tools_then):
    with Server(responses(QUERY), turn("responses", "ok")) as server:
        model = model_for("responses", server)
        history = ["Go", model.bind_tools([SQL]).invoke("Go")]
        history += ToolNode([sql]).invoke({"messages": history[1:]})["messages"]
        model.bind_tools(tools_then).invoke(history)
    return server.requests[1].json["input"][1:]


def test_a_custom_call_runs_and_goes_back_in_its_own_form():
    result = {"type": "custom_tool_call_output", "call_id": "c1", "output": "Ran SELECT 1"}
    assert items_after_a_custom_call([SQL]) == [QUERY, result]


def test_a_custom_call_goes_back_as_a_functions_once_its_tool_is_gone():
    call, result = items_after_a_custom_call([note])
    assert call == {"type": "function_call", "name": "sql", "arguments": '{"input":"SELECT 1"}', "call_id": "c1"}
    assert result["type"] == "function_call_output"


@pytest.mark.parametrize(
    "item",
    [
        {"type": "computer_call", "call_id": "c1"},
        {"type": "apply_patch_call", "call_id": "c1"},
        {"type": "shell_call", "call_id": "c1"},
        {"type": "tool_search_call", "execution": "client"},
        {"type": "mcp_approval_request", "id": "mcpr_1"},
    ],
)
def test_a_call_that_no_tool_can_answer_is_an_error(item):
    words = {"type": "message", "content": [{"type": "output_text", "text": "I will do it."}]}
    with Server(responses(words, item)) as server, pytest.raises(EmptyReplyError, match=item["type"]):
        create_agent(model_for("responses", server), [note]).invoke("Go")


def test_a_shell_that_the_server_ran_is_no_error():
    ran = [{"type": "shell_call", "call_id": "c1"}, {"type": "shell_call_output", "call_id": "c1"}]
    ran.append({"type": "message", "content": [{"type": "output_text", "text": "Done."}]})
    with Server(responses(*ran)) as server:
        reply = ask(model_for("responses", server).bind_tools([{"type": "shell"}]), "Go", stream=False)
    assert "unsupported_call" not in reply.response_metadata
