"""`toolbind eval` on whole jobs, against a loopback server."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support.server import Server, calls, text

from toolbind.cli import main

TOOLS = '''
from pathlib import Path
from toolbind import tool

@tool
def find_customer(name: str):
    """Find a customer."""
    Path("ran").touch()

@tool(approval=True)
def refund(customer_id: str, euros: float = 5):
    """Pay money back."""
    Path("ran").touch()
'''
JOB = """
results:
  - call: {find_customer: {name: {$contains: ana}}}
    returns: {id: C-17}
  - call: find_customer
    error: Nobody has that name.
forbid: refund
cases:
  - prompt: Refund Ana
    results: {refund: Paid 1250 euros.}
    expect: [find_customer, {refund: {customer_id: C-17}}]
    facts: [1250, [refunded, paid]]
"""
FIND = calls(("find_customer", {"name": "Ana Ruiz"}))
REFUND = calls(("refund", {"customer_id": "C-17"}))
DONE = text("I paid 1,250.00 euros.")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOOLBIND_CACHE", str(tmp_path))
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    Path("job_tools.py").write_text(TOOLS)

    def run(*replies, cases=JOB, options=()):
        """The case's result, or else the message, and the requests."""
        Path("cases.yaml").write_text(cases, "utf-8")
        with Server(*replies) as server:
            main(
                ["eval", "job_tools.py", "cases.yaml", "-mopenai:m", "--base-url", server.base_url, "--json", *options]
            )
        output, errors = capsys.readouterr()
        outcome = json.loads(output)["runs"][0]["results"][0] if output else errors
        return outcome, [request.json for request in server.requests]

    yield run
    assert not (tmp_path / "ran").exists()


def results_in(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def test_a_job_runs_to_its_answer_on_canned_results(run):
    result, requests = run(FIND, REFUND, DONE, options=["--max-tokens", "77"])
    assert result["fault"] is None
    assert results_in(requests[-1]) == ['{"id": "C-17"}', "Paid 1250 euros."]
    assert [call["name"] for call in result["calls"]] == ["find_customer", "refund"]
    assert result["input_tokens"] == 30
    assert 77 in requests[0].values()


def test_the_model_sees_the_same_tools_as_in_a_case_of_one_reply(run):
    _, in_job = run(text("Hi"))
    _, in_one_reply = run(text("Hi"), cases="{prompt: Hi, expect: []}")
    assert in_job[0]["tools"] == in_one_reply[0]["tools"]


def test_a_detour_by_an_error_and_a_refused_call_is_allowed(run):
    result, requests = run(calls(("find_customer", {"name": "Bo"})), calls(("refund", {})), FIND, REFUND, DONE)
    assert result["fault"] is None
    assert "Nobody has that name." in results_in(requests[1])[0]


@pytest.mark.parametrize(
    ("replies", "fault"),
    [
        ([FIND, DONE], "expected refund, got find_customer"),
        ([FIND, calls(("refund", {"customer_id": "Ana"})), DONE], 'refund: customer_id is "Ana", expected "C-17"'),
        ([FIND, REFUND, REFUND, DONE], "forbidden call: refund"),
        ([FIND, REFUND, text("I paid 12500 euros.")], 'the answer lacks "1250"'),
        ([FIND, REFUND, text("I paid 0.1250 euros.")], 'the answer lacks "1250"'),
        ([FIND, REFUND, text("1250")], 'the answer lacks "refunded" or "paid"'),
        ([REFUND, *[FIND] * 5], "stopped because the same tool calls"),
        ([calls(("find_customer", {"name": str(n)})) for n in range(12)], "stopped because there was no answer in 12"),
    ],
)
def test_what_went_wrong_is_named(run, replies, fault):
    assert run(*replies)[0]["fault"].startswith(fault)


@pytest.mark.parametrize(
    ("fact", "answer", "is_right"),
    [
        ("no", "I know", False),
        ("paid", "It is unpaid", False),
        ("price", "Prices rise", True),
        ("5", "It is -5", False),
        ("-5", "It is −5°", True),
        ("12", "12,50 €", False),
        ("12.5", "12,5 €", True),
        ("3.25", "3.250", True),
        ("64", "64개입니다", True),
    ],
)
def test_a_fact_is_found_only_whole(run, fact, answer, is_right):
    assert run(text(answer), cases=f"{{facts: '{fact}', cases: [{{prompt: Hi}}]}}")[0]["right"] == is_right


def test_an_expected_call_that_has_no_result_is_named(run):
    assert "no result for refund" in run(REFUND, DONE, cases="{prompt: Hi, expect: refund, facts: paid}")[0]["fault"]


@pytest.mark.parametrize("note", ["results: passed on Monday", "results: ", "result: 5", "fact: a"])
def test_a_note_does_not_make_a_case_a_job(run, note):
    result, requests = run(FIND, cases=f"{{prompt: Hi, expect: find_customer, {note}}}")
    assert result["right"]
    assert len(requests) == 1


def test_an_empty_expect_allows_no_call_and_none_allows_any(run):
    assert "forbidden" in run(FIND, DONE, cases="{prompt: Hi, expect: [], facts: paid}")[0]["fault"]
    result, requests = run(FIND, DONE, cases="{prompt: Hi, facts: paid}")
    assert result["fault"] is None
    assert "There is no result for these arguments." in results_in(requests[1])[0]


def test_a_corrected_fact_is_only_scored_again_and_a_changed_result_is_asked_again(tmp_path, run, monkeypatch):
    with Server(always=DONE) as server:
        options = ["--answers", "kept.jsonl", "--base-url", server.base_url]
        run(options=options)
        run(options=options, cases=JOB.replace("refunded", "repaid"))
        assert len(server.requests) == 1
        run(options=options, cases=JOB.replace("C-17}\n", "C-18}\n"))
        assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("results: {refnud: OK}, facts: a", "Did you mean 'refund'"),
        ("results: [{call: refund, return: OK}], facts: a", "Did you mean 'returns'"),
        ("results: [{call: refund}], facts: a", "either 'returns' or 'error'"),
        ("results: [OK], facts: a", "cannot be 'OK'"),
        ("forbid: {refund: {euro: 5}}", "no parameter 'euro'"),
        ("facts: [{Total: 5}]", "in quotes"),
        ("facts: ['']", "a fact is"),
        ("results: {refund: OK}", "no 'expect'"),
        ("expect: refund, forbid: refund, fact: paid", "Did you mean 'facts'"),
    ],
)
def test_a_mistake_in_a_job_is_named_before_any_request(run, fields, message):
    errors, requests = run(cases=f"- {{prompt: Hi, {fields}}}")
    assert message in errors
    assert "line 1" in errors
    assert requests == []


@pytest.mark.parametrize("half", ["tuning", "report"])
def test_the_projects_own_jobs_load_and_none_passes_on_an_idle_answer(half, monkeypatch, tmp_path):
    jobs = Path(__file__).parents[2] / "benchmarks/accuracy/jobs"
    monkeypatch.setenv("TOOLBIND_CACHE", str(tmp_path))
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    with Server(always=text("Hm.")) as server:
        files = [str(jobs / "tools.py"), str(jobs / f"{half}.yaml")]
        # In a process of its own, since other tests have a module named `tools` too
        options = ["eval", *files, "-mopenai:m", "--base-url", server.base_url, "--json"]
        done = subprocess.run([sys.executable, "-m", "toolbind", *options], capture_output=True)
    (summary,) = json.loads(done.stdout)["runs"]
    assert (summary["right"], summary["total"], summary["errors"]) == (0, 30, 0)
