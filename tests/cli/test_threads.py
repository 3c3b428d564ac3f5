import os
import readline
import shlex
from pathlib import Path

import pytest
from support.command import PROGRAM, Terminal, cli  # noqa: F401
from support.server import calls, text

# ruff: noqa: F811

REVIEWED = """
from toolbind import HumanInTheLoopMiddleware, create_agent, init_chat_model
from tools import add, echo
rules = {"echo": True, "add": {"allowed_decisions": ["approve", "reject"], "description": "Check the sum"}}
agent = create_agent(init_chat_model(), [add, echo], middleware=[HumanInTheLoopMiddleware(rules)])
"""


def pause(cli, *wanted, file="tools.py"):
    """Start the thread "t", and give the ids that it waits on."""
    cli.server.add(calls(*wanted), text("Done"))
    return [each["id"] for each in cli("run", file, "Go", "-t", "t", "--json").json["interrupts"]]


def results(cli):
    return [each["content"] for each in cli.last_sent() if each["role"] == "tool"]


def test_a_thread_remembers(cli):
    cli.server.add(text("One"), text("Two"))
    cli("run", "tools.py", "First", "--thread", "t")
    cli("run", "tools.py", "Second", "--thread", "t")
    assert [each["content"] for each in cli.last_sent()] == ["First", "One", "Second"]
    assert cli("run", "tools.py", "--thread", "t", "--resume")[:2] == (0, "Two\n")
    assert Path(".toolbind/.gitignore").read_text() == "*\n"


def test_the_printed_command_resumes_in_a_shell_from_any_folder_and_only_once(cli, monkeypatch):
    os.rename("tools.py", "my tool's.py")
    cli.server.add(calls(("send", {"to": "Ann"})), text("Sent"))
    paused = cli("run", "my tool's.py", "Write to Ann", "--system=-$HOME 'is'\n`it`")
    assert paused[:2] == (3, "")
    assert cli.effects == []
    assert 'to: "Ann"' in paused.err and "A letter to Ann" in paused.err
    monkeypatch.delenv("TOOLBIND_MODEL")
    assert cli.shell(paused.command_to("approve"), cwd="/")[:2] == (0, "Sent\n")
    assert cli.last_sent()[0]["content"] == "-$HOME 'is'\n`it`"
    again = cli.follow(paused.command_to("approve"))
    assert (again.status, cli.effects) == (1, ["sent to Ann"]) and "Nothing ran" in again.err


def test_calls_are_rejected_and_edited_one_at_a_time(cli):
    first, second = pause(cli, ("send", {"to": "Ann"}), ("send", {"to": "Bob"}))
    for refused in (["--edit", second, "{"], ["--edit", second, '{"ot": 1}'], ["--approve", first, "--reject", first]):
        assert cli("run", "tools.py", "-t", "t", *refused).status == 1
    assert cli("run", "tools.py", "-t", "t", "--approve", "").status == 1
    assert cli("run", "tools.py", "-t", "t", "--reject", first, "--reason", "Too early").status == 3
    assert cli("run", "tools.py", "-t", "t", "--edit", second, '{"to": "Cy"}').out == "Done\n"
    assert cli.effects == ["sent to Cy"] and "Too early" in results(cli)[0]


def test_a_dict_preview_is_shown_as_rows_that_keep_their_lines(cli):
    preview = 'lambda: {"title": "Año", "body": "One\\ntitle: Two"}'
    cli.write("post.py", f"from toolbind import tool\n@tool(approval=True, preview={preview})\ndef post(): ...")
    cli.server.add(calls(("post", {})))
    assert "  │ title: Año\n  │ body: One\n  │     title: Two\n" in cli("run", "post.py", "Go").err


def test_a_new_question_rejects_what_waits(cli):
    pause(cli, ("send", {"to": "Ann"}))
    outcome = cli("run", "tools.py", "Never mind", "-t", "t")
    assert (outcome.out, cli.effects) == ("Done\n", []) and "rejects" in outcome.err


@pytest.mark.parametrize(("typed", "got"), [("blue", "'blue'"), ("007", "'007'"), ("false", "False"), ("[1]", "[1]")])
def test_an_answer_is_text_unless_it_is_plainly_json(cli, typed, got):
    [question] = pause(cli, ("ask", {"question": "Which?"}))
    assert f"--answer {question[:8]} TEXT" in cli("run", "tools.py", "-t", "t", "--resume").command_to("answer")
    assert cli("run", "tools.py", "-t", "t", "--answer", question, typed).out == "Done\n"
    assert results(cli) == [got]


def test_a_review_is_decided_whole(cli):
    cli.write("agent.py", REVIEWED)
    first, second = pause(cli, ("add", {"a": 1, "b": 2}), ("echo", {"text": "x"}), file="agent.py")
    assert f"Decide on {second[:8]} too" in cli("run", "agent.py", "-t", "t", "--approve", first).err
    assert cli("run", "agent.py", "-t", "t", "--approve", first, "--reject", second).status == 0
    assert results(cli)[0] == "3" and "rejected" in results(cli)[1]


def test_a_killed_run_goes_on_without_repeating_its_call(cli):
    cli.server.add(calls(("die", {})), text("Recovered"))
    short_lease = "import toolbind.journal.backend as s, toolbind.cli as c; s.LEASE_SECONDS = 0.5; c.main()"
    assert cli.shell(f"{shlex.join([PROGRAM[0], '-c', short_lease])} run tools.py Go -t t").status not in (0, 1)
    assert cli("run", "tools.py", "-t", "t", "--resume").out == "Recovered\n"
    assert cli.effects == ["dying"] and "outcome unknown" in results(cli)[0]


def test_threads_are_listed_shown_copied_and_deleted(cli):
    assert cli("threads")[:2] == (0, "") and not Path(".toolbind").exists()
    cli.server.add(calls(("add", {"a": 1, "b": 2})), text("It is\n3"))
    cli("run", "tools.py", "Add", "-t", "sum")
    [call] = pause(cli, ("send", {"to": "Ann"}))
    assert [line.split()[::3] for line in cli("threads").out.splitlines()] == [["t", "paused"], ["sum", "done"]]
    assert [each["title"] for each in cli("threads", "--json", "list", "-n", "1").json] == ["Go"]
    assert cli("threads", "show", "sum").out == "human: Add\n→ add(a=1, b=2)\n← add: 3\nai: It is\n    3\n"
    assert cli("threads", "show", "t", "--json").json["interrupts"][0]["id"] == call
    assert "Did you mean 'sum'?" in cli("threads", "show", "sun").err

    assert cli("threads", "copy", ".toolbind/threads.db", "copy.db", "t").out == "t\n"
    assert cli("threads", "delete", "sum", "absent").status == 1
    assert cli("threads", "delete", "sum", "t").status == 0
    assert cli("threads", "--json").json == []
    assert "A letter to Ann" in cli("threads", "--db", "copy.db", "show", "t").out
    assert cli("run", "tools.py", "-t", "t", "--db", "copy.db", "--approve", call).out == "Done\n"
    assert cli("threads", "--db", "absent.db").status == 1 and not Path("absent.db").exists()


def test_at_a_terminal_calls_are_approved_rejected_and_edited(cli):
    cli.server.add(calls(*(("send", {"to": name}) for name in ("Ann", "Bob"))), calls(("send", {"to": "Cy"})))
    cli.server.add(calls(("ask", {"question": "Which colour?"})), text("All \x1b[31mdone"))
    with Terminal("run", "tools.py", "Go", NO_COLOR="1") as terminal:
        terminal.expect("A letter to Ann")
        terminal.expect("[e]dit: ", "\n")
        terminal.expect("[e]dit: ", "y\n")
        terminal.expect("[e]dit: ", "n\n")
        terminal.expect("Reason (optional): ", "Not Bob\n")
        terminal.expect("[e]dit: ", "e\n")
        terminal.expect('{"to": "Cy"}', '\x15{"ot": 1}\n')
        terminal.expect("invalid")
        terminal.expect("[e]dit: ", "e\n")
        terminal.expect('{"to": "Cy"}', '\x7f\x7fril"}\n')
        terminal.expect("Which colour?")
        terminal.expect("Answer: ", "blue\n")
        assert terminal.wait() == 0
    assert cli.effects == ["sent to Ann", "sent to Cyril"]
    assert "Not Bob" in results(cli)[1] and results(cli)[3] == "'blue'"
    assert terminal.screen.count("All \\x1b[31mdone\n") == 1 and "\x1b[0m" not in terminal.screen


def test_at_a_terminal_ctrl_d_leaves_a_review_for_later(cli):
    cli.write("agent.py", REVIEWED)
    cli.server.add(calls(("add", {"a": 1, "b": 2}), ("echo", {"text": "x"})), text("Done"))
    with Terminal("run", "agent.py", "Go", "-t", "t") as terminal:
        terminal.expect("Check the sum")
        terminal.expect("[y]es, [n]o: ", "\x04")
        assert terminal.wait() == 3 and "--resume" in terminal.screen and "\x1b[36m→ add" in terminal.screen
    with Terminal("chat", "agent.py", "-t", "t") as terminal:
        terminal.expect("[y]es, [n]o: ", "yes\n")
        terminal.expect("[r]espond: ", "r\n")
        terminal.expect("Result: ", "By hand\n")
        terminal.expect("> ", "/exit\n")
        assert terminal.wait() == 0
    assert results(cli) == ["3", "By hand"]


def test_ctrl_c_ends_a_run_and_says_how_to_resume(cli):
    cli.server.add(calls(("hang", {})))
    with Terminal("run", "tools.py", "Go") as terminal:
        terminal.expect("hanging", "\x03")
        assert terminal.wait() == 130
    assert "--resume" in terminal.screen and "Traceback" not in terminal.screen
    assert cli("threads", "--json").json[0]["status"] == "unfinished"


def test_chat_outlives_ctrl_c_and_errors_and_ends_at_ctrl_d(cli):
    cli.server.add(calls(("hang", {})), calls(("divide", {"a": 1, "b": 0})), text("It failed"), text("Still here"))
    with Terminal("chat", "tools.py") as terminal:
        terminal.expect("> ", "Wait\n")
        terminal.expect("hanging", "\x03")
        terminal.expect("> ", "Divide\n")
        terminal.expect("ZeroDivisionError")
        terminal.expect("> ", "/resume\n")
        terminal.expect("It failed")
        terminal.expect("> ", "A slip")
        terminal.expect("A slip", "\x03")
        terminal.expect("> ", "/help\n")
        terminal.expect("/resume goes on")
        terminal.expect("> ", "\x1b[200~Hello?\nPasted\x1b[201~\n")
        terminal.expect("Still here")
        terminal.expect("> ", "\x04")
        assert terminal.wait() == 0
    assert "outcome unknown" in results(cli)[0] and cli.last_sent()[-1]["content"] == "Hello?\nPasted"
    assert ("\x1b[?2004h" in terminal.screen) == ("GNU" in readline.__doc__)
    assert "--thread" in terminal.screen.splitlines()[-1] and "Traceback" not in terminal.screen


@pytest.mark.live
def test_threads_move_to_postgresql_and_its_password_is_never_shown(cli, monkeypatch):
    from support.postgres import PASSWORD, new_database

    url = new_database()
    [call] = pause(cli, ("send", {"to": "Ann"}))
    copied = cli("threads", "copy", ".toolbind/threads.db", url)
    paused = cli("run", "tools.py", "-t", "t", "--db", url, "--resume", "--json")
    wrong = [cli("threads", "--db", url.replace(PASSWORD, PASSWORD + more)) for more in ("x", "%zz", " x")]
    monkeypatch.setenv("TOOLBIND_DB", url)
    from_variable = cli("run", "tools.py", "-t", "t", "--resume")
    outcomes = [copied, paused, *wrong, from_variable]
    assert [each.status for each in outcomes] == [0, 3, 1, 1, 1, 3]
    assert PASSWORD not in "".join(each.out + each.err for each in outcomes)
    assert "PGPASSWORD" in paused.err and "--db" not in from_variable.command_to("approve")
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert cli.follow(paused.command_to("approve")).json["answer"] == "Done"
    assert cli("threads", "--json").json[0]["status"] == "done" and call[:8] in paused.err


@pytest.mark.live
def test_with_temporal_a_worker_runs_the_thread_and_ctrl_c_cancels_it(cli):
    from support.postgres import new_database
    from support.temporal import Temporal, need_temporal, wait_until

    need_temporal()
    with Temporal() as temporal:
        worker = temporal.worker(os.path.abspath("tools.py"), url := new_database())
        options = ["--db", url, "--temporal", temporal.address]
        cli.server.add(calls(("send", {"to": "Ann"})), text("It is sent"), calls(("hang", {})))
        with Terminal("chat", "tools.py", *options) as terminal:
            terminal.expect("> ", "Write\n")
            terminal.expect("[e]dit: ", "y\n")
            terminal.expect("It is sent")
            terminal.expect("20 tokens in")
            terminal.expect("> ", "Wait\n")
            wait_until(lambda: "hanging" in worker.log.read_text())
            terminal.expect("→ hang()", "\x03")
            terminal.expect("> ", "\x04")
            assert terminal.wait() == 0
        assert cli("threads", "--db", url, "--json").json[0]["status"] == "unfinished"
    assert cli.effects == ["sent to Ann", "hanging"]
