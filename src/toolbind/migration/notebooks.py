"""Finds the edits for a notebook.

Loading and dumping its JSON would change the layout and the escapes. So each string is read with its place in the
file, and the edits of a cell's code are carried over to the JSON text one character at a time.
"""

from __future__ import annotations

import json
import json.scanner
import re
from collections.abc import Callable, Iterator
from typing import Any

from toolbind.migration.edits import Edit

# One character as JSON writes it: a surrogate pair, another escape, or itself
_JSON_CHARACTER = re.compile(r"\\ud[89ab]..\\ud[c-f]..|\\u....|\\.|.", re.IGNORECASE | re.DOTALL)
_NOT_A_NOTEBOOK = "it is not a notebook in format 4"


class _LocatedString(str):
    """A JSON string that knows where its characters stand in the file."""

    span: tuple[int, int]


def code_of(text: str) -> dict[int, str]:
    """The code of each code cell, by its number among all the cells."""
    return {number: "".join(lines) for number, lines in _code_cells(text).items()}


def notebook_edits(text: str, edits_for: Callable[[str], list[Edit]]) -> Iterator[Edit]:
    for lines in _code_cells(text).values():
        edits = edits_for("".join(lines))
        if edits:
            yield from _to_json_edits(edits, lines, text)


def _to_json_edits(edits: list[Edit], lines: list[_LocatedString], text: str) -> Iterator[Edit]:
    spans: list[tuple[int, int]] = []  # For each character of the cell's code
    for line in lines:
        spans += [character.span() for character in _JSON_CHARACTER.finditer(text, *line.span)]
    for edit in edits:
        # One by one, since the quotes and commas between the cell's lines must stay
        for start, end in spans[edit.start : edit.end]:
            yield Edit(start, end, "")
        if edit.text:
            position = spans[edit.start][0]
            escaped = json.dumps(edit.text)[1:-1]
            yield Edit(position, position, escaped)


def _code_cells(text: str) -> dict[int, list[_LocatedString]]:
    """The lines of each code cell, by its number among all the cells."""
    cells = {}
    try:
        for number, cell in enumerate(_parse_located(text)["cells"], start=1):
            if cell["cell_type"] == "code":
                cells[number] = _lines_of(cell["source"])
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not valid JSON: {error}") from None
    except (KeyError, TypeError, RecursionError):
        raise ValueError(_NOT_A_NOTEBOOK) from None
    return cells


def _lines_of(source: Any) -> list[_LocatedString]:
    lines = [source] if isinstance(source, str) else list(source)
    located = [line for line in lines if isinstance(line, _LocatedString)]
    if len(located) != len(lines):
        raise ValueError(_NOT_A_NOTEBOOK)
    return located


def _parse_located(text: str) -> Any:
    """Parse JSON, with each string value as a `_LocatedString`."""
    if text.startswith("\ufeff"):
        text = " " + text[1:]  # Replaced and not removed, so that every place stays right
    decoder: Any = json.JSONDecoder()
    decoder.parse_string = _parse_string
    # The scanner that is written in C does not call `parse_string`
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    return decoder.decode(text)


def _parse_string(text: str, start: int, strict: bool) -> tuple[str, int]:
    value, end = json.decoder.scanstring(text, start, strict)  # type: ignore[attr-defined]
    located = _LocatedString(value)
    located.span = (start, end - 1)  # Without the closing quote
    return located, end
