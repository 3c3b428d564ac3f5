"""The package as users get it: outside the checkout, with only its declared dependencies."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.server import Server, calls, text

ROOT = Path(__file__).parents[2]


@pytest.mark.live
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_toolbind_run_works_once_installed(source, tmp_path):
    def run(*command, **variables):
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run(sys.executable, "-m", "venv", "env")
    pip, toolbind = tmp_path / "env/bin/pip", tmp_path / "env/bin/toolbind"
    if source == "wheel":
        run(pip, "wheel", "--no-deps", ROOT)
    run(pip, "install", next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}")
    run(tmp_path / "env/bin/python", "-c", "from toolbind import *")
    installed = next(tmp_path.glob("env/lib/*/site-packages/toolbind"))
    assert all((installed / name).exists() for name in ("py.typed", "__init__.pyi", "server/page/index.html"))
    with Server(calls(("add", {"a": 1, "b": 2})), text("It is 3")) as server:
        settings = {"OPENAI_BASE_URL": server.base_url, "OPENAI_API_KEY": "test"}
        answer = run(toolbind, "run", ROOT / "examples/tools.py", "1 + 2", "--model", "openai:mock", **settings)
    assert answer.strip() == "It is 3"
    assert server.requests[1].json["messages"][-1]["content"] == "3"
