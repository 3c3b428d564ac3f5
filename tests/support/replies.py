"""Gives a raw reply to a bound model, whole or in chunks, with no server."""

import json
from pathlib import Path

from toolbind import AIMessage, AIMessageChunk, BaseChatModel, ChatGeneration, ChatResult

CASES = [json.loads(line) for line in (Path(__file__).parents[1] / "data/replies.jsonl").read_bytes().splitlines()]
TOOLS = CASES[0]["tools"]


class Replay(BaseChatModel):
    pieces: list = []
    calls: list = []
    finish: str | None = "stop"
    fed: int = 0

    def _last(self):
        chunks = [{"name": name, "args": args, "id": id, "index": at} for at, (name, args, id) in enumerate(self.calls)]
        parsed = AIMessageChunk(tool_call_chunks=chunks)
        calls = {"tool_calls": parsed.tool_calls, "invalid_tool_calls": parsed.invalid_tool_calls}
        return {**calls, "response_metadata": {"finish_reason": self.finish}}

    def _generate(self, messages, **options):
        return ChatResult(generations=[ChatGeneration(message=AIMessage("".join(self.pieces), **self._last()))])

    def _stream(self, messages, **options):
        for piece in self.pieces:
            self.fed += 1
            yield AIMessageChunk(piece)
        yield AIMessageChunk(**self._last())


def read_text(text, finish="stop", history="go", tools=TOOLS, **fields):
    return Replay(pieces=[text], finish=finish, **fields).bind_tools(tools).invoke(history)


def read_call(name, arguments, finish="tool_calls", tools=TOOLS, history="go", **fields):
    return Replay(calls=[(name, arguments, "a")], finish=finish, **fields).bind_tools(tools).invoke(history)


def stream_text(pieces, finish="stop"):
    """The sum of the chunks, and the text that was shown before the stream ended."""
    chunks = list(Replay(pieces=list(pieces), finish=finish).bind_tools(TOOLS).stream("go"))
    return chunks[0] + chunks[1:], "".join(chunk.content for chunk in chunks[:-1])


def runnable(reply):
    """As JSON, so that 1, 1.0 and true differ."""
    return json.dumps([[call["name"], call["args"]] for call in reply.tool_calls])


def reading(reply):
    return reply.content, runnable(reply), [call["error"] for call in reply.invalid_tool_calls]
