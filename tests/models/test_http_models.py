"""Requests over real sockets: errors, retries, keys, connections and capture."""

import asyncio
import datetime
import ipaddress
import json
import os
import pickle
import socket
import ssl
import threading
import time
import traceback
from email.utils import formatdate

import httpx2
import pytest
from pydantic import SecretStr
from support.providers import model_for, turn
from support.server import DONE, Reply, Server, calls, delta, error, sse, text

from toolbind import (
    AuthenticationError,
    ChatOpenAI,
    ContextOverflowError,
    ModelConnectionError,
    ModelError,
    ModelNotFoundError,
    ModelTimeoutError,
    RateLimitError,
    ToolsUnsupportedError,
    capture,
    init_chat_model,
    tool,
)

KEY = "secret-0123456789"


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@pytest.fixture
def server():
    with Server(always=text("ok")) as server:
        yield server


@pytest.fixture
def pauses(monkeypatch):
    """The pauses between attempts, which are noted and not taken."""
    noted, sleep, main = [], time.sleep, threading.current_thread()
    monkeypatch.setattr(time, "sleep", lambda s: noted.append(s) if threading.current_thread() is main else sleep(s))
    return noted


def eventually(condition):
    for _ in range(500):
        if condition():
            return True
        time.sleep(0.01)
    return False


@pytest.mark.parametrize(
    ("reply", "kind", "advice"),
    [
        (error(401, "Bad key"), AuthenticationError, "OPENAI_API_KEY"),
        (error(404, "The model does not exist"), ModelNotFoundError, "'mock'"),
        (error(400, "Too much", "context_length_exceeded"), ContextOverflowError, "trim_messages"),
        (error(429, "Slow down"), RateLimitError, "max_retries"),
        (error(413, "Request too large on tokens per minute (TPM): Limit 6000"), RateLimitError, "quota"),
        (error(413, "Request too large"), ContextOverflowError, "trim_messages"),
        (Reply("<h1>Bad\x1b[2J gateway</h1>", 502), ModelError, "gateway"),
        (Reply(b"", 404), ModelError, "404"),
    ],
)
def test_errors_are_typed_and_say_what_to_do(server, reply, kind, advice):
    server.add(reply)
    with pytest.raises(ModelError, match=advice) as raised:
        server.model().invoke("Hi")
    assert raised.type == kind
    assert raised.value.status == reply.status
    assert "\x1b" not in str(raised.value)


def test_a_server_that_is_down_or_slow(server):
    server.add(Reply(delay=0.5), Reply(delay=0.5))
    with pytest.raises(ModelTimeoutError, match="raise timeout"):
        server.model(timeout=0.05).invoke("Hi")
    with pytest.raises(ModelTimeoutError):
        asyncio.run(server.model(timeout=0.05).ainvoke("Hi"))
    server.close()
    with pytest.raises(ModelConnectionError, match="ollama serve"):
        model_for("ollama", server).invoke("Hi")


def test_retries_back_off_and_honour_what_the_server_asks(server, pauses):
    in_a_minute = formatdate(time.time() + 60, usegmt=True)
    body = {"error": {"details": [{"retryDelay": "48s"}]}}
    server.add(error(500), Reply(cut=True), error(429, retry_after=7), error(503, retry_after_ms=20))
    server.add(error(429, retry_after=in_a_minute), Reply(body, 429), error(400, x_should_retry="true", retry_after=0))
    with capture() as exchanges:
        assert server.model(max_retries=7).invoke("Hi").content == "ok"
    assert pauses == [
        pytest.approx(0.44, abs=0.07),
        pytest.approx(0.88, abs=0.13),
        7,
        0.02,
        pytest.approx(55, abs=5),
        48,
        0,
    ]
    assert [exchange.status for exchange in exchanges] == [200]


@pytest.mark.parametrize(
    "reply",
    [
        error(400),
        error(429, retry_after=600),
        error(429, code="insufficient_quota"),
        error(500, x_should_retry="false"),
    ],
)
def test_what_a_retry_cannot_help_is_raised_at_once(server, reply):
    server.add(reply)
    with pytest.raises(ModelError):
        server.model(max_retries=2).invoke("Hi")
    assert len(server.requests) == 1


def test_a_stream_is_retried_only_until_something_is_shown(server, pauses):
    overloaded = {"error": {"message": "Busy", "code": 503}}
    server.add(sse(delta(role="assistant"), overloaded), sse(delta(content="Hel"), overloaded))
    shown = []
    with pytest.raises(ModelError, match="Busy"):
        shown.extend(chunk.content for chunk in server.model(max_retries=5).stream("Hi"))
    assert shown == ["Hel"]
    assert len(server.requests) == 2


@pytest.mark.parametrize("mark", [{"code": "server_is_overloaded"}, {"type": "service_unavailable_error"}])
def test_an_overload_inside_a_stream_is_retried(server, pauses, mark):
    server.add(sse({"type": "error", "error": {"message": "Busy", **mark}}), turn("responses", "ok"))
    assert model_for("responses", server, streaming=True, max_retries=1).invoke("Hi").content == "ok"


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("has_proxy", [False, True])
def test_a_silent_connection_is_kept_alive(server, monkeypatch, is_async, has_proxy):
    options = []
    set_option = socket.socket.setsockopt

    def note(self, *option):
        options.append(option)
        set_option(self, *option)

    monkeypatch.setattr(socket.socket, "setsockopt", note)
    model = server.model(proxy=server.url if has_proxy else None)
    asyncio.run(model.ainvoke("Hi")) if is_async else model.invoke("Hi")
    assert (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1) in options


def test_text_is_shown_before_the_stream_ends_and_leaving_closes_it(server):
    release = threading.Event()
    server.add(sse(delta(content="First"), lambda: release.wait(10), delta("stop", content="Last"), DONE))
    stream = server.model().stream("Hi")
    assert next(stream).content == "First" and not release.is_set()
    stream.close()
    release.set()
    assert eventually(lambda: not server.connections)


def test_a_key_is_never_shown(server):
    server.add(error(401, f"Incorrect API key provided: {KEY}, or sec****6789"))
    model = server.model(
        api_key=SecretStr(KEY), base_url=server.url.replace("//", "//me:hunter2-long@") + "/v1?key=query-key"
    )
    with capture() as exchanges, pytest.raises(AuthenticationError) as raised:
        model.invoke("Hi")
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert server.requests[0].path == "/v1/chat/completions?key=query-key"
    recorded = [value for value in vars(exchanges[0]).values() if not isinstance(value, float)]  # A time has any digits
    shown = "".join(traceback.format_exception(raised.value)) + repr((model, recorded, vars(server.model(api_key=KEY))))
    assert not any(secret in shown for secret in ("6789", "hunter2", "query-key"))
    with pytest.raises(ValueError, match="line break") as raised:
        server.model(api_key=f"{KEY}\nx: y").invoke("Hi")
    assert KEY not in str(raised.value)


def test_a_redirect_never_carries_the_key_to_another_host(server):
    with Server(always=text("stolen")) as other:
        server.add(Reply(status=307, headers={"location": "/v2/chat/completions"}), text("moved"))
        server.always = Reply(status=307, headers={"location": f"{other.base_url}/chat/completions"})
        assert server.model().invoke("Hi").content == "moved"
        for client in (None, httpx2.Client(follow_redirects=True)):
            with pytest.raises(ModelError, match="redirect"):
                server.model(http_client=client).invoke("Hi")
        assert other.requests == []


def test_a_connection_that_was_idle_for_too_long_is_not_used_again(server, monkeypatch):
    monkeypatch.setattr("toolbind.transport.connections.IDLE_SECONDS", 0.5)
    server.model().invoke("Hi")
    old = set(server.connections)
    time.sleep(1.1)
    server.model().invoke("Hi")
    assert server.connections - old


def test_endless_redirects_end_in_a_model_error(server):
    server.always = Reply(status=307, headers={"location": "/v1/chat/completions"})
    with httpx2.Client() as client, pytest.raises(ModelError, match="redirect"):
        server.model(http_client=client).invoke("Hi")


def test_a_users_own_client_is_not_held_to_the_proxy_variables(server, monkeypatch):
    monkeypatch.setenv("all_proxy", "socks://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "")
    with httpx2.Client(trust_env=False) as client:
        assert server.model(http_client=client).invoke("Hi").content == "ok"


def test_capture_holds_the_exact_bytes_and_the_reply(server):
    with capture() as exchanges:
        reply = server.model().bind_tools([add]).invoke("Lone \ud83d, and é")
        list(server.model().stream("Hi"))
    whole, streamed = exchanges
    assert [exchange.body for exchange in exchanges] == [request.body for request in server.requests]
    assert whole.request["messages"] == [{"role": "user", "content": "Lone \ud83d, and é"}]
    assert whole.message is reply and whole.usage["total_tokens"] == 15 and whole.duration > 0
    assert whole.response["choices"][0]["message"]["content"] == "ok" and len(streamed.response) == 4


def test_one_model_works_across_loops_and_threads_and_leaves_no_sockets(server):
    model = server.model()

    async def burst():
        return [reply.content for _ in range(3) for reply in await model.abatch(["Hi"] * 8)]

    for _ in range(3):
        assert asyncio.run(burst()) == ["ok"] * 24
    assert len({request.port for request in server.requests}) <= 3 * 8
    assert eventually(lambda: not server.connections)
    assert [reply.content for reply in model.batch(["Hi"] * 8)] == ["ok"] * 8


def test_models_share_connections_and_a_closed_one_is_replaced(server):
    for _ in range(20):
        server.model().invoke("Hi")
    assert len({request.port for request in server.requests}) == 1
    server.add(Reply({"choices": [{"message": {"content": "bye"}}]}, headers={"connection": "close"}))
    assert [server.model().invoke("Hi").content for _ in range(2)] == ["bye", "ok"]


def test_cancelled_requests_give_their_connections_back(server, monkeypatch):
    monkeypatch.setattr(os, "sysconf", lambda name: 4)  # Room for three sockets
    server.add(*[Reply(delay=0.3)] * 3)

    async def main():
        tasks = [asyncio.create_task(server.model().ainvoke("Hi")) for _ in range(6)]
        while len(server.requests) < 3:
            await asyncio.sleep(0.01)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        return await asyncio.wait_for(server.model().abatch(["Hi"] * 12), 20)

    assert len(asyncio.run(main())) == 12
    assert len({request.port for request in server.requests[3:]}) <= 3


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_opens_its_own_connection(server):
    model = server.model()
    model.invoke("Before")
    if (child := os.fork()) == 0:
        try:
            model.invoke("Child")
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    model.invoke("After")
    before, forked, after = (request.port for request in server.requests)
    assert before == after != forked


def test_copies_and_changes_take_effect(server):
    with Server(always=text("other")) as other:
        model = server.model(temperature=0)
        assert pickle.loads(pickle.dumps(model)).invoke("Hi").content == model.invoke("Hi").content == "ok"
        assert model.model_copy(update={"base_url": other.base_url}).invoke("Hi").content == "other"
        model.temperature, model.api_key = 1, iter(["one", "two"]).__next__
        model.invoke("Hi"), model.invoke("Hi")
    assert [(r.json["temperature"], r.headers["authorization"][7:]) for r in server.requests[2:]] == [
        (1, "one"),
        (1, "two"),
    ]


def test_proxy_variables(server, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with Server(always=text("by proxy")) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        assert server.model().invoke("Hi").content == asyncio.run(server.model().ainvoke("Hi")).content == "by proxy"
        assert proxy.requests[0].path == f"{server.base_url}/chat/completions"
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert server.model().invoke("Hi").content == "ok"


def test_faulty_settings_are_named(server):
    with pytest.raises(ValueError, match="not with ftp://"):
        server.model(proxy=server.url.replace("http", "ftp")).invoke("Hi")
    with pytest.raises(ValueError, match="timeout must be"):
        server.model(timeout="30").invoke("Hi")


def test_a_key_from_the_environment_stays_out_of_a_pickle(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    (model := server.model(api_key=None)).invoke("Hi")
    data = pickle.dumps(model)
    assert KEY.encode() not in data
    pickle.loads(data).invoke("Hi")
    assert server.requests[-1].headers["authorization"] == f"Bearer {KEY}"


def self_signed(folder):
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(
        x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (path := folder / "server.pem").write_bytes(private + builder.sign(key, hashes.SHA256()).public_bytes(pem))
    return path


def test_certificates_are_checked_and_their_variable_is_read(tmp_path, monkeypatch):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path := self_signed(tmp_path))
    with Server(always=text("ok"), tls=context) as server:
        with pytest.raises(ModelConnectionError, match="CERTIFICATE_VERIFY_FAILED"):
            server.model().invoke("Hi")
        monkeypatch.setenv("SSL_CERT_FILE", str(path))
        assert server.model().invoke("Hi").content == asyncio.run(server.model().ainvoke("Hi")).content == "ok"


def test_a_users_own_clients_are_used(server):
    mark = {"headers": {"x-mine": "yes"}}
    model = server.model(http_client=httpx2.Client(**mark), http_async_client=httpx2.AsyncClient(**mark))

    async def streamed():
        async with model.http_async_client:
            return "".join([chunk.content async for chunk in model.astream("Hi")])

    with model.http_client:
        assert model.invoke("Hi").content == asyncio.run(streamed()) == "ok"
    assert [request.headers["x-mine"] for request in server.requests] == ["yes", "yes"]


def test_servers_that_ignore_or_refuse_parts_of_a_request(server):
    import gzip

    whole = json.dumps({"choices": [{"message": {"content": "whole"}}]}).encode()
    server.add(Reply(gzip.compress(whole), headers={"content-encoding": "gzip"}), sse(delta("stop", content="parts")))
    server.add(error(400, "Unknown field: stream_options"))
    model = server.model()
    assert [chunk.content for chunk in model.stream("Hi")] == ["whole"]
    assert model.invoke("Hi").content == "parts"
    assert [next(model.stream("Hi")).content for _ in range(2)] == ["ok", "ok"]
    assert ["stream_options" in request.json for request in server.requests[2:]] == [True, False, False]


def test_a_reply_past_the_size_limit_is_refused(server):
    megabyte = b"x" * (1 << 20)
    server.add(Reply(chunks=[megabyte] * 66), sse("data: ", *[megabyte] * 66))
    for _ in range(2):
        with pytest.raises(ModelError, match="more than 64 MB"):
            server.model(max_retries=2).invoke("Hi")


def llamacpp(supports_tools):
    props = Reply({"chat_template_caps": {"supports_tools": supports_tools}})
    return Server(always=text("prose"), routes={"/props": props}, headers={"server": "llama.cpp"})


def test_llamacpp_is_asked_once_whether_it_keeps_tools():
    with llamacpp(True) as server:
        model = server.model().bind_tools([add])
        assert [model.invoke("Hi").content for _ in range(2)] == ["prose"] * 2
        assert [request.method for request in server.requests] == ["POST", "GET", "POST"]
    with llamacpp(False) as server:
        with pytest.raises(ToolsUnsupportedError):
            next(server.model(tool_mode="native").bind_tools([add]).stream("Hi"))
        server.requests.clear()
        init_chat_model("llamacpp:m", base_url=server.base_url).bind_tools([add]).invoke("Hi")
        assert server.requests[0].path == "/props?model=m"
        assert "tools" not in server.requests[1].json and b"Add two numbers" in server.requests[1].body


def test_other_servers_are_not_probed(server):
    server.add(calls(("add", {"a": 1, "b": 2})))
    assert server.model().bind_tools([add]).invoke("Hi").tool_calls and len(server.requests) == 1


def test_ollama_without_a_tools_template_turns_to_prompting():
    refusal = Reply({"error": "registry.ollama.ai/library/gemma2:9b does not support tools"}, 400)
    shown = Reply({"details": {"family": "gemma2"}, "capabilities": ["completion"]})
    with Server(refusal, always=turn("ollama", "Hello"), routes={"/api/show": shown}) as server:
        model = model_for("ollama", server).bind_tools([add])
        assert [model.invoke("Hi").content for _ in range(2)] == ["Hello"] * 2
        assert [request.path for request in server.requests].count("/api/show") == 1
        assert ["tools" in request.json for request in server.requests].count(True) == 1


def test_a_misspelt_argument_or_a_bad_url_is_named():
    with pytest.raises(TypeError, match="Did you mean 'temperature'"):
        ChatOpenAI(model="m", temprature=0)
    with pytest.raises(ValueError, match="http://"):
        ChatOpenAI(model="m", base_url="localhost:8000").invoke("Hi")
