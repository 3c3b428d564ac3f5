"""Splits a `from` import of which only some names move to toolbind. Its layout and its comments stay."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import TypeAlias

from toolbind.migration.edits import LINE_END, Edit

Name: TypeAlias = re.Match[str]  # An imported name with any alias, at its place in the source

_AFTER_NAME = re.compile(r"(?:(?P<gap>(?:\s|#[^\r\n]*+)*+)(?P<comma>,[ \t]*))?(?P<line_end>\r\n?|\n)?")


def split_import(statement: re.Match[str], names: list[Name], moved: list[Name], new: str) -> Iterator[Edit]:
    """Put the new statement before this one, and take the names that move out of this one."""
    yield _insert_before(statement, new)
    listed = statement["names"]
    if listed.startswith("(") and LINE_END.search(listed):
        yield from _remove_from_lines(statement.string, moved)
    else:
        yield from _remove_from_one_line(names, moved)


def _insert_before(statement: re.Match[str], new: str) -> Edit:
    source = statement.string
    start = statement.start()
    before = _line_before(source, start)
    if before.strip():  # As in `if x: from …`
        separator = "; "
    else:
        separator = _line_end_near(source, start) + before
    return Edit(start, start, new + separator)


def _remove_from_one_line(names: list[Name], moved: list[Name]) -> Iterator[Edit]:
    """A name goes with the comma after it. Those after the last that stays go with the comma before them."""
    last_kept = [name for name in names if name not in moved][-1]
    up_to_last_kept = names[: names.index(last_kept) + 1]
    for name, following in pairwise(up_to_last_kept):
        if name in moved:
            yield Edit(name.start(), following.start(), "")
    yield Edit(last_kept.end(), names[-1].end(), "")


def _remove_from_lines(source: str, moved: list[Name]) -> Iterator[Edit]:
    """For names in brackets over several lines, which may have comments between them."""
    run_start = 0  # Neighbours on a line go as one run
    run_end = None
    for name in moved:
        if name.start() != run_end:
            run_start = name.start()
        after = _AFTER_NAME.match(source, name.end())
        assert after is not None
        if after["comma"] and after["gap"].strip():  # The comma stands after a comment, which must stay
            yield Edit(*name.span(), "")
            yield Edit(*after.span("comma"), "")
        elif after["line_end"]:
            yield _remove_rest_of_line(source, run_start, after)
        else:
            run_end = max(name.end(), after.end("comma"))
            yield Edit(name.start(), run_end, "")


def _remove_rest_of_line(source: str, start: int, after: re.Match[str]) -> Edit:
    """It leaves no space at the end of the line, and no empty line."""
    before = _line_before(source, start)
    line_start = start - len(before)
    kept = before.rstrip()
    if kept:
        return Edit(line_start + len(kept), after.start("line_end"), "")
    return Edit(line_start, after.end(), "")


def _line_before(source: str, offset: int) -> str:
    line_start = max(source.rfind(mark, 0, offset) for mark in "\r\n\ufeff") + 1
    return source[line_start:offset]


def _line_end_near(source: str, offset: int) -> str:
    """The kind of line end that this line has or, on a last line with none, that the file has."""
    found = LINE_END.search(source, offset) or LINE_END.search(source)
    if found is None:
        return "\n"
    return found[0]
