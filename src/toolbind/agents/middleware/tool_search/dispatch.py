"""`loading="dispatch"`: the model calls every hidden tool through one fixed tool, `call_tool`.

Only the model sees that form. Its reply is unwrapped before it enters the state, so approvals, hooks, limits and the
journal all meet the real tool's name. Each request wraps the earlier calls again.
"""

from __future__ import annotations

from collections.abc import Collection, Container

from toolbind.errors import did_you_mean
from toolbind.messages.cache import Key
from toolbind.messages.calls import InvalidToolCall, ToolCall
from toolbind.messages.sealing import cache_of
from toolbind.messages.types import AIMessage, BaseMessage
from toolbind.replies.checking import invalid_call, strict_object
from toolbind.tools.schema import Schema

DISPATCHER_NAME = "call_tool"
DISPATCHER: Schema = {
    "name": DISPATCHER_NAME,
    "description": "Call a tool that a search has found.",
    "parameters": {
        "type": "object",
        "properties": {
            "name": {"type": "string", "description": "The tool's exact name."},
            "arguments": {"type": "object", "additionalProperties": True, "description": "As its parameters say."},
        },
        "required": ["name", "arguments"],
    },
}

_WRAPPED: Key[tuple[list[bool], AIMessage]] = Key("dispatched")


def wrap_calls(message: BaseMessage, hidden: Container[str]) -> BaseMessage:
    """The message as the model wrote it."""
    if not isinstance(message, AIMessage):
        return message
    are_hidden = [call["name"] in hidden for call in message.tool_calls]
    if not any(are_hidden):
        return message
    cache = cache_of(message)  # The same copy serves each turn, so that it is encoded once
    known = cache.get(_WRAPPED)
    if known is None or known[0] != are_hidden:
        calls = [_wrapped(call) if call["name"] in hidden else call for call in message.tool_calls]
        known = cache.set(_WRAPPED, (are_hidden, message.model_copy(update={"tool_calls": calls})))
    return known[1]


def _wrapped(call: ToolCall) -> ToolCall:
    return {**call, "name": DISPATCHER_NAME, "args": {"name": call["name"], "arguments": call["args"]}}


def unwrap_calls(reply: AIMessage, names: Collection[str]) -> AIMessage:
    """The reply with calls to the real tools. One that is not clearly a call to one of `names` becomes invalid."""
    calls = []
    invalid: list[InvalidToolCall] = []
    for call in reply.tool_calls:
        try:
            calls.append(_unwrapped(call, names))
        except ValueError as error:
            invalid.append(invalid_call(DISPATCHER_NAME, call["args"], str(error), call["id"]))
    return reply.model_copy(update={"tool_calls": calls, "invalid_tool_calls": [*invalid, *reply.invalid_tool_calls]})


def _unwrapped(call: ToolCall, names: Collection[str]) -> ToolCall:
    if call["name"] != DISPATCHER_NAME:
        return call
    name = call["args"].get("name")
    if not isinstance(name, str) or name not in names:
        raise ValueError(f"there is no tool named {name!r:.80}.{did_you_mean(str(name)[:80], names)}")
    args = strict_object(call["args"].get("arguments", {}))
    if args is None or call["args"].keys() - {"name", "arguments"}:
        raise ValueError("all of the tool's arguments must be in one JSON object, under 'arguments'")
    return {**call, "name": name, "args": args}
