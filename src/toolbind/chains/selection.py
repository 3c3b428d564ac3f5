"""What trimming and filtering both ask of a message: its type, and the call that it answers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from toolbind.messages.types import AIMessage, BaseMessage, ToolMessage, all_calls

MessageType: TypeAlias = str | type[BaseMessage]  # Such as "human", or `HumanMessage`
MessageTypes: TypeAlias = MessageType | Sequence[MessageType] | None


def has_type(message: BaseMessage, types: MessageTypes) -> bool:
    if types is None:
        return False
    if isinstance(types, str):
        return message.type == types
    if isinstance(types, type):
        return isinstance(message, types)
    return any(has_type(message, each) for each in types)


def callers_of(messages: Sequence[BaseMessage]) -> dict[int, int]:
    """The index of each tool result, and that of the reply which asked for it.

    Some models use the same call ids in every turn, so a result belongs to the latest reply with its id.
    """
    latest_reply: dict[str | None, int] = {}
    callers = {}
    for index, message in enumerate(messages):
        if isinstance(message, AIMessage):
            for call in all_calls(message):
                latest_reply[call["id"]] = index
        elif isinstance(message, ToolMessage) and message.tool_call_id in latest_reply:
            callers[index] = latest_reply[message.tool_call_id]
    return callers
