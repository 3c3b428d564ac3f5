"""Calls with a tag for each value: Qwen's `<function=…>`, `<invoke name=…>`, and GLM's `<arg_key>`.

Values are not escaped, so they are read as text, and the tool's schema gives them their types afterwards.
"""

from __future__ import annotations

import re
from typing import Any

from toolbind.replies.formats import DSML, Calls, bare
from toolbind.replies.offered import Offered
from toolbind.replies.repair import Cursor, Unreadable, put, read_json

_MARKS = ("", *DSML)
OPENERS = ("<function=", *(f"<{mark}invoke name=" for mark in _MARKS))

_MARK = f"(?:{'|'.join(map(re.escape, DSML))})?"
_NAME = re.compile(r"""["']?([^\s"'<>{(\[,=]+)["']?\s*(?:>|(?:[(,=]|\[\])?\s*(?=\{))""")
_AFTER_JSON = re.compile(r"[\s>);]*")
_PARAMETER = re.compile(rf"""<{_MARK}parameter(?:=| name=)["']?([^"'<>]+)["']?(?: string="(true|false)")?>""")
_CLOSERS = ("</function>", *(f"</{mark}invoke>" for mark in _MARKS))
_VALUE_END = re.compile(
    rf"</{_MARK}parameter>(?=\s*<(?:{_MARK}parameter|/{_MARK}(?:function|invoke|tool_call)>))|(?=\n</function>)"
)
_NEXT_TAG = re.compile(rf"(</{_MARK}parameter>|</arg_value>)|<{_MARK}parameter[= ]|<arg_key>")
_KEY = re.compile(r"<arg_key>\s*([^<\s]+)\s*</arg_key>\s*<arg_value>")
_KEYED_VALUE_END = re.compile(r"</arg_value>(?=\s*(?:<arg_key>|</tool_call>))")
_UNCLEAR = "it is unclear where a value ends, since a tag is missing or stands inside one"


def read(cursor: Cursor, marker: str, tools: Offered) -> Calls:
    name = (cursor.match(_NAME) or cursor.fail("a tool's name"))[1]
    if cursor.sees("{"):  # Llama 3.1 puts JSON in the same tag
        yield name, bare.arguments(cursor)
        cursor.skip(_AFTER_JSON)
        return bare.close(cursor, *_CLOSERS, "<function>", reopener=marker)
    args: dict[str, Any] = {}
    while parameter := cursor.match(_PARAMETER):
        text = _value(cursor, _VALUE_END)
        if any(text.rstrip().endswith(f"</{tag}>") and f"<{tag}" not in text for tag in ("parameter", parameter[1])):
            raise Unreadable(_UNCLEAR)
        if parameter[2] is None:  # The template sets a value on lines of its own
            text = (
                text[2:].removesuffix("\r\n") if text.startswith("\r\n") else text.removeprefix("\n").removesuffix("\n")
            )
        put(args, parameter[1].strip(), read_json(text) if parameter[2] == "false" else text)
    if not cursor.sees("</tool_call>"):
        cursor.expect(*_CLOSERS)
    _refuse_leftovers(cursor)
    yield name, args


def may_go_on(markup: str) -> bool:
    """Whether the tag that ends the markup could be a part of its last value, were the reply cut off there."""
    return markup.endswith(_CLOSERS) and _PARAMETER.search(markup) is not None


def keys_and_values(cursor: Cursor) -> dict[str, Any]:
    args: dict[str, Any] = {}
    while key := cursor.match(_KEY):
        put(args, key[1], _value(cursor, _KEYED_VALUE_END))
    if not cursor.sees("</tool_call>"):
        cursor.fail("an argument")
    _refuse_leftovers(cursor)
    return args


def _value(cursor: Cursor, end: re.Pattern[str]) -> str:
    text = cursor.until(end)[0]
    if _PARAMETER.search(text) or "<arg_key>" in text:
        raise Unreadable(_UNCLEAR)
    return text


def _refuse_leftovers(cursor: Cursor) -> None:
    """A value that is closed after its call's end shows that the end was a part of the value."""
    if (tag := _NEXT_TAG.search(cursor.text, cursor.position)) and tag[1]:
        raise Unreadable(_UNCLEAR)
