"""MiniMax M3: XML with a token before each tag. A tag is named for its key, and a list's entries are `<item>`s."""

from __future__ import annotations

import re

from toolbind.replies.formats import MINIMAX_TOKEN, Calls, endings
from toolbind.replies.formats.value_types import ValueType
from toolbind.replies.repair import Cursor, Unreadable, add_member
from toolbind.replies.tool_names import OfferedTools
from toolbind.tools.coerce import MAX_DEPTH
from toolbind.util.values import JsonObject

_INVOKE = f"{MINIMAX_TOKEN}<invoke name="
_NAME = re.compile(r"""["']?(?P<name>[^\s"'<>]+)["']?\s*>""")
_OPENING_TAG = re.compile(rf"{re.escape(MINIMAX_TOKEN)}<(?P<key>[^/<>][^<>]*)>")
_HAS_CHILDREN = re.compile(rf"\s*{_OPENING_TAG.pattern}")
_NEXT_TAG = re.compile(f"(?={re.escape(MINIMAX_TOKEN)})")


def read(cursor: Cursor, marker: str, tools: OfferedTools) -> Calls:
    if marker.endswith("<tool_call>"):
        cursor.expect(_INVOKE)
    calls = [_read_call(cursor, tools)]
    while cursor.take(_INVOKE):
        calls.append(_read_call(cursor, tools))
    endings.expect_closer(cursor, f"{MINIMAX_TOKEN}</tool_call>", "</tool_call>")
    return calls


def _read_call(cursor: Cursor, tools: OfferedTools) -> tuple[str, object]:
    name = cursor.expect_match(_NAME, "a tool's name")["name"]
    arguments = _read_members(cursor, ValueType.of_arguments(name, tools), depth=1)
    cursor.expect(f"{MINIMAX_TOKEN}</invoke>")
    return name, arguments


def _read_members(cursor: Cursor, wanted: ValueType, depth: int) -> JsonObject:
    members: JsonObject = {}
    for tag in cursor.matches(_OPENING_TAG):
        key = tag["key"]
        add_member(members, key, _read_element(cursor, key, wanted.member(key), depth))
    return wanted.without_blanks(members)


def _read_element(cursor: Cursor, key: str, wanted: ValueType, depth: int) -> object:
    """The value after an opening tag. The closing tag is passed too."""
    if depth > MAX_DEPTH:
        raise Unreadable(f"it is nested more than {MAX_DEPTH} levels deep")
    types = wanted.json_types()
    first_child = _HAS_CHILDREN.match(cursor.text, cursor.position)
    value: object
    if first_child is None:
        value = _leaf(cursor.until(_NEXT_TAG), types)
    elif first_child["key"] == "item" and ("array" in types or "object" not in types):
        value = _read_items(cursor, wanted.item(), depth + 1)
    else:
        value = _read_members(cursor, wanted, depth + 1)
    cursor.expect(f"{MINIMAX_TOKEN}</{key}>")
    return value


def _read_items(cursor: Cursor, wanted: ValueType, depth: int) -> list[object]:
    items = []
    while cursor.take(f"{MINIMAX_TOKEN}<item>"):
        items.append(_read_element(cursor, "item", wanted, depth))
    return items


def _leaf(text: str, types: set[str]) -> object:
    """An empty list or object has no tags inside. Other text gets its type when the call is checked."""
    if text.strip() or "string" in types:
        return text
    if "array" in types:
        return []
    if "object" in types:
        return {}
    return text
