"""Gemma's `tool_code` fence, and the `call:name{…}` of FunctionGemma and Gemma 4."""

from __future__ import annotations

import re

from toolbind.replies.formats import Calls, body, endings
from toolbind.replies.repair import Cursor
from toolbind.replies.tool_names import OfferedTools

_HEAD = re.compile(r"call:(?P<name>[\w.:-]+)")


def read(cursor: Cursor, marker: str, tools: OfferedTools) -> Calls:
    if marker.startswith("```"):
        calls = body.read_calls(cursor, tools, is_marked=True)
        endings.expect_closer(cursor, "```")
        return calls
    head = cursor.expect_match(_HEAD, "'call:' and a tool's name")
    arguments = body.read_arguments(cursor)
    endings.expect_closer(cursor, "<end_function_call>", "<tool_call|>", reopener=marker)
    return [(head["name"], arguments)]
