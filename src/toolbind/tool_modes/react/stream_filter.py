"""Streams the Final Answer of a ReAct reply as it comes, and nothing before it.

Like any gate, it may show only what will be a prefix of the reply's content. So it waits until the text so far, cut
into sections as the reader will cut it, ends in a Final Answer with no Action or Observation before it. The reader
strips the answer, so white space at the answer's end waits until a word follows.
"""

from __future__ import annotations

import re
from typing import Literal

from toolbind.replies.stream_filter import is_worth_rereading
from toolbind.tool_modes.react.sections import split_sections

# Three characters past the colon, bold marks after it can no longer be taken for the answer
_POSSIBLE_LABEL = re.compile(r"(?is)final[ _]answer[^:]{0,7}:...")
_LABEL_CHARS = 24  # Enough for all of that pattern, when it lies across chunks


class AnswerGate:
    def __init__(self) -> None:
        self._state: Literal["waiting", "open", "closed"] = "waiting"
        # While waiting
        self._chunks: list[str] = []
        self._tail = ""
        self._size = 0
        self._size_when_last_read = 0
        self._has_unread_label = False
        # While open
        self._held_space: str | None = None  # `None` before the answer's first word

    def feed(self, text: str) -> str:
        if self._state == "waiting":
            self._chunks.append(text)
            self._size += len(text)
            window = self._tail + text
            self._tail = window[-_LABEL_CHARS:]
            if not self._has_unread_label:
                self._has_unread_label = _POSSIBLE_LABEL.search(window) is not None
            if self._has_unread_label and is_worth_rereading(self._size, self._size_when_last_read):
                text = self._look_for_answer()
        if self._state != "open":
            return ""

        if self._held_space is None:
            text = text.lstrip()
        else:
            text = self._held_space + text
        shown = text.rstrip()
        if text:
            self._held_space = text[len(shown) :]
        return shown

    def _look_for_answer(self) -> str:
        """Read all the text so far, and open or close the gate if that settles it. Returns the answer so far."""
        self._size_when_last_read = self._size
        self._has_unread_label = False
        text = "".join(self._chunks)
        sections = split_sections(text)
        if any(section.label in ("action", "observation") for section in sections):
            self._state = "closed"
        elif sections[-1].label == "final answer":
            self._state = "open"
            trailing_space = text[len(text.rstrip()) :]
            return sections[-1].text + trailing_space
        return ""
