"""The `useStream` hook of LangGraph's JavaScript client, in two versions, on `toolbind serve langgraph.json`."""

import shutil
import subprocess
from pathlib import Path

import pytest
from support.serving import TOKEN, serve_command
from support.team import TEAM

pytestmark = pytest.mark.live


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    if not shutil.which("npm"):
        pytest.skip("Node.js and npm are missing")
    folder = shutil.copytree(Path(__file__).with_name("hook"), tmp_path_factory.mktemp("node") / "hook")
    subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=folder, check=True)
    return folder


@pytest.mark.parametrize("version", ["1.8.10", "1.17.0"])
def test_the_hook_chats(version, installed, tmp_path, desk):
    with serve_command(TEAM / "langgraph.json", cwd=tmp_path, TOOLBIND_TOKEN=TOKEN) as (_, url):
        words = ["node", "chat.js", version, url.rstrip("/"), TOKEN, desk.folder]
        chat = subprocess.run(words, cwd=installed, capture_output=True, text=True, timeout=100)
    assert chat.stdout.splitlines() == ["send and stream", "approve", "edit", "regenerate", "stop", "rejoin"], (
        chat.stderr
    )
