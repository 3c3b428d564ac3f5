"""The overhead benchmark still drives toolbind and still checks its answers. Nothing here is timed."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import toolbind

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")


@pytest.fixture
def benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")


def test_toolbind_gives_the_right_answers_on_a_tiny_workload(benchmarks):
    from overhead.sampling import Worker, mock_server

    # The soak job goes through invoke, ainvoke, stream and astream. A worker raises on a wrong answer.
    jobs = {"agent.soak": "late_sockets", "agent.concurrent": "cpu", "graph.steps_on_sqlite": "cpu"}
    with mock_server() as port:
        for job, figure in jobs.items():
            with Worker(sys.executable, "toolbind", job, 4, port) as worker:
                assert figure in worker.sample()


@pytest.mark.parametrize(
    "job", ["turn", "opening", "first_turn", "history", "rotation", "step_beside_records", "dropping_a_key"]
)
def test_the_jobs_on_threads_pass_their_own_checks(benchmarks, monkeypatch, tmp_path, job):
    from overhead import meter, thread_jobs

    monkeypatch.setattr(meter, "scratch", tmp_path)
    with closing(getattr(thread_jobs, job)(toolbind, 6)) as samples:
        assert next(samples).keys() & {"cpu", "mb"}


@pytest.mark.parametrize(
    ("ratios", "verdict"),
    [
        ([9, 9, 9], "too few rounds"),
        ([9, 9, 9, 9, 8], "met"),
        ([9, 9, 9, 9, 7], "**unclear**"),
        ([9, 9, 9, 9, 9, 9, 9, 9, 7], "met"),
        ([7, 7, 7, 7, 7], "**missed**"),
    ],
)
def test_a_verdict_needs_enough_rounds_on_one_side(benchmarks, ratios, verdict):
    from overhead.verdicts import estimate

    assert estimate(ratios, [1] * len(ratios)).verdict(8) == verdict


def test_a_ratio_compares_samples_of_the_same_round(benchmarks):
    from overhead.verdicts import estimate

    # The machine slows to half its speed in the middle of the third round
    assert estimate([8, 8, 16, 16, 16], [1, 1, 1, 2, 2]).median == 8


def test_a_peer_that_dropped_out_is_not_the_best(benchmarks):
    from overhead.report import Line

    samples = {"toolbind": [1, 2, 2, 2, 2], "smolagents": [8, 16, 16, 16, 16], "agno": [9]}
    line = Line("Start", "ms", {"toolbind": 2, "smolagents": 16, "agno": 9}, 7, samples)
    assert (line.peer, line.estimate().verdict(7)) == ("smolagents", "met")


def test_the_readme_has_the_figures_of_the_table():
    root = Path(__file__).parents[2]
    rows = [line.split("|") for line in (root / "docs/performance.md").read_text(encoding="utf-8").splitlines()]
    ratios = {cells[1].strip(): cells[4].strip() for cells in rows if len(cells) > 4 and "×" in cells[4]}
    readme = " ".join((root / "README.md").read_text(encoding="utf-8").split())
    assert f"{ratios['Process start to a finished one-tool run']} less CPU to start" in readme
    assert f"{ratios['A model turn, 10 tools, 10 turns, sync']} less for a model turn" in readme


@pytest.mark.parametrize(("answer", "complaint"), [("done 0", "the answer"), ("done 1", "the tool executions")])
def test_a_contestant_that_skips_the_work_gets_no_figure(benchmarks, answer, complaint):
    from overhead import agent_jobs, meter

    class Idle:
        def __init__(self, base_url, functions):
            self.functions = functions

        def run(self):
            return answer

    with pytest.raises(meter.WrongAnswerError, match=complaint):
        next(agent_jobs.cold(Idle, port=0))


def test_the_search_finds_the_right_tools_and_sends_few_bytes(benchmarks, shared):
    import many_tools

    definitions, questions = many_tools.read_cases(shared / "bfcl/cases.jsonl")
    tools = many_tools.our_tools(definitions)
    recall, _ = many_tools.measure_search(many_tools.BM25ToolRetriever(), tools, questions)
    assert recall >= 0.93
    question, [name] = questions[0]
    plain, searched = (many_tools.bytes_of_one_call(tools, question, name, way) for way in ("plain", "bind"))
    assert searched < 0.05 * plain


@pytest.mark.slow
def test_the_code_mode_example_gives_the_figures_in_the_docs(benchmarks):
    import many_tools

    page = (Path(__file__).parents[2] / "docs/code-mode.md").read_text(encoding="utf-8")
    answers = []
    for name, answer, exchanges in many_tools.code_mode_rows():
        assert f"| {name} | {len(exchanges)} | {many_tools.bytes_of(exchanges):,} |" in page
        answers.append(answer)
    assert answers == ["470210"] * 3 + ["Oslo"] * 2


@pytest.mark.slow
def test_the_server_loses_no_stream_under_a_small_load():
    script = Path(__file__).parents[2] / "benchmarks" / "serving.py"
    words = [sys.executable, script, "--clients", "50", "--seconds", "3"]
    assert '"lost": 0' in subprocess.run(words, capture_output=True, text=True, check=True).stdout
