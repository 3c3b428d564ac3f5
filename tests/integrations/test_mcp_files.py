"""MCP files as editors save them."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest
from support.scripted_mcp import http_server, listed, stdio_server

from toolbind import MultiServerMCPClient, ToolDefinitionError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

VS_CODE = ".vscode/mcp.json"
SCRIPT = stdio_server()["args"][0]
BROKEN = {"command": "${UNSET}"}  # A server that must not be looked at


@pytest.fixture
def save(tmp_path):
    def save(document, place=VS_CODE):
        path = tmp_path / place
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(document if isinstance(document, str) else json.dumps(document))
        return path

    return save


@pytest.fixture
def started(save):
    """How the file's one server was started: its `args`, `env` and `cwd`."""

    def started(document, place=VS_CODE, **options):
        with MultiServerMCPClient.from_file(save(document, place), **options) as client:
            return json.loads(client.get_tools_sync()[0].invoke({}))

    return started


@pytest.fixture(scope="module")
def remote():
    with http_server(listed("read", "write", "wipe")) as server:
        yield server


@pytest.fixture
def offered(save):
    """Each tool's name, with a question mark if its calls wait for approval."""

    def offered(document, place=VS_CODE):
        with MultiServerMCPClient.from_file(save(document, place)) as client:
            return " ".join(each.name + "?" * each.approval for each in client.get_tools_sync())

    return offered


def servers(settings, **more):
    return {"servers": {"shop": settings}, **more}


# Layouts and spellings


@pytest.mark.parametrize(
    "layout",
    [
        '{"mcp": {"servers": {"shop": SERVER}, "inputs": []}}',
        '{"mcp.servers": {"shop": SERVER}}',
        '{"folders": [{"path": "."}], "settings": {"mcp": {"servers": {"shop": SERVER}}}}',
        '{"customizations": {"vscode": {"mcp": {"servers": {"shop": SERVER}}}}}',
        '{"context_servers": {"shop": SERVER}}',
        '{"mcp": {"shop": SERVER}}',
        '{"amp.mcpServers": {"shop": SERVER}}',
        '{"shop": SERVER}',
        '{"mcpServers": {}, "servers": {"shop": SERVER}}',
        '{"mcpServers": [{"name": "shop", "transport": SERVER}]}',
        '{"mcpServers": {"//": "Ours", "shop": SERVER}}',
        '{"mcp": {"allowed": ["shop"]}, "mcpServers": {"shop": SERVER}}',
        '{"projects": {HERE: {"mcpServers": {"shop": SERVER}}, "/else": {"mcpServers": {"other": {}}}}}',
        '{"editor.tabSize": 2, "editor.tabSize": 4, "servers": {"shop": SERVER}}',
    ],
)
def test_each_editors_layout(offered, remote, layout):
    document = layout.replace("SERVER", json.dumps({"url": remote.url})).replace("HERE", json.dumps(os.getcwd()))
    assert offered(document) == "read write wipe"


@pytest.mark.parametrize(
    "settings",
    [
        {"type": "local", "command": [sys.executable, SCRIPT, "a b"], "environment": {"MODE": "demo"}},
        {"command": {"path": sys.executable, "args": [SCRIPT, "a b"], "env": {"MODE": "demo"}}, "settings": {}},
        {"command": "env " + shlex.join([sys.executable, SCRIPT, "a b"]), "env": ["MODE=demo"]},
        {**stdio_server("a b"), "transportType": "stdio", "env": [{"name": "MODE", "value": "demo"}]},
    ],
    ids=["OpenCode", "Zed", "Cursor", "Cline"],
)
def test_each_way_to_write_a_command(started, settings):
    about = started(servers(settings))
    assert about["args"] == ["a b"]
    assert about["env"]["MODE"] == "demo"


@pytest.mark.parametrize(
    "settings",
    [
        {"type": "remote", "headers": {"X-Key": "1"}, "oauth": False},
        {"type": "streamableHttp", "requestInit": {"headers": {"X-Key": 1}}},
        {"headers": ["X-Key: 1"]},
        {"headers": [{"name": "X-Key", "value": "1"}]},
        {"http_headers": {"X-Key": "1"}, "description": "Costs ${a lot}"},
    ],
)
def test_each_way_to_write_headers(offered, remote, settings):
    offered(servers({"serverUrl": remote.url, **settings}))
    assert remote.requests[-1].headers["x-key"] == "1"


@pytest.mark.parametrize(
    ("place", "key", "kind"), [(".gemini/settings.json", "mcpServers", "stdio"), ("opencode.json", "mcp", "local")]
)
def test_a_timeout_in_milliseconds(save, place, key, kind):
    path = save({key: {"shop": {**stdio_server(), "type": kind, "timeout": 200}}}, place)
    with MultiServerMCPClient.from_file(path) as client:
        result = client.get_tools_sync()[1].invoke({"type": "tool_call", "args": {"then": "hang"}, "id": "1"})
    assert "in time" in result.content


# Placeholders


def test_editor_variables(started, tmp_path):
    written = ["${workspaceFolder}${/}data", "${workspaceFolderBasename}", "${userHome}", "${CLAUDE_PROJECT_DIR}"]
    filled = [f"{tmp_path}/data", tmp_path.name, str(Path.home()), str(tmp_path)]
    assert started(servers(stdio_server(*written)))["args"] == filled


def test_the_folders_of_a_workspace_file(started, tmp_path):
    (tmp_path / "web").mkdir()
    mcp = servers(stdio_server("${workspaceFolder}", "${workspaceFolder:back}", "${config:shop.port}"))
    folders = [{"path": "web"}, {"name": "back", "path": "api"}]
    about = started({"folders": folders, "settings": {"mcp": mcp, "shop.port": 80}}, "all.code-workspace")
    assert about["args"] == [f"{tmp_path}/web", f"{tmp_path}/api", "80"]


def test_a_file_of_the_user_serves_the_working_directory(started, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert started(servers(stdio_server("${workspaceFolder}")), ".cursor/mcp.json")["args"] == [os.getcwd()]


@pytest.mark.parametrize("place", [VS_CODE, ".mcp.json", ".kiro/settings/mcp.json"])
def test_the_servers_of_a_project_start_in_it(started, tmp_path, place):
    assert started(servers(stdio_server()), place)["cwd"] == str(tmp_path)


def test_the_servers_of_another_file_start_in_the_working_directory(started):
    assert started(servers(stdio_server()), "servers.json")["cwd"] == os.getcwd()


def test_each_way_to_write_a_variable(started, monkeypatch):
    monkeypatch.setenv("WHO", "ann")
    forms = ["${WHO}", "${env:WHO}", "{env:WHO}", "${localEnv:WHO}", "${UNSET:-${WHO}}", "$WHO", "%WHO%"]
    env = {f"FORM_{number}": form for number, form in enumerate(forms)}
    seen = started(servers({**stdio_server(), "env": env}))["env"]
    assert [seen[name] for name in env] == ["ann"] * len(forms)


def test_gemini_takes_a_bare_variable_anywhere(started, monkeypatch):
    monkeypatch.setenv("WHO", "ann")
    assert started(servers(stdio_server("--user=$WHO")), ".gemini/settings.json")["args"] == ["--user=ann"]


def test_what_only_looks_like_a_placeholder_is_kept(started):
    kept = ["pa$WORD", '{"env": 1}', "100%"]
    assert started(servers(stdio_server(*kept, "$${file}")))["args"] == [*kept, "${file}"]


def test_a_shell_keeps_its_own_expansions(started):
    script = f'NAME=a.txt; exec {shlex.join([sys.executable, SCRIPT])} "${{NAME%.txt}}" $NAME'
    assert started(servers({"command": "sh", "args": ["-c", script]}))["args"] == ["a", "a.txt"]


def test_an_argument_may_use_the_servers_own_variable(started):
    assert started(servers({**stdio_server("Key:${KEY}"), "env": {"KEY": "1"}}))["args"] == ["Key:1"]


def test_the_text_of_a_file(started, save):
    save("secret\n", "key.txt")
    assert started(servers(stdio_server("{file:key.txt}")), "opencode.json")["args"] == ["secret"]


def test_an_input_comes_from_the_program_then_the_environment_then_its_default(started, monkeypatch):
    monkeypatch.setenv("TOOLBIND_INPUT_A_KEY", "set")
    monkeypatch.setenv("TOOLBIND_INPUT_B_KEY", "set")
    names = ["a-key", "b-key", "c-key"]
    inputs = [{"id": name, "type": "promptString", "default": "default"} for name in names]
    document = servers(stdio_server(*(f"${{input:{name}}}" for name in names)), inputs=inputs)
    assert started(document, inputs={"a-key": "${given}"})["args"] == ["${given}", "set", "default"]


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("${input:api-key}", "'api-key'.*TOOLBIND_INPUT_API_KEY"),
        ("${input:one} ${env:TWO}", "'one'.* TWO, which is not set"),
        ("{env:UNSET}", "UNSET, which is not set"),
        ("Bearer $UNSET", "UNSET, which is not set"),
        ("${command:pick.folder}", r"\$\{command:pick.folder\}.*Write the value"),
        ("${config:absent}", r"\$\{config:absent\}"),
        ("${workspaceFolder:absent}", r"\$\{workspaceFolder:absent\}"),
        ("${file:absent.txt}", "absent.txt, which cannot be read"),
    ],
)
def test_a_placeholder_that_cannot_be_filled_is_an_error(save, written, words):
    with pytest.raises(ToolDefinitionError, match=words):
        MultiServerMCPClient.from_file(save(servers({"command": "x", "env": {"KEY": written}})))


# envFile


@pytest.mark.parametrize("written", ["${workspaceFolder}/.env", ".env"])
def test_an_env_file_is_read_and_env_wins(started, tmp_path, written):
    lines = ["# Keys", 'export ONE="a b" # Note', "TWO=${ONE}!", "THREE='${ONE}'", "FOUR=file"]
    (tmp_path / ".env").write_bytes("\r\n".join(lines).encode("utf-16"))
    seen = started(servers({**stdio_server(), "envFile": written, "env": {"FOUR": "env"}}))["env"]
    assert [seen[name] for name in ("ONE", "TWO", "THREE", "FOUR")] == ["a b", "a b!", "${ONE}", "env"]


def test_an_env_file_fills_the_headers_of_a_remote_server(offered, remote, save):
    save("SHOP_KEY=1", ".env")
    offered(servers({"url": remote.url, "envFile": ".env", "headers": {"X-Key": "${env:SHOP_KEY}"}}))
    assert remote.requests[-1].headers["x-key"] == "1"


def test_an_env_file_in_a_dict_of_servers(save):
    with MultiServerMCPClient({"shop": {**stdio_server(), "envFile": save("MODE=demo", ".env")}}) as client:
        assert json.loads(client.get_tools_sync()[0].invoke({}))["env"]["MODE"] == "demo"


@pytest.mark.parametrize(
    ("text", "words"),
    [(None, "No such file"), ('A=1\n\nB="SECRET', "line 3"), ("SECRET", "line 1"), ("A=${UNSET}", "UNSET")],
)
def test_a_faulty_env_file_is_an_error_that_shows_no_value(save, text, words):
    if text is not None:
        save(text, ".env")
    with pytest.raises(ToolDefinitionError, match=f"'shop'.*'envFile'.*{words}") as caught:
        MultiServerMCPClient.from_file(save(servers({"command": "x", "envFile": ".env"})))
    assert "SECRET" not in str(caught.value)


# Limits


@pytest.mark.parametrize(
    "document",
    [
        servers({**BROKEN, "enabled": False}),
        servers({**BROKEN, "enable": False}),
        servers(BROKEN, mcp={"excluded": ["Shop"]}),
        servers(BROKEN, mcp={"allowed": ["other"]}),
        servers(BROKEN, disabledMcpServers=["shop"]),
        {"mcp": {"shop": {"enabled": False}}},
    ],
)
def test_a_server_that_is_switched_off(offered, document):
    assert offered(document) == ""


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        ({"includeTools": ["read", "write"], "excludeTools": ["write"]}, "read"),
        ({"disabledTools": ["wipe"], "excludeTools": ["write"]}, "read"),
        ({"enabled_tools": []}, ""),
        ({"tools": ["*"]}, "read write wipe"),
        ({"tools": ["w*"], "approval": ["read", "wipe"]}, "write wipe?"),
        ({"alwaysAllow": ["read"], "approval": ["wipe"]}, "read write wipe?"),
    ],
)
def test_a_servers_tool_filters(offered, remote, settings, names):
    assert offered(servers({"url": remote.url, **settings})) == names


@pytest.mark.parametrize(
    ("key", "rest", "names"),
    [
        ("mcp", {"tools": {"shop_*": False, "shop_read": True}}, "read"),
        ("mcp", {"permission": "ask"}, "read? write? wipe?"),
        ("mcp", {"permission": {"shop_w*": "ask", "shop_wipe": "deny", "bash": {"*": "deny"}}}, "read write?"),
        ("mcpServers", {"tools": {"exclude": ["wipe", "shop__write"]}}, "read"),
        (
            "context_servers",
            {"agent": {"tool_permissions": {"default": "confirm", "tools": {"mcp:shop:wipe": {"default": "deny"}}}}},
            "read? write?",
        ),
    ],
)
def test_permissions_in_the_rest_of_the_file(offered, remote, key, rest, names):
    assert offered({key: {"shop": {"url": remote.url}}, **rest}) == names


def test_claude_codes_settings_limit_its_servers(offered, remote, save):
    save({"permissions": {"deny": ["mcp__shop__wipe", "Bash(rm *)"]}}, ".claude/settings.json")
    save({"permissions": {"ask": ["mcp__shop"]}, "disabledMcpjsonServers": ["off"]}, ".claude/settings.local.json")
    assert offered({"mcpServers": {"shop": {"url": remote.url}, "off": BROKEN}}, ".mcp.json") == "read? write?"


@pytest.mark.parametrize(
    ("settings", "rest", "words"),
    [
        ({"excludeTools": ["wip"]}, {}, "'wip'.*Did you mean 'wipe'"),
        ({"readOnly": True}, {}, "'readOnly', which is not applied"),
        ({"headersHelper": "get-token"}, {}, "'headersHelper'.*'headers'"),
        ({"auth": {"type": "bearer"}}, {}, "'auth'.*'headers'"),
        ({"alwaysAllow": ["read"]}, {}, "'alwaysAllow'.*'approval'"),
        ({"trust": False}, {}, "'trust'.*'approval'"),
        ({"timeout": 30000}, {}, "30000 seconds"),
        ({"env": {"PATH": "/bin:$PATH"}}, {}, r"\$NAME or %NAME% in 'env'"),
        ({}, {"chat.mcp.access": "none"}, "'chat.mcp.access'"),
        ({}, {"agent": {"build": {"tools": {"shop*": False}}}}, "'agent.build'"),
        ({}, {"context_servers": {"zed": {"settings": {}}}}, "'zed' is left out"),
    ],
)
def test_a_setting_that_is_not_applied_warns(offered, remote, settings, rest, words):
    with pytest.warns(UserWarning, match=words):
        offered(servers({"url": remote.url, **settings}, **rest))


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (servers({"command": "x", "sandboxEnabled": True}), "no sandbox"),
        (servers({"command": "x", "enabled": "false"}), "true or false for 'enabled'"),
        (servers({"command": "x", "excludedTools": []}), "Write 'excludeTools'"),
        (servers({"command": "x", "disabledTools": "wipe"}), "a list of tool names"),
        (servers({"command": "x", "tools": ["a"], "includeTools": ["b"]}), "'includeTools' twice"),
        (servers({"command": "x"}, mcp={"excluded": "shop"}), "a list of names for 'mcp.excluded'"),
        ({"mcp": {"shop": {"command": ["x"]}}, "permission": {"*": "never"}}, "the permission 'never'"),
        ('{"servers": {"a": {"command": "x", "disabled": true, "disabled": false}}}', "'disabled' appears twice"),
    ],
)
def test_a_limit_that_cannot_be_kept_or_read_is_an_error(save, document, words):
    with pytest.raises(ToolDefinitionError, match=words):
        MultiServerMCPClient.from_file(save(document))
