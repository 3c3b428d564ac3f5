"""The Harmony format of gpt-oss: `<|channel|>commentary to=functions.name<|message|>{…}<|call|>`."""

from __future__ import annotations

import re

from toolbind.replies.formats import Calls, body, endings
from toolbind.replies.repair import Cursor
from toolbind.replies.tool_names import OfferedTools

_HEAD = re.compile(
    r"(?:functions\.)?(?P<name>[\w.-]{1,200})(?:\s|<\|channel\|>commentary|<\|constrain\|>|json){0,20}<\|message\|>"
)


def read(cursor: Cursor, marker: str, tools: OfferedTools) -> Calls:
    head = cursor.expect_match(_HEAD, "a tool's name")
    arguments = body.read_arguments(cursor)
    endings.expect_closer(cursor, "<|call|>", "<|end|>")
    return [(head["name"], arguments)]
