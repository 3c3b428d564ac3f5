"""The direct HTTP connection, against raw bytes that real servers and gateways send."""

import asyncio
import gzip
import json
import socket
import threading
from contextlib import contextmanager, suppress

import pytest
from support.server import Server, text

from toolbind import AIMessage, ChatOpenAI, HumanMessage, ModelConnectionError, SystemMessage

BODY = json.dumps({"choices": [{"message": {"role": "assistant", "content": "hi"}, "finish_reason": "stop"}]}).encode()
OK = b"HTTP/1.1 200 OK\r\n"


def sized(body, head=OK):
    return head + b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


@contextmanager
def answering(raw):
    """A model whose server answers each connection with these bytes, a few at a time, and closes it."""

    def serve():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as client, suppress(OSError):
                    client.recv(65536)
                    step = 7 if len(raw) < 1000 else 65536
                    for start in range(0, len(raw), step):
                        client.sendall(raw[start : start + step])
                    client.shutdown(socket.SHUT_WR)
                    client.recv(1)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield ChatOpenAI(model="m", base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", max_retries=0)
        listener.shutdown(socket.SHUT_RDWR)


@pytest.fixture(params=["sync", "async"])
def ask(request):
    return lambda model: (model.invoke("q") if request.param == "sync" else asyncio.run(model.ainvoke("q"))).content


GOOD = {
    "length": sized(BODY),
    "until close": b"HTTP/1.0 200 OK\r\n\r\n" + BODY,
    "chunks and a trailer": OK
    + b"Transfer-Encoding: chunked\r\n\r\n%x;a=b\r\n%s\r\n0\r\nX: y\r\n\r\n" % (len(BODY), BODY),
    "early hints": b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + sized(BODY),
    "gzip": sized(gzip.compress(BODY), OK + b"Content-Encoding: gzip\r\n"),
    "bytes after the end": sized(BODY) + b"junk",
    "large": sized(BODY + b" " * 3_000_000),
}
BAD = {
    "nothing": b"",
    "not HTTP": b"SSH-2.0-OpenSSH\r\n",
    "short body": sized(BODY)[:-5],
    "no last chunk": OK + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n" % (len(BODY), BODY),
    "endless headers": OK + b"A: b\r\n" * 100_000,
    "bad gzip": sized(BODY, OK + b"Content-Encoding: gzip\r\n"),
}


@pytest.mark.parametrize("raw", GOOD.values(), ids=GOOD)
def test_every_framing_is_read(ask, raw):
    with answering(raw) as model:
        assert ask(model) == "hi"


@pytest.mark.parametrize("raw", BAD.values(), ids=BAD)
def test_a_broken_response_is_a_typed_error(ask, raw):
    with answering(raw) as model, pytest.raises(ModelConnectionError):
        ask(model)


def test_a_header_cannot_smuggle_another():
    with Server() as server, pytest.raises(ValueError, match="header"):
        server.model(default_headers={"a: b\r\nc": "d"}).invoke("q")


def test_a_change_deep_in_a_long_history_reaches_the_next_request():
    history = [each(str(number), id=str(number)) for number, each in enumerate([HumanMessage, AIMessage] * 10)]
    history[2].content = [{"type": "text", "text": "old"}]
    with Server(always=text("ok")) as server:
        model = server.model()
        model.invoke(history)
        history[2].content[0]["text"] = "new"
        model.invoke(history := [*history, HumanMessage("more")])
        history[4] = SystemMessage("4", id="4")
        model.invoke(history)
        model.invoke([*history, HumanMessage("last")])
    sent = [request.json["messages"] for request in server.requests]
    assert [(each[2]["content"][0]["text"], each[4]["role"], len(each)) for each in sent] == [
        *(("old", "user", 20), ("new", "user", 21), ("new", "system", 21), ("new", "system", 22))
    ]
