"""`toolbind check` against scripted servers. tests/live/test_ollama.py runs it on a real model."""

import re

from support.command import cli  # noqa: F401
from support.llama_cpp import LlamaCpp
from support.server import calls, error, text

# ruff: noqa: F811


def look_up(*numbers):
    return calls(*[("look_up_order", {"order_id": number}) for number in numbers])


def replies(**changed):
    usual = {
        "call": look_up(4817),
        "result": text("Its tracking number is 73915."),
        "parallel": look_up(34, 12),
        "stream": look_up(4817),
        "structured": text('{"name": "Ana", "age": 31}'),
    }
    return (usual | changed).values()


def verdicts(outcome):
    return re.findall(r"^(ok|FAIL) ", outcome.out, re.MULTILINE)


def test_a_model_that_works_passes_every_check(cli):
    cli.server.add(*replies())
    outcome = cli("check", "vllm:mock")
    assert outcome.status == 0
    assert verdicts(outcome) == ["ok"] * 5
    assert re.search(r"Tool mode: +native\nDropped options: +none\nSpent: +5 requests", outcome.out)
    assert [request.json["stream"] for request in cli.server.requests] == [False, False, False, True, False]


def test_it_names_the_stepwise_mode_where_that_was_chosen(cli, monkeypatch):
    with LlamaCpp(*["Thought: I need nothing.\nAnswer: No."] * 9) as server:
        monkeypatch.setenv("LLAMACPP_BASE_URL", server.base_url)
        assert re.search(r"Tool mode: +stepwise", cli("check", "llamacpp:mock").out)


def test_it_warns_of_the_cost_before_the_first_request_and_stops_at_a_bad_key(cli):
    cli.server.add(error(401, "Bad key"))
    outcome = cli("check")
    assert outcome.status == 1
    assert outcome.err.index("spends tokens") < outcome.err.index("Bad key")
    assert len(cli.server.requests) == 1


def test_a_failed_check_says_what_came_and_the_others_go_on(cli):
    cli.server.add(*replies(parallel=look_up(12), stream=error(400, "No streaming here")))
    outcome = cli("check")
    assert outcome.status == 1
    assert verdicts(outcome) == ["ok", "ok", "FAIL", "FAIL", "ok"]
    assert "got look_up_order(order_id=12)" in outcome.out
    assert "No streaming here" in outcome.out


def test_the_result_is_not_tried_without_a_call(cli):
    first, _, *others = replies(call=text("I cannot do that."))
    cli.server.add(first, *others)
    assert "not tried" in cli("check").out


def test_a_model_without_native_tools_is_reported_as_prompted(cli):
    cli.server.add(error(400, "This model does not support tools"), *[text("Hello")] * 12)
    assert re.search("Tool mode: +prompted", cli("check").out)


def test_an_option_that_the_server_refuses_is_named_with_its_words(cli):
    cli.server.add(error(400, "Unsupported parameter: 'temperature'"), *replies())
    outcome = cli("check", "vllm:mock")
    assert outcome.status == 0
    assert re.search(r"Dropped options: +temperature\n", outcome.out)
    assert "The server said: Unsupported parameter" in outcome.out


def test_of_the_options_in_the_table_only_the_one_that_was_set_is_named(cli):
    cli.server.add(*replies())
    assert re.search(r"Dropped options: +temperature\n", cli("check", "vllm:gpt-5.6-sol").out)
