"""`[get_weather(city="Oslo"), get_time()]`, as Llama 3.2, Llama 4 and Gemma write it. Only literals are read."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

from toolbind.replies.offered import Offered
from toolbind.replies.repair import PYTHON_GAP, Cursor, Unreadable, put

_CALLEE = re.compile(r"([\w.-]+)\(")
_KEYWORD = re.compile(r"([^\W\d][\w-]*)\s*=(?!=)")


def read(cursor: Cursor, tools: Offered, has_comments: bool) -> list[tuple[str, Any]]:
    calls = []
    skip = partial(cursor.skip, PYTHON_GAP) if has_comments else cursor.skip
    skip()
    while True:
        if cursor.take("["):
            calls += [_call(cursor, tools) for _ in cursor.items("]", python=True)]
        else:
            calls.append(_call(cursor, tools))
        cursor.take(";", ",")
        skip()
        if not _CALLEE.match(cursor.text, cursor.position + cursor.sees("[")):
            return calls


def _call(cursor: Cursor, tools: Offered) -> tuple[str, Any]:
    is_printed = "print" not in tools.schemas and cursor.take("print(")
    name = (cursor.match(_CALLEE) or cursor.fail("a call"))[1]
    args: dict[str, Any] = {}
    for _ in cursor.items(")", python=True):
        keyword = cursor.match(_KEYWORD)
        value = cursor.value(python=True, depth=1)
        if not keyword and not args and isinstance(value, dict) and _is_all_arguments(value, name, tools):
            args = value
        else:
            put(args, keyword[1] if keyword else _sole_parameter(name, tools, is_first=not args), value)
    if is_printed:
        cursor.expect(")")
    return name, args


def _is_all_arguments(value: dict[str, Any], name: str, tools: Offered) -> bool:
    """As in `get_weather({"city": "Oslo"})`, where the first parameter could not take an object."""
    properties = tools.schemas.get(tools.resolve(name) or "", {}).get("properties", {})
    first = next(iter(properties.values()), {"type": "null"})
    return isinstance(first, dict) and first.get("type", "object") != "object" and value.keys() <= properties.keys()


def _sole_parameter(name: str, tools: Offered, is_first: bool) -> str:
    """A schema has no order that a model must know, so a value without a name needs a single place to go."""
    schema = tools.schemas.get(tools.resolve(name) or "", {})
    names = list(schema.get("properties", ()))
    if is_first and names and (len(names) == 1 or schema.get("required") == names[:1]):
        return str(names[0])
    raise Unreadable("an argument has no name; write each as name=value")
