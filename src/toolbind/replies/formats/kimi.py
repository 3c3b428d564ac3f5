"""Kimi's section of calls, each headed `functions.name:0`."""

from __future__ import annotations

import re

from toolbind.replies.formats import Calls, bare
from toolbind.replies.offered import Offered
from toolbind.replies.repair import Cursor

_BEGIN = "<|tool_call_begin|>"
_HEAD = re.compile(r"(?:functions\.)?([\w.-]+)(?::\d+)?\s*<\|tool_call_argument_begin\|>")


def read(cursor: Cursor, marker: str, tools: Offered) -> Calls:
    more = marker == _BEGIN or cursor.expect(_BEGIN)
    while more:
        yield (cursor.match(_HEAD) or cursor.fail("a tool's name"))[1], bare.arguments(cursor)
        bare.close(cursor, "<|tool_call_end|>")
        more = cursor.take(_BEGIN)
    cursor.take("<|tool_calls_section_end|>")
