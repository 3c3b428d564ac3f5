"""The odds of a reply's tokens, on the Responses API."""

import pytest
from support.providers import ask, model_for, turn
from support.server import Reply, Server, sse

ODDS = [{"token": "ok", "logprob": -0.1, "top_logprobs": []}]


def response(**part):
    content = [{"type": "output_text", "text": "ok", **part}]
    return {"status": "completed", "output": [{"type": "message", "content": content}]}


def stream_of(whole):
    delta = {"type": "response.output_text.delta", "delta": "ok", "logprobs": ODDS}
    return sse(delta, {"type": "response.completed", "response": whole})


@pytest.mark.parametrize("fields", [{"logprobs": True}, {"top_logprobs": 2}])
def test_they_are_asked_for(fields):
    with Server(turn("responses", "ok")) as server:
        model_for("responses", server, model="gpt-4.1", **fields).invoke("Hi")
    assert server.requests[0].json["include"] == ["message.output_text.logprobs"]


@pytest.mark.parametrize(
    ("reply", "stream"),
    [
        (Reply(response(logprobs=ODDS)), False),
        (stream_of(response(logprobs=ODDS)), True),
        (stream_of(response()), True),
    ],
)
def test_they_are_read_once(reply, stream):
    with Server(reply) as server:
        metadata = ask(model_for("responses", server, model="gpt-4.1", logprobs=True), "Hi", stream).response_metadata
    assert metadata["logprobs"] == {"content": ODDS}
