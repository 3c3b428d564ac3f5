"""`toolbind mcp FILE`, as a real process."""

import signal
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from toolbind import MultiServerMCPClient

COMMAND = [str(Path(sys.executable).with_name("toolbind")), "mcp"]
TOOLS = '''
import os
from pathlib import Path
from typing import Annotated
from toolbind import InjectedToolArg, tool

print("loading", end="")

@tool
def noisy(text: str) -> str:
    """Write on stdout in every way."""
    print('{"jsonrpc":', end="", flush=True)
    os.system("printf child")
    return text + "\\udcff"

@tool(approval=True)
def wipe() -> str:
    """Always needs approval."""

@tool(approval=lambda euros: euros > 10)
def pay(euros: int) -> str:
    """Sometimes needs approval."""
    Path(__file__).with_name(f"paid-{euros}").touch()
    return "paid"

@tool
def whoami(user: Annotated[str, InjectedToolArg] = "nobody") -> list:
    """Has a hidden parameter, and returns an image."""
    return [{"type": "text", "text": user}, {"type": "image_url", "image_url": {"url": "data:image/gif;base64,AAAA"}}]

@tool
def crash() -> str:
    """Has a bug."""
    raise KeyError("SECRET")
'''


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    (path := tmp_path_factory.mktemp("served") / "my_tools.py").write_text(TOOLS)
    return path


@pytest.fixture(scope="module")
def url(file):
    with subprocess.Popen([*COMMAND, file, "--port", "0"], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr.readline().endswith("approval: wipe\n")
            yield process.stderr.readline().split()[-1]
        finally:
            process.kill()


@pytest.fixture(scope="module", params=["stdio", "http"])
def tools(request, file, url):
    connection = {"url": url} if request.param == "http" else {"command": COMMAND[0], "args": ["mcp", file]}
    with MultiServerMCPClient({"ours": {**connection, "timeout": 30}}) as client:
        yield {each.name: each for each in client.get_tools_sync()}


def call(tool, **args):
    return tool.invoke({"type": "tool_call", "name": tool.name, "args": args, "id": "1"})


def test_printing_does_not_disturb_the_protocol(tools):
    assert [tools["noisy"].invoke(text) for text in "é!"] == ["é\\udcff", "!\\udcff"]


def test_a_call_that_needs_approval_never_runs(tools, file):
    assert "wipe" not in tools
    assert call(tools["pay"], euros=5).content == "paid"
    assert "approval" in call(tools["pay"], euros=50).content
    assert [path.name for path in file.parent.glob("paid-*")] == ["paid-5"]


def test_the_server_checks_arguments_itself(tools):
    """`func` skips the client's validation."""
    for name, args in (("pay", {"euros": "many"}), ("whoami", {"user": "root"})):
        with pytest.raises(Exception, match="not run"):
            tools[name].func(**args)


def test_images_and_errors(tools):
    image = {"type": "image", "base64": "AAAA", "mime_type": "image/gif"}
    assert call(tools["whoami"]).content == [{"type": "text", "text": "nobody"}, image]
    failed = call(tools["crash"])
    assert failed.status == "error"
    assert "KeyError" in failed.content
    assert "SECRET" not in failed.content


def test_ctrl_c_ends_a_server_that_waits_on_stdin(file):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, file], **pipes, text=True) as process:
        print('{"jsonrpc": "2.0", "id": 1, "method": "ping"}', file=process.stdin, flush=True)
        assert process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == -signal.SIGINT


def test_a_web_page_cannot_reach_the_server(url):
    assert url.startswith("http://127.0.0.1:")
    for headers in ({"Origin": "https://example.com"}, {"Host": "example.com"}):
        assert httpx2.post(url, json={}, headers=headers, trust_env=False).status_code in (403, 421)
