"""How far `ChatOllama` goes for a prompt that does not fit."""

import pytest
from support.providers import model_for, turn
from support.server import Reply, Server

from toolbind import ContextOverflowError, ModelError

OVERFLOW = Reply({"error": "the input length exceeds the context length"}, 400)


def sizes_asked_for(server):
    return [request.json["options"].get("num_ctx") for request in server.requests]


def test_each_refused_prompt_is_tried_twice_and_with_the_same_sizes():
    with Server(always=OVERFLOW) as server:
        model = model_for("ollama", server, max_retries=5)
        for _ in range(3):
            with pytest.raises(ContextOverflowError):
                model.invoke("Hi")
    assert sizes_asked_for(server) == [None, 16384] * 3


def test_a_size_that_worked_is_kept_through_a_later_failure():
    with Server(OVERFLOW, turn("ollama", "ok"), OVERFLOW, OVERFLOW, turn("ollama", "ok")) as server:
        model = model_for("ollama", server)
        model.invoke("Hi")
        with pytest.raises(ContextOverflowError):
            model.invoke("Hi")
        model.invoke("Hi")
    assert sizes_asked_for(server) == [None, 16384, 16384, 65536, 16384]


def test_a_size_that_the_server_has_no_memory_for_is_forgotten():
    with Server(Reply({"error": "model requires more system memory"}, 500), turn("ollama", "ok")) as server:
        model = model_for("ollama", server)
        with pytest.raises(ModelError, match="memory"):
            model.invoke("word " * 50_000)
        model.invoke("Hi")
    assert sizes_asked_for(server) == [131072, None]


def test_the_largest_size_is_not_tried_twice():
    with Server(always=OVERFLOW) as server, pytest.raises(ContextOverflowError):
        model_for("ollama", server).invoke("word " * 1_000_000)
    assert sizes_asked_for(server) == [1048576]
