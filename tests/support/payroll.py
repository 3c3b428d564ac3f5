"""A child process for the property test of sub-agents: a graph that has one sub-agent pay each of several people.

payroll.py FOLDER      for each line "WAY SEED": finish that story in forks, some of which fail or are killed
"""

import asyncio
import itertools
import json
import operator
import os
import random
import signal
import sys
import time
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, TypedDict

from toolbind import (
    START,
    Command,
    RunnableConfig,
    ScriptedModel,
    Send,
    SqliteSaver,
    StateGraph,
    create_agent,
    tool,
)
from toolbind.journal.backends import sqlite

PEOPLE = ["ana", "bo", "cy", "di", "ed"]
WAYS = ["in_turn", "gather", "task_group", "thread_pool", "batch", "send", "tools", "pool_in_a_tool"]
ATTEMPTS_WITH_TROUBLE = 6
FINISHED, UNFINISHED = 0, 3


class State(TypedDict, total=False):
    results: Annotated[list, operator.add]


class Story:
    """One attempt. The seed decides who needs approval; the attempt's number decides the order and the trouble."""

    def __init__(self, folder, way, seed, attempt):
        self.log_path = Path(folder, f"{way}-{seed}.log")
        self.way = way
        self.config = {"configurable": {"thread_id": f"{way}-{seed}"}}
        self.guarded = random.Random(seed).sample(PEOPLE, seed % 4)
        self.dice = dice = random.Random(f"{seed}/{attempt}")
        self.order = dice.sample(PEOPLE, len(PEOPLE))
        self.delays = {who: dice.choice([0, 0, 0.004, 0.015]) for who in PEOPLE}
        self.limit = dice.choice([1, 2, 5])
        trouble = dice.choice(["none", "exception", "kill"]) if attempt < ATTEMPTS_WITH_TROUBLE else "none"
        self.unreachable = dice.choice(PEOPLE) if trouble == "exception" else None
        self.fatal_record = dice.randint(1, 40) if trouble == "kill" else None
        self.clerk = create_agent(ScriptedModel(self.plan), self.tools())

    def log(self, *entry):
        with self.log_path.open("a") as log:
            log.write(json.dumps(entry) + "\n")

    def tools(self):
        def effect(verb):
            def body(who: str):
                time.sleep(self.delays[who] / 2)
                self.log("effect", verb, who)
                return f"{verb} {who}"

            return body

        return [tool("book")(effect("book")), tool("pay", approval=lambda who: who in self.guarded)(effect("pay"))]

    def plan(self, messages):
        who = messages[0].text.removeprefix("Settle with ")
        results = [message.text for message in messages if message.type == "tool"]
        if len(results) < 2:
            return {"name": ["book", "pay"][len(results)], "args": {"who": who}}
        return json.dumps([who, *results])

    def look_up(self, who):
        if who == self.unreachable:
            raise ConnectionError(who)
        return f"Settle with {who}"

    def receive(self, who, state):
        answer = json.loads(state["messages"][-1].text)
        self.log("received", who, answer)
        return who

    def ask(self, who, config=None):
        time.sleep(self.delays[who])
        return self.receive(who, self.clerk.invoke(self.look_up(who), config))

    async def ask_async(self, who, limit):
        async with limit:
            await asyncio.sleep(self.delays[who])
            return self.receive(who, await self.clerk.ainvoke(self.look_up(who)))

    # The ways to start the sub-agents

    def in_turn(self, state):
        return {"results": [self.ask(who) for who in self.order]}

    async def gather(self, state):
        limit = asyncio.Semaphore(self.limit)
        return {"results": await asyncio.gather(*[self.ask_async(who, limit) for who in self.order])}

    async def task_group(self, state):
        limit = asyncio.Semaphore(self.limit)
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self.ask_async(who, limit)) for who in self.order]
        return {"results": [task.result() for task in tasks]}

    def thread_pool(self, state, config):
        with ThreadPoolExecutor(self.limit) as pool:
            return {"results": list(pool.map(self.ask, self.order, itertools.repeat(config)))}

    def batch(self, state):
        states = self.clerk.batch([self.look_up(who) for who in self.order], {"max_concurrency": self.limit})
        return {"results": list(map(self.receive, self.order, states))}

    def supervise(self, tools, calls):
        model = ScriptedModel(lambda messages: "Done" if messages[-1].type == "tool" else calls)
        supervisor = create_agent(model, tools)
        return lambda state: supervisor.invoke("Go") and {"results": PEOPLE}

    def graph(self, saver):
        builder = StateGraph(State)
        if self.way == "send":
            builder.add_node("work", lambda who: {"results": [self.ask(who)]})
            builder.add_conditional_edges(START, lambda state: [Send("work", who) for who in self.order])
            return builder.compile(saver)

        # These tools have no effect but their sub-agents', so they may start again after a kill
        @tool(idempotent=True)
        def delegate(who: str):
            return self.ask(who)

        @tool(idempotent=True)
        def delegate_all(config: RunnableConfig):
            return self.thread_pool(None, config)

        if self.way == "tools":
            node = self.supervise([delegate], [{"name": "delegate", "args": {"who": who}} for who in self.order])
        elif self.way == "pool_in_a_tool":
            node = self.supervise([delegate_all], {"name": "delegate_all"})
        else:
            node = getattr(self, self.way)
        return builder.add_node("work", node).add_edge(START, "work").compile(saver)

    def attempt(self, folder):
        saver = SqliteSaver(Path(folder, "threads.db"))
        self.die_at_the_fatal_record(saver)
        graph = self.graph(saver)
        snapshot = graph.get_state(self.config)
        if not snapshot.metadata:
            input = {"results": []}
        elif snapshot.interrupts:
            chosen = self.dice.sample(snapshot.interrupts, self.dice.randint(1, len(snapshot.interrupts)))
            for question in chosen:
                self.log("approved", question.value["args"]["who"])
            input = Command(resume={question.id: True for question in chosen})
        else:
            input = None
        try:
            if self.way in ("gather", "task_group") or self.dice.random() < 0.3:
                result = asyncio.run(self.run_on_a_lasting_loop(graph, input))
            else:
                result = graph.invoke(input, self.config)
        except* ConnectionError:
            result = None
        if result is None or "__interrupt__" in result:
            return UNFINISHED
        self.log("finished", sorted(result["results"]))
        return FINISHED

    async def run_on_a_lasting_loop(self, graph, input):
        try:
            return await graph.ainvoke(input, self.config)
        finally:
            await asyncio.sleep(0.04)  # As in a server, what the node has left behind goes on

    def die_at_the_fatal_record(self, saver):
        append = saver.journal.backend.append
        numbers = itertools.count(1)

        def dying_append(*args):
            if next(numbers) == self.fatal_record:
                os.kill(os.getpid(), signal.SIGKILL)
            return append(*args)

        saver.journal.backend.append = dying_append


def finish(folder, way, seed):
    """Returns how many attempts were killed, or -1 if the story went wrong."""
    kills = 0
    for attempt in range(40):
        child = os.fork()
        if not child:
            try:
                os._exit(Story(folder, way, seed, attempt).attempt(folder))
            except BaseException:
                traceback.print_exc()
                os._exit(1)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if code == FINISHED:
            return kills
        if code not in (UNFINISHED, -signal.SIGKILL):
            break
        kills += code == -signal.SIGKILL
    return -1


def main(folder):
    sqlite.LEASE_SECONDS = 0.01  # Attempts never overlap, so nobody need wait for a dead one's lease
    warnings.simplefilter("error", UserWarning)
    Story(folder, "in_turn", -1, ATTEMPTS_WITH_TROUBLE).graph(None)  # The forks inherit what this imports
    for line in sys.stdin:
        way, seed = line.split()
        print(finish(folder, way, int(seed)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
