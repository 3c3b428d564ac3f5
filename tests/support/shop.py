"""A child process for the crash and race tests: an agent whose tools append to a file.

shop.py crash DATABASE FOLDER     for each line "THREAD N WHEN": run in a fork that is killed at record N
shop.py approve DATABASE FOLDER   for each line "THREAD ID": deliver that approval
shop.py hold DATABASE FOLDER      start a run, and wait for a line between two tools
"""

import itertools
import os
import signal
import sys
from pathlib import Path

import toolbind
from support.savers import open_saver
from toolbind import AlreadyAnsweredError, Command, ScriptedModel, ToolRuntime, create_agent, tool

ORDER = [("charge", "a"), ("charge", "b"), ("upsert", "c"), ("ship", "d")]


def effects(folder, thread):
    path = Path(folder, f"{thread}.log")
    return path.read_text().split() if path.exists() else []


def shop(saver, folder, model=None):
    def effect(item: str, runtime: ToolRuntime):
        with open(Path(folder, f"{runtime.config['configurable']['thread_id']}.log"), "a") as log:
            log.write(f"{item}:{runtime.idempotency_key}\n")
        return f"did {item}"

    def plan(messages):
        return (
            "Done" if messages[-1].type == "tool" else [{"name": name, "args": {"item": item}} for name, item in ORDER]
        )

    tools = [tool("charge")(effect), tool("upsert", idempotent=True)(effect), tool("ship", approval=True)(effect)]
    return create_agent(model or ScriptedModel(plan), tools, checkpointer=saver)


def finish(agent, thread):
    """Drive a thread to its end from wherever it stands."""
    config = {"configurable": {"thread_id": thread}}
    result = agent.invoke(None if agent.get_state(config).metadata else "Order", config)
    if "__interrupt__" in result:
        result = agent.invoke(Command(resume={result["__interrupt__"][0].id: True}), config)
    return result["messages"]


def crash(address, folder, thread, fatal, when):
    saver, numbers = open_saver(address), itertools.count(1)
    append = saver.journal.backend.append

    def dying_append(*args):
        is_fatal = next(numbers) == int(fatal)
        stored = None if is_fatal and when == "before" else append(*args)
        return os.kill(os.getpid(), signal.SIGKILL) if is_fatal else stored

    saver.journal.backend.append = dying_append
    finish(shop(saver, folder), thread)


def hold(saver, folder):
    def plan(messages):
        print("holding", flush=True)
        sys.stdin.readline()
        return {"name": "charge", "args": {"item": "stale"}}

    try:
        finish(shop(saver, folder, ScriptedModel(plan)), "held")
    except toolbind.ThreadBusyError:
        print("fenced", flush=True)


def main(mode, address, folder):
    if mode == "hold":
        return hold(open_saver(address), folder)
    agent = shop(open_saver(address) if mode == "approve" else None, folder)
    print("ready", flush=True)
    for line in sys.stdin:
        thread, *rest = line.split()
        if mode == "approve":
            try:
                agent.invoke(Command(resume={rest[0]: True}), {"configurable": {"thread_id": thread}})
                print("ran", flush=True)
            except AlreadyAnsweredError:
                print("refused", flush=True)
        elif child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        else:
            crash(address, folder, thread, *rest)
            os._exit(0)
    return None


if __name__ == "__main__":
    main(*sys.argv[1:])
