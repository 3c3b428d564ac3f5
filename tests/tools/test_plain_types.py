"""A tool with plain parameters does without pydantic, and nobody can tell."""

import json
import subprocess
import sys
from typing import Annotated, Literal

import pytest
from support.server import Server, calls, text

from toolbind import ToolArgumentsError, tool

HINTS = [str, int, float, bool, Literal["a", "b"], list[int], list[list[str]], int | None, list[str] | None]
VALUES = ["a", "c", "3", "true", 3, 3.0, 3.5, True, None, [], [1], [True], ["a"], [["a"]], {"a": 1}]


def tool_of(hint, defaults):
    def echo(value):
        """Give it back."""
        return repr(value)

    echo.__annotations__["value"] = hint
    echo.__defaults__ = defaults
    return tool(echo)


def outcome(echo, args):
    try:
        return echo.invoke(args)
    except ToolArgumentsError as error:
        return str(error)


@pytest.mark.parametrize("defaults", [None, (None,), ("a",)])
@pytest.mark.parametrize("hint", HINTS, ids=str)
def test_the_schema_and_the_check_are_those_of_pydantic(hint, defaults):
    plain = tool_of(hint, defaults)
    by_pydantic = tool_of(Annotated[hint, object()], defaults)
    assert json.dumps(plain.args) == json.dumps(by_pydantic.args)
    for args in [{}, {"value": 1, "other": 2}, *({"value": value} for value in VALUES)]:
        assert outcome(plain, args) == outcome(by_pydantic, args)


PROGRAM = '''
import sys
from toolbind import ChatOpenAI, create_agent

def add(a: int, b: int):
    """Add two numbers."""
    return a + b

create_agent(ChatOpenAI(model="mock", base_url=sys.argv[1], api_key="key"), [add]).invoke("Add")
print([name for name in ("pydantic", "httpx2") if name in sys.modules])
'''


def test_a_short_run_imports_neither_pydantic_nor_httpx2():
    with Server(calls(("add", {"a": 1, "b": 2})), text("3")) as server:
        done = subprocess.run([sys.executable, "-c", PROGRAM, server.url], capture_output=True, text=True, check=True)
    assert server.requests[1].json["messages"][-1]["content"] == "3"
    assert done.stdout == "[]\n"
