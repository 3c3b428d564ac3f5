"""Strings, tuples and role dicts to messages, and messages to role dicts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias, overload

from toolbind.errors import did_you_mean
from toolbind.messages.calls import AnyCall, parse_calls
from toolbind.messages.chunks import AIMessageChunk, to_whole_message
from toolbind.messages.endings import without_cut_off_call
from toolbind.messages.types import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    Content,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
    all_calls,
    text_of,
)
from toolbind.util.values import to_json


class PromptValue(Protocol):
    """A filled prompt template."""

    def to_messages(self) -> Sequence[object]: ...


# A message, a user's text, a `(role, content)` pair, or a role dict
MessageLike: TypeAlias = BaseMessage | str | tuple[str, Content] | Mapping[str, object]
# Type checkers take a list that mixes those forms for a list of objects
ModelInput: TypeAlias = MessageLike | Sequence[object] | PromptValue
RoleDict: TypeAlias = dict[str, Any]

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
_FIELDS = {"name", "id", "role", "additional_kwargs", "response_metadata", "tool_call_id", "artifact", "status"}
_FIELDS |= {"tool_calls", "invalid_tool_calls", "usage_metadata", "tool_call_chunks", "chunk_position"}
_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}


def to_message(value: object) -> BaseMessage:
    """A message from anything `MessageLike`, or from one of LangChain's messages."""
    if isinstance(value, BaseMessage):
        return value
    if isinstance(value, str):
        return HumanMessage(value, id=None)
    if isinstance(value, Mapping):
        return _from_dict(dict(value))
    if isinstance(value, tuple | list) and len(value) == 2 and isinstance(value[0], str):
        return _from_dict({"role": value[0], "content": value[1]})
    if hasattr(value, "model_dump") and hasattr(value, "content"):
        return without_cut_off_call(_from_dict(value.model_dump()))
    raise ValueError(f"Not a message: {value!r:.200}. Use a string, a (role, content) pair, a role dict or a message.")


def convert_to_messages(messages: object) -> list[BaseMessage]:
    """A list of messages from anything that a model takes as input."""
    if type(messages) is list:  # The usual case. The test inside saves a call for each message of a long history
        return [message if isinstance(message, BaseMessage) else to_message(message) for message in messages]
    if hasattr(messages, "to_messages"):
        messages = messages.to_messages()
    is_pair = isinstance(messages, tuple) and len(messages) == 2 and isinstance(messages[0], str)
    is_one = isinstance(messages, str | Mapping) or hasattr(messages, "content")  # A message iterates over its fields
    if is_pair or is_one or not isinstance(messages, Iterable):
        return [to_message(messages)]
    return list(map(to_message, messages))


def _from_dict(fields: dict[str, Any]) -> BaseMessage:
    role = _pop_role(fields)
    content = fields.pop("content", None)
    fields.pop("type", None)
    known = {key: value for key, value in fields.items() if key in _FIELDS}
    unknown = {key: value for key, value in fields.items() if key not in _FIELDS}
    if unknown:
        known["additional_kwargs"] = {**known.get("additional_kwargs", {}), **unknown}
    if any("function" in call for call in known.get("tool_calls") or ()):  # OpenAI's shape
        known["tool_calls"], known["invalid_tool_calls"] = parse_calls(
            (call["function"].get("name"), call["function"].get("arguments") or {}, call.get("id"))
            for call in known["tool_calls"]
        )
    known.setdefault("id", None)
    return _CLASSES[role](content="" if content is None else content, **known)


def _pop_role(fields: dict[str, Any]) -> str:
    """Role dicts have a "role", and dumped messages a "type". A dumped `ChatMessage` has both, and keeps its role."""
    role = None
    if fields.get("type") == "chat" or "role" not in fields:
        role = fields.pop("type", None)
    role = role or fields.pop("role", None)
    if role is None or not ("content" in fields or "tool_calls" in fields or role == "remove"):
        raise ValueError(f"A message dict needs 'role' and 'content', but this one has only {list(fields)}.")
    if not isinstance(role, str) or role not in _CLASSES:
        raise ValueError(f"Unknown message role {role!r:.80}.{did_you_mean(role, _CLASSES)}")
    if role == "tool" and "tool_call_id" not in fields:
        raise ValueError("A tool message needs a 'tool_call_id'.")
    return role


def unchunked(message: BaseMessage) -> BaseMessage:
    """The message as a history keeps it: a sum of chunks becomes a plain reply."""
    if isinstance(message, AIMessageChunk):
        return to_whole_message(message)
    return message


def role_of(message: BaseMessage) -> str:
    if isinstance(message, ChatMessage):
        return message.role
    return _ROLES.get(message.type, message.type)


def to_role_dict(message: BaseMessage) -> RoleDict:
    """A message in the Chat Completions shape."""
    result: RoleDict = {"role": role_of(message), "content": message.content}
    if message.name:
        result["name"] = message.name
    if isinstance(message, ToolMessage):
        result["tool_call_id"] = message.tool_call_id
    if isinstance(message, AIMessage) and all_calls(message):
        result["tool_calls"] = [_to_function_call(call) for call in all_calls(message)]
    return result


def _to_function_call(call: AnyCall) -> dict[str, object]:
    arguments = "{}"  # For an invalid call, since every server accepts that
    if isinstance(call["args"], dict):
        arguments = to_json(call["args"])
    function = {"name": call["name"] or "unknown", "arguments": arguments}
    return {"type": "function", "id": call["id"], "function": function}


@overload
def convert_to_openai_messages(  # type: ignore[overload-overlap]
    messages: BaseMessage | str | Mapping[str, object], *, include_id: bool = False
) -> RoleDict: ...
@overload
def convert_to_openai_messages(messages: ModelInput, *, include_id: bool = False) -> list[RoleDict]: ...
def convert_to_openai_messages(messages: ModelInput, *, include_id: bool = False) -> RoleDict | list[RoleDict]:
    """Role dicts for a list of messages, or one role dict for one message."""
    role_dicts = []
    for message in convert_to_messages(messages):
        role_dict = to_role_dict(message)
        parts = message.content
        if isinstance(parts, list) and all(isinstance(part, str) or part.get("type") == "text" for part in parts):
            role_dict["content"] = "\n".join(text_of([part]) for part in parts)
        if include_id and message.id:
            role_dict["id"] = message.id
        role_dicts.append(role_dict)
    if isinstance(messages, str | Mapping | BaseMessage):
        return role_dicts[0]
    return role_dicts
