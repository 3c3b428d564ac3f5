"""Programs written for LangChain and LangGraph print the same before and after either move of `toolbind migrate`."""

import runpy
import shutil
import sys
from pathlib import Path

import pytest

from toolbind.cli import main

PROGRAMS = Path(__file__).parents[1] / "programs"
NAMES = sorted(path.name for path in PROGRAMS.glob("*.py") if path.name != "rule_model.py")


@pytest.fixture(scope="module", params=["auto", "engine"])
def migrated(tmp_path_factory, request):
    folder = shutil.copytree(PROGRAMS, tmp_path_factory.mktemp("after") / "programs")
    assert main(["migrate", "--write", "--move", request.param, str(folder)]) == 0
    gone = "from lang" if request.param == "auto" else "from langgraph"
    assert not [path for path in folder.glob("*.py") if gone in path.read_text()]
    return folder


def output(program, capsys):
    """Run in this process, since starting LangChain takes seconds."""
    capsys.readouterr()
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(program.parent)
        try:
            runpy.run_path(str(program), run_name="__main__")
        finally:
            sys.modules.pop("rule_model", None)
    return capsys.readouterr().out


@pytest.mark.filterwarnings("ignore:create_react_agent has been moved")
@pytest.mark.parametrize("name", NAMES)
def test_same_output(name, migrated, capsys):
    before = output(PROGRAMS / name, capsys)
    assert len(before.splitlines()) > 1
    assert output(migrated / name, capsys) == before
