"""Real processes that are killed, stalled or race each other, on every database."""

import itertools
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.savers import DATABASES, new_address, open_saver
from support.server import Server, calls, text
from support.shop import ORDER, effects, finish, shop

from toolbind import ScriptedModel

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and POSIX signals")


@pytest.fixture(params=DATABASES)
def address(request, tmp_path):
    return new_address(request.param, tmp_path)


@pytest.fixture
def start(address, tmp_path):
    with ExitStack() as stack:

        def start(mode):
            command = [sys.executable, "-m", "support.shop", mode, address, tmp_path]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
            child = stack.enter_context(subprocess.Popen(command, cwd=Path(__file__).parents[1], **pipes))
            stack.callback(child.kill)
            assert child.stdout.readline().strip() in ("ready", "holding")
            return child

        yield start


@pytest.mark.slow
def test_a_kill_at_every_record_boundary_repeats_no_effect_and_loses_no_result(address, start, tmp_path):
    child, threads = start("crash"), []
    for number, when in ((number, when) for number in itertools.count(1) for when in ("before", "after")):
        print(f"{number}-{when} {number} {when}", file=child.stdin)
        if int(child.stdout.readline()) != -signal.SIGKILL:
            break
        threads.append(f"{number}-{when}")
    assert len(threads) >= 30

    def plan(request):
        is_answered = request.json["messages"][-1]["role"] == "tool"
        return text("Done") if is_answered else calls(*[(name, {"item": item}) for name, item in ORDER])

    unknown = 0
    with open_saver(address) as saver, Server(always=plan) as server:
        for thread in threads:
            notes = saver.journal.load(thread).notes
            recorded = {line[0] for line in effects(tmp_path, thread) if notes[line[2:]]["state"] == "done"}
            messages = finish(shop(saver, tmp_path, server.model()), thread)
            server.model().invoke(messages)  # The strict server accepts the whole history
            done = effects(tmp_path, thread)
            assert [message.type for message in messages] == ["human", "ai", *["tool"] * 4, "ai"]
            for (name, item), result in zip(ORDER, messages[2:6], strict=True):
                own = [line for line in done if line[0] == item]
                assert len(set(own) if name == "upsert" and item not in recorded else own) <= 1, thread
                if result.content == f"did {item}":
                    assert own, thread
                else:
                    assert ("outcome unknown" in result.content, name != "upsert", item not in recorded) == (True,) * 3
                    unknown += 1
    assert unknown > 0


def test_two_processes_racing_with_one_approval_run_the_tool_once(address, start, tmp_path):
    racers = [start("approve"), start("approve")]
    with open_saver(address) as saver:
        agent = shop(saver, tmp_path)
        for thread in range(50):
            (asked,) = agent.invoke("Order", {"configurable": {"thread_id": thread}})["__interrupt__"]
            for racer in racers:
                print(thread, asked.id, file=racer.stdin)
            assert sorted(racer.stdout.readline().strip() for racer in racers) == ["ran", "refused"]
    assert sum(line.startswith("d:") for thread in range(50) for line in effects(tmp_path, thread)) == 50


def test_a_stalled_writer_loses_the_thread_and_starts_no_tool(address, start, tmp_path):
    stalled = start("hold")
    stalled.send_signal(signal.SIGSTOP)
    with open_saver(address, lock_timeout=15) as saver:
        assert finish(shop(saver, tmp_path, ScriptedModel(["Taken over"])), "held")[-1].content == "Taken over"
    stalled.send_signal(signal.SIGCONT)
    assert stalled.communicate("\n")[0].strip() == "fenced"
    assert effects(tmp_path, "held") == []
