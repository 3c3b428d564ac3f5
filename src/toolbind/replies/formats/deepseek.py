"""DeepSeek's special tokens: fenced JSON in V3 and R1, plain JSON in V3.1, and the DSML tags of later models."""

from __future__ import annotations

import re

from toolbind.replies.formats import DSML_PREFIXES, Calls, body, endings, hermes
from toolbind.replies.repair import Cursor
from toolbind.replies.tool_names import OfferedTools

_CALL_BEGIN = "<｜tool▁call▁begin｜>"
_CALL_END = "<｜tool▁call▁end｜>"
_SECTION_END = "<｜tool▁calls▁end｜>"
# One reply may mix the spellings, and a server may drop the last ">"
_DSML_CLOSERS = [
    f"</{prefix}{section}{end}"
    for end in (">", "")
    for prefix in DSML_PREFIXES
    for section in ("tool_calls", "function_calls", "calls")
]
_HEAD = re.compile(r"function<｜tool▁sep｜>(?P<v3>[\w.-]+)|(?P<v3_1>[\w.-]+)\s*<｜tool▁sep｜>")


def read(cursor: Cursor, marker: str, tools: OfferedTools) -> Calls:
    if "DSML" in marker:
        cursor.take(marker)  # It may be doubled
        calls = hermes.read_content(cursor, tools)
        endings.expect_closer(cursor, *_DSML_CLOSERS, "</tool_call>", "</tool_calls>", reopener=marker)
        return calls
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
