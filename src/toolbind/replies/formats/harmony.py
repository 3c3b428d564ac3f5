"""The Harmony format of gpt-oss: a message addressed `to=functions.name`."""

from __future__ import annotations

import re

from toolbind.replies.formats import Calls, bare
from toolbind.replies.offered import Offered
from toolbind.replies.repair import Cursor

_HEAD = re.compile(
    r"(?:functions\.)?([\w.-]{1,200})(?:\s|<\|channel\|>commentary|<\|constrain\|>|json){0,20}<\|message\|>"
)


def read(cursor: Cursor, marker: str, tools: Offered) -> Calls:
    yield (cursor.match(_HEAD) or cursor.fail("a tool's name"))[1], bare.arguments(cursor)
    bare.close(cursor, "<|call|>", "<|end|>")
