"""Connections last as long as their event loop, also when the program runs and drops the loop by hand."""

import asyncio
import gc
import os
import subprocess
import sys

import pytest
from support.server import Server, text

# In a process of its own, where the count of descriptors is not the server's too
PROGRAM = """
import asyncio, gc, os, sys
from toolbind import ChatOpenAI

url, proxy, ending = sys.argv[1:]
model = ChatOpenAI("mock", base_url=url, proxy=proxy or None)
asyncio.run(model.ainvoke("Hi"))
before = len(os.listdir("/dev/fd"))
closed = []
for _ in range(20):
    loop = asyncio.new_event_loop()
    loop.run_until_complete(model.ainvoke("Hi"))
    if ending == "closed":
        loop.close()
        closed.append(loop)
del loop
gc.collect()
print(len(os.listdir("/dev/fd")) - before)
"""


@pytest.fixture
def server():
    with Server(always=text("ok")) as server:
        yield server


@pytest.mark.parametrize("ending", ["dropped", "closed"])
@pytest.mark.parametrize("proxied", [False, True], ids=["direct", "proxy"])
def test_loops_that_are_done_with_quietly_leave_no_descriptors(server, proxied, ending):
    command = [sys.executable, "-c", PROGRAM, server.base_url, server.url if proxied else "", ending]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "PYTHONWARNINGS": ""})
    assert done.stderr == ""
    assert done.stdout == "0\n"


def test_a_loop_that_is_kept_keeps_its_connection(server):
    with asyncio.Runner() as runner:
        for _ in range(2):
            runner.run(server.model().ainvoke("Hi"))
            gc.collect()
    assert server.requests[0].port == server.requests[1].port
