"""Jobs for an agent runtime. Each gives an iterator of samples, and checks every answer and every tool execution."""

import os
import time

from overhead.meter import UnsupportedError, expect, megabytes, open_sockets, samples, status
from overhead.workload import executions, make_tools

SYNC_FIRST = ("run", "arun")
STREAMING = ("stream", "astream")
ORIGIN = os.environ.get("BENCH_ORIGIN", "http://127.0.0.1")  # Without the port


class Agent:
    """One method of a driver, bound to a script of the mock server."""

    def __init__(self, driver, port, methods, loop=None, *, async_tools=True, tools=10, called_tools=0, **script):
        method = next((name for name in methods if hasattr(driver, name)), None)
        if method is None:
            raise UnsupportedError
        self.script, self.streams = script, method in STREAMING
        self.loop = (loop or new_loop()) if method.startswith("a") else None
        path = ",".join(f"{key}={value}" for key, value in {"tools": called_tools or tools, **script}.items())
        functions = make_tools(tools, is_async=async_tools and self.loop is not None)
        self.call = getattr(driver(f"{ORIGIN}:{port}/{path}/v1", functions), method)

    def run(self):
        return self.loop.run_until_complete(self.call()) if self.loop else self.call()

    def check(self, *results):
        calls, text = self.script["calls"], self.script.get("text", 0)
        for result in results:
            answer, deltas = result if self.streams else (result, 0)
            expect("the answer", answer, "tok " * text + f"done {calls}")
            expect("text deltas that reached the caller", min(deltas, text), text)
        note = 4 * self.script.get("args", 0) * self.script.get("width", 1)
        expect("the tool executions", executions, [note] * calls * len(results))
        executions.clear()

    def run_and_check(self):
        self.check(self.run())


def new_loop():
    import asyncio

    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    return loop


def warmed_up(driver, port, methods, **script):
    """An agent whose lazy imports a short run has already paid for."""
    short = Agent(driver, port, methods, calls=1)
    short.run_and_check()
    return Agent(driver, port, methods, short.loop, **script)


def cold(driver, port):
    Agent(driver, port, SYNC_FIRST, tools=1, calls=1).run_and_check()
    yield {"cpu": time.process_time()}


def turns(driver, port, size):
    agent = warmed_up(driver, port, SYNC_FIRST, calls=size - 1)
    return samples(agent.run, agent.check)


def turns_async(driver, port, size):
    agent = warmed_up(driver, port, ["arun"], calls=size - 1)
    return samples(agent.run, agent.check)


def turns_among_many_tools(driver, port, size):
    """Ten turns, all of which use the first of `size` tools. The mock searches for it, if it is given a search."""
    agent = warmed_up(driver, port, SYNC_FIRST, tools=size, called_tools=1, calls=9 - getattr(driver, "searches", 0))
    agent.run_and_check()
    return samples(agent.run, agent.check)


def text(driver, port, size):
    agent = warmed_up(driver, port, STREAMING, calls=0, text=size)
    return samples(agent.run, agent.check)


def paced_text(driver, port, size):
    """As from a real model, where the client wakes for each chunk."""
    agent = warmed_up(driver, port, STREAMING, calls=0, text=size, gap_ms=2)
    return samples(agent.run, agent.check)


def arguments(driver, port, size, width=1):
    agent = warmed_up(driver, port, STREAMING, calls=1, args=size, width=width)
    return samples(agent.run, agent.check)


def long_argument(driver, port, size):
    """An argument of `size` bytes, in chunks of 40."""
    return arguments(driver, port, size // 40, width=10)


def concurrent(driver, port, size):
    """Three-turn runs, all at once, on a server that takes 100 ms to answer."""
    import asyncio

    agent = Agent(driver, port, ["arun"], calls=2, latency_ms=100)
    agent.run_and_check()

    async def together():
        return await asyncio.gather(*(agent.call() for _ in range(size)))

    return samples(lambda: agent.loop.run_until_complete(together()), lambda found: agent.check(*found), 0)


def many_tools(driver, port, size):
    """Define `size` tools, build an agent on them and run ten turns."""
    warmed_up(driver, port, SYNC_FIRST, calls=1)

    def work():
        agent = Agent(driver, port, SYNC_FIRST, tools=size, calls=9)
        return agent, agent.run()

    return samples(work, lambda done: done[0].check(done[1]), 0)


def soak(driver, port, size):
    """What the process holds after a tenth of the runs and after all. Plain tools make async runs use threads."""
    loop = new_loop()
    agents = [Agent(driver, port, [method], loop, async_tools=False, calls=1) for method in SYNC_FIRST + STREAMING]
    held = {}
    for stage, runs in ("early", size // 10), ("late", size - size // 10):
        for index in range(runs):
            agents[index % len(agents)].run_and_check()
        held[f"{stage}_sockets"], held[f"{stage}_threads"] = open_sockets(), status("Threads")
        held[f"{stage}_mb"] = megabytes("VmRSS")
    yield held
