"""What a scan of source gives: edits that can be made, and findings that need a person."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

LINE_END = re.compile(r"\r\n?|\n")


class Edit(NamedTuple):
    """Put `text` in place of `source[start:end]`."""

    start: int
    end: int
    text: str


class Finding(NamedTuple):
    """Something to change by hand."""

    line: int
    problem: str
    advice: str
    cell: int | None = None


def line_at(source: str, offset: int) -> int:
    return len(LINE_END.findall(source, 0, offset)) + 1


def apply(source: str, edits: Iterable[Edit]) -> str:
    """The source with the edits made. Deletions may overlap."""
    pieces = []
    position = 0
    for edit in sorted(edits):
        pieces.append(source[position : edit.start])
        pieces.append(edit.text)
        position = max(position, edit.end)
    pieces.append(source[position:])
    return "".join(pieces)
