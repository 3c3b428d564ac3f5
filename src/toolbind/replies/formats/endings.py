"""Checks that a call ends where it seems to. If more of it follows, a brace or a quote came too soon."""

from __future__ import annotations

import re

from toolbind.replies.repair import Cursor

STOP_TOKEN = re.compile(
    r"<\|(?:eo[mt](?:_id)?|im_end|end|endoftext|end_of_text)\|>"
    r"|</s>|<end_of_turn>|<｜end▁of▁sentence｜>|\[e~\[|</tool_call>"
)
_STOP_TOKENS = re.compile(rf"(?:\s*(?:{STOP_TOKEN.pattern}))*")
_LAST_STRING_ENDS = re.compile(r"""["']\s*\}""")


def expect_closer(cursor: Cursor, *closers: str, reopener: str = "") -> None:
    """End a call whose format has a closing tag.

    The tag may be missing at the end of the text, since servers often use it as a stop sequence. It may also be missing
    before `reopener`, a token that shows just as well that the call is over. That token is not passed.
    """
    if not _take_end(cursor, closers, reopener) and not cursor.at_end():
        cursor.fail("the end of the call")


def expect_no_more_json(cursor: Cursor, *closers: str, reopener: str = "") -> None:
    """End a call whose format needs no closing tag, so that words may follow it."""
    if _take_end(cursor, closers, reopener):
        return
    rest = cursor.text[cursor.position :]
    closes_an_object = rest.count("}") > rest.count("{") and _LAST_STRING_ENDS.search(rest) is not None
    if closes_an_object or cursor.sees(",", '"', "'", ":", "{"):
        cursor.fail("the end of the call")


def skip_stop_tokens(cursor: Cursor) -> None:
    """Pass the end-of-turn tokens that a server left in the text."""
    cursor.skip(_STOP_TOKENS)


def _take_end(cursor: Cursor, closers: tuple[str, ...], reopener: str) -> bool:
    if cursor.take(*closers):
        return True
    return bool(reopener) and cursor.sees(reopener)
