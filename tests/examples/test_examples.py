"""The three starter programs, as processes: on a scripted server, and on the embedded model."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.server import Server, calls, text

EXAMPLES = Path(__file__).parents[2] / "examples"
CASES = {
    "hand_written_loop": (("multiply", {"a": 123, "b": 45}), "5535"),
    "two_node_graph": (("search_notes", {"query": "lighthouse"}), "1871"),
    "intercept_requests": (("add", {"a": 3, "b": 3}), "6"),
}


def run(name, **variables):
    command = [sys.executable, EXAMPLES / f"{name}.py"]
    return subprocess.run(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.mark.parametrize("name", CASES)
def test_example_answers_from_its_tool(name):
    call, result = CASES[name]
    with Server(calls(call), lambda request: text(f"So: {request.json['messages'][-1]['content']}")) as server:
        output = run(name, TOOLBIND_MODEL="openai:mock", OPENAI_BASE_URL=server.base_url, OPENAI_API_KEY="test")
    assert call[0] in output
    assert result in output.rpartition("So: ")[2]
    assert ('{"tools": [{"type": "function"' in output) == (name == "intercept_requests")


@pytest.mark.live
@pytest.mark.parametrize("name", CASES)
def test_example_on_the_embedded_model(name):
    (tool, _), result = CASES[name]
    output = run(name)
    assert tool in output
    assert result in output.strip().splitlines()[-1].replace(",", "")
