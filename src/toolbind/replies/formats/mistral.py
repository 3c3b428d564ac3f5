"""Mistral's `[TOOL_CALLS]`: a JSON list in older models, and `name[ARGS]{…}` for each call in newer ones."""

from __future__ import annotations

from toolbind.replies.formats import Calls, body, endings
from toolbind.replies.repair import Cursor
from toolbind.replies.tool_names import OfferedTools

MARKER = "[TOOL_CALLS]"


def read(cursor: Cursor, marker: str, tools: OfferedTools) -> Calls:
    cursor.take(MARKER)  # It may be doubled
    calls = body.read_calls(cursor, tools, is_marked=True)
    endings.expect_no_more_json(cursor, "[/TOOL_CALLS]", reopener=MARKER)
    return calls
