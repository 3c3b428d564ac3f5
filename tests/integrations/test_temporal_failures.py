"""Workers that die, freeze, drain or lose their lease, and servers that restart."""

import asyncio
import datetime
import json
import signal
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest
from support import cluster_graphs
from support.postgres import new_database
from support.temporal import Temporal, need_temporal, wait_until

from toolbind import Command, PostgresSaver, TemporalClient, ToolbindError

pytestmark = pytest.mark.live
FILE = f"{cluster_graphs.__file__}:mixed"

# After record N of a thread named "…/N", the attempt that wrote it can write nothing more, as if its worker had died
CUT_OFF = """
CREATE FUNCTION cut_off() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    UPDATE toolbind_threads SET owner = NULL WHERE id = NEW.thread AND name LIKE '%/' || NEW.seq;
    IF FOUND THEN UPDATE toolbind_runs SET attempt = attempt + 1 WHERE thread = NEW.thread; END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER cut_off AFTER INSERT ON toolbind_records FOR EACH ROW EXECUTE FUNCTION cut_off();
"""


@pytest.fixture(scope="module")
def temporal():
    need_temporal()
    with Temporal() as server:
        yield server


@pytest.fixture
def db():
    return new_database()


@pytest.fixture
def start_worker(temporal, db, tmp_path):
    yield lambda *options, **more: temporal.worker(FILE, db, "--task-queue", tmp_path.name, *options, **more)
    temporal.stop_workers()


@pytest.fixture
def client(temporal, db, tmp_path):
    with PostgresSaver(db) as saver:
        graph = cluster_graphs.mixed.copy({"checkpointer": saver})
        yield TemporalClient(graph, temporal.address, task_queue=tmp_path.name)


@pytest.fixture
def pool():
    pool = ThreadPoolExecutor(40)
    yield pool
    pool.shutdown(wait=False)


def config_in(folder, thread_id=None):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "effects").touch()
    return {"configurable": {"thread_id": thread_id or folder.name, "folder": str(folder)}}


def effects(folder):
    return [(name, int(pid)) for name, pid in map(str.split, (folder / "effects").read_text().splitlines())]


def approve_a_payment(client, config, folder):
    (asked,) = client.invoke("pay", config)["__interrupt__"]
    result = client.invoke(Command(resume={asked.id: True}, update={"seen": ["once"]}), config)
    assert [message.type for message in result["messages"]] == ["human", "ai", "tool", "ai"]
    assert result["seen"] == ["once"]
    answer = result["messages"][2].text
    if answer == "paid 5":
        assert len(effects(folder)) == 1
    else:
        assert "outcome unknown" in answer
        assert len(effects(folder)) < 2


def answer_two_questions(client, config, folder):
    assert client.invoke({"do": "ask"}, config)["__interrupt__"][0].value == "first?"
    assert client.invoke(Command(resume="a"), config)["__interrupt__"][0].value == "second?"
    assert client.invoke(Command(resume="b"), config)["seen"] == ["a", "b"]


def stop_at_a_breakpoint_and_replay(client, config, folder):
    assert client.invoke({"do": "guarded"}, config) == {"do": "guarded", "messages": [], "seen": []}
    paused = client.get_state(config)
    assert paused.next == ("guarded",)
    assert effects(folder) == []
    assert client.invoke(None, config)["seen"] == ["guarded"]
    past = {"configurable": config["configurable"] | paused.config["configurable"]}
    assert client.invoke(None, past)["seen"] == ["guarded"]
    assert client.invoke(Command(update={"seen": ["edit"]}), past)["seen"] == ["edit", "guarded"]
    assert [each.metadata["source"] for each in client.get_state_history(config)].count("fork") == 2


@pytest.mark.parametrize("story", [approve_a_payment, answer_two_questions, stop_at_a_breakpoint_and_replay])
def test_a_retry_after_any_record_delivers_each_input_exactly_once(story, start_worker, client, db, pool, tmp_path):
    def tell(cut):
        folder = tmp_path / str(cut)
        story(client, config_in(folder, f"{story.__name__}/{cut}"), folder)

    worker = start_worker()
    tell(0)
    with psycopg.connect(db) as connection:
        (records,) = connection.execute("SELECT count(*) FROM toolbind_records").fetchone()
        connection.execute(CUT_OFF)
    list(pool.map(tell, range(1, records + 1)))
    assert worker.log.read_text().count("Taking over") == records


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGSTOP])
def test_another_worker_takes_over_and_the_first_starts_no_more_tools(
    signal_number, start_worker, client, pool, tmp_path
):
    first = start_worker()
    config = config_in(tmp_path)
    running = pool.submit(lambda: list(client.stream("mark hold mark", config, stream_mode="values")))
    wait_until(lambda: len(effects(tmp_path)) == 2)
    first.send_signal(signal_number)
    second = start_worker()
    assert running.result()[-1]["messages"][-1].text.startswith("Done: marked, Error: outcome unknown")
    if signal_number == signal.SIGSTOP:
        (tmp_path / "go").touch()
        first.send_signal(signal.SIGCONT)
        wait_until(lambda: "Leaving the thread" in first.log.read_text())
    assert effects(tmp_path) == [("mark", first.pid), ("hold", first.pid), ("mark", second.pid)]


def test_sigterm_finishes_the_step_and_hands_the_run_over(temporal, db, client, pool, tmp_path):
    options = (f"{cluster_graphs.__file__}:agent", db, "--task-queue", tmp_path.name)
    first = temporal.worker(*options)
    config = config_in(tmp_path)
    running = pool.submit(lambda: [name for update in client.stream("hold mark", config) for name in update])
    wait_until(lambda: effects(tmp_path))
    first.terminate()
    wait_until(lambda: "Draining 1 run" in first.log.read_text())
    (tmp_path / "go").touch()
    assert first.wait(60) == 0
    second = temporal.worker(*options)
    assert running.result() == ["model", "tools", "model", "tools", "model"]
    assert client.get_state(config).values["messages"][-1].text == "Done: held, marked"
    assert effects(tmp_path) == [("hold", first.pid), ("mark", second.pid)]


def test_a_step_that_outlasts_the_drain_is_cut_short_and_not_repeated(start_worker, client, pool, tmp_path):
    first = start_worker("--drain-seconds", "0.2")
    running = pool.submit(client.invoke, "hold", config_in(tmp_path))
    wait_until(lambda: effects(tmp_path))
    first.terminate()
    assert first.wait(60) == 0
    start_worker()
    assert "outcome unknown" in running.result()["messages"][-1].text
    assert len(effects(tmp_path)) == 1


def test_a_node_that_kills_every_worker_is_given_up(start_worker, client, pool, tmp_path):
    running = pool.submit(client.invoke, {"do": "crash"}, config_in(tmp_path))
    deaths = -1  # The last worker survives
    while not running.done():
        worker = start_worker(wait=False)
        deaths += 1
        wait_until(lambda: running.done() or worker.poll() is not None)  # noqa: B023
    with pytest.raises(ToolbindError, match="lost its worker 5 times in one step"):
        running.result()
    assert deaths == 6  # The first also recorded the input


def test_a_run_outlives_a_restart_of_temporal(temporal, start_worker, client, pool, tmp_path):
    start_worker()
    running = pool.submit(client.invoke, "hold mark", config_in(tmp_path))
    wait_until(lambda: effects(tmp_path))
    temporal.stop()
    temporal.start()
    (tmp_path / "go").touch()
    assert running.result()["messages"][-1].text == "Done: held, marked"
    assert [name for name, _ in effects(tmp_path)] == ["hold", "mark"]


def certificate_for_loopback(folder):
    from ipaddress import ip_address

    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=test")
    now = datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
    pem = serialization.Encoding.PEM
    plain = serialization.NoEncryption()
    (folder / "cert.pem").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    (folder / "key.pem").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    return str(folder / "cert.pem"), str(folder / "key.pem")


@pytest.fixture
def tls_front(temporal, tmp_path):
    """The address of a TLS proxy for the development server, which has no TLS of its own."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certificate_for_loopback(tmp_path))
    context.set_alpn_protocols(["h2"])

    async def pump(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def serve(reader, writer):
        inner = await asyncio.open_connection("127.0.0.1", temporal.port)
        await asyncio.gather(pump(reader, inner[1]), pump(inner[0], writer))

    loop = asyncio.new_event_loop()
    front = loop.run_until_complete(asyncio.start_server(serve, "127.0.0.1", 0, ssl=context))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield f"127.0.0.1:{front.sockets[0].getsockname()[1]}"
    loop.call_soon_threadsafe(front.close)


def test_tls_and_an_api_key(tls_front, start_worker, client, tmp_path, monkeypatch):
    with pytest.raises(ToolbindError, match=r"(?i)certificate") as untrusted:
        TemporalClient(client.graph, tls_front, api_key="not-a-real-key")
    monkeypatch.setenv("TEMPORAL_TLS_SERVER_CA_CERT_PATH", str(tmp_path / "cert.pem"))
    worker = start_worker("--temporal", tls_front, "--tls", env={"TEMPORAL_API_KEY": "not-a-real-key"})
    secure = TemporalClient(client.graph, tls_front, task_queue=tmp_path.name, api_key="not-a-real-key")
    assert secure.invoke("mark", config_in(tmp_path))["messages"][-1].text == "Done: marked"
    assert "not-a-real-key" not in f"{untrusted.value} {secure!r} {worker.log.read_text()}"


@pytest.mark.timeout(400)
def test_the_small_cluster_benchmark_passes():
    need_temporal()
    new_database()  # Skips without PostgreSQL
    script = Path(__file__).parents[2] / "benchmarks" / "cluster.py"
    done = subprocess.run([sys.executable, script, "--small"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert report["chaos"]["finished"] == report["chaos"]["threads"]
    assert report["chaos"]["repeated_effects"] == 0
    assert report["long_run"]["messages"] == 2000
    assert report["restart"]["tool_runs"] == 1
