"""200 streaming clients on `toolbind serve langgraph.json`, and on `langgraph dev`. Needs Linux and a quiet machine.

    python benchmarks/serving.py [--langgraph ENV/bin/langgraph]

That environment needs `langgraph-cli[inmem]`, `langchain` and `langchain-openai`. The method is in docs/performance.md.
It exits with 1 if toolbind loses a stream.
"""

import argparse
import asyncio
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

TOKEN = "benchmark"
WORDS = [f"word{number} " for number in range(20)]
WORD_SECONDS = 0.01
GRAPH = """
from {agents} import create_agent
from {openai} import ChatOpenAI

def add(a: int, b: int) -> int:
    '''Add two numbers.'''
    return a + b

graph = create_agent(ChatOpenAI(model="mock", base_url="{url}", api_key="none"), [add])
"""
TELEMETRY_OFF = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "true", "LANGSMITH_TRACING": "false"}


# The model


def model_chunk(delta, finish=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    event = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "mock", "choices": [choice]}
    return http_chunk(f"data: {json.dumps(event)}\n\n".encode())


def http_chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


async def serve_model(reader, writer):
    head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
    try:
        while True:
            headers = await read_headers(reader)
            await reader.readexactly(int(headers["content-length"]))
            writer.write(head + ROLE_CHUNK)
            for chunk in WORD_CHUNKS:
                await asyncio.sleep(WORD_SECONDS)
                writer.write(chunk)
            writer.write(LAST_CHUNKS)
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


ROLE_CHUNK = model_chunk({"role": "assistant"})
WORD_CHUNKS = [model_chunk({"content": word}) for word in WORDS]
LAST_CHUNKS = model_chunk({}, "stop") + http_chunk(b"data: [DONE]\n\n") + http_chunk(b"")


# The clients, which speak plain HTTP so that they cost little beside the server


async def read_headers(reader):
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
    return {"first line": first, **{name.lower(): value for name, _, value in (each.partition(": ") for each in lines)}}


async def post(connection, path, body):
    """The response's body, piece by piece."""
    reader, writer = connection
    data = json.dumps(body).encode()
    head = f"POST {path} HTTP/1.1\r\nhost: localhost\r\nx-api-key: {TOKEN}\r\ncontent-type: application/json\r\n"
    writer.write(f"{head}content-length: {len(data)}\r\n\r\n".encode() + data)
    headers = await read_headers(reader)
    if " 200 " not in headers["first line"]:
        raise ConnectionError(headers["first line"])
    if "content-length" in headers:
        yield await reader.readexactly(int(headers["content-length"]))
        return
    while size := int(await reader.readline(), 16):
        yield (await reader.readexactly(size + 2))[:-2]
    await reader.readline()


async def one_run(connection):
    """A new thread and a streamed run, as a chat client makes them. Returns the seconds to the first token."""
    thread = json.loads(b"".join([piece async for piece in post(connection, "/threads", {"metadata": {}})]))
    body = {
        "assistant_id": "agent",
        "input": {"messages": [{"type": "human", "content": "Hello"}]},
        "stream_mode": ["values", "messages-tuple"],
        "stream_resumable": True,
    }
    started = time.monotonic()
    first_token = None
    stream = b""
    async for piece in post(connection, f"/threads/{thread['thread_id']}/runs/stream", body):
        stream += piece
        if first_token is None and WORDS[0].encode() in stream:
            first_token = time.monotonic() - started
    check_whole(stream)
    return first_token


def check_whole(stream):
    tokens = []
    final = None
    for block in stream.replace(b"\r\n", b"\n").decode().split("\n\n"):
        fields = dict(line.split(": ", 1) for line in block.splitlines() if ": " in line)
        if fields.get("event") == "messages":
            tokens.append(json.loads(fields["data"])[0]["content"])
        elif fields.get("event") == "values":
            final = json.loads(fields["data"])["messages"][-1]["content"]
    if not "".join(tokens) == final == "".join(WORDS):
        raise ConnectionError("The stream is not whole.")


class Load:
    def __init__(self, port):
        self.port = port
        self.ended = []  # When each run ended, and its time to the first token
        self.lost = 0
        self.is_over = False

    async def client(self):
        while not self.is_over:
            connection = await asyncio.open_connection("127.0.0.1", self.port)
            try:
                while not self.is_over:
                    first_token = await asyncio.wait_for(one_run(connection), 120)
                    self.ended.append((time.monotonic(), first_token))
            except (ConnectionError, asyncio.IncompleteReadError, TimeoutError):
                self.lost += 1
            finally:
                connection[1].close()


async def measure(port, process, clients, seconds):
    await until_it_answers(port, process)
    load = Load(port)
    tasks = [asyncio.create_task(load.client()) for _ in range(clients)]
    await asyncio.sleep(seconds / 4)  # To warm up
    started = time.monotonic()
    memory = [megabytes_of(process.pid)]
    for _ in range(4):
        await asyncio.sleep(seconds / 4)
        memory.append(megabytes_of(process.pid))
    ended = time.monotonic()
    load.is_over = True
    await asyncio.gather(*tasks)
    waits = [first_token for at, first_token in load.ended if started <= at <= ended]
    return {
        "runs a second": round(len(waits) / (ended - started), 1),
        "first token, median s": round(statistics.median(waits), 2),
        "first token, p95 s": round(statistics.quantiles(waits, n=20)[-1], 2),
        "MB, by quarter": memory,
        "runs": len(load.ended),
        "lost": load.lost,
    }


# The servers


async def until_it_answers(port, process):
    while process.poll() is None:
        try:
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(b"GET /ok HTTP/1.1\r\nhost: localhost\r\n\r\n")
            await read_headers(reader)
            writer.close()
            return
        except ConnectionError:
            await asyncio.sleep(0.2)
    raise SystemExit("The server did not start.")


def megabytes_of(pid):
    """Resident, with its children."""
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    children = [child for file in Path(f"/proc/{pid}/task").glob("*/children") for child in read_ids(file)]
    return round(pages * os.sysconf("SC_PAGE_SIZE") / 1e6) + sum(map(megabytes_of, children))


def read_ids(file):
    try:
        return file.read_text().split()
    except OSError:  # The thread has ended
        return []


@contextmanager
def running(command, graph):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "graph.py").write_text(graph)
        project = {"dependencies": ["."], "graphs": {"agent": "./graph.py:graph"}}
        Path(folder, "langgraph.json").write_text(json.dumps(project))
        environment = {**os.environ, **TELEMETRY_OFF, "TOOLBIND_TOKEN": TOKEN, "LOG_LEVEL": "ERROR"}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([*command, "--port", str(port)], cwd=folder, env=environment, **quiet) as process:
            try:
                yield port, process
            finally:
                process.kill()


async def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--langgraph", metavar="PATH", help="the langgraph command, to measure beside toolbind")
    parser.add_argument("--clients", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=120)
    options = parser.parse_args()

    model = await asyncio.start_server(serve_model, "127.0.0.1", 0, backlog=1024)
    url = f"http://127.0.0.1:{model.sockets[0].getsockname()[1]}/v1"
    ours = [sys.executable, "-m", "toolbind", "serve", "langgraph.json"]
    servers = {"toolbind": (ours, GRAPH.format(agents="toolbind", openai="toolbind", url=url))}
    if options.langgraph:
        theirs = [options.langgraph, "dev", "--no-browser", "--no-reload", "--server-log-level", "ERROR"]
        graph = GRAPH.format(agents="langchain.agents", openai="langchain_openai", url=url)
        servers["langgraph dev"] = (theirs, graph)
        servers["langgraph dev, a job for each client"] = (
            [*theirs, "--n-jobs-per-worker", str(options.clients)],
            graph,
        )

    results = {}
    for name, (command, graph) in servers.items():
        with running(command, graph) as (port, process):
            results[name] = await measure(port, process, options.clients, options.seconds)
        print(name, json.dumps(results[name]), flush=True)
        await asyncio.sleep(1)  # For the model to see its connections close
    return int(results["toolbind"]["lost"] > 0)


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
