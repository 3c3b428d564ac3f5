"""The Harmony format of gpt-oss: `<|channel|>commentary to=functions.name<|message|>{…}<|call|>`.

The recipient is what makes a message a call. The model also sends calls on the channel "analysis".
"""

from __future__ import annotations

import re

from toolbind.replies.formats import Calls, body, endings
from toolbind.replies.repair import Cursor
from toolbind.replies.tool_names import OfferedTools

_HEAD = re.compile(
    r"(?:functions\.)?(?P<name>[\w.-]{1,200})"
    r"(?:\s|<\|channel\|>(?:commentary|analysis)|<\|constrain\|>|json|code){0,20}<\|message\|>"
)


def read(cursor: Cursor, marker: str, tools: OfferedTools) -> Calls:
    head = cursor.expect_match(_HEAD, "a tool's name")
    arguments = body.read_arguments(cursor)
    endings.expect_closer(cursor, "<|call|>", "<|end|>")
    return [(head["name"], arguments)]
