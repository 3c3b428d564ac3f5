"""Mistral's `[TOOL_CALLS]`: a JSON list in older models, and `name[ARGS]{…}` for each call in newer ones."""

from __future__ import annotations

from toolbind.replies.formats import Calls, bare
from toolbind.replies.offered import Offered
from toolbind.replies.repair import Cursor


def read(cursor: Cursor, marker: str, tools: Offered) -> Calls:
    cursor.take(marker)
    yield from bare.read(cursor, tools, is_marked=True)
    bare.leave(cursor, "[/TOOL_CALLS]")
