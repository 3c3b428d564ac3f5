"""Sub-agents that are started in every usual way and in changing order, with approvals, exceptions and real kills."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.payroll import PEOPLE, WAYS, Story

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and POSIX signals")

SEEDS = range(int(os.environ.get("STORIES", 8)))


def check_story(folder, way, seed):
    story = Story(folder, way, seed, 0)
    log = [json.loads(line) for line in story.log_path.read_text().splitlines()]
    effects = [f"{verb} {who}" for _, verb, who in (entry for entry in log if entry[0] == "effect")]
    received = [entry[1:] for entry in log if entry[0] == "received"]

    assert len(effects) == len(set(effects)), "an effect was repeated"
    assert log[-1] == ["finished", PEOPLE]
    assert {who for who, _ in received} == set(PEOPLE)
    for who, (served, *results) in received:
        assert served == who, "a result went to another caller"
        for verb, result in zip(["book", "pay"], results, strict=True):
            assert (result == f"{verb} {who}" and result in effects) or "outcome unknown" in result
    for who in story.guarded:
        if f"pay {who}" in effects:
            assert log.index(["approved", who]) < log.index(["effect", "pay", who])
    return any("outcome unknown" in result for _, answer in received for result in answer)


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_no_effect_repeats_and_each_result_reaches_its_own_caller(way, tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "support.payroll", tmp_path],
        input="".join(f"{way} {seed}\n" for seed in SEEDS),
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
        check=True,
    )
    kills = [int(line) for line in done.stdout.split()]
    assert -1 not in kills, done.stderr
    assert sum(kills) > 0

    for seed, killed in zip(SEEDS, kills, strict=True):
        has_unknown_outcome = check_story(tmp_path, way, seed)
        # In a task group, and among the tasks of an async step, an exception cancels the others
        if not killed and way not in ("task_group", "batch", "send"):
            assert not has_unknown_outcome
