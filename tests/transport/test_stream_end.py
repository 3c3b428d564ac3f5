"""A stream ends at its last event, whether or not the server then ends the body."""

import asyncio
import threading
import time
from dataclasses import replace
from itertools import chain

import httpx2
import pytest
from support.providers import PROTOCOLS, model_for, turn
from support.server import DONE, Reply, Server, delta, sse

every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def release():
    """Set when the test is over, so that a server may hold a body open until then."""
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture(params=["direct", "proxy", "client", "direct async", "proxy async", "client async"])
def ask(request, server):
    """Streams replies from one model, one after the other. With no timeout, a wait for the body's end never ends."""
    way = request.param

    def new_model(protocol, **client):
        if "proxy" in way:
            client = {"proxy": server.url}
        elif "direct" in way:
            client = {}
        return model_for(protocol, server, streaming=True, timeout=(None, None), **client)

    async def ask_async(protocol, times):
        async with httpx2.AsyncClient() as client:
            model = new_model(protocol, http_async_client=client)
            return [await model.ainvoke("Hi") for _ in range(times)]

    def ask(protocol, times=1):
        if "async" in way:
            return asyncio.run(ask_async(protocol, times))
        with httpx2.Client() as client:
            model = new_model(protocol, http_client=client)
            return [model.invoke("Hi") for _ in range(times)]

    return ask


def followed_by(answer, chunks):
    def longer(request):
        reply = answer(request)
        if request.path.endswith("/messages"):
            reply.chunks.append('data: {"type": "message_stop"}\n\n')
        return replace(reply, chunks=chain(reply.chunks, chunks))

    return longer


@every_protocol
def test_a_body_that_stays_open_does_not_hold_the_reply(server, ask, release, protocol):
    server.add(followed_by(turn(protocol, "Hello"), [release.wait]))
    (reply,) = ask(protocol)
    assert reply.content == "Hello"
    assert reply.usage_metadata["total_tokens"] == 15


@pytest.mark.parametrize("protocol", ["chat", "gemini"])
def test_endless_keep_alives_do_not_hold_it_either(server, ask, release, protocol):
    def keep_alives():
        while not release.wait(0.02):
            yield ": ping\n\n"

    server.add(followed_by(turn(protocol, "Hello"), keep_alives()))
    assert ask(protocol)[0].content == "Hello"


def test_the_request_after_an_open_body_gets_its_own_reply(server, ask, release):
    server.add(followed_by(turn("chat", "One"), [release.wait]), turn("chat", "Two"))
    assert [reply.content for reply in ask("chat", times=2)] == ["One", "Two"]


@every_protocol
def test_the_connection_is_reused_if_the_body_ends_soon_after(server, ask, protocol, monkeypatch):
    monkeypatch.setattr("toolbind.transport.base.DRAIN_SECONDS", 60)  # However busy the machine is
    monkeypatch.setattr("toolbind.models.protocols.gemini.Decoder.wait_after_end", 60)
    server.always = followed_by(turn(protocol, "Hello"), [lambda: time.sleep(0.01)])
    ask(protocol, times=3)
    assert len({request.port for request in server.requests}) == 1


def test_the_short_wait_is_not_the_next_requests_timeout(server, ask):
    server.add(turn("chat", "One"), sse(lambda: time.sleep(0.4), delta("stop", content="Two"), DONE))
    assert ask("chat", times=2)[1].content == "Two"


def test_what_follows_done_is_not_read(server):
    server.add(sse(delta("stop", content="Hello"), DONE + 'data: {"error": "closing"}\n\n'))
    assert server.model(streaming=True).invoke("Hi").content == "Hello"


def test_done_does_not_make_a_damaged_call_valid(server, release):
    call = {"index": 0, "id": "1", "function": {"name": "purge", "arguments": "{}"}}
    server.add(sse(delta(tool_calls=[call]), release.wait, 'data: {"choices": [\n' + DONE))
    stream = server.model().stream("Hi")
    first = next(stream)
    release.set()
    assert (first + list(stream)).tool_calls == []


def test_token_counts_after_geminis_finish_reason_are_read(server, monkeypatch):
    monkeypatch.setattr("toolbind.models.protocols.gemini.Decoder.wait_after_end", 60)
    end = {"candidates": [{"content": {"parts": [{"text": "Hello"}]}, "finishReason": "STOP"}]}
    server.add(sse(end, lambda: time.sleep(0.01), {"usageMetadata": {"promptTokenCount": 7}}))
    assert model_for("gemini", server, streaming=True).invoke("Hi").usage_metadata["input_tokens"] == 7


def test_a_slow_reader_loses_nothing_after_geminis_finish_reason(server, release, monkeypatch):
    def event(text):
        return {"candidates": [{"content": {"parts": [{"text": text}]}, "finishReason": "STOP"}]}

    server.add(sse(event("One"), release.wait, event("Two")))
    monkeypatch.setattr("toolbind.models.protocols.gemini.Decoder.wait_after_end", 60)
    stream = model_for("gemini", server).stream("Hi")
    first = next(stream)
    clock = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: clock() + 100)
    release.set()
    assert (first + list(stream)).content == "OneTwo"


def test_the_wait_for_a_bodys_end_does_not_cut_off_the_connections_next_request(server):
    """The other request starts just when the connection goes back to the client's pool."""
    statuses = []

    class ThenAnother(httpx2.SyncByteStream):
        def __init__(self, stream):
            self.stream = stream

        def __iter__(self):
            return iter(self.stream)

        def close(self):
            self.stream.close()
            statuses.append(client.get(server.url).status_code)

    def wrap(response):
        if response.request.method == "POST":
            response.stream = ThenAnother(response.stream)

    server.add(turn("chat", "One"), Reply(delay=0.5))
    with httpx2.Client(event_hooks={"response": [wrap]}) as client:
        server.model(streaming=True, http_client=client).invoke("Hi")
    assert statuses == [200]
