"""DeepSeek's special tokens: fenced JSON in V3 and R1, plain JSON in V3.1, and the DSML tags of later models."""

from __future__ import annotations

import re

from toolbind.replies.formats import Calls, body, endings, hermes
from toolbind.replies.repair import Cursor
from toolbind.replies.tool_names import OfferedTools

_CALL_BEGIN = "<｜tool▁call▁begin｜>"
_CALL_END = "<｜tool▁call▁end｜>"
_SECTION_END = "<｜tool▁calls▁end｜>"
_HEAD = re.compile(r"function<｜tool▁sep｜>(?P<v3>[\w.-]+)|(?P<v3_1>[\w.-]+)\s*<｜tool▁sep｜>")


def read(cursor: Cursor, marker: str, tools: OfferedTools) -> Calls:
    if "DSML" in marker:
        return hermes.read(cursor, marker, tools)
    cursor.take(_CALL_BEGIN)
    calls = [_read_call(cursor)]
    while cursor.take(_CALL_BEGIN):
        calls.append(_read_call(cursor))
    cursor.take(_SECTION_END)
    return calls


def _read_call(cursor: Cursor) -> tuple[str, object]:
    head = cursor.expect_match(_HEAD, "a tool's name")
    name = head["v3"] or head["v3_1"]
    arguments: object = {}
    if not cursor.sees(_CALL_END):
        arguments = body.read_arguments(cursor)
    endings.expect_closer(cursor, _CALL_END, reopener=_SECTION_END)
    return name, arguments
