"""`[get_weather(city="Oslo"), get_time()]`, as Llama 3.2, Llama 4 and Gemma write it. Only literals are read."""

from __future__ import annotations

import re

from toolbind.replies.formats import Calls
from toolbind.replies.repair import PYTHON_GAP, Cursor, Unreadable, add_member
from toolbind.replies.tool_names import OfferedTools
from toolbind.util.values import JsonObject

_CALLEE = re.compile(r"(?P<name>[\w.-]+)\(")
_KEYWORD = re.compile(r"(?P<name>[^\W\d][\w-]*)\s*=(?!=)")
_ANOTHER_CALL = re.compile(r"\[?[\w.-]+\(")
_UNNAMED_ARGUMENT = "an argument has no name; write each as name=value"


def read_calls(cursor: Cursor, tools: OfferedTools, allows_comments: bool) -> Calls:
    """Calls and lists of calls, for as long as one follows another."""
    calls: Calls = []
    _skip_gap(cursor, allows_comments)
    while True:
        if cursor.take("["):
            for _ in cursor.items("]", python=True):
                calls.append(_read_call(cursor, tools))
        else:
            calls.append(_read_call(cursor, tools))
        cursor.take(";", ",")
        _skip_gap(cursor, allows_comments)
        if not _ANOTHER_CALL.match(cursor.text, cursor.position):
            return calls


def _skip_gap(cursor: Cursor, allows_comments: bool) -> None:
    if allows_comments:
        cursor.skip(PYTHON_GAP)
    else:
        cursor.skip()


def _read_call(cursor: Cursor, tools: OfferedTools) -> tuple[str, object]:
    # Gemma writes `print(get_time())`
    is_printed = "print" not in tools.schemas and bool(cursor.take("print("))
    name = cursor.expect_match(_CALLEE, "a call")["name"]
    args: JsonObject = {}
    for _ in cursor.items(")", python=True):
        keyword = cursor.match(_KEYWORD)
        value = cursor.value(python=True, depth=1)
        if keyword:
            add_member(args, keyword["name"], value)
        elif args:
            raise Unreadable(_UNNAMED_ARGUMENT)
        else:
            args = _name_first_argument(value, tools.schemas.get(tools.resolve(name) or "", {}))
    if is_printed:
        cursor.expect(")")
    return name, args


def _name_first_argument(value: object, schema: JsonObject) -> JsonObject:
    """A schema has no order that a model must know, so a value without a name needs a single place to go."""
    properties = schema.get("properties", {})
    if isinstance(value, dict) and _is_all_arguments(value, properties):
        return value
    names = list(properties)
    if names and (len(names) == 1 or schema.get("required") == names[:1]):
        return {str(names[0]): value}
    raise Unreadable(_UNNAMED_ARGUMENT)


def _is_all_arguments(value: JsonObject, properties: JsonObject) -> bool:
    """As in `get_weather({"city": "Oslo"})`, where the first parameter could not take an object."""
    first_parameter = next(iter(properties.values()), {"type": "null"})
    if not isinstance(first_parameter, dict) or first_parameter.get("type", "object") == "object":
        return False
    return value.keys() <= properties.keys()
