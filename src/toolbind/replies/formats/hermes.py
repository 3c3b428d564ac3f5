"""`<tool_call>…</tool_call>`, from Hermes and Qwen, and the tags that other families use in the same way."""

from __future__ import annotations

import re

from toolbind.replies.formats import HERMES_TOKENS, Calls, bare, xml
from toolbind.replies.offered import Offered
from toolbind.replies.repair import Cursor

_LEADING_NAME = re.compile(r"[\w.-]+(?=\s*(?:<arg_key>|</tool_call>))")
_SPARE_CLOSERS = re.compile(r"(?:\s*</function>)*")


def read(cursor: Cursor, marker: str, tools: Offered) -> Calls:
    closer = HERMES_TOKENS.get(marker) or "</" + marker[1:]
    while cursor.take(marker):
        pass
    if cursor.sees("<tool_call>"):
        while cursor.take("<tool_call>"):
            yield from read(cursor, "<tool_call>", tools)
    elif cursor.sees(*xml.OPENERS):
        while opener := cursor.take(*xml.OPENERS):
            yield from xml.read(cursor, opener, tools)
        cursor.skip(_SPARE_CLOSERS)
    elif name := cursor.match(_LEADING_NAME):
        yield name[0], xml.keys_and_values(cursor)
    else:
        yield from bare.read(cursor, tools, is_marked=True)
    bare.close(cursor, closer, "</tool_call>", "</tool_calls>", closer[:-1], reopener=marker)
