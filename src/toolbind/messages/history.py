"""The rules of a message list: how it grows, and that every call in it has a result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any

from toolbind.messages.cache import History
from toolbind.messages.convert import convert_to_messages, settled
from toolbind.messages.types import REMOVE_ALL_MESSAGES, AIMessage, BaseMessage, ToolMessage, all_calls
from toolbind.util.values import new_id

_LONG_HISTORY = 12
_id_of = attrgetter("id")
NO_RESULT = "No result was recorded for this call, so its outcome is unknown: it may or may not have taken effect."


def identified(messages: Any) -> list[BaseMessage]:
    """Anything message-like as whole messages that have ids."""
    result = [settled(message) for message in convert_to_messages(messages)]
    for message in result:
        if message.id is None:
            message.id = new_id()
    return result


def add_messages(left: Any, right: Any) -> list[BaseMessage]:
    """The reducer for a conversation: append new messages, replace those with a known id, obey `RemoveMessage`."""
    new = identified(right)
    ids = {message.id for message in new if message.type != "remove"}
    if (
        len(ids) == len(new)
        and type(left) is list
        and all(isinstance(end, BaseMessage) for end in left[:1] + left[-1:])
    ):
        with suppress(AttributeError):  # The usual case, in one pass: our own list, and nothing but new messages
            if {None, *ids}.isdisjoint(map(_id_of, left)):
                return left + new
    return _revise(identified(left or []), new)


def _revise(old: Sequence[BaseMessage], new: Sequence[BaseMessage]) -> list[BaseMessage]:
    merged = {message.id: message for message in old}
    for message in new:
        if message.type == "remove" and message.id == REMOVE_ALL_MESSAGES:
            merged.clear()
        elif message.type == "remove" and message.id not in merged:
            raise ValueError(f"Cannot remove the message with id {message.id!r}: there is none.")
        else:
            merged[message.id] = message
    return [message for message in merged.values() if message.type != "remove"]


def error_result(call: Mapping[str, Any], text: str) -> ToolMessage:
    return ToolMessage(text, tool_call_id=call["id"], name=call["name"], status="error")


def unknown_outcome(call: Mapping[str, Any], text: str) -> ToolMessage:
    """An error result for a call that may have had its effect, marked so that programs need not read the text."""
    result = error_result(call, text)
    result.response_metadata["outcome"] = "unknown"
    return result


def refusal(call: Mapping[str, Any], reason: str | None = None) -> ToolMessage:
    """Tells the model why a faulty call did not run. The mark lets a run of such turns be counted."""
    reason = (reason or call.get("error") or "its arguments could not be read").rstrip(".")
    reason += "" if reason.endswith("?") else "."
    result = error_result(call, f"Error: this call was not run: {reason} Send the whole call again, corrected.")
    result.response_metadata["refused"] = True
    return result


def to_history(input: Any) -> list[BaseMessage]:
    """A model's input as strict servers want it: each call directly followed by one result, and no result on its own.

    Of a long history, only the messages that are new since the last request are converted and checked.
    """
    if type(input) is not list or len(input) < _LONG_HISTORY:
        messages = convert_to_messages(input)
        return messages if _is_paired(messages) else _repaired(messages)
    history = History(input)
    known = len(history.known)
    new = convert_to_messages(input[known:])
    history[known:] = new
    if not _is_paired(new):
        return _repaired(history)
    history.keep_for_next_request()
    return history


def _is_paired(messages: list[Any]) -> bool:
    waiting: list[str | None] = []
    for message in messages:
        if message.type == "tool":
            if message.tool_call_id not in waiting:
                return False
            waiting.remove(message.tool_call_id)
        elif waiting:
            return False
        elif isinstance(message, AIMessage):
            waiting = [call["id"] for call in all_calls(message)]
    return not waiting


def _repaired(messages: list[BaseMessage]) -> list[BaseMessage]:
    result: list[BaseMessage] = []
    open_slots: dict[str, list[int]] = {}
    for message in messages:
        if isinstance(message, ToolMessage):
            if slots := open_slots.get(message.tool_call_id):
                result[slots.pop(0)] = message
            continue
        result.append(message)
        if isinstance(message, AIMessage):
            own: dict[str, list[int]] = {}  # Models reuse ids, so a result belongs to the latest call with its id
            for call in all_calls(message):
                own.setdefault(str(call["id"]), []).append(len(result))
                result.append(refusal(call) if "error" in call else unknown_outcome(call, NO_RESULT))
            open_slots.update(own)
    return result
