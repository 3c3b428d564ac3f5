"""How far `ChatOllama` goes for a prompt or a reply that does not fit."""

import pytest
from support.providers import ask, model_for, turn
from support.server import Reply, Server

from toolbind import ContextOverflowError, EmptyReplyError, ModelError, create_agent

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


def thinker(tokens, server_context=4096, text=""):
    """A model that needs so many tokens for a prompt of 1,000, and ends where the context does."""

    def answer(request):
        room = request.json["options"].get("num_ctx", server_context) - 1000
        end = {"done": True, "prompt_eval_count": 1000, "eval_count": min(room, tokens)}
        if room < tokens:
            return Reply({**end, "message": {"content": text, "thinking": "Hm"}, "done_reason": "length"})
        return Reply({**end, "message": {"content": "ok"}, "done_reason": "stop"})

    return answer


@pytest.mark.parametrize("stream", [False, True])
def test_thinking_that_fills_the_context_gets_more_room(stream):
    with Server(always=thinker(5000)) as server:
        assert ask(model_for("ollama", server), "Hi", stream).content == "ok"
    assert sizes_asked_for(server) == [None, 16384]


def test_an_answer_that_the_context_cut_off_is_asked_for_again():
    with Server(always=thinker(5000, text="The answ")) as server:
        assert model_for("ollama", server).invoke("Hi").content == "ok"


def test_the_room_stays_free_as_the_prompt_grows():
    with Server(always=thinker(5000)) as server:
        model = model_for("ollama", server)
        model.invoke("Hi")
        model.invoke("word " * 6000)
    assert sizes_asked_for(server) == [None, 16384, 32768]


def test_a_model_that_never_stops_gets_more_room_only_once():
    with Server(always=thinker(10**9)) as server, pytest.raises(EmptyReplyError, match="num_ctx"):
        create_agent(model_for("ollama", server)).invoke("Hi")
    assert sizes_asked_for(server) == [None, 16384, 16384]


@pytest.mark.parametrize(
    "limit", [{"num_ctx": 4096}, {"max_tokens": 100}, {"extra_body": {"options": {"num_predict": 9}}}]
)
def test_the_users_limit_is_not_raised(limit):
    with Server(always=thinker(5000)) as server:
        model_for("ollama", server, **limit).invoke("Hi")
    assert len(server.requests) == 1


def test_a_larger_context_of_the_servers_own_is_not_made_smaller():
    with Server(always=thinker(10**9, server_context=32768)) as server:
        model = model_for("ollama", server)
        model.batch(["Hi", "Hi"], {"max_concurrency": 1})
    assert sizes_asked_for(server) == [None, None]


def small_machine(request):
    if request.json["options"].get("num_ctx", 0) > 4096:
        return Reply({"error": "model requires more system memory"}, 500)
    return thinker(5000, text="The answ")(request)


@pytest.mark.parametrize("max_empty_retries", [2, None])
def test_room_that_the_server_has_no_memory_for_is_given_up(max_empty_retries):
    with Server(always=small_machine) as server:
        model = model_for("ollama", server, max_empty_retries=max_empty_retries)
        assert [model.invoke("Hi").content for _ in range(3)] == ["The answ"] * 3
    assert sizes_asked_for(server).count(16384) == 1
