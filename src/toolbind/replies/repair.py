"""Reads the JSON and Python literals that models write. It completes nothing, and evaluates nothing.

Taken: other quotes and separators, bare keys, comments, a trailing comma, a missing comma between members, doubled
braces, Python's words, tuples and raw line breaks. Refused: whatever is not closed, or could mean two things.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Any, NoReturn

from toolbind.tools.coerce import MAX_DEPTH
from toolbind.util.values import canonical_json, strict_json

CUT_OFF = "it was cut off before its end"

_SPACE = re.compile(r"\s*")
_JSON_GAP = re.compile(r"(?:\s+|\\[nt]|//[^\n]*|#[^\n]*|/\*.*?\*/)*", re.DOTALL)
PYTHON_GAP = re.compile(r"(?:\s+|#[^\n]*)*")  # Here `//` would be a division
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*(?:_[0-9]{3})*)(\.[0-9]*)?|(\.[0-9]+))([eE][-+]?[0-9]+)?(?![\w.])")
_WORD = re.compile(r"(?:[^\W\d]|\$)[\w$-]*")
_WORDS = {"true": True, "false": False, "null": None, "none": None}
_QUOTE = re.compile(r"""(r?)("{3}|'{3}|["'“‘])|<escape>|<\|"\|>""")  # The last two are Gemma's
_CLOSING = {"“": "”", "‘": "’", **{quote: quote for quote in ('"', "'", '"""', "'''")}}
_STRING_ENDS = {quote: re.compile(rf"\\.|({end})", re.DOTALL) for quote, end in _CLOSING.items()}
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)", re.DOTALL)
_ESCAPED = dict(zip("nrtbf/\\\"'", "\n\r\t\b\f/\\\"'", strict=True))


class Unreadable(ValueError):
    """The text does not have exactly one reading. The message is written for the model."""


def read_json(text: str) -> Any:
    """The one value that is the whole of `text`. Raises `Unreadable`."""
    cursor = Cursor(text)
    value = cursor.value()
    return value if cursor.at_end() else cursor.fail("nothing more")


def put(members: dict[str, Any], key: str, value: Any) -> None:
    if key in members and canonical_json(members[key]) != canonical_json(value):
        raise Unreadable(f"{key[:80]!r} is given twice, with different values")
    members[key] = value


class Cursor:
    """A place in a text. It only moves forward, which keeps every reader linear. Each step skips white space first."""

    has_repaired = False  # Whether what `json` read was not strict JSON

    def __init__(self, text: str, position: int = 0) -> None:
        self.text = text
        self.position = position

    def skip(self, gap: re.Pattern[str] = _SPACE) -> None:
        if found := gap.match(self.text, self.position):
            self.position = found.end()

    def at_end(self) -> bool:
        self.skip()
        return self.position == len(self.text)

    def sees(self, *literals: str) -> bool:
        self.skip()
        return self.text.startswith(literals, self.position)

    def take(self, *literals: str) -> str:
        """Pass the first of the literals that stands here, and return it."""
        self.skip()
        for literal in literals:
            if self.text.startswith(literal, self.position):
                self.position += len(literal)
                return literal
        return ""

    def expect(self, *literals: str) -> str:
        return self.take(*literals) or self.fail(repr(literals[0]))

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        self.skip()
        if found := pattern.match(self.text, self.position):
            self.position = found.end()
        return found

    def until(self, pattern: re.Pattern[str]) -> tuple[str, re.Match[str]]:
        """The text from here, exactly as written, up to the pattern, which is passed too."""
        start, found = self.position, pattern.search(self.text, self.position)
        self.position = found.end() if found else len(self.text)
        if found is None:
            raise Unreadable(CUT_OFF)
        return self.text[start : found.start()], found

    def fail(self, wanted: str) -> NoReturn:
        if self.at_end():
            raise Unreadable(CUT_OFF)
        raise Unreadable(f"expected {wanted} at {self.text[self.position : self.position + 20]!r}")

    def value(self, python: bool = False, depth: int = 0) -> Any:
        if depth > MAX_DEPTH:
            raise Unreadable(f"it is nested more than {MAX_DEPTH} levels deep")
        self.skip(PYTHON_GAP if python else _JSON_GAP)
        opener = self.text[self.position : self.position + 1]
        if opener in ("{", "[", "("):
            self.position += 1
            return self._object(python, depth + 1) if opener == "{" else self._list(opener, python, depth + 1)
        if quote := self.match(_QUOTE):
            return self._string(quote, python)
        if number := self.match(_NUMBER):
            return _number(number)
        word = _WORD.match(self.text, self.position)
        if not word or word[0].lower() not in _WORDS:
            self.fail("a literal value, with any text in quotes,")
        self.position = word.end()
        return _WORDS[word[0].lower()]

    def json(self) -> Any:
        """A value in a place where the format calls for JSON."""
        start, value = self.position, self.value()
        try:
            strict_json(self.text[start : self.position])
        except ValueError:
            self.has_repaired = True
        return value

    def items(self, closer: str, python: bool) -> Iterator[None]:
        """Stops at each item of a list with commas, and passes its `closer`."""
        gap = PYTHON_GAP if python else _JSON_GAP
        self.skip(gap)
        while not self.take(closer):
            yield
            end = self.position
            self.skip(gap)
            if (quote := self.text[end - 1]) in "\"'" and self.text.find(quote, end, self.position) >= 0:
                self.position = end  # In "<a href="#top">", what passed for a comment is the rest of the string
            lacks_comma = closer == "}" and not python and self.position > end and self.sees('"', "'")
            if not (self.take(",", "，") or self.sees(closer) or lacks_comma):
                self.fail(f"',' or {closer!r} (a quote inside a string needs a backslash)")
            self.skip(gap)

    def _list(self, opener: str, python: bool, depth: int) -> list[Any]:
        values = [self.value(python, depth) for _ in self.items("]" if opener == "[" else ")", python)]
        if opener == "(" and len(values) == 1 and not self.text.endswith(",)", 0, self.position):
            raise Unreadable("a single value in parentheses may or may not be a list")
        return values

    def _object(self, python: bool, depth: int) -> dict[str, Any]:
        if self.sees("{"):  # Some chat templates show a call with the doubled braces of a format string
            inner: dict[str, Any] = self.value(python, depth)
            self.expect("}")
            return inner
        members: dict[str, Any] = {}
        for _ in self.items("}", python):
            quote = self.match(_QUOTE)
            key = self._string(quote, python) if quote else (self.match(_WORD) or self.fail("a key in quotes"))[0]
            self.expect(":", "=", "：")
            put(members, key, self.value(python, depth))
        return members

    def _string(self, opening: re.Match[str], python: bool) -> str:
        is_raw, quote = opening.groups()
        if not quote:
            return self.until(re.compile(re.escape(opening[0])))[0]
        for found in _STRING_ENDS[quote].finditer(self.text, self.position):
            if found[1]:
                body, self.position = self.text[self.position : found.start()], found.end()
                return body if is_raw or "\\" not in body else _unescape(body, python or quote != '"')
        self.position = len(self.text)
        raise Unreadable(CUT_OFF)


def _number(found: re.Match[str]) -> int | float:
    if len(found[0]) > 4000 or (found.lastindex and not math.isfinite(float(found[0]))):
        raise Unreadable(f"the number {found[0][:20]} is too large")
    return float(found[0]) if found.lastindex else int(found[0])


def _unescape(body: str, python: bool) -> str:
    """In `\\d+` the backslash can only be meant as it stands. In `C:\\dir\\new` nobody can tell."""
    pieces = _ESCAPE.split(body)
    codes = pieces[1::2]
    unknown = [len(code) == 1 and code not in _ESCAPED for code in codes]
    if all(unknown):
        return body
    quotes_code = "'" in codes and any("'" in piece for piece in pieces[::2])
    if any(unknown) or (not python and (quotes_code or any(code[0] in "xU" for code in codes))):
        raise Unreadable("a string's backslashes can be read in two ways; write each literal one twice")
    pieces[1::2] = [_ESCAPED.get(code) or chr(int(code[1:], 16)) for code in codes]
    return "".join(pieces).encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")  # Joins pairs
