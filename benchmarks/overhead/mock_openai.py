"""Stateless, stdlib-only mock of OpenAI's /v1/chat/completions, on loopback.

`python mock_openai.py` prints its port. Given a certificate's file and its key's, it speaks TLS.
Given `proxy`, it is a proxy that tunnels to loopback. The script to play is in the base URL:

    http://127.0.0.1:PORT/calls=9,tools=10,latency_ms=100/v1

calls       ask for a tool call until the history holds this many results, then answer "done N"
tools       rotate over tool_0 .. tool_{tools-1}
latency_ms  wait before answering
gap_ms      wait between the events of a stream
text        pad the answer with this many 4-character text deltas
args        pad each call's `note` argument with this many 4-character deltas
width       make each of those argument deltas this many times as long

Results are counted by scanning the body for the marker the tools return. The request is
never parsed, so long histories stay cheap.
"""

import asyncio
import json
import socket
import ssl
import sys
from contextlib import suppress

MARKER = b"RES#"
PAD = "tok "
DEFAULTS = {"calls": 1, "tools": 1, "latency_ms": 0, "gap_ms": 0, "text": 0, "args": 0, "width": 1}
USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}


def dumps(value):
    return json.dumps(value, separators=(",", ":")).encode()


def plan(script, body):
    """Return (turn, text pieces, tool name or None, argument pieces)."""
    turn = body.count(MARKER)
    if b'"name":"tool_search"' in body and b'"role":"tool"' not in body:
        return "search", [], "tool_search", ['{"query":"tool_0"}']
    if turn < script["calls"]:
        pieces = [f'{{"a":{turn},"b":1,"note":"', *[PAD * script["width"]] * script["args"], '"}']
        return turn, [], f"tool_{turn % script['tools']}", pieces
    text = [*[PAD] * script["text"], f"done {turn}"]
    if b'"final_answer"' in body:  # smolagents only stops through this tool
        return turn, text, "final_answer", [json.dumps({"answer": "".join(text)})]
    return turn, text, None, []


def envelope(kind, turn, choices, **extra):
    head = {"id": f"chatcmpl-{turn}", "object": kind, "created": 1700000000, "model": "mock-model"}
    return dumps({**head, "choices": choices, **extra})


def tool_call(turn, name, arguments):
    return {"id": f"call_{turn}", "type": "function", "function": {"name": name, "arguments": arguments}}


def completion(turn, text, name, pieces):
    message = {"role": "assistant", "content": "".join(text) or None}
    if name:
        message["tool_calls"] = [tool_call(turn, name, "".join(pieces))]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if name else "stop"}
    return envelope("chat.completion", turn, [choice], usage=USAGE)


def events(turn, text, name, pieces):
    def chunk(delta, finish=None):
        return envelope("chat.completion.chunk", turn, [{"index": 0, "delta": delta, "finish_reason": finish}])

    yield chunk({"role": "assistant", "content": ""})
    encoded = {p: chunk({"content": p}) for p in set(text)}
    yield from (encoded[p] for p in text)
    if name:
        yield chunk({"tool_calls": [{"index": 0, **tool_call(turn, name, "")}]})
        encoded = {p: chunk({"tool_calls": [{"index": 0, "function": {"arguments": p}}]}) for p in set(pieces)}
        yield from (encoded[p] for p in pieces)
    yield chunk({}, "tool_calls" if name else "stop")
    yield envelope("chat.completion.chunk", turn, [], usage=USAGE)
    yield b"[DONE]"


async def respond(writer, path, body):
    script = DEFAULTS | {k: int(v) for k, v in (p.split("=") for p in path.split("/")[1].split(",") if "=" in p)}
    if script["latency_ms"]:
        await asyncio.sleep(script["latency_ms"] / 1000)
    reply = plan(script, body)
    if b'"stream":true' not in body and b'"stream": true' not in body:
        data = completion(*reply)
        head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n" % len(data)
        writer.write(head + data)
        return
    writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")
    frames = [b"%x\r\ndata: %s\n\n\r\n" % (len(e) + 8, e) for e in events(*reply)]
    while script["gap_ms"] and frames:
        writer.write(frames.pop(0))
        await asyncio.sleep(script["gap_ms"] / 1000)
    writer.write(b"".join([*frames, b"0\r\n\r\n"]))


async def serve(reader, writer):
    writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    try:
        while True:
            request, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").split("\r\n")
            headers = {k.lower(): v for k, _, v in (line.partition(":") for line in lines)}
            body = await reader.readexactly(int(headers.get("content-length", 0)))
            path = request.split()[1]
            if path.endswith("/v1/chat/completions"):
                await respond(writer, path, body)
            else:
                writer.write(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n")
            await writer.drain()
    except (asyncio.IncompleteReadError, ConnectionError, ssl.SSLError):
        pass
    finally:
        writer.close()


async def tunnel(reader, writer):
    async def copy(source, sink):
        with suppress(ConnectionError):
            while data := await source.read(1 << 16):
                sink.write(data)
        sink.close()

    port = (await reader.readuntil(b"\r\n\r\n")).split()[1].rpartition(b":")[2]
    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", int(port))
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))


async def main(*arguments):
    context = None
    if len(arguments) == 2:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*arguments)
    handler = tunnel if arguments == ("proxy",) else serve
    server = await asyncio.start_server(handler, "127.0.0.1", 0, backlog=8192, limit=1 << 22, ssl=context)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
