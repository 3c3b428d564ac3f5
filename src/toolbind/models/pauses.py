"""A provider may pause a long reply: Claude while its own tools work or after compaction, Gemini at a request's limit.

The request is then made again, with the reply so far as its last message, and the pieces are joined into one reply.
Each protocol's encoder turns such a history into what its server wants.
"""

from __future__ import annotations

from toolbind.messages.chunks import AIMessageChunk
from toolbind.messages.types import AIMessage, BaseMessage, all_calls
from toolbind.models.protocols.replay import Replay, Slot
from toolbind.util.values import JsonObject


class Pauses:
    """Collects the pieces of one reply after another."""

    __slots__ = ("_count", "_limit", "so_far")

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._count = 0
        self.so_far: AIMessage | None = None

    def with_reply_so_far(self, messages: list[BaseMessage]) -> list[BaseMessage]:
        if self.so_far is None:
            return messages
        return [*messages, self.so_far]

    def renumber_calls(self, chunk: AIMessageChunk) -> None:
        """Each piece counts its calls from zero."""
        assert self.so_far is not None
        for call in chunk.tool_call_chunks:
            call["index"] = (call["index"] or 0) + len(all_calls(self.so_far))

    def should_go_on(self, piece: AIMessage) -> bool:
        """Takes a raw reply. If it is the last piece, it becomes the whole reply, in place."""
        reply = piece
        if self.so_far is not None:
            reply = _joined(self.so_far, piece)
        is_paused = piece.response_metadata.get("finish_reason") == "paused"
        if is_paused and self._count < self._limit:
            self._count += 1
            self.so_far = reply
            return True
        if is_paused:
            _warn_of_limit(self._limit)
        if self._count:
            reply.response_metadata["continuations"] = self._count
            piece.__dict__ = reply.__dict__
        self._count = 0
        self.so_far = None
        return False


def _warn_of_limit(limit: int) -> None:
    import logging

    message = "The provider paused its reply, and max_continuations=%d allows no more requests. The reply is not whole."
    logging.getLogger("toolbind").warning(message, limit)


def _joined(first: AIMessage, second: AIMessage) -> AIMessage:
    reply = second.model_copy()
    reply.content = first.text + second.text
    reply.tool_calls = [*first.tool_calls, *second.tool_calls]
    reply.invalid_tool_calls = list(first.invalid_tool_calls)
    for call in second.invalid_tool_calls:
        index = len(all_calls(first)) + call.get("index", len(second.tool_calls))
        reply.invalid_tool_calls.append({**call, "index": index})
    reply.additional_kwargs = _joined_additional_kwargs(first, second)
    reply.response_metadata = {**first.response_metadata, **second.response_metadata}
    if all_calls(reply) and reply.response_metadata.get("finish_reason") == "stop":
        reply.response_metadata["finish_reason"] = "tool_calls"
    return reply


def _joined_additional_kwargs(first: AIMessage, second: AIMessage) -> JsonObject:
    joined = {**first.additional_kwargs, **second.additional_kwargs}
    for key in ("reasoning_content", "annotations"):
        if key in first.additional_kwargs and key in second.additional_kwargs:
            joined[key] = first.additional_kwargs[key] + second.additional_kwargs[key]
    if "replay" in joined:
        replay = _replay_of(first).copy()
        replay.pop("resume", None)
        replay.update(_replay_of(second))
        replay["layout"] = [*_layout_of(first), *_layout_of(second)]
        joined["replay"] = replay
    return joined


def _replay_of(piece: AIMessage) -> Replay:
    replay: Replay = piece.additional_kwargs.get("replay", {})
    return replay


def _layout_of(piece: AIMessage) -> list[Slot]:
    """A plain piece has none stored, but needs its place among the blocks of the others."""
    stored = _replay_of(piece).get("layout")
    if stored:
        return stored
    layout: list[Slot] = []
    thought = piece.additional_kwargs.get("reasoning_content")
    if thought:
        layout.append({"thought": len(thought)})
    if piece.text:
        layout.append({"text": len(piece.text)})
    for _ in all_calls(piece):
        layout.append({"call": 1})
    return layout
