"""Stop sequences, for a server that does not take them. The reply is read to its end, for the sake of its usage."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import aclosing

from toolbind.messages.chunks import AIMessageChunk
from toolbind.messages.types import AIMessage, text_of
from toolbind.models.backend import Parts


async def until_stop(parts: Parts, sequences: Sequence[str]) -> Parts:
    """The parts of a stream that come before any of the sequences. Text that may begin one is held back."""
    held = ""
    has_stopped = False
    async with aclosing(parts):
        async for part in parts:
            if has_stopped:
                continue
            if isinstance(part, AIMessageChunk):
                yield part
                continue
            assert isinstance(part, str)
            held += part
            has_stopped = _first_stop(held, sequences) is not None
            end = _safe_length(held, sequences)
            if end:
                yield held[:end]
            held = held[end:]


def cut_at_stop(reply: AIMessage, sequences: Sequence[str]) -> None:
    """Make the reply what it would have been had the server stopped. Its calls follow its text, so they go too."""
    text = text_of(reply.content)
    end = _first_stop(text, sequences)
    if end is None:
        return
    reply.content = text[:end]
    reply.tool_calls = []
    reply.invalid_tool_calls = []
    if reply.response_metadata["finish_reason"] in ("tool_calls", "length"):
        reply.response_metadata["finish_reason"] = "stop"


def _first_stop(text: str, sequences: Sequence[str]) -> int | None:
    places = [text.find(sequence) for sequence in sequences if sequence and sequence in text]
    return min(places, default=None)


def _safe_length(text: str, sequences: Sequence[str]) -> int:
    """How much of the text is in no sequence, whatever follows it."""
    end = _first_stop(text, sequences)
    if end is None:
        end = len(text)
    earliest = max(0, len(text) - max(map(len, sequences)))
    for start in range(earliest, end):
        if any(sequence.startswith(text[start:]) for sequence in sequences):
            return start
    return end
