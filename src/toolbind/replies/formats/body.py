"""What most markup holds, and what a call with no marker is: `{"name": …, "arguments": …}`, `name{…}`, or Python."""

from __future__ import annotations

import re

from toolbind.replies.formats import Calls, endings, pythonic
from toolbind.replies.repair import Cursor, Unreadable
from toolbind.replies.tool_names import OfferedTools
from toolbind.replies.vocabulary import ARGUMENT_KEYS, LABEL_KEYS, NAME_KEYS, WRAPPER_KEYS
from toolbind.util.values import JsonObject

_FENCE = re.compile(r"(?i)```(?:json|python)?")
_OPENS_JSON = re.compile(r"\[?\s*\{")
_NAME_BEFORE_JSON = re.compile(r"([\w.-]+)\s*(?:\[CALL_ID\][\w-]*)?(?:\[ARGS\]|(?=\{))")
_SPARE_BRACKETS = re.compile(r"[\s}\]]*[}\]]")
_SHAPE_OF_A_CALL = "a call is an object with a 'name' and its 'arguments', and nothing else"


class NotACall(Unreadable):
    """Whole JSON of another shape."""


def read_calls(cursor: Cursor, tools: OfferedTools, *, is_marked: bool) -> Calls:
    """One or more calls, perhaps in a code fence. After a marker, a name alone is a call, and comments may stand."""
    fence = cursor.match(_FENCE)
    cursor.skip()
    if _OPENS_JSON.match(cursor.text, cursor.position):
        calls = _read_json_calls(cursor, tools, is_marked)
    elif _NAME_BEFORE_JSON.match(cursor.text, cursor.position):
        calls = [(head[1], read_arguments(cursor)) for head in cursor.matches(_NAME_BEFORE_JSON)]
    else:
        calls = pythonic.read_calls(cursor, tools, allows_comments=is_marked)
    if fence and not cursor.at_end():
        cursor.expect("```")
    if not is_marked:
        endings.skip_stop_tokens(cursor)
    return calls


def read_arguments(cursor: Cursor) -> object:
    """The JSON after a tool's name, perhaps in a code fence."""
    fence = cursor.match(_FENCE)
    arguments = cursor.json()
    cursor.skip(_SPARE_BRACKETS)
    if fence:
        cursor.expect("```")
    return arguments


def _read_json_calls(cursor: Cursor, tools: OfferedTools, is_marked: bool) -> Calls:
    calls = calls_in(cursor.json(), tools, is_marked)
    while cursor.take(";", ",") or cursor.sees("{"):
        if not cursor.at_end():
            calls += calls_in(cursor.json(), tools, is_marked)
    cursor.skip(_SPARE_BRACKETS)
    return calls


def calls_in(value: object, tools: OfferedTools, is_marked: bool) -> Calls:
    """The calls in a JSON value: a call, a list of them, or a wrapper around either. Raises `NotACall`."""
    if isinstance(value, list) and value:
        return [call for item in value for call in calls_in(item, tools, is_marked)]
    if not isinstance(value, dict):
        raise NotACall(_SHAPE_OF_A_CALL)

    fields = {key: item for key, item in value.items() if key not in LABEL_KEYS}
    key = _sole_key(fields)
    if key in WRAPPER_KEYS and isinstance(fields[key], dict | list):
        return calls_in(fields[key], tools, is_marked)

    name = _pop_name(fields)
    if not isinstance(name, str):
        raise NotACall(_SHAPE_OF_A_CALL)
    if is_marked and len(value) == 1:
        return [(name, {})]
    key = _sole_key(fields)
    if key not in ARGUMENT_KEYS or _is_tool_schema(fields[key], name, tools):
        raise NotACall(_SHAPE_OF_A_CALL)
    if not is_marked and key == "input" and isinstance(fields[key], str) and "{" not in fields[key]:
        raise NotACall(_SHAPE_OF_A_CALL)  # Data, such as a classifier's {"action": "pay", "input": "the invoice"}
    return [(name, fields[key])]


def _sole_key(fields: JsonObject) -> str | None:
    if len(fields) == 1:
        return next(iter(fields))
    return None


def _pop_name(fields: JsonObject) -> object:
    for key in NAME_KEYS:
        if key in fields:
            return fields.pop(key)
    return None


def _is_tool_schema(arguments: object, name: str, tools: OfferedTools) -> bool:
    """Whether the model only repeats the tool's definition, which has a "name" and "parameters" too."""
    if not isinstance(arguments, dict) or arguments.get("type") != "object":
        return False
    parameters = tools.schemas.get(name, {}).get("properties", ())
    return "type" not in parameters
