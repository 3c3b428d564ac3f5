"""Pieces of a streamed reply, and how they add up.

While a reply streams, calls appear only as `tool_call_chunks`: nobody can know yet that they are whole.
The last chunk, with `chunk_position="last"`, carries the `tool_calls` that may run.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NotRequired, TypedDict

from toolbind.messages.calls import parse_calls
from toolbind.messages.sealing import set_fields
from toolbind.messages.types import AIMessage, Content, UsageMetadata, all_calls, parts_of, text_of
from toolbind.util.values import AUTO_ID, to_json

# A key of `response_metadata`: how many attempts have had no answer. Where it rises, a stream starts afresh
EMPTY_REPLIES = "empty_replies"


class ToolCallChunk(TypedDict):
    name: str | None
    args: str | None
    id: str | None
    index: int | None
    type: NotRequired[Literal["tool_call_chunk"]]


class AIMessageChunk(AIMessage):
    """Part of a reply. Add the chunks of a stream with `+` to get the whole."""

    type = "AIMessageChunk"

    # A chunk is never sealed, so its assignments need no detour through Python. That takes both of these
    __setattr__ = object.__setattr__  # type: ignore[assignment]
    __delattr__ = object.__delattr__

    def __init__(
        self,
        content: Content | None = "",
        *,
        tool_call_chunks: Iterable[Mapping[str, Any]] = (),
        chunk_position: Literal["last"] | None = None,
        **fields: Any,
    ) -> None:
        super().__init__(content, **fields)
        self.tool_call_chunks = [
            call_chunk(part.get("index"), part.get("args"), part.get("name"), part.get("id"))
            for part in tool_call_chunks
        ]
        self.chunk_position = chunk_position
        if not (self.tool_calls or self.invalid_tool_calls):
            _parse_call_chunks(self)
        elif not self.tool_call_chunks:
            self.tool_call_chunks = whole_call_chunks(self)

    def __add__(self, other: AIMessageChunk | Sequence[AIMessageChunk]) -> AIMessageChunk:
        if isinstance(other, AIMessageChunk):
            return add_chunks([self, other])
        if isinstance(other, list | tuple):
            return add_chunks([self, *other])
        return NotImplemented


def call_chunk(index: int | None, args: str | None, name: str | None = None, id: str | None = None) -> ToolCallChunk:
    return {"name": name, "args": args, "id": id, "index": index, "type": "tool_call_chunk"}


def whole_call_chunks(message: AIMessage) -> list[ToolCallChunk]:
    """Each of the message's calls as a single chunk."""
    chunks = []
    for index, call in enumerate(all_calls(message)):
        args = call["args"]
        if isinstance(args, dict):
            args = to_json(args)
        chunks.append(call_chunk(index, args, call["name"], call["id"]))
    return chunks


def live_chunk(text: str, id: str | None, calls: Sequence[ToolCallChunk] = ()) -> AIMessageChunk:
    """A chunk of a stream that is still open. It skips the constructor, since a stream makes thousands."""
    chunk = object.__new__(AIMessageChunk)
    fields: dict[str, object] = {
        "content": text,
        "additional_kwargs": {},
        "response_metadata": {},
        "name": None,
        "id": id,
        "tool_calls": [],
        "invalid_tool_calls": [],
        "usage_metadata": None,
        "tool_call_chunks": list(calls),
        "chunk_position": None,
    }
    set_fields(chunk, fields)
    return chunk


def restart_chunk(empty_replies: int) -> AIMessageChunk:
    """Takes the chunks before it out of the sum. A thought that is joined to another no longer fits its signature."""
    chunk = live_chunk("", None)
    chunk.response_metadata[EMPTY_REPLIES] = empty_replies
    return chunk


class SentSoFar:
    """What a stream has sent so far, as far as its last chunk depends on it."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.extras: dict[str, list[str]] = {}  # The pieces of each of `additional_kwargs`
        self.has_calls = False
        self.has_restarted = False

    def __bool__(self) -> bool:
        return bool(self.texts or self.extras or self.has_calls or self.has_restarted)

    def add(self, chunk: AIMessageChunk) -> None:
        if EMPTY_REPLIES in chunk.response_metadata:
            self.texts.clear()
            self.extras.clear()
            self.has_restarted = True
        if chunk.tool_call_chunks:
            self.has_calls = True
        for key, value in chunk.additional_kwargs.items():
            self.extras.setdefault(key, []).append(value)

    def last_chunk(self, reply: AIMessage) -> AIMessageChunk:
        """What must be added to the chunks so far to make their sum the whole reply."""
        chunk = live_chunk("", reply.id)
        if not self.has_calls:
            chunk.tool_call_chunks = whole_call_chunks(reply)
        chunk.__dict__.update(reply.__dict__, chunk_position="last")
        sent = "".join(self.texts)
        if sent:
            text = text_of(reply.content)
            chunk.content = text[len(sent) :] if text.startswith(sent) else ""
        chunk.additional_kwargs = {}
        for key, value in reply.additional_kwargs.items():
            if isinstance(value, str):
                value = value.removeprefix("".join(self.extras.get(key, ())))
            chunk.additional_kwargs[key] = value
        chunk.response_metadata = {"finish_reason": None, **reply.response_metadata}
        return chunk


def add_chunks(chunks: Sequence[AIMessageChunk]) -> AIMessageChunk:
    """The sum of chunks, in time linear in their size."""
    chunks = _since_restart(chunks)
    total = live_chunk("", _best_id(chunks))
    total.content = _join_contents([chunk.content for chunk in chunks])
    total.tool_call_chunks = _join_call_chunks(chunks)
    for chunk in chunks:
        total.name = total.name or chunk.name
        if chunk.additional_kwargs:
            total.additional_kwargs = _merge(total.additional_kwargs, chunk.additional_kwargs)
        total.response_metadata.update(chunk.response_metadata)
        if chunk.usage_metadata:
            total.usage_metadata = add_usage(total.usage_metadata, chunk.usage_metadata)
    last = chunks[-1]
    total.chunk_position = last.chunk_position
    if last.chunk_position == "last" and "finish_reason" in last.response_metadata:
        total.tool_calls = list(last.tool_calls)
        total.invalid_tool_calls = list(last.invalid_tool_calls)
    elif any(chunk.tool_calls or chunk.invalid_tool_calls for chunk in chunks):  # Built by hand, not a live stream
        _parse_call_chunks(total)
    return total


def add_usage(left: UsageMetadata | None, right: UsageMetadata | None) -> UsageMetadata | None:
    total: UsageMetadata | None = _merge(left, right)
    return total


def to_whole_message(chunk: AIMessageChunk) -> AIMessage:
    fields = {key: value for key, value in vars(chunk).items() if key not in ("tool_call_chunks", "chunk_position")}
    return AIMessage(**fields)


def _since_restart(chunks: Sequence[AIMessageChunk]) -> Sequence[AIMessageChunk]:
    start = 0
    empty_replies = 0
    for index, chunk in enumerate(chunks):
        # A last chunk only repeats the count, and may be the rest of an attempt that was empty too
        if chunk.response_metadata.get(EMPTY_REPLIES, 0) > empty_replies and chunk.chunk_position is None:
            start = index
            empty_replies = chunk.response_metadata[EMPTY_REPLIES]
    return chunks[start:]


def _best_id(chunks: Sequence[AIMessageChunk]) -> str | None:
    """An id that the provider or the program gave, before one of ours."""
    ids = [chunk.id for chunk in chunks if chunk.id]
    given = [id for id in ids if not id.startswith(AUTO_ID)]
    return next(iter(given or ids), None)


def _parse_call_chunks(chunk: AIMessageChunk) -> None:
    raw_calls = [(part["name"], part["args"], part["id"]) for part in chunk.tool_call_chunks]
    chunk.tool_calls, chunk.invalid_tool_calls = parse_calls(raw_calls)


def _join_contents(contents: list[Any]) -> Content:
    if all(isinstance(content, str) for content in contents):
        return "".join(contents)
    return [part for content in contents if content for part in parts_of(content)]


def _join_call_chunks(chunks: Sequence[AIMessageChunk]) -> list[ToolCallChunk]:
    """Parts with one index belong to one call, until a part with another id starts the next."""
    calls: list[list[ToolCallChunk]] = []
    by_index: dict[int, list[ToolCallChunk]] = {}
    for chunk in chunks:
        for part in chunk.tool_call_chunks:
            index = part["index"]
            if index is None:
                calls.append([part])
            elif index in by_index and not _ids_differ(by_index[index][0], part):
                by_index[index].append(part)
            else:
                by_index[index] = [part]
                calls.append(by_index[index])
    return [_join_parts(parts) for parts in calls]


def _ids_differ(one: ToolCallChunk, other: ToolCallChunk) -> bool:
    return bool(one["id"] and other["id"]) and one["id"] != other["id"]


def _join_parts(parts: list[ToolCallChunk]) -> ToolCallChunk:
    args = "".join([part["args"] or "" for part in parts])
    name = "".join([part["name"] or "" for part in parts])
    call_id = next((part["id"] for part in parts if part["id"]), None)
    return call_chunk(parts[0]["index"], args, name or None, call_id)


def _merge(left: Any, right: Any) -> Any:
    """Texts and lists are joined, numbers are added, and dicts are merged key by key."""
    if isinstance(left, dict) and isinstance(right, dict):
        return {**left, **{key: _merge(left.get(key), value) for key, value in right.items()}}
    if type(left) is type(right) and type(left) in (str, list, int, float):
        return left + right
    if right is None:
        return left
    return right
