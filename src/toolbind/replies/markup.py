"""Reads what stands at a place where a call may begin. Whether it is meant as a call is judged elsewhere."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from toolbind.replies import formats
from toolbind.replies.formats import Calls, body, endings
from toolbind.replies.repair import CUT_OFF, Cursor
from toolbind.replies.tool_names import OfferedTools
from toolbind.replies.vocabulary import NAME_KEYS

UNMARKED_FORMAT = "bare"  # Its name in a reply's "repairs"

# A word in the place of a tool's name: before the first bracket, or after a key such as "name"
_POSSIBLE_NAME = re.compile(rf"""(?:^[\s\[]*(?=[\w.-]+[({{[])|\b(?:{"|".join(NAME_KEYS)})\W+)([\w.-]+)""")
_NAME_SEARCH_CHARS = 200


class Markup(NamedTuple):
    """A stretch of the reply in one format. It has `calls` or an `error`."""

    format: str
    start: int
    text: str
    calls: Calls
    error: str = ""
    is_repaired: bool = False
    call_ids: Sequence[str] = ()  # One for each call, or none

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    def refused(self, error: str) -> Markup:
        return Markup(self.format, self.start, self.text, [], error)


def read_marked(cursor: Cursor, start: int, tools: OfferedTools) -> Markup:
    """The markup whose marker lies between `start` and the cursor. If it is faulty, it takes the rest of the text."""
    text = cursor.text
    marker = text[start : cursor.position]
    format_name, read = formats.reader_for(marker)
    try:
        calls = read(cursor, marker, tools)
    except ValueError as error:
        return Markup(format_name, start, text[start:], [], str(error) or "it could not be read")
    endings.skip_stop_tokens(cursor)
    markup_text = text[start : cursor.position].rstrip()  # The cursor may have passed white space after the markup
    return Markup(format_name, start, markup_text, calls, is_repaired=cursor.has_repaired, call_ids=cursor.call_ids)


def read_unmarked(cursor: Cursor, tools: OfferedTools) -> Markup | None:
    """With no marker to vouch for them, calls count only if they are the whole answer and name an offered tool."""
    start = cursor.position
    answer = cursor.text[start:]
    try:
        calls = body.read_calls(cursor, tools, is_marked=False)
        while cursor.sees("```json"):
            calls += body.read_calls(cursor, tools, is_marked=False)
    except body.NotACall:
        return None
    except ValueError as error:
        if _is_faulty_call(answer, str(error), tools):
            return Markup(UNMARKED_FORMAT, start, answer, [], str(error))
        return None
    if cursor.at_end() and any(tools.resolve(name) for name, _ in calls):
        return Markup(UNMARKED_FORMAT, start, answer, calls, is_repaired=cursor.has_repaired)
    return None


def _is_faulty_call(answer: str, error: str, tools: OfferedTools) -> bool:
    """Whether an answer that cannot be read was an attempt at a call, so that the model should be told."""
    begins_with_word = answer.lstrip()[:1].isalpha()
    if begins_with_word and error != CUT_OFF:  # It may be prose: "transfer(to, amount) sends money."
        return False
    return any(tools.resolve(name) for name in _POSSIBLE_NAME.findall(answer[:_NAME_SEARCH_CHARS]))
