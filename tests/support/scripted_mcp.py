"""MCP servers that answer as a test says, however oddly. They speak the protocol without the SDK.

`http_server` and `sse_server` run in the test's process. `stdio_server` gives the settings that start this file.
"""

import json
import os
import queue
import sys
from contextlib import contextmanager

INFO = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
DONE = {"result": {"content": [{"type": "text", "text": "done"}]}}


def listed(*names):
    return [{"name": name, "inputSchema": {"type": "object"}} for name in names]


def answer(message, tools, outcome):
    """`outcome` is the "result" or the "error" of a call."""
    known = {"initialize": {"result": INFO}, "tools/list": {"result": {"tools": tools}}, "tools/call": outcome}
    unknown = {"error": {"code": -32601, "message": "No such method"}}
    return {"jsonrpc": "2.0", "id": message["id"], **known.get(message["method"], unknown)}


def calls_to(server):
    """The calls that an HTTP or SSE server has received."""
    return [request.json for request in server.requests if request.body and request.json["method"] == "tools/call"]


def http_server(tools=None, outcome=DONE):
    """`outcome` may also be a `Reply`, or a function that gives one."""
    from support.server import Reply, Server

    def reply(request):
        if request.method != "POST":
            return Reply(status=405)
        if "id" not in request.json:
            return Reply(status=202)
        if request.json["method"] == "tools/call" and not isinstance(outcome, dict):
            return outcome
        return Reply(answer(request.json, tools or listed("act"), outcome))

    return Server(always=reply)


@contextmanager
def sse_server(tools=None, outcome=DONE):
    """Has only the older transport. A `Reply` as the `outcome` answers the call's POST, and no result follows."""
    from support.server import Reply, Server

    streams = []

    def events(request):
        if request.method != "GET":
            return Reply(status=405)
        streams.append(queue.Queue())
        streams[-1].put("event: endpoint\ndata: /messages\n\n")
        return Reply(chunks=iter(streams[-1].get, None), headers={"content-type": "text/event-stream"})

    def messages(request):
        if request.json["method"] == "tools/call" and not isinstance(outcome, dict):
            return outcome
        if "id" in request.json:
            streams[-1].put(f"data: {json.dumps(answer(request.json, tools or listed('act'), outcome))}\n\n")
        return Reply(status=202)

    with Server(always=events, routes={"/messages": messages}) as server:
        try:
            yield server
        finally:
            for stream in streams:
                stream.put(None)


def stdio_server(*args):
    """Its tool `about` tells how it was started. Its tool `act` adds a line to `log`, then may hang or die."""
    return {"command": sys.executable, "args": [__file__, *args]}


def _serve_stdio():
    for message in map(json.loads, sys.stdin):
        if "id" not in message:
            continue
        arguments = message.get("params", {}).get("arguments", {})
        if "log" in arguments:
            with open(arguments["log"], "a") as log:
                log.write("ran\n")
        if arguments.get("then") == "die":
            os._exit(1)
        if arguments.get("then") == "hang":
            continue
        about = {"args": sys.argv[1:], "env": dict(os.environ), "cwd": os.getcwd(), "pid": os.getpid()}
        outcome = {"result": {"content": [{"type": "text", "text": json.dumps(about)}]}}
        print(json.dumps(answer(message, listed("about", "act"), outcome)), flush=True)


if __name__ == "__main__":
    _serve_stdio()
