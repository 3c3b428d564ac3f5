"""DeepSeek's special tokens: fenced JSON in V3 and R1, plain JSON in V3.1, and the DSML tags of later models."""

from __future__ import annotations

import re

from toolbind.replies.formats import Calls, bare, hermes
from toolbind.replies.offered import Offered
from toolbind.replies.repair import Cursor

_BEGIN, _END, _SECTION_END = "<｜tool▁call▁begin｜>", "<｜tool▁call▁end｜>", "<｜tool▁calls▁end｜>"
_HEAD = re.compile(r"function<｜tool▁sep｜>([\w.-]+)|([\w.-]+)\s*<｜tool▁sep｜>")


def read(cursor: Cursor, marker: str, tools: Offered) -> Calls:
    if "DSML" in marker:
        yield from hermes.read(cursor, marker, tools)
        return
    cursor.take(_BEGIN)
    while True:
        head = cursor.match(_HEAD) or cursor.fail("a tool's name")
        yield head[1] or head[2], {} if cursor.sees(_END) else bare.arguments(cursor)
        bare.close(cursor, _END, reopener=_SECTION_END)
        if not cursor.take(_BEGIN):
            break
    cursor.take(_SECTION_END)
