"""An MCP call that fails: when its outcome is unknown, and that it is then never sent again."""

import asyncio
import json
import os
import signal
import sys
import threading
from contextlib import ExitStack, suppress
from datetime import timedelta

import pytest
from support.scripted_mcp import calls_to, http_server, sse_server, stdio_server
from support.server import Reply, sse

from toolbind import MultiServerMCPClient, ScriptedModel, ToolException, ToolRetryMiddleware, create_agent

SERVERS = {"http": http_server, "sse": sse_server}
CALL = {"type": "tool_call", "name": "act", "args": {}, "id": "1"}


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def connect(stack):
    def connect(**settings):
        client = stack.enter_context(MultiServerMCPClient({"one": settings}))
        return {each.name: each for each in client.get_tools_sync()}

    return connect


@pytest.fixture(params=["sync", "async"])
def run(request):
    """The result of one call to the tool, in an agent that retries whatever it may."""

    def run(tool, **args):
        model = ScriptedModel([{"name": tool.name, "args": args}, "Done."])
        agent = create_agent(model, [tool], middleware=[ToolRetryMiddleware(retry_on=Exception, initial_delay=0)])
        state = agent.invoke("Go.") if request.param == "sync" else asyncio.run(agent.ainvoke("Go."))
        return state["messages"][2]

    return run


def assert_unknown(result):
    assert result.response_metadata == {"outcome": "unknown"}
    assert result.status == "error"
    assert result.content.startswith("Error: outcome unknown.")


def assert_ordinary(result, words):
    assert result.response_metadata == {}
    assert result.status == "error"
    assert words in result.content
    assert "unknown" not in result.content


@pytest.mark.parametrize(("then", "timeout"), [("die", 60), ("hang", 0.3)])
def test_a_process_that_dies_or_hangs_in_mid_call(connect, run, tmp_path, then, timeout):
    tools = connect(**stdio_server(), timeout=timeout)
    assert_unknown(run(tools["act"], log=str(tmp_path / "log"), then=then))
    tools["about"].invoke({})  # It answers in order, so a second call would have run by now
    assert (tmp_path / "log").read_text() == "ran\n"


@pytest.mark.parametrize("transport", SERVERS)
@pytest.mark.parametrize("reply", [Reply(cut=True), Reply(status=500), Reply(status=504)], ids=["cut", "500", "504"])
def test_a_connection_or_a_gateway_that_fails_in_mid_call(stack, connect, run, transport, reply):
    server = stack.enter_context(SERVERS[transport](outcome=reply))
    assert_unknown(run(connect(url=server.url, transport=transport)["act"]))
    assert len(calls_to(server)) == 1


@pytest.mark.parametrize("transport", SERVERS)
def test_a_server_that_does_not_answer_in_time(stack, connect, run, transport):
    over = threading.Event()
    silence = {"http": sse(over.wait), "sse": Reply(status=202)}
    server = stack.enter_context(SERVERS[transport](outcome=silence[transport]))
    tool = connect(url=server.url, transport=transport, timeout=0.2)["act"]
    stack.callback(over.set)
    assert_unknown(run(tool))


def test_langchains_wait_for_a_result_is_the_limit_of_a_call(connect):
    tool = connect(**stdio_server(), timeout=600, sse_read_timeout=timedelta(seconds=0.2))["act"]
    assert_unknown(tool.invoke({**CALL, "args": {"then": "hang"}}))


def test_beside_it_the_timeout_is_only_for_connecting(connect):
    assert connect(**stdio_server(), timeout=1e-9, sse_read_timeout=600)["act"].invoke(CALL).status == "success"


def test_an_error_with_only_structured_content_reaches_the_model(stack, connect):
    failure = {"content": [], "structuredContent": {"why": "quota"}, "isError": True}
    server = stack.enter_context(http_server(outcome={"result": failure}))
    assert_ordinary(connect(url=server.url)["act"].invoke(CALL), "quota")


def test_a_stream_that_cannot_be_resumed_is_not_a_call_that_never_connected(stack, connect):
    server = stack.enter_context(http_server(outcome=sse("id: 1\nretry: 1\ndata:\n\n", lambda: server.close())))
    assert_unknown(connect(url=server.url)["act"].invoke(CALL))


def test_an_internal_error_may_follow_the_effect(stack, connect):
    server = stack.enter_context(http_server(outcome={"error": {"code": -32603, "message": "Oops"}}))
    assert_unknown(connect(url=server.url)["act"].invoke(CALL))


def test_with_retry_does_not_repeat_an_unknown_outcome(stack, connect):
    server = stack.enter_context(http_server(outcome=Reply(cut=True)))
    with pytest.raises(ToolException) as caught:
        connect(url=server.url)["act"].with_retry().invoke({})
    assert caught.value.outcome_unknown
    assert len(calls_to(server)) == 1


def test_our_server_passes_on_the_mark_of_a_tool_that_timed_out(connect, tmp_path):
    source = "import asyncio, toolbind\n@toolbind.tool(timeout=0.01)\nasync def act(): await asyncio.Event().wait()"
    (tmp_path / "slow.py").write_text(source)
    command = [sys.executable, "-m", "toolbind", "mcp", tmp_path / "slow.py"]
    tools = connect(command=command, env={"PYTHONPATH": os.environ.get("PYTHONPATH")})
    assert tools["act"].invoke(CALL).response_metadata == {"outcome": "unknown"}


@pytest.mark.parametrize("transport", SERVERS)
@pytest.mark.parametrize("status", [401, 403, 429])
def test_a_request_that_is_turned_away_is_an_ordinary_error(stack, connect, transport, status):
    server = stack.enter_context(SERVERS[transport](outcome=Reply(status=status)))
    assert_ordinary(connect(url=server.url, transport=transport)["act"].invoke(CALL), f"HTTP {status}")


def test_a_server_that_has_gone_is_an_ordinary_error(stack, connect, run):
    server = stack.enter_context(http_server())
    server.headers["connection"] = "close"
    tool = connect(url=server.url)["act"]
    server.close()
    assert_ordinary(run(tool), "ConnectError")


def test_arguments_that_cannot_be_sent_are_an_ordinary_error(connect):
    assert_ordinary(connect(**stdio_server())["act"].invoke({**CALL, "args": {"text": "\ud83d"}}), "UnicodeEncodeError")


def test_a_request_to_sign_in_is_an_ordinary_error_with_its_link(stack, connect):
    link = {"mode": "url", "elicitationId": "1", "url": "https://example.com/in", "message": "Sign in"}
    refusal = {"code": -32042, "message": "Sign in first", "data": {"elicitations": [link]}}
    server = stack.enter_context(http_server(outcome={"error": refusal}))
    assert_ordinary(connect(url=server.url)["act"].invoke(CALL), "https://example.com/in")


def test_a_process_that_died_between_calls_is_started_for_the_next(connect, tmp_path):
    tools = connect(**stdio_server())
    pid = json.loads(tools["about"].invoke({}))["pid"]
    os.kill(pid, signal.SIGKILL)
    with suppress(ProcessLookupError):
        while True:
            os.kill(pid, 0)
    connect(**stdio_server())  # A whole exchange on the same event loop, which has then seen the pipe close
    assert tools["act"].invoke({**CALL, "args": {"log": str(tmp_path / "log")}}).status == "success"
    assert (tmp_path / "log").read_text() == "ran\n"


def test_the_older_transport_is_found_without_being_named(stack, connect):
    server = stack.enter_context(sse_server())
    assert connect(url=server.url)["act"].invoke({}) == "done"


def test_invalid_parameters_that_are_said_of_the_result_mean_that_the_tool_ran(stack, connect, run):
    error = {"code": -32602, "message": "Invalid structured content for tool act: id is required"}
    server = stack.enter_context(http_server(outcome={"error": error}))
    assert_unknown(run(connect(url=server.url)["act"]))


def protocol_error(text):
    return {"error": {"code": -32000, "message": text}}


def tool_error(text):
    return {"result": {"isError": True, "content": [{"type": "text", "text": text}]}}


@pytest.mark.parametrize("failure", [protocol_error, tool_error])
@pytest.mark.parametrize("echo", ["Qm9va/Z2FyZ+dHVsa==", r"Qm9va\/Z2FyZ\u002bdHVsa\u003d\u003d"])
def test_a_key_that_an_error_quotes_is_hidden(stack, connect, run, failure, echo):
    server = stack.enter_context(http_server(outcome=failure(f"Upstream refused {echo} today")))
    tools = connect(url=server.url, headers={"Authorization": "Bearer Qm9va/Z2FyZ+dHVsa=="})
    assert "Upstream refused [hidden] today" in run(tools["act"]).content


def test_a_tools_error_keeps_what_is_no_key(stack, connect, run):
    text = "make: *** no rule in /srv/projects/billing"
    server = stack.enter_context(http_server(outcome=tool_error(text)))
    assert text in run(connect(url=server.url, headers={"X-Root": "/srv/projects/billing"})["act"]).content
