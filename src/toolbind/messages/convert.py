"""Strings, tuples and role dicts to messages, and messages to role dicts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from toolbind.errors import did_you_mean
from toolbind.messages.chunks import AIMessageChunk, to_whole_message
from toolbind.messages.types import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
    all_calls,
    parse_calls,
)
from toolbind.util.values import to_json

_CLASSES: dict[str, type[BaseMessage]] = {
    "human": HumanMessage,
    "user": HumanMessage,
    "ai": AIMessage,
    "assistant": AIMessage,
    "AIMessageChunk": AIMessageChunk,
    "system": SystemMessage,
    "developer": SystemMessage,
    "tool": ToolMessage,
    "chat": ChatMessage,
    "remove": RemoveMessage,
}
_FIELDS = {"name", "id", "additional_kwargs", "response_metadata", "tool_call_id", "artifact", "status"}
_FIELDS |= {"tool_calls", "invalid_tool_calls", "usage_metadata", "tool_call_chunks", "chunk_position"}
_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}


def to_message(value: Any) -> BaseMessage:
    """A message from a message, a string, a `(role, content)` pair, a role dict or a LangChain message."""
    if isinstance(value, BaseMessage):
        return value
    if isinstance(value, str):
        return HumanMessage(value, id=None)
    if isinstance(value, Mapping):
        return _from_dict(dict(value))
    if isinstance(value, tuple | list) and len(value) == 2 and isinstance(value[0], str):
        return _from_dict({"role": value[0], "content": value[1]})
    if hasattr(value, "model_dump") and hasattr(value, "content"):
        return _from_dict(value.model_dump())
    raise ValueError(f"Not a message: {value!r:.200}. Use a string, a (role, content) pair, a role dict or a message.")


def convert_to_messages(messages: Any) -> list[BaseMessage]:
    """A list of messages from anything that a model takes as input."""
    if hasattr(messages, "to_messages"):
        messages = messages.to_messages()
    is_pair = isinstance(messages, tuple) and len(messages) == 2 and isinstance(messages[0], str)
    if is_pair or isinstance(messages, str | Mapping) or not isinstance(messages, Iterable):
        return [to_message(messages)]
    return [message if isinstance(message, BaseMessage) else to_message(message) for message in messages]


def _from_dict(fields: dict[str, Any]) -> BaseMessage:
    role = fields.pop("type") if fields.get("type") == "chat" or ("type" in fields and "role" not in fields) else None
    role = role or fields.pop("role", None)
    if role is None or not ("content" in fields or "tool_calls" in fields or role == "remove"):
        raise ValueError(f"A message dict needs 'role' and 'content', but this one has only {list(fields)}.")
    if not isinstance(role, str) or role not in _CLASSES:
        raise ValueError(f"Unknown message role {role!r:.80}.{did_you_mean(role, _CLASSES)}")
    if role == "tool" and "tool_call_id" not in fields:
        raise ValueError("A tool message needs a 'tool_call_id'.")
    content = fields.pop("content", None)
    fields.pop("type", None)
    known = {key: fields.pop(key) for key in list(fields) if key in _FIELDS or key == "role"}
    if fields:
        known["additional_kwargs"] = {**known.get("additional_kwargs", {}), **fields}
    if any("function" in call for call in known.get("tool_calls") or ()):
        known["tool_calls"], known["invalid_tool_calls"] = parse_calls(
            (call["function"].get("name"), call["function"].get("arguments") or {}, call.get("id"))
            for call in known["tool_calls"]
        )
    return _CLASSES[role](content="" if content is None else content, **{"id": None, **known})


def settled(message: BaseMessage) -> BaseMessage:
    """The message as a history keeps it: a sum of chunks becomes a plain reply."""
    return to_whole_message(message) if isinstance(message, AIMessageChunk) else message


def role_of(message: BaseMessage) -> str:
    return message.role if isinstance(message, ChatMessage) else _ROLES.get(message.type, message.type)


def to_role_dict(message: BaseMessage) -> dict[str, Any]:
    """A message in the Chat Completions shape. An invalid call gets empty arguments, which every server accepts."""
    result: dict[str, Any] = {"role": role_of(message), "content": message.content}
    if message.name:
        result["name"] = message.name
    if isinstance(message, ToolMessage):
        result["tool_call_id"] = message.tool_call_id
    elif isinstance(message, AIMessage) and (calls := all_calls(message)):
        result["tool_calls"] = [
            {
                "type": "function",
                "id": call["id"],
                "function": {
                    "name": call["name"] or "unknown",
                    "arguments": to_json(call["args"]) if isinstance(call["args"], dict) else "{}",
                },
            }
            for call in calls
        ]
    return result


def convert_to_openai_messages(messages: Any, *, include_id: bool = False) -> Any:
    """Role dicts for a list of messages, or one role dict for one message."""
    dicts = []
    for message in convert_to_messages(messages):
        dicts.append(entry := to_role_dict(message))
        parts = message.content
        if isinstance(parts, list) and all(isinstance(part, str) or part.get("type") == "text" for part in parts):
            entry["content"] = "\n".join(part if isinstance(part, str) else part["text"] for part in parts)
        if include_id and message.id:
            entry["id"] = message.id
    return dicts[0] if isinstance(messages, str | Mapping | BaseMessage) else dicts
