"""A child process for the crash test of code mode.

killed_script.py FOLDER    for each line "MODE N SIDE": finish one story in forks, the first of which to reach the
                           thread's Nth record is killed "before" or "after" it is stored
"""

import asyncio
import gc
import importlib
import json
import os
import signal
import sys
import traceback
from pathlib import Path

from toolbind import CodeModeMiddleware, Command, ScriptedModel, SqliteSaver, TodoListMiddleware, create_agent, tool
from toolbind.journal.backends import sqlite

SCRIPT = """
import asyncio, random, time
ticket = f"{random.randint(0, 10**9)}-{time.time()}"
await asyncio.gather(book(f"a {ticket}"), book(f"b {ticket}"), pay(f"ana {ticket}"))
later = f"{random.random()}-{time.time()}"
await asyncio.gather(pay(f"bo {later}"), book(f"c {later}"))
await book(f"d {ticket}")
"finished"
"""
FINISHED, PAUSED = 0, 3


def log(path, *entry):
    with path.open("a") as file:
        file.write(json.dumps(entry) + "\n")


def kill_at(path, fatal_record, side):
    append = sqlite.SqliteBackend.append

    def die():
        log(path, "killed")
        os.kill(os.getpid(), signal.SIGKILL)

    def append_or_die(self, thread_id, owner, seq, *rest):
        if seq == fatal_record and side == "before":
            die()
        is_stored = append(self, thread_id, owner, seq, *rest)
        if seq == fatal_record:
            die()
        return is_stored

    sqlite.SqliteBackend.append = append_or_die


def attempt(folder, name, is_async):
    """Start the run, or go on with it, approving what waits."""
    path = folder / f"{name}.log"

    def effect(what: str) -> str:
        log(path, "effect", what)
        return "ok"

    script = {"name": "run_code", "args": {"code": SCRIPT}}
    model = ScriptedModel(lambda messages: "Done." if messages[-1].type == "tool" else script)
    tools = [tool("book")(effect), tool("pay", approval=True)(effect)]
    saver = SqliteSaver(str(folder / f"{name}.db"))
    agent = create_agent(model, tools, middleware=[CodeModeMiddleware()], checkpointer=saver)
    config = {"configurable": {"thread_id": "1"}}
    before = agent.get_state(config)
    for question in before.interrupts:
        log(path, "approved", question.value["args"]["what"])
    input = None if before.created_at else "Go"
    if before.interrupts:
        input = Command(resume={question.id: True for question in before.interrupts})
    state = asyncio.run(agent.ainvoke(input, config)) if is_async else agent.invoke(input, config)
    if "__interrupt__" in state:
        return PAUSED
    log(path, "result", state["messages"][2].content)
    return FINISHED


def finish(folder, mode, fatal_record, side):
    name = f"{mode}-{fatal_record}-{side}"
    was_killed = False
    for _ in range(6):
        child = os.fork()
        if not child:
            try:
                if not was_killed:
                    kill_at(folder / f"{name}.log", int(fatal_record), side)
                os._exit(attempt(folder, name, mode == "async"))
            except BaseException:
                traceback.print_exc()
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        was_killed = was_killed or status == -signal.SIGKILL
        if status not in (PAUSED, -signal.SIGKILL):
            return status
    return PAUSED


if __name__ == "__main__":
    sqlite.LEASE_SECONDS = 0.01  # Attempts never overlap, so nobody need wait for a dead one's lease
    # The forks inherit what this imports. It starts no thread and no sandbox, which they could not inherit
    warm_up = ScriptedModel([{"name": "write_todos", "args": {"todos": []}}, {"name": "count", "args": {}}, "Hi."])
    counter = tool("count")(lambda start=1: "")
    create_agent(warm_up, [counter], middleware=[TodoListMiddleware()]).invoke("Hi")
    importlib.import_module("opentelemetry.context")
    gc.freeze()
    for line in sys.stdin:
        print(finish(Path(sys.argv[1]), *line.split()), flush=True)
