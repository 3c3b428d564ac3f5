"""What a tool returned, as a message for the model."""

from __future__ import annotations

from enum import Enum
from typing import Any

from toolbind.control import Command
from toolbind.messages.calls import ToolCall
from toolbind.messages.tool_results import results_in
from toolbind.messages.types import Content, ToolMessage, text_of
from toolbind.util.values import to_json, to_plain

MAX_RESULT_CHARS = 100_000
_PART_TYPES = ("text", "image", "image_url", "json", "file", "audio", "document", "search_result")
_PAYLOAD_KEYS = {"text", "json", "url", "base64", "data", "source", "image_url", "file", "file_id"}
_PART_KEYS = _PAYLOAD_KEYS | {"type", "id", "index", "title", "content", "context", "filename", "detail", "metadata"}
_PART_KEYS |= {"mime_type", "mimeType", "media_type", "source_type"}
_PART_KEYS |= {"annotations", "citations", "cache_control", "extras"}


def to_result(value: Any, call: ToolCall, *, has_artifact: bool, limit: int | None) -> Any:
    """A `ToolMessage`, unless the tool returned one or more `Command`s."""
    if isinstance(value, Command) and isinstance(value.update, dict):
        for message in _own_results(value.update, call):
            message.name = message.name or call["name"]
            _cut(message, limit)
    if isinstance(value, Command) or (type(value) is list and value and isinstance(value[0], Command | ToolMessage)):
        return value
    if isinstance(value, ToolMessage):
        return _cut(value.model_copy(update={"tool_call_id": call["id"], "name": value.name or call["name"]}), limit)
    artifact = None
    if has_artifact:
        if not (isinstance(value, tuple | list) and len(value) == 2):
            raise TypeError(f"{call['name']!r} must return (content, artifact), but returned {type(value).__name__}.")
        value, artifact = value
    return _cut(ToolMessage(_content(value), tool_call_id=str(call["id"]), name=call["name"], artifact=artifact), limit)


def _own_results(update: dict[str, Any], call: ToolCall) -> list[ToolMessage]:
    return [each for each in results_in(update) if each.tool_call_id == call["id"]]


def _content(value: Any) -> Content:
    if isinstance(value, Enum) or not isinstance(value, str | int | float | dict | list | tuple | None):
        value = to_plain(value)
    if isinstance(value, str):
        return value
    if isinstance(value, list) and value and all(map(_is_part, value)):
        return value
    try:
        return to_json(value)
    except (TypeError, ValueError):
        return str(value)


def _is_part(item: Any) -> bool:
    """Ordinary data has a "type" too, as in a listing of files."""
    is_typed = isinstance(item, dict) and item.get("type") in _PART_TYPES
    return is_typed and item.keys() <= _PART_KEYS and not _PAYLOAD_KEYS.isdisjoint(item)


def _cut(message: ToolMessage, limit: int | None) -> ToolMessage:
    whole = message.content
    if limit is not None and "full_content" not in message.additional_kwargs and len(text := text_of(whole)) > limit:
        shown = f"{text[:limit]}\n[Result cut: this is the first {limit:,} of {len(text):,} characters.]"
        others = [] if isinstance(whole, str) else [p for p in whole if isinstance(p, dict) and p.get("type") != "text"]
        message.content = [{"type": "text", "text": shown}, *others] if others else shown
        message.additional_kwargs = {**message.additional_kwargs, "full_content": whole}
    return message


def note_edit(result: Any, args: dict[str, Any]) -> None:
    """Tell the model that the call which ran is not the one it wrote."""
    if isinstance(result, ToolMessage):
        note = f"[The user changed this call's arguments to {to_json(args)} before it ran.]\n"
        content = result.content
        result.content = note + content if isinstance(content, str) else [{"type": "text", "text": note}, *content]
