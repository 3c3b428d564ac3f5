"""The MCP client, against real server processes."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from support.server import Reply, Server

from toolbind import (
    ApprovalRequiredError,
    Command,
    InMemorySaver,
    MultiServerMCPClient,
    ScriptedModel,
    ToolbindError,
    ToolDefinitionError,
    ToolException,
    create_agent,
)

SERVER = str(Path(__file__).parents[1] / "support" / "mcp_server.py")
STDIO = {"transport": "stdio", "command": sys.executable, "args": [SERVER, "stdio"], "env": {"GIVEN": "yes"}}
TRANSPORTS = {"lasting": "http", "http": "http", "sse": "sse"}


@pytest.fixture(scope="module")
def supervisor():
    """The parent of the HTTP servers."""
    command = [sys.executable, SERVER, *TRANSPORTS.values()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process


@pytest.fixture(scope="module")
def servers(supervisor):
    """Connections to a process that lives, and to one for each transport that a test may kill."""
    return {
        name: {
            "transport": kind,
            "url": f"http://127.0.0.1:{int(supervisor.stdout.readline())}/{'sse' if kind == 'sse' else 'mcp'}",
            "headers": {"X-Given": "yes"},
        }
        for name, kind in TRANSPORTS.items()
    }


def wait_for_exit(supervisor, connection):
    """A dying process closes its sockets one by one, so its port can still accept after a call has failed."""
    print(urlsplit(connection["url"]).port, file=supervisor.stdin, flush=True)
    assert supervisor.stdout.readline() == "exited\n"


@pytest.fixture(scope="module")
def http(servers):
    return servers["lasting"]


@pytest.fixture(scope="module", params=["stdio", "http"])
def tools(request, http):
    with MultiServerMCPClient({"one": STDIO if request.param == "stdio" else http}) as client:
        yield by_name(asyncio.run(client.get_tools()))


def by_name(tools):
    return {each.name: each for each in tools}


def call(tool, **args):
    return tool.invoke({"type": "tool_call", "name": tool.name, "args": args, "id": "1"})


def about(tools):
    return call(tools["about"]).artifact["structured_content"]


def test_tools_work_from_sync_code_and_from_any_loop(tools):
    add = tools["add"]
    assert add.description == "Add two numbers."
    assert list(add.args) == ["a", "b"]
    assert add.metadata == {"readOnlyHint": True}
    assert add.invoke({"a": 1, "b": 2}) == "3"
    for _ in range(2):
        assert asyncio.run(add.abatch([{"a": n, "b": n} for n in range(3)])) == ["0", "2", "4"]
    assert about(tools)["given"] == "yes"
    assert about(tools)["pid"] == about(tools)["pid"]


def test_invalid_arguments_never_reach_the_server(tools, tmp_path):
    for extra in ({"then_die": "perhaps"}, {"mode": "w"}):
        result = call(tools["append"], path=str(tmp_path / "log"), **extra)
        assert result.status == "error"
        assert next(iter(extra)) in result.content
    assert not (tmp_path / "log").exists()


def test_results(tools):
    assert call(tools["picture"]).content == [
        {"type": "text", "text": "Look:"},
        {"type": "image", "base64": "AAAA", "mime_type": "image/png"},
        {"type": "text", "text": "[Not shown: audio audio/wav]"},
    ]
    failed = call(tools["fail"])
    assert failed.status == "error"
    assert failed.content == "No such city."


@pytest.mark.parametrize("tools", ["stdio"], indirect=True)
def test_a_stdio_server_that_dies_in_mid_call_is_started_again_for_the_next(tools, tmp_path):
    before = about(tools)["pid"]
    die_in_mid_call(tools, tmp_path)
    assert about(tools)["pid"] != before
    assert (tmp_path / "log").read_text() == "ran\n"


def die_in_mid_call(tools, tmp_path):
    result = call(tools["append"], path=str(tmp_path / "log"), then_die=True)
    assert result.status == "error"
    assert result.content[:23] == "Error: outcome unknown."
    assert result.response_metadata == {"outcome": "unknown"}
    assert (tmp_path / "log").read_text() == "ran\n"


@pytest.mark.parametrize("transport", ["http", "sse"])
def test_an_http_server_that_dies_in_mid_call(supervisor, servers, transport, tmp_path):
    with MultiServerMCPClient({"one": servers[transport]}) as client:
        tools = by_name(client.get_tools_sync())
        die_in_mid_call(tools, tmp_path)
        wait_for_exit(supervisor, servers[transport])
        with pytest.raises(ToolException, match="ConnectError") as refused:
            tools["add"].invoke({"a": 1, "b": 1})
        assert "unknown" not in str(refused.value)


def test_a_timeout_is_an_unknown_outcome_and_the_session_goes_on(http):
    with MultiServerMCPClient({"one": {**http, "timeout": 0.05}}) as client:
        result = call(by_name(client.get_tools_sync())["hang"])
        assert "outcome unknown" in result.content and "in time" in result.content
        assert len(client.get_tools_sync()) == 6


def test_approval_in_an_agent(http, tmp_path):
    log = tmp_path / "log"
    with MultiServerMCPClient({"one": {**http, "approval": ["append"]}}) as client:
        tools = client.get_tools_sync()
        assert [each.name for each in tools if each.approval] == ["append"]
        with pytest.raises(ApprovalRequiredError):
            call(by_name(tools)["append"], path=str(log))
        model = ScriptedModel([{"name": "append", "args": {"path": str(log)}}, "Done."])
        agent = create_agent(model, tools, checkpointer=InMemorySaver())
        config = {"configurable": {"thread_id": "1"}}
        [question] = agent.invoke("Go.", config)["__interrupt__"]
        assert not log.exists()
        result = asyncio.run(agent.ainvoke(Command(resume={question.id: True}), config))
    assert result["messages"][-2].content == "done"
    assert log.read_text() == "ran\n"


def test_a_misspelt_approval_is_an_error(http):
    with MultiServerMCPClient({"one": {**http, "approval": ["apend"]}}) as client:  # noqa: SIM117
        with pytest.raises(ToolDefinitionError, match="Did you mean 'append'"):
            client.get_tools_sync()


def test_shared_names_get_their_server_as_a_prefix(http):
    async def main():
        async with MultiServerMCPClient({"a": http, "b": http}, approval=True) as client:
            return await client.get_tools(), await client.get_tools(server_name="b")

    both, one = asyncio.run(main())
    assert {"a_add", "b_add"} <= by_name(both).keys() and "add" in by_name(one)
    assert all(each.approval is True for each in both)


def test_a_server_is_stopped_at_exit():
    servers = {"one": {**STDIO, "args": [str(Path(SERVER).with_name("noisy_mcp.py"))], "env": {"LINGER": 60}}}
    program = f"import toolbind; print(toolbind.MultiServerMCPClient({servers}).get_tools_sync()[0].invoke({{}}))"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert done.stderr == ""
    with pytest.raises(ProcessLookupError):
        os.kill(int(done.stdout), 0)


def test_failures_to_connect_name_the_server_and_no_secret(http):
    cases = [
        ({"command": "no-such-program"}, "No such file.*no-such-program"),
        ({"command": sys.executable, "args": ["-c", "pass"]}, "Connection closed"),
        ({"url": http["url"] + "/wrong?key=SECRET"}, "HTTP 404"),
        ({"url": http["url"], "headers": {"Authorization": "SECRET\n"}}, "Error"),
    ]
    for connection, words in cases:
        with pytest.raises(ToolbindError, match=f"'one'.*{words}") as caught:
            MultiServerMCPClient({"one": connection}).get_tools_sync()
        assert "SECRET" not in str(caught.value)


def test_a_key_that_the_server_echoes_is_hidden():
    def refuse(request):
        error = {"code": -32603, "message": f"Bad {request.headers['authorization']}"}
        return Reply({"jsonrpc": "2.0", "id": request.json["id"], "error": error}, 401)

    with (
        Server(always=refuse, strict=False) as server,
        pytest.raises(ToolbindError, match=r"Bad Bearer \[hidden\] \(HTTP 401"),
    ):
        connection = {"url": server.url, "headers": {"Authorization": "Bearer 0123456789abcdef"}}
        MultiServerMCPClient({"one": connection}).get_tools_sync()


@pytest.mark.filterwarnings("ignore:.*autoApprove")
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_editors_write_it(http, tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("WHO", "ann")
    text = """{ // Team servers\r\n "mcpServers": { /* "é" */
        "off": {"command": "${UNSET}", "disabled": true},
        "one": {"type": "streamable-http", "url": "URL", "autoApprove": [],
                "headers": {"X-Given": "${WHO},} ${NO:-x}"},},
    }}"""
    (tmp_path / "mcp.json").write_bytes(text.replace("URL", http["url"]).encode(encoding))
    with MultiServerMCPClient.from_file(tmp_path / "mcp.json") as client:
        assert about(by_name(client.get_tools_sync()))["given"] == "ann,} x"


@pytest.mark.parametrize(
    ("servers", "words"),
    [
        ('{"a": {"command": "x"}\n "b": {}}', "line 2"),
        ('{"a": {"command": "x"}, "a": {"command": "y"}}', "appears twice"),
        ("[]", '"mcpServers"'),
        ('{"a": "x"}', "must be an object"),
        ('{"a": {}}', "needs a 'command' or a 'url'"),
        ('{"a": {"url": "localhost"}}', "http://"),
        ('{"a": {"command": "x", "args": "-y z"}}', "a list for 'args'"),
        ('{"a": {"command": "x", "aproval": true}}', "Write 'approval'"),
        ('{"a": {"command": "x", "approval": "no"}}', "true, false or a list"),
        ('{"a": {"type": "websocket", "url": "ws://x"}}', "Use 'stdio'"),
        ('{"a": {"command": "${UNSET}"}}', "UNSET, which is not set"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(tmp_path, servers, words):
    (tmp_path / "mcp.json").write_text(f'{{"mcpServers": {servers}}}')
    with pytest.raises(ToolDefinitionError, match=words):
        MultiServerMCPClient.from_file(tmp_path / "mcp.json")
