import asyncio

import pytest
from support.exa import KEY, ExaServer, failure
from support.server import Reply, Server

from toolbind import ToolException, convert_to_openai_tool, exa_search

CALL = {"type": "tool_call", "name": "exa_search", "args": {"query": "¿qué causa las mareas?"}, "id": "1"}


@pytest.fixture
def exa(monkeypatch):
    with ExaServer() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


def test_the_model_is_offered_only_a_query():
    parameters = convert_to_openai_tool(exa_search)["function"]["parameters"]
    assert list(parameters["properties"]) == parameters["required"] == ["query"]
    assert "What to look for" in parameters["properties"]["query"]["description"]


@pytest.mark.parametrize("invoke", [exa_search.invoke, lambda call: asyncio.run(exa_search.ainvoke(call))])
def test_results_are_text_for_the_model_and_data_for_the_program(exa, invoke):
    result = invoke(CALL)
    assert result.content == (
        "The Moon and tides\nhttps://tides.example/moon\n2026-03-01\nThe Moon causes tides. … There are two a day.\n\n"
        "https://sea.example/wiki/Tide_(sea)"
    )
    assert result.artifact[1] == {
        "title": "",
        "url": "https://sea.example/wiki/Tide_(sea)",
        "published": "",
        "text": "",
    }
    assert exa.requests[0].json["query"] == "¿qué causa las mareas?"


def test_a_copy_takes_settings_and_hides_its_key(exa, monkeypatch):
    monkeypatch.delenv("EXA_API_KEY")
    exa.pages = [{"id": "1", "url": "https://a.example", "text": "x" * 5000}] * 2
    options = {"includeDomains": ["a.example"], "contents": {"text": True}}
    search = exa_search.model_copy(update={"api_key": KEY, "num_results": 1, "options": options})
    assert [each["text"] for each in search.invoke(CALL).artifact] == ["x" * 2000 + "…"]
    assert exa.requests[0].json["includeDomains"] == ["a.example"]
    assert KEY not in repr(search)


def test_an_empty_search_says_so(exa):
    exa.pages = []
    result = exa_search.invoke(CALL)
    assert result.content == "The search found nothing."
    assert result.artifact == []
    assert result.status == "success"


def test_no_key_and_no_query_send_nothing(exa, monkeypatch):
    with pytest.raises(ToolException, match="query is empty"):
        exa_search.invoke(" ")
    monkeypatch.delenv("EXA_API_KEY")
    assert "EXA_API_KEY is not set" in exa_search.invoke(CALL).content
    assert exa.requests == []


@pytest.mark.parametrize("key", ["wrong-key-0123456789", "wrong-key\n0123456789"])
def test_a_refused_key_is_never_shown(exa, monkeypatch, key):
    monkeypatch.setenv("EXA_API_KEY", key)
    result = exa_search.invoke(CALL)
    assert result.status == "error"
    assert "0123456789" not in result.content
    assert ("line break" if "\n" in key else "401 (Invalid API key [hidden]). Check EXA_API_KEY") in result.content


def test_a_400_is_told_and_not_retried(exa):
    result = exa_search.model_copy(update={"num_results": 500}).invoke(CALL)
    assert "400 (numResults must be between 1 and 100)" in result.content
    assert len(exa.requests) == 1


def test_a_429_is_retried_and_then_told(exa):
    busy = failure(429, "Too many requests", **{"retry-after": 0})
    exa.add(busy, busy, busy, busy)
    assert "429 (Too many requests). Try again later." in exa_search.invoke(CALL).content
    assert exa_search.invoke(CALL).status == "success"
    assert len(exa.requests) == 5


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (Reply({"tag": "NO_MORE_CREDITS"}, 402), "no credits left"),
        (Reply("<html>Sign in</html>"), "200 (no search results)"),
        (Reply({"results": None}), "200 (no search results)"),
        (Reply(delay=1), "did not answer in time"),
        (Reply(cut=True), "The search failed"),
    ],
)
def test_other_failures_become_error_results(exa, reply, told):
    exa.add(reply)
    result = exa_search.model_copy(update={"max_retries": 0, "request_timeout": 0.1 if reply.delay else 30}).invoke(
        CALL
    )
    assert result.status == "error"
    assert told in result.content


@pytest.mark.parametrize("status", [302, 307])
def test_the_key_does_not_follow_a_redirect(exa, status):
    with Server() as other:
        exa.add(Reply(status=status, headers={"location": f"{other.url}/search"}))
        assert exa_search.invoke(CALL).status == "error"
        assert other.requests == []
