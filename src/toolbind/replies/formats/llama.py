"""Llama's `<|python_tag|>` and `<|python_start|>`, with JSON or Python calls after them."""

from __future__ import annotations

from toolbind.replies.formats import Calls, body, endings, mistral, xml
from toolbind.replies.repair import Cursor
from toolbind.replies.tool_names import OfferedTools

_CLOSERS = ("<|python_end|>", "<|eom_id|>", "<|eot_id|>", "<|eom|>", "<|eot|>")


def read(cursor: Cursor, marker: str, tools: OfferedTools) -> Calls:
    if cursor.take("<function="):
        calls = xml.read(cursor, "<function=", tools)
    else:
        calls = body.read_calls(cursor, tools, is_marked=True)
    is_after_blank_line = cursor.text.endswith("\n\n", 0, cursor.position)
    if is_after_blank_line and not cursor.sees("<|"):
        # A blank line ends the call too. The braces of a call in Mistral's format say nothing about this one.
        endings.expect_no_more_json(cursor, reopener=mistral.MARKER)
    else:
        endings.expect_closer(cursor, *_CLOSERS, reopener=marker)
    return calls
