"""The overhead benchmark still drives toolbind and still checks its answers. Nothing here is timed."""

import sys
from pathlib import Path

import pytest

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
