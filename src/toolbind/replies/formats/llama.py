"""Llama's `<|python_tag|>` and `<|python_start|>`, with JSON or Python calls after them."""

from __future__ import annotations

from toolbind.replies.formats import Calls, bare, xml
from toolbind.replies.offered import Offered
from toolbind.replies.repair import Cursor


def read(cursor: Cursor, marker: str, tools: Offered) -> Calls:
    opener = cursor.take("<function=")
    yield from xml.read(cursor, opener, tools) if opener else bare.read(cursor, tools, is_marked=True)
    if not cursor.text.endswith("\n\n", 0, cursor.position) or cursor.sees("<|"):
        bare.close(cursor, "<|python_end|>", "<|eom_id|>", "<|eot_id|>", "<|eom|>", "<|eot|>", reopener=marker)
    else:  # A blank line ends the call too
        bare.leave(cursor)
