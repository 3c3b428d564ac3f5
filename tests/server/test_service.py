"""The run service: its limits, its storage, several processes, and mounting."""

import random
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from fastapi import FastAPI
from starlette.testclient import TestClient
from support.postgres import new_database
from support.serving import TOKEN, refusal, serve_command, until
from support.team import (
    APPROVE,
    BANK,
    TEAM,
    bank_server,
    new_thread,
    refused,
    said,
    say,
    sdk_for,
    status_of,
    texts,
)

from toolbind import Command, InMemorySaver, PostgresSaver, SqliteSaver, create_app
from toolbind.cli import main


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.live)])
def db(request, tmp_path):
    return new_database() if request.param == "postgres" else str(tmp_path / "db")


def saver_on(db):
    return PostgresSaver(db) if db.startswith("postgres") else SqliteSaver(db)


def rows_in(saver, table):
    [(count,)] = saver.journal.backend.database.query(f"SELECT count(*) FROM toolbind_server_{table}")
    return count


def test_runs_past_the_limit_wait_and_those_past_the_queue_are_refused(desk):
    with bank_server(max_runs=1, max_queued=1) as server:
        sdk = server.sdk
        sdk.runs.create(None, "agent", input=say("hold a"))
        queued = sdk.runs.create(None, "agent", input=say("Hi"))
        assert status_of(sdk, queued) == "pending"
        answer = server.post("/runs/stream", json={"assistant_id": "agent", "input": say("Hi")})
        assert refusal(answer) == refusal(server.run({"input": "Hi"})) == (429, "too_many_runs")
        assert answer.headers["retry-after"] == "1"
        desk.open("a")
        assert texts(sdk.runs.join(queued["thread_id"], queued["run_id"])) == ["Hi", "You said Hi"]


def test_streams_past_the_limit_are_refused_until_one_ends(desk):
    with bank_server(max_streams=1) as server:
        thread_id = new_thread(server.sdk)
        stream = server.sdk.runs.stream(thread_id, "agent", input=say("hold a"))
        next(stream)
        assert refusal(server.run({"input": "Hi"})) == (429, "too_many_streams")
        assert server.sdk.threads.get(thread_id)["status"] == "busy"
        stream.close()
        until(lambda: server.run({"input": "Hi"}).status_code == 200)


def test_any_process_follows_queues_and_cancels(db, desk):
    with (
        saver_on(db) as one,
        saver_on(db) as other,
        bank_server(checkpointer=one) as first,
        bank_server(checkpointer=other) as second,
    ):
        thread_id = new_thread(first.sdk, "long " * 2000)
        stream = first.sdk.runs.stream(
            thread_id, "agent", input=say("hold a"), stream_mode=["values", "messages-tuple"]
        )
        parts = [next(stream)]
        run_id = parts[0].data["run_id"]
        desk.reached("a")
        joined = second.sdk.runs.join_stream(thread_id, run_id)
        seen = [next(joined)]
        with refused(409):
            second.sdk.runs.create(thread_id, "agent", input=say("No"), multitask_strategy="reject")
        queued = [
            each.sdk.runs.create(thread_id, "agent", input=say(text))
            for each, text in ((second, "1"), (first, "hold b"))
        ]
        desk.open("a")
        assert [*seen, *joined] == [*parts, *stream]

        desk.reached("b")
        for server in (second, first):
            assert texts(server.sdk.runs.join(thread_id, queued[0]["run_id"]))[-2:] == ["1", "You said 1"]
        second.sdk.runs.cancel(thread_id, queued[1]["run_id"], wait=True)
        running = first.sdk.runs.create(thread_id, "agent", input=say("hold c"))
        desk.reached("c")
        second.sdk.runs.cancel(thread_id, running["run_id"], wait=True, action="rollback")
        assert "hold c" not in said(first.sdk, thread_id)
        assert status_of(first.sdk, queued[1]) == "interrupted"


def test_a_run_that_a_shutdown_cuts_short_does_not_pass_for_a_success(desk):
    with ThreadPoolExecutor() as pool:
        with bank_server() as server:
            waiting = pool.submit(sdk_for(server.url).runs.wait, None, "agent", input=say("hold a"), raise_error=False)
            desk.reached("a")
        assert waiting.result()["__error__"]["error"] == "shutting_down"


def test_a_queued_message_outlasts_its_server(db, desk):
    with saver_on(db) as saver, bank_server(checkpointer=saver, when_waiting="queue") as server:
        thread_id = new_thread(server.sdk, "pay 5")
        news = server.sdk.runs.create(thread_id, "agent", input=say("News?"))
    with saver_on(db) as saver, bank_server(checkpointer=saver, when_waiting="queue") as server:
        server.sdk.runs.wait(thread_id, "agent", command=APPROVE)
        assert texts(server.sdk.runs.join(thread_id, news["run_id"]))[-3:] == ["Paid 5", "News?", "You said News?"]


def test_a_queued_message_runs_once_a_program_has_answered_its_thread(db, desk):
    with saver_on(db) as saver, bank_server(checkpointer=saver, when_waiting="queue", keep_events=1) as server:
        thread_id = new_thread(server.sdk, "pay 5")
        server.sdk.runs.create(thread_id, "agent", input=say("News?"))
        agent = BANK["graph"].copy({"checkpointer": saver})
        config = {"configurable": {"thread_id": thread_id}}
        [question] = agent.get_state(config).interrupts
        agent.invoke(Command(resume={question.id: True}), config)
        until(lambda: said(server.sdk, thread_id)[-3:] == ["Paid 5", "News?", "You said News?"])


@pytest.mark.slow
def test_the_run_of_a_killed_server_fails_and_its_queue_goes_on(tmp_path, desk):
    settings = {"cwd": tmp_path, "TOOLBIND_TOKEN": TOKEN}
    with serve_command(TEAM / "langgraph.json", **settings) as (_, url), sdk_for(url) as sdk:
        thread_id = new_thread(sdk)
        lost, queued = (sdk.runs.create(thread_id, "agent", input=say(text)) for text in ("hold a", "Next"))
        desk.reached("a")
    with serve_command(TEAM / "langgraph.json", **settings) as (_, url), sdk_for(url) as sdk:
        assert "server stopped" in sdk.runs.join(thread_id, lost["run_id"])["__error__"]["message"]
        asked, result, *rest = texts(sdk.runs.join(thread_id, queued["run_id"]))
        assert "outcome unknown" in result
        assert [asked, *rest] == ["hold a", "Next", "You said Next"]


@pytest.mark.slow
def test_the_events_of_a_long_thread_take_linear_space(tmp_path):
    words = random.Random(1)
    sizes = []
    with SqliteSaver(tmp_path / "db") as saver, bank_server(checkpointer=saver) as server:
        thread_id = new_thread(server.sdk)
        for turn in range(1, 161):
            modes = ["values", "checkpoints", "tasks"]
            list(server.sdk.runs.stream(thread_id, "agent", input=say(words.randbytes(200).hex()), stream_mode=modes))
            if turn % 40 == 0:
                tables = ("toolbind_server_events", "toolbind_server_pieces")
                sizes.append(
                    sum(saver.conn.execute(f"SELECT sum(length(body)) FROM {t}").fetchone()[0] for t in tables)
                )
    assert sizes[3] - sizes[2] < 1.5 * (sizes[1] - sizes[0])  # Whole states would make it 2.3


def test_old_events_and_temporary_threads_are_pruned(db):
    with saver_on(db) as saver, bank_server(checkpointer=saver, keep_events=1) as server:
        thread_id = new_thread(server.sdk, "long " * 2000)
        server.sdk.runs.wait(None, "agent", input=say("Hi"))
        assert [each["id"] for each in server.get("/api/threads").json()["threads"]] == [thread_id]
        assert len(server.sdk.threads.search()) == 1
        until(lambda: rows_in(saver, "events") + rows_in(saver, "pieces") + len(saver.list_threads()) == 1)
        [run] = server.sdk.runs.list(thread_id)
        assert list(server.sdk.runs.join_stream(thread_id, run["run_id"], last_event_id="-1")) == []
        assert len(texts(server.sdk.runs.join(thread_id, run["run_id"]))) == 2


def test_whatever_deletes_a_thread_deletes_its_runs_and_its_owner(db):
    with saver_on(db) as saver, bank_server(checkpointer=saver) as server:
        thread_id = new_thread(server.sdk, "long " * 2000, metadata={"owner": "ann"})
        assert rows_in(saver, "pieces")
        assert main(["threads", "delete", thread_id, "--db", db]) == 0
        assert [rows_in(saver, table) for table in ("threads", "runs", "events", "pieces")] == [0, 0, 0, 0]


def test_a_copied_thread_keeps_its_metadata_its_runs_and_its_queue(db, tmp_path, desk):
    with SqliteSaver(tmp_path / "first") as saver, bank_server(checkpointer=saver, when_waiting="queue") as server:
        thread_id = new_thread(server.sdk, "pay 5", metadata={"owner": "ann"})
        news = server.sdk.runs.create(thread_id, "agent", input=say("News?"))
        before = server.sdk.threads.get(thread_id), server.sdk.runs.list(thread_id)
    for _ in range(2):
        assert main(["threads", "copy", str(tmp_path / "first"), db]) == 0
    with saver_on(db) as saver, bank_server(checkpointer=saver, when_waiting="queue") as server:
        assert server.sdk.threads.get(thread_id)["metadata"] == before[0]["metadata"]
        assert [run["run_id"] for run in server.sdk.runs.list(thread_id)] == [run["run_id"] for run in before[1]]
        server.sdk.runs.wait(thread_id, "agent", command=APPROVE)
        assert texts(server.sdk.runs.join(thread_id, news["run_id"]))[-1] == "You said News?"


def test_a_database_of_the_first_release_opens_whole(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "fixtures" / "format-1.db", tmp_path / "db")

    def records():
        with closing(sqlite3.connect(tmp_path / "db")) as database:
            return database.execute("SELECT * FROM toolbind_records").fetchall()

    before = records()
    with SqliteSaver(tmp_path / "db") as saver, bank_server(checkpointer=saver) as server:
        listed = server.sdk.threads.search(limit=100)
        assert {each["thread_id"] for each in listed} == {each.thread_id for each in saver.list_threads()}
        for thread in listed:
            stored = saver.read_thread(thread["thread_id"]).values.get("messages", [])
            assert [each["id"] for each in thread["values"].get("messages", [])] == [each.id for each in stored]
        assert any(thread["interrupts"] for thread in listed)
        assert records() == before


@pytest.mark.parametrize("has_lifespan", [True, False])
def test_it_mounts_in_fastapi(has_lifespan):
    agents = create_app(BANK["graph"], checkpointer=InMemorySaver(), token=TOKEN)
    host = FastAPI(lifespan=agents.lifespan if has_lifespan else None)
    host.get("/hello")(lambda: "Hello")
    host.mount("/my agents", agents)
    with TestClient(host, headers={"x-api-key": TOKEN}) as client:
        assert client.get("/hello").json() == "Hello"
        assert "<html" in client.get("/my agents/").text
        body = {"assistant_id": "agent", "input": say("Hi"), "if_not_exists": "create", "after_seconds": 0.01}
        answer = client.post("/my agents/threads/a%2Fb/runs/wait", json=body)
        assert texts(answer.json()) == ["Hi", "You said Hi"]
        assert answer.headers["location"].startswith("/threads/a%2Fb/runs/")  # Clients put their base URL before it
        assert client.get("/my agents/api/threads/a%2Fb").json()["status"] == "idle"
        assert client.post("/my agents/threads", headers={"x-api-key": ""}).status_code == 401
    with TestClient(host, headers={"x-api-key": TOKEN}) as again:
        assert len(texts(again.post("/my agents/threads/a%2Fb/runs/wait", json=body).json())) == 4
