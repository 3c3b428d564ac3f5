"""The calls that a model asks for: whole ones, which may run, and invalid ones, which never do."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NotRequired, TypeAlias, TypedDict, TypeGuard, cast

from toolbind.util.values import strict_json, to_json


class ToolCall(TypedDict):
    """A whole call that a model asks for."""

    name: str
    args: dict[str, Any]
    id: str | None
    type: NotRequired[Literal["tool_call"]]


class InvalidToolCall(TypedDict):
    """A call that must not run. `args` is the text as it came, and `index` its place among all the reply's calls."""

    name: str | None
    args: str | None
    id: str | None
    error: str | None
    index: NotRequired[int]
    type: NotRequired[Literal["invalid_tool_call"]]


AnyCall: TypeAlias = ToolCall | InvalidToolCall
# A name, arguments as a dict or as JSON text, and an id
RawCall: TypeAlias = tuple[str | None, object, str | None]


def is_whole(call: AnyCall) -> TypeGuard[ToolCall]:
    return "error" not in call


def to_tool_call(call: Mapping[str, Any]) -> ToolCall:
    if "name" not in call or not isinstance(call.get("args"), dict):
        raise TypeError(f"A tool call needs a 'name' and a dict of 'args', but got {call!r:.200}.")
    return {"name": call["name"], "args": call["args"], "id": call.get("id"), "type": "tool_call"}


def to_invalid_call(call: Mapping[str, object]) -> InvalidToolCall:
    blank = {"name": None, "args": None, "id": None, "error": None}
    return cast(InvalidToolCall, {**blank, **call, "type": "invalid_tool_call"})


def parse_calls(raw_calls: Iterable[RawCall]) -> tuple[list[ToolCall], list[InvalidToolCall]]:
    """Sort raw calls into the whole ones and the rest. Nothing is repaired here."""
    whole: list[ToolCall] = []
    invalid: list[InvalidToolCall] = []
    for index, (name, arguments, call_id) in enumerate(raw_calls):
        try:
            whole.append(_parse_call(name, arguments, call_id))
        except ValueError as error:
            if not isinstance(arguments, str | None):
                arguments = to_json(arguments)
            fields = {"name": name, "args": arguments, "id": call_id, "error": str(error), "index": index}
            invalid.append(to_invalid_call(fields))
    return whole, invalid


def _parse_call(name: str | None, arguments: object, call_id: str | None) -> ToolCall:
    if isinstance(arguments, str):
        arguments = strict_json(arguments)
    if not isinstance(arguments, dict):
        raise ValueError("the arguments are not a JSON object")
    if not name:
        raise ValueError("the call has no tool name")
    return {"name": name, "args": arguments, "id": call_id, "type": "tool_call"}
