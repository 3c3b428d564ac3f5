"""Gemma's `tool_code` fence, and the `call:name{…}` of FunctionGemma and Gemma 4."""

from __future__ import annotations

import re

from toolbind.replies.formats import Calls, bare
from toolbind.replies.offered import Offered
from toolbind.replies.repair import Cursor

_HEAD = re.compile(r"call:([\w.:-]+)")


def read(cursor: Cursor, marker: str, tools: Offered) -> Calls:
    if marker.startswith("```"):
        yield from bare.read(cursor, tools, is_marked=True)
        bare.close(cursor, "```")
    else:
        yield (cursor.match(_HEAD) or cursor.fail("'call:' and a tool's name"))[1], bare.arguments(cursor)
        bare.close(cursor, "<end_function_call>", "<tool_call|>", reopener=marker)
