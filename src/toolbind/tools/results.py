"""What a tool returned, as a message for the model."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum
from typing import TypeAlias

from toolbind.control import Command
from toolbind.messages.calls import ToolCall
from toolbind.messages.tool_results import results_in
from toolbind.messages.types import Content, ToolMessage, parts_of, text_of
from toolbind.util.values import to_json, to_plain

# A result for the model, or commands that update the state and carry that result
Outcome: TypeAlias = ToolMessage | Command | list[ToolMessage | Command]

MAX_RESULT_CHARS = 100_000

# In a result's `response_metadata`
EDITED_ARGS = "edited_args"  # The arguments that a person gave the call
IS_SCALAR = "is_scalar"  # Of a nested call: the text is the JSON of a number, a boolean or None

_JSON_TYPES = (str, int, float, dict, list, tuple, type(None))
_PART_TYPES = ("text", "image", "image_url", "json", "file", "audio", "document", "search_result")
_PAYLOAD_KEYS = {"text", "json", "url", "base64", "data", "source", "image_url", "file", "file_id"}
_PART_KEYS = _PAYLOAD_KEYS | {"type", "id", "index", "title", "content", "context", "filename", "detail", "metadata"}
_PART_KEYS |= {"mime_type", "mimeType", "media_type", "source_type"}
_PART_KEYS |= {"annotations", "citations", "cache_control", "extras"}


def to_outcome(value: object, call: ToolCall, *, has_artifact: bool, limit: int | None) -> Outcome:
    """A `ToolMessage` of at most `limit` characters, unless the tool returned one or more `Command`s."""
    if isinstance(value, Command):
        _complete_result_in(value, call, limit)
        return value
    if type(value) is list and value and isinstance(value[0], Command | ToolMessage):
        return value
    if isinstance(value, ToolMessage):
        result = value.model_copy(update={"tool_call_id": call["id"], "name": value.name or call["name"]})
    else:
        artifact = None
        if has_artifact:
            value, artifact = _content_and_artifact(value, call)
        result = ToolMessage(_to_content(value), tool_call_id=call["id"], name=call["name"], artifact=artifact)
    cut(result, limit)
    return result


def items_of(outcome: Outcome) -> list[ToolMessage | Command]:
    if isinstance(outcome, list):
        return outcome
    return [outcome]


def results_of(outcome: Outcome) -> list[ToolMessage]:
    results = []
    for item in items_of(outcome):
        results += results_in(item.update if isinstance(item, Command) else item)
    return results


def mention_edit(outcome: Outcome, edited: ToolCall) -> None:
    """Tell the model that the call which ran is not the one it wrote."""
    for result in results_of(outcome):
        if result is outcome or result.tool_call_id == edited["id"]:
            result.response_metadata = {**result.response_metadata, EDITED_ARGS: dict(edited["args"])}
            result.content = _with_note(_edit_note(edited["args"]), result.content)


def remove_edit_note(result: ToolMessage) -> None:
    if EDITED_ARGS not in result.response_metadata:
        return
    if isinstance(result.content, str):
        result.content = result.content.removeprefix(_edit_note(result.response_metadata[EDITED_ARGS]))
    else:
        result.content = result.content[1:]


def _edit_note(args: Mapping[str, object]) -> str:
    return f"[The user changed this call's arguments to {to_json(args)} before it ran.]\n"


def _with_note(note: str, content: Content) -> Content:
    if isinstance(content, str):
        return note + content
    return [{"type": "text", "text": note}, *content]


def _complete_result_in(command: Command, call: ToolCall, limit: int | None) -> None:
    if not isinstance(command.update, dict):
        return
    for result in results_in(command.update):
        if result.tool_call_id == call["id"]:
            result.name = result.name or call["name"]
            cut(result, limit)


def _content_and_artifact(value: object, call: ToolCall) -> tuple[object, object]:
    if not (isinstance(value, tuple | list) and len(value) == 2):
        raise TypeError(f"{call['name']!r} must return (content, artifact), but returned {type(value).__name__}.")
    return value[0], value[1]


def _to_content(value: object) -> Content:
    if isinstance(value, Enum) or not isinstance(value, _JSON_TYPES):
        value = to_plain(value)
    if isinstance(value, str):
        return value
    if isinstance(value, list) and value and all(map(_is_content_part, value)):
        return value
    try:
        return to_json(value)
    except (TypeError, ValueError):
        return str(value)


def _is_content_part(item: object) -> bool:
    """Ordinary data has a "type" too, as in a listing of files. So every key must be one that parts have."""
    if not isinstance(item, dict):
        return False
    is_video = item.get("type") == "video" and "mime_type" in item  # Without one, it is likelier a search's hit
    if item.get("type") not in _PART_TYPES and not is_video:
        return False
    return item.keys() <= _PART_KEYS and not _PAYLOAD_KEYS.isdisjoint(item)


def cut(result: ToolMessage, limit: int | None, advice: str = "") -> None:
    """Shorten a long result for the model. The program still finds all of it in `full_content`."""
    if limit is None or "full_content" in result.additional_kwargs:
        return
    whole = result.content
    text = text_of(whole)
    if len(text) <= limit:
        return
    shown = f"{text[:limit]}\n[Result cut: this is the first {limit:,} of {len(text):,} characters.{advice}]"
    media = [part for part in parts_of(whole) if isinstance(part, dict) and part.get("type") != "text"]
    if media:
        result.content = [{"type": "text", "text": shown}, *media]
    else:
        result.content = shown
    result.additional_kwargs = {**result.additional_kwargs, "full_content": whole}


def make_whole(result: ToolMessage) -> None:
    """Undo `cut`."""
    if "full_content" not in result.additional_kwargs:
        return
    result.additional_kwargs = result.additional_kwargs.copy()
    result.content = result.additional_kwargs.pop("full_content")
    if EDITED_ARGS in result.response_metadata:  # Its note came after the cut
        result.content = _with_note(_edit_note(result.response_metadata[EDITED_ARGS]), result.content)
