"""Two `toolbind serve --temporal` processes in front of one worker."""

import json
import shutil

import pytest
from support.postgres import new_database
from support.serving import TOKEN, Client, refusal, serve_command, until
from support.team import APPROVE, BANK, TEAM, new_thread, refused, said, say, sdk_for, status_of, texts
from support.temporal import Temporal, need_temporal

from toolbind import PostgresSaver, TemporalClient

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


def test_a_langgraph_json_runs_unchanged_on_workers(tmp_path, desk):
    need_temporal()
    file = shutil.copytree(TEAM, tmp_path / "team") / "langgraph.json"
    file.write_text(json.dumps({**json.loads(file.read_text()), "auth": {"path": "./users.py:auth"}}))
    db = new_database()
    with (
        Temporal() as temporal,
        serve_command(file, "--db", db, "--temporal", temporal.address, cwd=tmp_path) as (process, one),
        serve_command(file, "--db", db, "--temporal", temporal.address, cwd=tmp_path) as (_, other),
        sdk_for(one, "bob") as first,
        sdk_for(other, "bob") as second,
    ):
        temporal.worker(file, db)
        thread_id = new_thread(first, "whoami", "pay 5")
        parts = list(second.runs.stream(thread_id, "agent", command=APPROVE, stream_mode="messages-tuple"))
        assert "".join(part.data[0]["content"] for part in parts[1:]) == "Paid 5" * 2
        with refused(409):
            first.runs.create(thread_id, "agent", command=APPROVE)
        assert desk.paid == [5]
        assert said(first, thread_id)[1] == "bob of sales"
        greeted = first.runs.wait(None, "per-run", input=say("Hi"), config={"configurable": {"greeting": "Hej"}})
        assert texts(greeted)[-1] == "Hej from Harbour Bank"

        first.runs.create(thread_id, "agent", input=say("hold a"))
        desk.reached("a")
        values = second.runs.wait(thread_id, "agent", input=say("Instead"), multitask_strategy="rollback")
        assert texts(values)[-3:] == ["Paid 5", "Instead", "You said Instead"]

        run = first.runs.create(thread_id, "agent", input=say("hold c"))
        desk.reached("c")
        with PostgresSaver(db) as saver:
            assert TemporalClient(BANK["graph"].copy({"checkpointer": saver}), temporal.address).cancel(thread_id)
        assert texts(second.runs.join(thread_id, run["run_id"]))[-1] == "hold c"

        run = first.runs.create(thread_id, "agent", input=say("hold b"))
        desk.reached("b")
        process.kill()
        assert status_of(second, run) == "running"
        desk.open("b")
        assert texts(second.runs.join(thread_id, run["run_id"]))[-1] == "Held"
        assert status_of(second, run) == "success"
