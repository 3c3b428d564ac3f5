"""Phi's `functools[{…}]`: a JSON list of calls, with no closing tag."""

from __future__ import annotations

from toolbind.replies.formats import Calls, body, endings
from toolbind.replies.repair import Cursor
from toolbind.replies.tool_names import OfferedTools


def read(cursor: Cursor, marker: str, tools: OfferedTools) -> Calls:
    cursor.position -= 1  # The marker's bracket opens the list
    calls = body.read_calls(cursor, tools, is_marked=True)
    endings.expect_no_more_json(cursor, reopener=marker)
    return calls
