"""A credential that a server quotes back reaches no error, capture or journal, however it is written."""

import asyncio
import json
from base64 import b64encode
from contextlib import suppress
from functools import reduce
from urllib.parse import quote

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.examples import thread
from support.providers import PROTOCOLS, model_for
from support.server import Reply, Server, delta, error, sse, text

from toolbind import (
    AuthenticationError,
    Jira,
    ModelError,
    RateLimitError,
    SqliteSaver,
    ToolException,
    capture,
    create_agent,
    exa_search,
)

WORDS = ("Qm9va", "Z2FyZ", "dHVsa", "cG9wc")  # No encoding changes them, so any that shows is a leak
KEY = "{}/{}+{}&{}==".format(*WORDS)

ENCODINGS = {
    "plain": str,
    "escaped slashes": lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    "unicode escapes": lambda text: "".join(each if each.isalnum() else f"\\u{ord(each):04X}" for each in text),
    "percent": lambda text: quote(text, safe=""),
    "hex entities": lambda text: "".join(each if each.isalnum() else f"&#x{ord(each):x};" for each in text),
    "decimal entities": lambda text: "".join(each if each.isalnum() else f"&#{ord(each)};" for each in text),
    "named entities": lambda text: text.replace("&", "&amp;").replace("/", "&sol;").replace("+", "&plus;"),
}
every_encoding = pytest.mark.parametrize("encode", ENCODINGS.values(), ids=ENCODINGS)


@pytest.fixture
def server():
    with Server() as server:
        yield server


def leaked(*values):
    shown = json.dumps(values, default=repr)
    return [word for word in WORDS if word in shown]


def all_of(exception):
    """What an error tracker could find on an exception and on those that it links to, suppressed or not."""
    found = []
    while exception is not None:
        request = getattr(exception, "_request", None)
        found += [exception.args, vars(exception), request and request.headers.raw]
        exception = exception.__cause__ or exception.__context__
    return found


def failure_of(model):
    with capture() as exchanges, pytest.raises(ModelError) as raised:
        model.invoke("Hi")
    return raised.value, exchanges[-1].response


@every_encoding
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_an_error_keeps_its_words_and_loses_the_key(server, protocol, encode):
    server.add(Reply(f'{{"error": {{"message": "The key {encode(KEY)} is unknown"}}}}', 401))
    with pytest.raises(AuthenticationError, match=r"401: The key \[hidden\] is unknown\."):
        model_for(protocol, server, api_key=KEY).invoke("Hi")


@given(st.lists(st.sampled_from(list(ENCODINGS.values())), max_size=4))
def test_encodings_may_be_nested(encodings):
    quoted = reduce(lambda text, encode: encode(text), encodings, KEY)
    with Server(error(401, f"Upstream said: {quoted}")) as server:
        failure, _ = failure_of(server.model(api_key=KEY))
    assert "Upstream said: [hidden]." in str(failure)


PLACES = {
    "a page": lambda key: Reply(f"<p>Denied: {key}</p>", 403),
    "an error in a 200": lambda key: Reply({"error": {"message": key}}),
    "an error in a stream": lambda key: sse(delta(content="Hel"), {"error": {"message": key}}),
    "an error event": lambda key: sse(f"event: error\ndata: Denied: {key}\n\n"),
    "a page with a 200": lambda key: Reply(f"<p>You sent {key}</p>"),
    "JSON that is no reply": lambda key: Reply({"headers": {"authorization": key}}),
    "an event that is no reply": lambda key: sse({"choices": [key]}),
}


@every_encoding
@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_neither_the_exception_nor_the_capture_holds_it(server, place, encode):
    server.add(place(encode(KEY)))
    failure, captured = failure_of(server.model(api_key=KEY))
    assert leaked(all_of(failure), captured) == []


@pytest.mark.parametrize(("status", "cut"), [(200, 300), (200, 2000), (500, 800), (500, 2000), (500, 100_000)])
def test_a_key_where_the_text_is_cut_leaves_no_start(server, status, cut):
    server.add(Reply("." * (cut - 7) + KEY, status))
    failure, captured = failure_of(server.model(api_key=KEY))
    assert leaked(all_of(failure), captured) == []


@pytest.mark.parametrize("quoted", [f"{KEY[:18]}...", f"{KEY[:12]}\n{KEY[12:]}", KEY.replace("+", " ")])
def test_a_key_that_the_server_has_shortened_or_broken_up(server, quoted):
    server.add(error(401, quoted))
    assert leaked(*map(str, failure_of(server.model(api_key=KEY)))) == []


def test_a_key_that_looks_escaped_itself(server):
    key = "{}%41{}/{}".format(*WORDS)
    server.add(error(401, key.replace("/", "&#47;")))
    assert leaked(*map(str, failure_of(server.model(api_key=key)))) == []


def test_hiding_leaves_the_error_readable(server):
    server.add(Reply({"error": {"message": "Slow down:\n****6789", "type": "rate_limit_error"}}))
    with pytest.raises(RateLimitError, match=r"Slow down: \[hidden\]"):
        server.model(api_key=KEY).invoke("Hi")


def test_the_journal_does_not_hold_it(server, tmp_path):
    server.add(Reply(f'{{"error": "Bad key {ENCODINGS["unicode escapes"](KEY)}"}}', 401))
    with SqliteSaver(tmp_path / "threads.db") as saver, pytest.raises(ModelError):
        create_agent(server.model(api_key=KEY), checkpointer=saver).invoke("Hi", thread())
    assert b"Bad key [hidden]" in (tmp_path / "threads.db").read_bytes()


def test_a_failed_request_is_not_linked_to_its_headers(server):
    server.add(Reply(cut=True), Reply(cut=True))
    model = server.model(api_key=KEY, proxy=server.url)
    with pytest.raises(ModelError) as raised:
        asyncio.run(model.ainvoke("Hi"))
    assert leaked(all_of(raised.value), all_of(failure_of(model)[0])) == []


def test_a_proxys_password(server):
    login = b64encode(f"me:{KEY}".encode()).decode()
    server.add(error(407, f"Refused {KEY} in {login}"))
    failure, _ = failure_of(server.model(proxy=server.url.replace("//", f"//me:{quote(KEY, safe='')}@")))
    assert "Refused [hidden] in [hidden]." in str(failure)


def test_a_header_of_the_users_own_client(server):
    server.add(error(401, KEY))
    with httpx2.Client(headers={"X-Gateway-Token": KEY}) as client:
        assert leaked(*map(str, failure_of(server.model(http_client=client)))) == []


@every_encoding
def test_exa(server, encode):
    server.add(Reply({"error": f"Bad key {encode(KEY)}"}, 401))
    search = exa_search.model_copy(update={"api_key": KEY, "base_url": server.url})
    with pytest.raises(ToolException, match=r"\(Bad key \[hidden\]\)"):
        search.invoke({"query": "tides"})


@every_encoding
@pytest.mark.parametrize("email", [None, "me@example.com"])
def test_jira(server, email, encode):
    server.always = Reply({"errorMessages": [encode(KEY)], "errors": {"token": encode(KEY)}}, 401)
    jira = Jira(server.url, email=email, token=KEY, project="A", cloud=True)
    with pytest.raises(Jira.Error, match=r"401: \[hidden\]; token: \[hidden\]\.") as raised:
        jira.create_issue("Title", idempotency_key="k")
    assert leaked(all_of(raised.value)) == []


def test_vars_does_not_show_what_a_key_function_gave(server):
    server.add(text("ok"))
    model = server.model(api_key=lambda: KEY)
    model.invoke("Hi")
    assert leaked(vars(model)) == []


def test_vars_does_not_show_jiras_token(server):
    assert leaked(vars(Jira(server.url, token=KEY, project="A"))) == []


def test_vars_does_not_show_exas_key_although_it_can_be_read():
    search = exa_search.model_copy(update={"api_key": KEY})
    assert search.api_key == KEY
    assert leaked(vars(search)) == []


@pytest.mark.parametrize("end", ["", "data: [DONE]\n\n"])
def test_a_streamed_error_of_an_unknown_form_is_captured_without_the_key(end):
    with Server(sse({"detail": f"Bad key {KEY}"}, end)) as server, capture() as exchanges, suppress(ModelError):
        server.model(api_key=KEY, streaming=True).invoke("Hi")
    assert exchanges[0].response == [{"detail": "Bad key [hidden]"}]
