import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support.command import PROGRAM, cli  # noqa: F401
from support.server import DONE, calls, delta, error, sse, text

import toolbind

# ruff: noqa: F811

HOSTILE = "a\x1b[2J\x1b]0;title\x07\x9b1m\u202eb [red]c[/red]"


def test_only_the_answer_reaches_standard_output(cli):
    cli.server.add(calls(("add", {"a": 1, "b": 2}), content="Let me see."), text("It is 3."))
    status, out, err = cli("run", "tools.py", "Add", "--system", "Be {brief}.", "1 and 2")
    assert status == 0
    assert out == "It is 3.\n"
    shown = ["loading", "Let me see.", "→ add(a=1, b=2)", "← add: 3", "20 tokens in, 10 out"]
    assert [err.index(each) for each in shown] == sorted(err.index(each) for each in shown)
    assert "adding" in err and "from a child process" in err and "\x1b" not in err
    assert [each["content"] for each in cli.last_sent()[:2]] == ["Be {brief}.", "Add 1 and 2"]


def test_json_has_the_answer_the_calls_and_the_tokens(cli):
    cli.server.add(calls(("add", {"a": 1, "b": 2}, "c1")), text("3"))
    assert cli("run", "tools.py", "Add", "--json", "--thread", "t").json == {
        "status": "done",
        "thread_id": "t",
        "answer": "3",
        "tool_calls": [{"id": "c1", "name": "add", "args": {"a": 1, "b": 2}, "result": "3", "status": "success"}],
        "usage": {"input_tokens": 20, "output_tokens": 10, "total_tokens": 30},
    }


def test_show_requests_shows_the_body_that_was_sent(cli):
    cli.server.add(text("Hello"))
    err = cli("run", "tools.py", "Hi", "--show-requests").err
    assert json.JSONDecoder().raw_decode(err[err.index("{") :])[0] == cli.server.requests[0].json


def test_model_and_tool_mode_are_chosen_by_options(cli):
    cli.server.add(text("Final Answer: Hello"))
    assert cli("run", "tools.py", "Hi", "-m", "vllm:other", "--tool-mode", "react").out == "Hello\n"
    assert cli.server.requests[0].json["model"] == "other" and "tools" not in cli.server.requests[0].json


@pytest.mark.parametrize(
    ("words", "stdin", "sent"),
    [
        ([], b"From a pipe\n", "From a pipe"),
        (["Sum up:", "-"], "Café".encode("utf-16"), "Sum up: Café"),
        (["Only this"], b"not this", "Only this"),
        (["--", "-5 plus 3"], b"", "-5 plus 3"),
        (["-m", "vllm:mock", "--", "--help"], b"", "--help"),
    ],
)
def test_the_question_comes_from_the_words_or_standard_input(cli, words, stdin, sent):
    cli.server.add(text("Fine"))
    assert cli("run", "tools.py", *words, stdin=stdin).status == 0
    assert cli.last_sent() == [{"role": "user", "content": sent}]


def test_model_and_tool_text_cannot_drive_the_terminal(cli):
    cli.server.add(calls(("echo", {"text": HOSTILE}), (HOSTILE, {}), ("send", {"to": HOSTILE}), content=HOSTILE))
    cli.server.add(text(HOSTILE), error(400, HOSTILE))
    paused = cli("run", "tools.py", HOSTILE, "-t", "t")
    outcomes = [paused, cli("threads", "show", "t"), cli.follow(paused.command_to("approve"), "--show-requests")]
    outcomes += [cli("run", "tools.py", "Hi"), cli("threads")]
    assert [each.status for each in outcomes] == [3, 0, 0, 1, 0]
    assert not set("\x1b\x07\x9b\u202e") & set("".join(each.out + each.err for each in outcomes))
    assert outcomes[2].out == "a\\x1b[2J\\x1b]0;title\\x07\\x9b1m\\u202eb [red]c[/red]\n"


def test_a_long_result_is_shortened_on_screen_only(cli):
    cli.server.add(calls(("echo", {"text": "x" * 5000})), text("Done"))
    outcome = cli("run", "tools.py", "Go", "--json")
    assert len(outcome.err) < 1000 and "characters)" in outcome.err
    assert outcome.json["tool_calls"][0]["result"] == "x" * 5000


def test_a_cut_off_answer_is_flagged(cli):
    cli.server.add(text("It is", finish="length"))
    assert "cut off" in cli("run", "tools.py", "Go").err


def test_an_exception_in_a_tool_shows_the_users_line_only(cli):
    cli.server.add(calls(("divide", {"a": 1, "b": 0})), text("It cannot be done."))
    failed = cli("run", "tools.py", "Divide")
    assert failed.status == 1
    assert failed.out == ""
    assert "ZeroDivisionError" in failed.err and "return a / b" in failed.err and failed.err.count("File ") == 1
    assert cli.follow(failed.command_to("resume")).out == "It cannot be done.\n"


@pytest.mark.parametrize("kind", ["BrokenPipeError", "SystemExit", "asyncio.CancelledError"])
def test_whatever_a_tool_raises_fails_the_run(cli, kind):
    cli.write("pipe.py", f"import asyncio\nfrom toolbind import tool\n@tool\ndef write():\n    raise {kind}(0)")
    cli.server.add(calls(("write", {})))
    outcome = cli("run", "pipe.py", "Write", "--json")
    assert (outcome.status, outcome.json["error"]) == (1, f"{kind.split('.')[-1]}: 0") and "line 5" in outcome.err


def test_a_model_error_can_be_resumed(cli):
    cli.server.add(error(401, "Bad key"), text("Hello"))
    failed = cli("run", "tools.py", "Hi", "--json")
    assert (failed.status, failed.json["status"]) == (1, "failed") and "File " not in failed.err
    assert cli.follow(failed.json["commands"]["resume"]).json["answer"] == "Hello"
    assert cli.last_sent() == [{"role": "user", "content": "Hi"}]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["rnu"], 2, "Did you mean 'run'?"),
        (["tools.py"], 2, "toolbind run tools.py"),
        (["run"], 2, "Give FILE"),
        (["run", "What is 2 + 2?"], 2, "FILE comes first"),
        (["threads", "-n", "0"], 2, "at least 1"),
        (["threads", "show", ""], 2, "printable"),
        (["run", "tools.py"], 2, "Give a question"),
        (["run", "tools.py", "--resume"], 2, "--thread"),
        (["run", "tools.py", "Hi", "--thread", "a\nb"], 2, "printable"),
        (["run", "tools.py", "Hi", "--input", "[1]"], 2, "not a JSON object"),
        (["run", "tool.py", "Hi"], 1, "Did you mean 'tools.py'?"),
        (["run", "tools.py:ad", "Hi"], 1, "Did you mean 'add'?"),
        (["run", "tools.py", "Hi", "-m", "olama:x"], 1, "Did you mean 'ollama'?"),
        (["run", "tools.py", "--resume", "-t", "nope"], 1, "no thread 'nope'"),
        (["run", "tools.py", "Hi", "--db", "tools.py"], 1, "not a database"),
        (["run", "tools.py", "Hi", "--db", "mysql://me:hunter2@db/x"], 1, "postgresql://"),
        (["run", "tools.py", "Hi", "--db", "host=db password=hunter2"], 1, "postgresql://"),
        (["threads", "postgresql://me:hunter2@db/x"], 2, "postgresql://me@db/x"),
        (["run", "tools.py", "Hi", "--mcp", "absent.json"], 1, "absent.json"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(cli, words, status, message):
    outcome = cli(*words)
    assert outcome.status == status
    assert outcome.out == ""
    assert message in outcome.err
    assert not any(word in outcome.err for word in ("Traceback", "File ", "TOOLBIND_DEBUG", "hunter2"))


def test_chat_from_a_pipe_takes_a_turn_a_line(cli):
    cli.server.add(text("One"), text("Two"))
    assert cli("chat", "tools.py", stdin=b"First\r\n\nSecond\n/exit\nThird\n")[:2] == (0, "One\nTwo\n")
    assert [each["content"] for each in cli.last_sent()] == ["First", "One", "Second"]


def test_mcp_adds_a_servers_tools_to_a_file_or_to_none(cli):
    script = str(Path(__file__).parents[1] / "support" / "noisy_mcp.py")
    server = {"command": sys.executable, "args": [script], "approval": True}
    cli.write("servers.json", json.dumps({"mcpServers": {"noisy": server}}))
    listed = cli("tools", "tools.py:add", "--mcp", "servers.json").json
    assert [each["function"]["name"] for each in listed] == ["add", "pid"]
    assert "use --mcp" in cli("run", "servers.json", "Hi").err
    cli.server.add(calls(("pid", {"log": "\x1b]0;hi\x07"})), text("Done"))
    paused = cli("run", "--mcp", "servers.json", "Log", "it")
    status, out, err = cli.shell(paused.command_to("approve"))
    assert (status, out) == (0, "Done\n") and cli.last_sent()[0]["content"] == "Log it"
    assert "Logged \\x1b]0;hi\\x07\n" in err and "\x1b" not in err and "Traceback" not in err
    assert cli.last_sent()[-1]["content"].isdecimal()


def test_a_warning_about_an_mcp_file_is_one_plain_line(cli):
    script = str(Path(__file__).parents[1] / "support" / "noisy_mcp.py")
    cli.write("servers.json", json.dumps({"noisy": {"command": sys.executable, "args": [script], "readOnly": True}}))
    warning = "warning: The MCP server 'noisy' has the setting 'readOnly', which is not applied.\n"
    assert warning in cli("tools", "--mcp", "servers.json").err.splitlines(keepends=True)


def test_stream_writes_early_and_a_closed_pipe_ends_it_quietly(cli):
    closed = threading.Event()
    cli.server.add(sse(delta(content="Early\n"), lambda: closed.wait(30), delta(content="late"), delta("stop"), DONE))
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*PROGRAM, "run", "tools.py", "Hi", "--stream"], **pipes) as process:
        assert process.stdout.readline() == b"Early\n"
        process.stdout.close()
        closed.set()
        assert process.stderr.read() == b"loading\n"
        assert process.wait() == 141


def test_help_imports_nothing_heavy():
    script = "import sys, toolbind.cli\nfor words in ['--help'], ['run', '-h'], ['--version']:\n"
    script += "    try: toolbind.cli.main(words)\n    except SystemExit: pass\nprint(*sys.modules)"
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert f"toolbind {toolbind.__version__}" in out and "--approve" in out
    assert not {"pydantic", "httpx2", "asyncio", "sqlite3", "toolbind.runnable"} & set(out.splitlines()[-1].split())


def test_every_listed_command_has_help(cli):
    listing = cli().out.partition("commands:\n")[2].partition("\n\n")[0]
    for name in (line.split()[0] for line in listing.splitlines()):
        assert cli(name, "--help").out.startswith(f"usage: toolbind {name}")
    assert cli("help", "run") == cli("run", "-h")
    assert os.listdir() == ["tools.py"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_env_files_fill_in_what_is_not_set(cli, monkeypatch, encoding):
    monkeypatch.delenv("TOOLBIND_MODEL")
    Path(".env").write_text("TOOLBIND_MODEL=vllm:near\r\nVLLM_BASE_URL=unused\r\n", encoding)
    cli.write("app/.env", "TOOLBIND_MODEL=vllm:far\nexport VLLM_API_KEY='k' # Beside the file")
    cli.write("app/agent.py", "from tools import add")
    cli.server.add(text("Hello"))
    assert cli("run", "app/agent.py", "Hi").out == "Hello\n"
    assert cli.server.requests[0].json["model"] == "near"
    assert cli.server.requests[0].headers["authorization"] == "Bearer k"
