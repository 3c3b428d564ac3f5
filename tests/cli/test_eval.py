"""`toolbind eval` against a loopback server."""

import argparse
import json
import subprocess
import sys
import threading

import pytest
from support.server import Server, calls, error, text

from toolbind import AuthenticationError, ToolbindError
from toolbind.cli.commands import eval as command

TOOLS = '''
from pathlib import Path
from toolbind import tool

print("loading")

@tool
def get_weather(city: str):
    """Forecast for a city."""
    Path("ran").touch()

@tool
def get_time():
    """Current time."""
    Path("ran").touch()
'''
CASES = """
- {id: rain, category: calls, prompt: rain, expect: {get_weather: {city: Oslo}}}
- {id: clock, category: calls, prompt: clock, expect: get_time}
- {id: joke, category: chat, prompt: joke, expect: []}
"""
RIGHT = {"rain": calls(("get_weather", "{'city': 'Oslo'}")), "clock": calls(("get_time", {})), "joke": text("Ha.")}


def by_prompt(request):
    return RIGHT["rain" if request.json["model"] == "poor" else request.json["messages"][-1]["content"]]


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "eval_tools.py").write_text(TOOLS)
    (tmp_path / "cases.yaml").write_text(CASES)
    with Server(always=by_prompt) as server:
        settings = {"TOOLBIND_CACHE": str(tmp_path), "TOOLBIND_MODEL": "openai:good", "OPENAI_API_KEY": "test"}
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        yield server
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def run(server, capsys):
    def run(*options, files=("eval_tools.py", "cases.yaml")):
        command.configure(parser := argparse.ArgumentParser())
        server.requests.clear()
        status = command.main(parser.parse_args([*files, "--base-url", server.base_url, *options]))
        return status, *capsys.readouterr()

    return run


def test_models_are_compared_side_by_side(server):
    program = "import sys; from toolbind.cli import main; sys.exit(main())"
    options = ["eval", "eval_tools.py", "cases.yaml", "--base-url", server.base_url, "-m", "openai:good,openai:poor"]
    done = subprocess.run([sys.executable, "-c", program, *options], capture_output=True, text=True)
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert done.returncode == 0, done.stderr
    assert lines[2:4] == ["Accuracy 100.0% (3/3) 33.3% (1/3)", "95% interval 44% to 100% 6% to 79%"]
    assert {"Tokens in, out 30, 15 30, 15", "Mean of categories 100.0% 25.0%"} <= set(lines)
    assert {"1 x get_time -> get_weather", "joke: expected no call, got get_weather"} <= set(lines)
    assert "3/3, 1 right" in done.stderr


def test_json_has_every_case_and_nothing_else(run):
    status, out, _ = run("--json", "--min-accuracy", "100%")
    report = json.loads(out)
    [summary] = report["runs"]
    assert status == 0
    assert report["passed"] is True
    assert summary["accuracy"] == 1.0
    assert summary["repaired"] == 1
    assert summary["results"][0]["calls"] == [{"name": "get_weather", "args": {"city": "Oslo"}}]


@pytest.mark.parametrize(("minimum", "status"), [("0.3", 0), ("0.34", 1), ("34", 1), ("1%", 0)])
def test_min_accuracy_sets_the_exit_status(run, minimum, status):
    result, _, err = run("-m", "openai:poor", "--min-accuracy", minimum)
    assert result == status
    assert ("below the minimum" in err) == bool(status)


def test_modes_are_compared(run, server):
    server.always = text("Final Answer: none")
    runs = json.loads(run("--mode", "native", "--mode", "react", "--json")[1])["runs"]
    assert [(each["mode"], each["right"]) for each in runs] == [("native", 1), ("react", 1)]
    assert ["tools" in request.json for request in server.requests if request.json] == [True] * 3 + [False] * 3


def test_a_stopped_run_resumes_and_a_finished_one_starts_anew(run, server, tmp_path):
    server.add(by_prompt, error(401))
    with pytest.raises(AuthenticationError):
        run()
    with next(tmp_path.glob("eval/*")).open("a") as log:
        log.write('{"key": "torn')
    _, out, err = run()
    assert len(server.requests) == 2
    assert "resuming with 1" in err
    assert "100.0% (3/3)" in out
    run()
    assert len(server.requests) == 3


def test_a_failed_request_counts_as_wrong_and_is_asked_again(run, server):
    server.add(error(400, "bad \x1b[2J schema"))
    status, out, _ = run()
    assert status == 1
    assert "66.7%" in out
    assert "rain: error:" in out
    assert "\x1b" not in out
    assert run()[0] == 0
    assert len(server.requests) == 1


def test_kept_answers_are_scored_again_until_a_docstring_changes(run, server, tmp_path):
    run("--answers", "kept.jsonl")
    (tmp_path / "cases.yaml").write_text(CASES.replace("Oslo", "Lima"))
    assert "66.7%" in run("--answers", "kept.jsonl")[1]
    assert len(server.requests) == 0
    run("--answers", "kept.jsonl", "--fresh")
    assert len(server.requests) == 3
    (tmp_path / "eval_tools_2.py").write_text(TOOLS.replace("Current time", "The time now"))
    run("--answers", "kept.jsonl", files=("eval_tools_2.py", "cases.yaml"))
    assert len(server.requests) == 3


def test_answers_never_go_into_another_file(run, tmp_path):
    with pytest.raises(ToolbindError, match="left alone"):
        run("--answers", "cases.yaml")
    assert (tmp_path / "cases.yaml").read_text() == CASES


def test_jobs_ask_at_once(run, server):
    barrier = threading.Barrier(3, timeout=20)
    server.always = lambda request: (barrier.wait(), by_prompt)[1]
    assert "100.0% (3/3)" in run("--jobs", "3")[1]


def test_a_case_brings_its_own_tools_with_dotted_names(run, server, tmp_path):
    tools = [{"name": "math.abs", "parameters": {"type": "object", "properties": {"x": {"type": "number"}}}}]
    case = {"messages": [{"role": "user", "content": "a"}], "tools": tools, "accept": [{"math.abs": {"x": [1.0]}}]}
    (tmp_path / "own.jsonl").write_text(f"{json.dumps(case)}\n" * 5)
    server.always = lambda request: calls((request.json["tools"][0]["function"]["name"], {"x": 1}))
    assert "100.0% (2/2)" in run("--sample", "2", files=["own.jsonl"])[1]
    assert "." not in server.requests[0].json["tools"][0]["function"]["name"]


@pytest.mark.parametrize(
    ("options", "files", "message"),
    [
        (["-m", "nobody:x"], ["eval_tools.py", "cases.yaml"], "provider"),
        (["--mode", "guess"], ["eval_tools.py", "cases.yaml"], "tool_mode"),
        ([], ["cases.yaml"], "has no tools"),
        ([], ["eval_tools.py"], "comes last"),
        ([], ["eval_tools.py", "missing.yaml"], "Cannot read"),
    ],
)
def test_mistakes_are_named_before_any_request(run, server, options, files, message):
    with pytest.raises(ToolbindError, match=message):
        run(*options, files=files)
    assert server.requests == []
