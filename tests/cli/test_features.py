import pytest
from support.command import Terminal, cli  # noqa: F401
from support.server import calls, text

# ruff: noqa: F811


def offered(cli, number):
    return [each["function"]["name"] for each in cli.server.requests[number].json["tools"]]


def test_a_script_pauses_and_the_printed_command_goes_on_with_it(cli):
    code = "print(await add(1, 2))\nawait send('Ann')"
    cli.server.add(calls(("tool_search", {"query": "letter"})), calls(("run_code", {"code": code})), text("Sent."))
    paused = cli("run", "tools.py", "Go", "--code-mode", "--tool-search")
    assert offered(cli, 0) == ["tool_search", "run_code"]
    assert "  → add(a=1, b=2)\n" in paused.err
    assert "  ← add: 3\n" in paused.err
    assert paused.status == 3
    done = cli.follow(paused.command_to("approve"), "--json")
    assert done.json["answer"] == "Sent."
    assert [call["name"] for call in done.json["tool_calls"] if "script" in call] == ["send"]
    assert cli.effects == ["sent to Ann"]


def test_the_options_for_long_jobs_reach_the_request(cli):
    cli.server.add(*[calls(("echo", {"text": str(number) * 11_000})) for number in range(4)], text("Done."))
    assert cli("run", "tools.py", "Go", "--page-results", "--todos", "--clear-results", "100").status == 0
    assert offered(cli, 0)[:2] == ["read_result", "write_todos"]
    first, *_, last = [message["content"] for message in cli.last_sent() if message["role"] == "tool"]
    assert first == "[cleared]"
    assert "call read_result" in last


def test_a_budget_asks_and_the_printed_commands_answer(cli):
    cli.server.add(calls(("add", {"a": 1, "b": 1})), calls(("add", {"a": 1, "b": 2})), text("So far, 3."))
    paused = cli("run", "tools.py", "Go", "--budget-tokens", "10", "--budget-ask")
    assert "The run has used 15 tokens. Allow 10 tokens more?" in paused.err
    paused = cli.follow(paused.command_to("allow more"))
    done = cli.follow(paused.command_to("end with an answer"), "--json")
    assert done.json["answer"] == "So far, 3."
    assert done.json["totals"]["run"]["total_tokens"] == 45


def test_a_budget_asks_at_a_terminal(cli):
    cli.server.add(calls(("add", {"a": 1, "b": 1})), text("It is 2."))
    with Terminal("run", "tools.py", "Go", "--budget-tokens", "10", "--budget-ask") as terminal:
        terminal.expect("Go on? [y]es, [n]o:", "y\n")
        assert terminal.wait() == 0
    assert cli.server.requests[-1].json.get("tool_choice") is None


@pytest.mark.parametrize(
    ("model", "shown"), [("vllm:mock", "· cost unknown ·"), ("openai:gpt-4o", "$0.000075 for the run")]
)
def test_the_cost_is_shown_for_a_graph_file_too(cli, model, shown):
    options = f"base_url={cli.server.base_url!r}, api_key='test'"
    cli.write("graph.py", f"import toolbind\ngraph = toolbind.create_agent(toolbind.init_chat_model({options}))")
    cli.server.add(text("Hello."))
    assert shown in cli("run", "graph.py", "Hi", "--cost", "--model", model).err


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["tools.py", "--budget-cost", "$1"], "not a number above 0"),
        (["tools.py", "--budget-ask"], "--budget-ask needs"),
        (["graph.py", "--code-mode"], "--code-mode is for a file of tools"),
    ],
)
def test_a_faulty_option_is_named(cli, words, cause):
    cli.write("graph.py", "import toolbind\ngraph = toolbind.create_agent(toolbind.init_chat_model())")
    assert cause in cli("run", words[0], "Hi", *words[1:]).err


def test_an_unknown_price_can_be_given(cli):
    cli.server.add(calls(("add", {"a": 1, "b": 1})), text("It is 2."))
    failed = cli("run", "tools.py", "Go", "--budget-cost", "1")
    assert "--price IN,OUT" in failed.err
    assert "$0.30 for the run" in cli.follow(failed.command_to("resume"), "--price", "10000,10000").err


def test_a_thread_at_a_budget_does_not_go_on_without_it(cli):
    cli.server.add(calls(("add", {"a": 1, "b": 1})))
    cli("run", "tools.py", "Go", "--thread", "t", "--budget-tokens", "10", "--budget-ask")
    assert "Give the same --budget options" in cli("run", "tools.py", "--thread", "t", "--resume").err
