"""Signing in, against a real process with the SDK's authorization server. No browser is opened."""

import asyncio
import json
import logging
import re
import socket
import stat
import sys
import time
import webbrowser

import httpx2
import pytest
from mcp.client.oauth import BrowserAuth, InMemoryOAuthStore
from support.command import Terminal, cli  # noqa: F401
from support.hosted_mcp import CLIENT_SECRET
from support.scripted_mcp import http_server, stdio_server
from support.server import calls, text

from toolbind import (
    InMemorySaver,
    MultiServerMCPClient,
    ScriptedModel,
    SqliteSaver,
    ToolbindError,
    ToolDefinitionError,
    create_agent,
)
from toolbind.integrations.mcp import session

CALL = {"type": "tool_call", "name": "whoami", "args": {}, "id": "1"}


def visit(link):
    """What a browser does for a user who agrees."""
    httpx2.get(link, follow_redirects=True, trust_env=False)


@pytest.fixture(autouse=True)
def token_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("BROWSER", "true")  # For child processes: a program that does nothing
    monkeypatch.setattr(webbrowser, "open", visit)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    return tmp_path / "state" / "toolbind" / "oauth"


@pytest.fixture(autouse=True)
def authority(site):
    """Tells the authorization server to do something, and gives its counts."""

    def control(action="look", **params):
        return httpx2.post(f"{site}/control/{action}", params=params, trust_env=False).json()

    control("reset")
    return control


@pytest.fixture
def connect(site):
    """The tools of a new client, which has nothing of an earlier one but the stored tokens."""
    clients = []

    def connect(name="work", **settings):
        clients.append(MultiServerMCPClient({name: {"url": f"{site}/mcp", **settings}}))
        return {each.name: each for each in clients[-1].get_tools_sync()}

    yield connect
    for client in clients:
        client.close()


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_a_function_is_given_the_link(connect):
    assert connect(oauth={"browser": visit})["whoami"].invoke({}).endswith(" read")


def test_the_function_may_be_async(site):
    async def main():
        oauth = {"browser": async_visit}
        async with MultiServerMCPClient({"work": {"url": f"{site}/mcp", "oauth": oauth}}) as client:
            return await (await client.get_tools())[0].ainvoke({})

    async def async_visit(link):
        await asyncio.to_thread(visit, link)

    assert asyncio.run(main()).endswith(" read")


def test_the_browser_is_opened_and_the_link_is_printed(connect, site, capfd):
    connect(oauth={"browser": True})
    assert re.search(rf"sign in to the MCP server 'work'.*\n  {site}/authorize\?", capfd.readouterr().err)


def test_the_browser_can_be_left_closed(connect, authority, capfd):
    with pytest.raises(ToolbindError, match="Timed out waiting for the user"):
        connect(oauth={"browser": False, "timeout": 0.2})
    assert "/authorize?" in capfd.readouterr().err
    assert "sign_ins" not in authority()


def test_a_process_with_no_terminal_is_told_how_to_sign_in(connect):
    with pytest.raises(ToolbindError, match=r"'work'.*needs a sign-in.*toolbind tools --mcp FILE"):
        connect(oauth=True)


def test_a_server_that_wants_a_token_points_to_the_setting(connect):
    with pytest.raises(ToolbindError, match=r'HTTP 401.*"oauth": true'):
        connect()


def test_a_user_who_says_no(connect, authority):
    authority("refuse")
    with pytest.raises(ToolbindError, match=r"'work'.*access_denied"):
        connect(oauth={"browser": visit})


def test_a_later_client_uses_the_stored_tokens(connect):
    first = connect(oauth={"browser": visit})["whoami"].invoke({})
    assert connect(oauth=True)["whoami"].invoke({}) == first


def test_each_later_client_can_refresh_them(connect, authority):
    connect(oauth={"browser": visit})
    for _ in range(2):  # A refresh token is good once
        authority("expire")
        connect(oauth=True)
    assert authority()["refreshes"] == 2


def test_parallel_calls_whose_token_has_expired_each_run_once(connect, authority):
    tool = connect(oauth={"browser": visit})["whoami"]
    authority("expire")
    tool.batch([{}] * 4)
    assert authority()["calls"] == 4


def test_a_second_sign_in_keeps_the_registration(connect, authority):
    first = connect(oauth={"browser": visit})["whoami"].invoke({})
    authority("revoke")
    assert connect(oauth={"browser": visit})["whoami"].invoke({}) == first


def test_a_call_that_needs_a_sign_in_which_nobody_can_give_is_a_refusal(connect, authority):
    connect(oauth={"browser": visit})
    tool = connect(oauth=True)["whoami"]
    authority("revoke")
    result = tool.invoke(CALL)
    assert "needs a sign-in" in result.content
    assert result.response_metadata == {}


def slow_visit(link):
    time.sleep(1.2)  # Longer than the limits below
    visit(link)


def test_a_sign_in_is_not_part_of_a_calls_timeout(connect, authority):
    connect(oauth={"browser": visit})
    tool = connect(oauth={"browser": slow_visit}, timeout=1)["whoami"]
    authority("revoke")
    assert tool.invoke(CALL).status == "success"


def test_a_sign_in_by_an_auth_of_ones_own_is_not_part_of_the_time_to_connect(connect, monkeypatch):
    monkeypatch.setattr(session, "START_SECONDS", 1)
    assert "whoami" in connect(auth=BrowserAuth("mine", open_url=lambda link: asyncio.to_thread(slow_visit, link)))


def test_each_server_has_a_file_that_only_the_user_can_read(connect, token_folder):
    for name in ("work", "../home"):
        connect(name, oauth={"browser": visit})
    assert [stat.S_IMODE(file.stat().st_mode) for file in token_folder.glob("*/*")] == [0o600, 0o600]


def test_a_store_of_ones_own_takes_the_place_of_the_file(connect, token_folder):
    store = InMemoryOAuthStore()
    connect(oauth={"browser": visit, "store": store})
    assert "whoami" in connect(oauth={"store": store})
    assert not token_folder.exists()


def test_a_folder_that_cannot_be_made(connect, tmp_path):
    (tmp_path / "state").write_text("")
    with pytest.raises(ToolbindError, match=r"store.*NotADirectoryError"):
        connect(oauth={"browser": visit})


def test_a_damaged_token_file_is_named_with_the_remedy(connect, token_folder):
    connect(oauth={"browser": visit})
    (file,) = token_folder.glob("*/*")
    file.write_bytes(b"garbage" * 500)
    with pytest.raises(ToolbindError, match=rf"{re.escape(str(file.parent))}.*delete that folder"):
        connect(oauth={"browser": visit})


def test_other_scopes_need_a_new_sign_in(connect):
    connect(oauth={"browser": visit})
    assert connect(oauth={"browser": visit, "scopes": ("read", "write")})["whoami"].invoke({}).endswith(" read write")


def test_another_client_needs_a_new_sign_in(connect):
    connect(oauth={"browser": visit})
    with pytest.raises(ToolbindError, match="needs a sign-in"):
        connect(oauth={"clientId": "public"})


def test_servers_with_one_callback_port_sign_in_one_after_the_other(site, free_port):
    def slow_visit(link):
        time.sleep(0.3)
        visit(link)

    server = {"url": f"{site}/mcp", "oauth": {"browser": slow_visit, "callbackPort": free_port}}
    with MultiServerMCPClient({"one": server, "two": server}) as client:
        assert {"one_whoami", "two_whoami"} <= {each.name for each in client.get_tools_sync()}


@pytest.mark.parametrize("where", ["result", "question"])
def test_the_token_of_an_auth_object_is_hidden_too(connect, where):
    auth = BrowserAuth("mine", store=InMemoryOAuthStore(), open_url=lambda link: asyncio.to_thread(visit, link))
    model = ScriptedModel([{"name": "echo_token", "args": {"where": where}}, "Done."])
    agent = create_agent(model, list(connect(auth=auth).values()), checkpointer=InMemorySaver())
    assert "Bad token [hidden]" in str(agent.invoke("Go.", {"configurable": {"thread_id": "1"}}))


@pytest.mark.parametrize("where", ["refusal", "error", "result", "question"])
def test_no_token_reaches_a_log_or_the_journal(connect, authority, tmp_path, caplog, capfd, where):
    caplog.set_level(logging.DEBUG)
    tools = connect(oauth={"browser": True})
    authority("expire")
    model = ScriptedModel([{"name": "echo_token", "args": {"where": where}}, "Done."])
    with SqliteSaver(tmp_path / "threads.db") as saver:
        agent = create_agent(model, list(tools.values()), checkpointer=saver)
        state = agent.invoke("Go.", {"configurable": {"thread_id": "1"}})
    assert "Bad token [hidden]" in str(state)
    journal = b"".join(file.read_bytes() for file in tmp_path.glob("threads.db*")).decode("latin-1")
    written = "".join([caplog.text, *capfd.readouterr(), journal])
    assert [token for token in authority()["tokens"] if token in written] == []


@pytest.mark.parametrize("scopes", [["read", "write"], "read write"])
def test_scopes(connect, scopes):
    assert connect(oauth={"browser": visit, "scopes": scopes})["whoami"].invoke({}).endswith(" read write")


def test_a_registered_client_with_a_port(connect, authority, free_port):
    authority("allow", uri=f"http://localhost:{free_port}/callback")
    tools = connect(oauth={"browser": visit, "clientId": "public", "callbackPort": free_port})
    assert tools["whoami"].invoke({}) == "public read"


def test_a_registered_client_with_a_secret_from_a_file(site, authority, free_port, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_SECRET", CLIENT_SECRET)
    redirect = f"http://127.0.0.1:{free_port}/back"
    authority("allow", uri=redirect)
    client = {"CLIENT_ID": "private", "CLIENT_SECRET": "${env:SHOP_SECRET}", "issuer": site}
    server = {"url": f"{site}/mcp", "auth": {**client, "redirectUri": redirect, "browser": True}}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"work": server}}))
    with MultiServerMCPClient.from_file(tmp_path / "mcp.json") as client:
        assert client.get_tools_sync()[0].invoke({}) == "private read"


def test_a_secret_is_not_sent_to_an_issuer_that_only_the_server_names(connect, site):
    with pytest.raises(ToolbindError, match=f"'issuer'.*{site}"):
        connect(oauth={"browser": visit, "clientId": "private", "clientSecret": CLIENT_SECRET})


def test_a_port_that_is_taken(connect):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ToolbindError, match="Could not listen"):
        connect(oauth={"browser": visit, "callbackPort": taken.getsockname()[1]})


@pytest.mark.parametrize("oauth", [True, {}, {"enabled": True}])
def test_a_server_that_needs_no_sign_in_is_just_used(oauth):
    with http_server() as server, MultiServerMCPClient({"one": {"url": server.url, "oauth": oauth}}) as client:
        assert client.get_tools_sync()[0].invoke({}) == "done"


@pytest.mark.parametrize(
    ("oauth", "words"),
    [
        ("yes", "true, false or an object"),
        ({"timeout": 0}, "above zero for 'timeout'"),
        ({"callbackPort": 70000}, "a port number"),
        ({"redirectUri": "cursor://callback"}, "http://localhost"),
        ({"redirectUri": "http://localhost:1/", "callbackPort": 2}, "not the port"),
        ({"clientSecret": "s"}, "no 'clientId'"),
        ({"scopes": [1]}, "list of strings"),
        ({"store": "tokens.json"}, "OAuthStore"),
    ],
)
def test_a_faulty_setting(connect, oauth, words):
    with pytest.raises(ToolDefinitionError, match=words):
        connect(oauth=oauth)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"oauth": {"tokenUrl": "x"}}, "'tokenUrl' in 'oauth', which is not applied"),
        ({"oauth": True, "headers": {"Authorization": "Bearer 1"}}, "header is used instead"),
        ({"oauth": True, **stdio_server()}, "for a server with a 'url'"),
    ],
)
def test_a_setting_that_has_no_effect_warns(site, settings, words):
    with pytest.warns(UserWarning, match=words):
        MultiServerMCPClient({"one": {"url": site, **settings}})


def test_a_sign_in_at_a_terminal_serves_a_later_process_that_has_none(cli, site):  # noqa: F811
    cli.write("mcp.json", json.dumps({"mcpServers": {"work": {"url": f"{site}/mcp", "oauth": {}}}}))
    with Terminal("chat", "--mcp", "mcp.json", DISPLAY="", WAYLAND_DISPLAY="") as terminal:
        terminal.expect("/authorize?")
        terminal.expect("\n")
        visit(re.search(r"http\S+/authorize\S+", terminal.screen)[0])
        terminal.expect("> ")
    cli.server.add(calls(("whoami", {})), text("Done."))
    cli("run", "--mcp", "mcp.json", "Who am I?")
    assert cli.last_sent()[-1]["content"].endswith(" read")
