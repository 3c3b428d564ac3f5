"""The damaged and unusual replies of tests/data/replies.jsonl, each over a real socket."""

import json
from contextlib import nullcontext, suppress
from typing import Literal, TypedDict

import pytest
from support.replies import CASES, TOOLS
from support.server import Reply, Server, sse, text

from toolbind import ModelError, ToolArgumentsError, create_agent, tool

ran = []


class Owner(TypedDict):
    team: str


def record(name, **args):
    ran.append({"name": name, "args": {key: value for key, value in args.items() if value is not None}})
    return "done"


def get_weather(city: str, days: int | None = None):
    """Forecast for a city."""
    return record("get_weather", **locals())


def write_file(path: str, content: str):
    """Overwrite a file."""
    return record("write_file", **locals())


def transfer(to: str, amount: int):
    """Send money."""
    return record("transfer", **locals())


def delete_rows(table: str, where: str | None = None, dry_run: bool | None = None):
    """Delete rows."""
    return record("delete_rows", **locals())


def create_ticket(
    title: str,
    labels: list[str] | None = None,
    priority: Literal["low", "high"] | None = None,
    owner: Owner | None = None,
):
    """File a ticket."""
    return record("create_ticket", **locals())


def get_time():
    """Current time."""
    return record("get_time")


def raw_tool(name, description, parameters):
    return tool(name, description=description, args_schema=parameters)(lambda **args: record(name, **args))


KINDS = {
    "typed": [tool(each) for each in (get_weather, write_file, transfer, delete_rows, create_ticket, get_time)],
    "raw": [raw_tool(**each["function"]) for each in TOOLS],
}
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])


@pytest.fixture(scope="module")
def server():
    with Server(always=text("Over.")) as server:
        yield server


def model_for(case, server):
    ran.clear()
    server.requests.clear()
    reply = case["reply"]
    server.add(sse(*reply["sse"]) if "sse" in reply else Reply(reply["json"]))
    return server.model(streaming="sse" in reply)


def as_text(calls):
    return [json.dumps(call, sort_keys=True) for call in calls]


def allowing_failure(case):
    """A stream that breaks may also end in an error."""
    return suppress(ModelError) if case["kind"] == "stream_cut" else nullcontext()


@every_case
@pytest.mark.parametrize("kind", KINDS)
def test_through_bind_tools(case, kind, server):
    tools = {each.name: each for each in KINDS[kind]}
    with allowing_failure(case):
        reply = model_for(case, server).bind_tools(KINDS[kind]).invoke("go")
        if "no_execution" not in case["expect"]:
            calls = [{"name": call["name"], "args": call["args"]} for call in reply.tool_calls]
            assert as_text(calls) == as_text(case["expect"].get("calls", []))
            assert not reply.invalid_tool_calls
        assert reply.content == case["expect"].get("text", reply.content)
        for call in reply.tool_calls:
            with suppress(ToolArgumentsError):
                tools[call["name"]].invoke(call["args"])
    assert as_text(ran) == as_text(case["expect"].get("calls", []))
    assert len(server.requests) == 1


@every_case
@pytest.mark.parametrize("kind", KINDS)
def test_through_an_agent(case, kind, server):
    expected = case["expect"].get("calls", [])
    with allowing_failure(case):
        messages = create_agent(model_for(case, server), KINDS[kind]).invoke("go")["messages"]
        assert messages[-1].content == case["expect"].get("text", messages[-1].content)
        if "no_execution" in case["expect"] and case["kind"] != "think":
            assert messages[2].status == "error"
            assert messages[2].content == server.requests[1].json["messages"][-1]["content"]
    assert sorted(as_text(ran)) == sorted(as_text(expected))
    if expected:
        _, follow_up = server.requests
        results = [message for message in follow_up.json["messages"] if message["role"] == "tool"]
        assert len({result["tool_call_id"] for result in results}) == len(results) == len(expected)
        assert case.get("followup_must_contain", "") in follow_up.body.decode()
