"""Two `toolbind serve --temporal` processes in front of one worker."""

import pytest
from support.postgres import new_database
from support.serving import TOKEN, Client, refusal, serve_command, until
from support.temporal import Temporal, need_temporal

pytestmark = pytest.mark.live

GRAPH = '''
import os, pathlib, time
from toolbind import ScriptedModel, create_agent, tool

@tool(approval=True)
def pay() -> str:
    """Pay."""
    return f"Paid by {os.getpid()}"

@tool
def hold() -> str:
    """Wait until the test says go."""
    while not pathlib.Path(__file__).with_name("go").exists():
        time.sleep(0.02)
    return "Held"

def reply(messages):
    return {"name": messages[-1].text} if messages[-1].type == "human" else messages[-1].text

graph = create_agent(ScriptedModel(reply), [pay, hold])
'''


def test_any_server_approves_follows_and_cancels_and_none_owns_the_run(tmp_path):
    need_temporal()
    (file := tmp_path / "graph.py").write_text(GRAPH)
    db, settings = new_database(), {"cwd": tmp_path, "TOOLBIND_TOKEN": TOKEN}
    with (
        Temporal() as temporal,
        serve_command(file, "--db", db, "--temporal", temporal.address, **settings) as (process, one),
        serve_command(file, "--db", db, "--temporal", temporal.address, **settings) as (_, other),
        Client(one) as first,
        Client(other) as second,
    ):
        worker = temporal.worker(file, db)
        (asked,) = first.run({"input": "pay"}).json()["interrupts"]
        assert refusal(second.run({"resume": {asked["id"]: "no"}})) == (422, "bad_resume")
        with second.events({"resume": {asked["id"]: True}}) as stream:
            assert "".join(data["text"] for name, data in stream if name == "token") == f"Paid by {worker.pid}"
        assert refusal(first.run({"resume": {asked["id"]: True}})) == (409, "already_answered")
        entries = first.get("/api/threads/t/timeline").json()["entries"]
        assert [entry["kind"] for entry in entries] == ["model", "tool", "model"]
        assert first.get(f"/api/threads/t/requests/{entries[0]['id']}").json()["messages"][0]["content"] == "pay"

        with first.events({"input": "hold"}, "cancelled") as stream:
            until(lambda: second.thread("cancelled").get("next") == ["tools"])
            assert second.post("/api/threads/cancelled/cancel").json()["status"] == "stopped"
            assert list(stream)[-1] == ("end", second.thread("cancelled"))

        with first.events({"input": "hold"}, "outlives") as stream:
            until(lambda: second.thread("outlives").get("next") == ["tools"])
            process.terminate()
            assert list(stream)[-1][1]["status"] == "running" and process.wait() == 0
        with second.events(thread="outlives") as stream:
            (tmp_path / "go").touch()
            assert list(stream)[-1][1]["values"]["messages"][-1]["content"] == "Held"
