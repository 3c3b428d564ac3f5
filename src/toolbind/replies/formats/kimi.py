"""Kimi's section of calls, each headed `functions.name:0`."""

from __future__ import annotations

import re

from toolbind.replies.formats import Calls, body, endings
from toolbind.replies.repair import Cursor
from toolbind.replies.tool_names import OfferedTools

_CALL_BEGIN = "<|tool_call_begin|>"
_HEAD = re.compile(r"(?:functions\.)?(?P<name>[\w.-]+)(?::(?P<number>\d{1,9}))?\s*<\|tool_call_argument_begin\|>")


def read(cursor: Cursor, marker: str, tools: OfferedTools) -> Calls:
    if marker != _CALL_BEGIN:  # The marker opened the section
        cursor.expect(_CALL_BEGIN)
    calls = [_read_call(cursor)]
    while cursor.take(_CALL_BEGIN):
        calls.append(_read_call(cursor))
    cursor.take("<|tool_calls_section_end|>")
    return calls


def _read_call(cursor: Cursor) -> tuple[str, object]:
    head = cursor.expect_match(_HEAD, "a tool's name")
    arguments = body.read_arguments(cursor)
    endings.expect_closer(cursor, "<|tool_call_end|>")
    # The chat template shows a past call only by its id
    cursor.call_ids.append(f"functions.{head['name']}:{head['number'] or 0}")
    return head["name"], arguments
