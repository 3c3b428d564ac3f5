"""`merge_message_runs`: one message for each run of messages with the same role."""

from __future__ import annotations

from toolbind.chains.chainable import chainable
from toolbind.messages.convert import role_of, unchunked
from toolbind.messages.types import AIMessage, BaseMessage, Content, parts_of


@chainable
def merge_message_runs(messages: list[BaseMessage], *, chunk_separator: str = "\n") -> list[BaseMessage]:
    """Join neighbours that have the same role. Tool results stay apart."""
    merged: list[BaseMessage] = []
    for message in map(unchunked, messages):
        if merged and _are_one_run(merged[-1], message):
            merged[-1] = _merge(merged[-1], message, chunk_separator)
        else:
            merged.append(message)
    return merged


def _are_one_run(first: BaseMessage, second: BaseMessage) -> bool:
    return second.type != "tool" and first.type == second.type and role_of(first) == role_of(second)


def _merge(first: BaseMessage, second: BaseMessage, separator: str) -> BaseMessage:
    changes: dict[str, object] = {
        "content": _join(first.content, second.content, separator),
        "additional_kwargs": {**second.additional_kwargs, **first.additional_kwargs},
    }
    if first.name != second.name:
        changes["name"] = None
    if isinstance(first, AIMessage) and isinstance(second, AIMessage):
        changes["tool_calls"] = first.tool_calls + second.tool_calls
        changes["invalid_tool_calls"] = first.invalid_tool_calls + second.invalid_tool_calls
    return first.model_copy(update=changes)


def _join(first: Content, second: Content, separator: str) -> Content:
    if not first:
        return second
    if not second:
        return first
    if isinstance(first, str) and isinstance(second, str):
        return first + separator + second
    return parts_of(first) + parts_of(second)
