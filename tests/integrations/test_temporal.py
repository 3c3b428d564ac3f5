"""Runs on a healthy worker behave as they do in one process."""

import asyncio
import base64
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from support import cluster_graphs
from support.cluster_graphs import Caller, Declined
from support.postgres import free_port, need_postgres, new_database
from support.temporal import TOOLBIND, Temporal, need_temporal, wait_until

from toolbind import (
    AlreadyAnsweredError,
    Command,
    InMemorySaver,
    ModelError,
    PostgresSaver,
    PostgresStore,
    ResumeError,
    StorageError,
    TemporalClient,
    ThreadBusyError,
    ToolbindError,
)

pytestmark = pytest.mark.live
FILE = f"{cluster_graphs.__file__}:mixed"


@pytest.fixture(scope="module")
def db():
    return new_database()


@pytest.fixture(scope="module")
def server(db):
    need_postgres()
    need_temporal()
    with Temporal("other") as server:
        server.worker(FILE, db)
        yield server


@pytest.fixture
def connect(server, db):
    with PostgresSaver(db) as saver:
        yield lambda **options: TemporalClient(
            cluster_graphs.mixed.copy({"checkpointer": saver}), server.address, **options
        )


@pytest.fixture
def client(connect):
    return connect()


@pytest.fixture
def config(tmp_path):
    return {"configurable": {"thread_id": tmp_path.name, "folder": str(tmp_path)}}


@pytest.fixture
def effects(tmp_path):
    (tmp_path / "effects").touch()
    return lambda: (tmp_path / "effects").read_text().split()[::2]


def open_runs(db):
    with psycopg.connect(db) as connection:
        return connection.execute("SELECT count(*) FROM toolbind_runs").fetchone()[0]


def test_an_approval_holds_no_worker_and_counts_once(server, client, config, effects, db):
    (asked,) = client.invoke("pay", config)["__interrupt__"]
    assert asked.value["tool"] == "pay"
    assert effects() == []
    described = server.ask("workflow", "describe", "-w", config["configurable"]["thread_id"], "-o", "json")
    assert json.loads(described)["workflowExecutionInfo"]["status"].endswith("COMPLETED")
    with pytest.raises(ResumeError, match="not a decision"):
        client.invoke(Command(resume={asked.id: "no"}), config)

    results = client.batch([Command(resume={asked.id: True})] * 3, config, return_exceptions=True)
    assert sorted(type(each).__name__ for each in results) == [AlreadyAnsweredError.__name__] * 2 + ["dict"]
    assert client.get_state(config).values["messages"][-1].text == "Done: paid 5"
    assert effects() == ["pay"]
    assert open_runs(db) == 0


def outline(event):
    """An event without the ids and times that differ between two runs."""
    if isinstance(event, dict):
        varying = ("id", "timestamp", "config", "parent_config", "thread_id", "checkpoint_ns", "state")
        return {key: outline(value) for key, value in event.items() if not key.endswith(varying)}
    if isinstance(event, list | tuple):
        return type(event)(map(outline, event))
    if hasattr(event, "content"):
        return type(event), event.content
    if isinstance(event, str):
        return event.partition(":")[0]
    return event


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"stream_mode": "values"},
        {"stream_mode": "messages", "subgraphs": True},
        {"stream_mode": ["messages", "tasks", "updates", "custom"], "subgraphs": True},
        {"stream_mode": ["debug", "checkpoints"]},
        {"stream_mode": ["values", "updates"], "version": "v2"},
    ],
)
def test_streams_are_those_of_a_local_run(client, config, options):
    local = cluster_graphs.mixed.copy({"checkpointer": InMemorySaver()})
    expected = outline(list(local.stream("mark", config, **options)))
    assert expected
    assert outline(list(client.stream("mark", config, **options))) == expected


def test_events_arrive_while_the_run_goes_on_and_leaving_stops_nothing(client, config, effects, tmp_path, db):
    async def first_event():
        stream = client.astream("mark hold mark", config, stream_mode="custom", subgraphs=True)
        event = await anext(stream)
        await stream.aclose()
        return event

    assert asyncio.run(first_event())[1] == {"marked": True}
    (tmp_path / "go").touch()
    wait_until(lambda: open_runs(db) == 0)
    assert effects() == ["mark", "hold", "mark"]


@pytest.mark.parametrize(
    ("count", "kind", "name", "text", "fields"),
    [
        (0, Declined, "Declined", "card 4242 was declined", {"code": 51}),
        (1, KeyError, "KeyError", "'k'", {"args": ("k",)}),
        (2, ModelError, "ModelError", "busy", {"status": 503}),
        (3, FileNotFoundError, "FileNotFoundError", "[Errno 2] Gone: 'x.txt'", {"errno": 2}),
        (4, ValueError, "Elsewhere", "only the worker knows me", {}),
        (5, Exception, "SystemExit", "tool gave up", {}),
    ],
)
def test_an_exception_fails_the_run_once_and_reaches_the_client(
    client, config, effects, count, kind, name, text, fields
):
    with pytest.raises(kind) as raised:
        client.invoke({"do": "fail", "count": count}, config)
    assert type(raised.value).__name__ == name
    assert str(raised.value) == text
    assert effects() == ["fail"]
    assert {key: getattr(raised.value, key) for key in fields} == fields


def test_another_client_cancels_a_run(connect, config, effects):
    thread_id = config["configurable"]["thread_id"]
    other = connect()
    assert other.cancel(thread_id) is False
    with ThreadPoolExecutor() as pool:
        running = pool.submit(lambda: list(connect().stream({"do": "sleep"}, config)))
        wait_until(effects)
        assert asyncio.run(other.acancel(thread_id)) is True
        with pytest.raises(ToolbindError, match="was cancelled"):
            running.result()
    assert other.cancel(thread_id) is False
    assert other.get_state(config).next == ("sleep",)
    assert other.invoke({"do": "", "messages": ["mark"]}, config)["messages"][-1].text == "Done: marked"


def test_runs_on_one_thread_take_turns_up_to_the_limit(client, config, effects, tmp_path, monkeypatch):
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(client.invoke, "hold", config)]
        wait_until(effects)
        with monkeypatch.context() as patch, pytest.raises(ThreadBusyError):
            patch.setattr(client.checkpointer, "lock_timeout", 0.3)
            client.invoke("too late", config)
        runs += [pool.submit(client.invoke, f"turn {number}", config) for number in range(3)]
        (tmp_path / "go").touch()
        assert sorted(len(run.result()["messages"]) for run in runs) == [4, 6, 8, 10]


def test_large_and_odd_text_passes_and_temporal_sees_none_of_it(server, client, config):
    text = "private \0 \ud800 é " * 500_000
    config["configurable"]["thread_id"] = "large"
    assert client.invoke(text, config)["messages"][0].content == text
    history = json.loads(server.ask("workflow", "show", "-w", "large", "-o", "json"))
    payloads = history["events"][0]["workflowExecutionStartedEventAttributes"]["input"]["payloads"]
    assert base64.b64decode(payloads[0]["data"]) == b'"large"'
    assert len(json.dumps(history)) < 20_000


def test_the_longest_thread_id_works(client):
    assert client.invoke("hi", {"configurable": {"thread_id": "語" * 500}})["messages"][-1].text == "Done: "


def test_context_and_the_store_reach_a_node(client, config, db):
    assert client.invoke({"do": "greet"}, config, context=Caller("ada"))["seen"] == [Caller("ada")]
    assert client.invoke({"do": "greet"}, config, context={"name": "bo"}, version="v2").value["seen"][1] == Caller("bo")
    with PostgresStore(db) as store:
        assert store.get(("greeted",), "ada").value == {"times": 1}


def test_a_streamed_run_stores_each_message_once(client, config, db):
    states = list(client.stream({"do": "grow", "count": 50}, config, stream_mode="values"))
    assert [len(state["messages"]) for state in states] == list(range(51))
    with psycopg.connect(db) as connection:
        sql = "SELECT sum(length(body)) FROM toolbind_records JOIN toolbind_threads ON id = thread WHERE name = %s"
        assert connection.execute(sql, [config["configurable"]["thread_id"]]).fetchone()[0] < 50 * 4096 * 1.2


def test_what_cannot_work_is_refused_at_once(server, client, connect, config, db):
    with pytest.raises(StorageError, match=r"cannot pass between a client and a worker: A builtins\.object"):
        client.invoke("hi", config, context=object())
    with pytest.raises(ValueError, match="thread_id"):
        client.invoke("hi")
    with pytest.raises(TypeError, match="Did you mean 'context'"):
        client.invoke("hi", config, contxt=1)
    with pytest.raises(ToolbindError, match="PostgreSQL"):
        TemporalClient(cluster_graphs.mixed.copy({"checkpointer": InMemorySaver()}), server.address)
    with pytest.raises(ToolbindError, match=r"Cannot connect to Temporal at 127\.0\.0\.1"):
        TemporalClient(client.graph, f"127.0.0.1:{free_port()}")
    with pytest.raises(ToolbindError, match="nowhere"):
        connect(namespace="nowhere").invoke("hi", config)
    with PostgresSaver(new_database()) as elsewhere, pytest.raises(ToolbindError, match="same database"):
        TemporalClient(client.graph.copy({"checkpointer": elsewhere}), server.address).invoke("hi", config)


def test_a_run_waits_in_its_own_namespace_and_queue_until_a_worker_comes(server, connect, config, db, caplog):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(connect(namespace="other", task_queue="slow").invoke, "hi", config)
        wait_until(lambda: "no `toolbind worker` takes from the queue 'slow'" in caplog.text)
        server.worker(FILE, db, "--namespace", "other", "--task-queue", "slow")
        assert waiting.result()["messages"][-1].text == "Done: "


def test_the_run_command_hands_its_run_to_a_worker(server, db, tmp_path):
    command = [*TOOLBIND, "run", FILE, "hello", "--temporal", server.address, "--db", db, "--thread", "from-cli"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stderr
    assert done.stdout.strip() == "Done:", done.stderr
    assert "COMPLETED" in server.ask("workflow", "describe", "-w", "from-cli", "-o", "json")


def test_a_subclass_may_give_its_helpers_any_private_name(client):
    names = [*vars(TemporalClient), *vars(client)]
    assert [name for name in names if name.startswith("_") and "__" not in name] == []


# What toolbind has stored since its first release. Clients and workers of different versions must agree on it
STORED_REQUEST = (
    '[[],{"input":{"do":"guarded"},"config":{"tags":[],"metadata":{},"configurable":{"thread_id":"%s"}},'
    '"modes":[],"subgraphs":false,"options":{"durability":"sync"}}]'
)
STORED_OUTCOME = '[[],{"output":{"messages":[],"do":"guarded","seen":[]},"interrupts":[]}]'


def test_a_client_stores_the_request_that_an_older_worker_reads(connect, db):
    client = connect(task_queue="unserved")
    config = {"configurable": {"thread_id": "newer"}}

    def stored_request():
        with psycopg.connect(db) as connection:
            return connection.execute("SELECT request FROM toolbind_runs WHERE request LIKE '%newer%'").fetchone()

    async def submit_and_leave():
        waiting = asyncio.create_task(client.ainvoke({"do": "guarded"}, config, durability="sync"))
        (request,) = await asyncio.to_thread(wait_until, stored_request)
        waiting.cancel()
        return request

    request = asyncio.run(submit_and_leave())
    with psycopg.connect(db) as connection:
        connection.execute("DELETE FROM toolbind_runs WHERE request = %s", [request])
    assert request == STORED_REQUEST % "newer"


def test_a_worker_serves_the_run_that_an_older_client_submitted(server, db):
    with psycopg.connect(db) as connection:
        connection.execute("INSERT INTO toolbind_runs (id, request) VALUES ('run-1', %s)", [STORED_REQUEST % "older"])
    workflow = ["--type", "toolbind.run", "--task-queue", "toolbind", "--workflow-id", "older"]
    server.ask("workflow", "execute", *workflow, "--input", '"older"', "--input", '"run-1"')
    with psycopg.connect(db) as connection:
        (outcome,) = connection.execute("DELETE FROM toolbind_runs WHERE id = 'run-1' RETURNING outcome").fetchone()
    assert outcome == STORED_OUTCOME
