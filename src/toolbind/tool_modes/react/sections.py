"""Cuts a ReAct reply at its labels. The reader and the stream filter both use this, so they cannot disagree."""

from __future__ import annotations

import re
from typing import NamedTuple

from toolbind.replies.vocabulary import REASONING_TAGS

_LABEL = re.compile(
    # At the start of a line, in any case, perhaps numbered or in Markdown's marks
    r"(?im)^[ \t*#]{0,8}(?P<leading>thought|action[ _]input|action|observation|final[ _]answer)"
    r"(?: ?\d{1,3})?\*{0,2} ?:(?:\*\*)?"
    # After a sentence on the same line, where only the exact form counts
    r"|(?-i:(?<=[.!?] )(?P<inline>Final Answer|Action(?=: [\w.-]{1,200}\s{1,9}Action Input:)):)"
)


class Section(NamedTuple):
    label: str  # In lower case, such as "action input". The text before the first label has ""
    text: str


def has_label(text: str) -> bool:
    return _LABEL.search(text) is not None


def split_sections(text: str) -> list[Section]:
    """Each label with its text, up to an Observation, which only we may write. A Final Answer takes all the rest."""
    text = _without_leading_reasoning(text)
    sections = []
    label = ""
    start = 0
    for found in _LABEL.finditer(text):
        if found["inline"] and label == "action input":  # The words are inside an argument
            continue
        sections.append(Section(label, text[start : found.start()].strip()))
        written_label = found["leading"] or found["inline"]
        label = written_label.lower().replace("_", " ")
        start = found.end()
        if label == "observation":
            return [*sections, Section(label, "")]
        if label == "final answer":
            break
    return [*sections, Section(label, text[start:].strip())]


def _without_leading_reasoning(text: str) -> str:
    """Nothing is left if the reasoning never ends."""
    head = text.lstrip()
    for opener, closer in REASONING_TAGS.items():
        if head.startswith(opener):
            return text.partition(closer)[2]
    return text
