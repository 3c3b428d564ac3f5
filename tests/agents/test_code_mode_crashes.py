"""A script with parallel calls, two approvals, `random` and `time`, killed for real on each side of every record."""

import json
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and POSIX signals")


def check_story(log):
    effects = [entry[1] for entry in log if entry[0] == "effect"]
    names = [effect.split()[0] for effect in effects]
    assert len(names) == len(set(names)), "an effect was repeated"
    for effect in effects:
        if effect.startswith(("ana ", "bo ")):
            assert log.index(["approved", effect]) < log.index(["effect", effect])
    # Each value that the script drew stayed the same, in whichever process it was used
    drawn = dict(effect.split() for effect in effects)
    assert len({drawn[name] for name in ("a", "b", "ana", "d") if name in drawn}) <= 1
    assert len({drawn[name] for name in ("bo", "c") if name in drawn}) <= 1

    kind, result = log[-1]
    assert kind == "result"
    if result == "finished":
        assert sorted(names) == ["a", "ana", "b", "bo", "c", "d"]
        return
    assert "outcome unknown" in result
    for effect in effects:
        assert effect in result, "the model was not told of a call that ran"


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("side", ["before", "after"])
def test_no_effect_repeats_and_none_runs_unapproved(mode, side, tmp_path):
    command = [sys.executable, "-m", "support.killed_script", tmp_path]
    endings = []
    with subprocess.Popen(command, cwd=Path(__file__).parents[1], stdin=-1, stdout=-1, text=True) as child:
        for record in count(1):
            print(mode, record, side, file=child.stdin, flush=True)
            assert child.stdout.readline() == "0\n"
            log = [json.loads(line) for line in (tmp_path / f"{mode}-{record}-{side}.log").read_text().splitlines()]
            check_story(log)
            if ["killed"] not in log:
                break
            endings.append(log[-1][1] == "finished")
    assert len(endings) > 30
    assert set(endings) == {True, False}
