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
from toolbind.util.values import JsonObject, canonical_json, strict_json

CUT_OFF = "it was cut off before its end"

# What may stand between two tokens: white space and comments
_SPACE = re.compile(r"\s*")
_JSON_GAP = re.compile(r"(?:\s+|\\[nt]|//[^\n]*|#[^\n]*|/\*.*?\*/)*", re.DOTALL)
PYTHON_GAP = re.compile(r"(?:\s+|#[^\n]*)*")  # Here `//` would be a division

# Each group is a fraction or an exponent, so a number in which none matches is an integer
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*(?:_[0-9]{3})*)(\.[0-9]*)?|(\.[0-9]+))([eE][-+]?[0-9]+)?(?![\w.])")
_LONGEST_NUMBER = 4000
_WORD = re.compile(r"(?:[^\W\d]|\$)[\w$-]*")
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}

_STRING_START = re.compile(r"""(?P<raw>r?)(?P<quote>"{3}|'{3}|["'“‘])|<escape>|<\|"\|>""")  # The last two are Gemma's
_CLOSING_QUOTES = {"“": "”", "‘": "’", '"': '"', "'": "'", '"""': '"""', "'''": "'''"}
_ESCAPE_OR_END = {
    opening: re.compile(rf"\\.|(?P<end>{closing})", re.DOTALL) for opening, closing in _CLOSING_QUOTES.items()
}
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)", re.DOTALL)
_SHORT_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f", "/": "/", "\\": "\\", '"': '"', "'": "'"}


class Unreadable(ValueError):
    """The text does not have exactly one reading. The message is written for the model."""


def read_json(text: str) -> Any:
    """The one value that is the whole of `text`. Raises `Unreadable`."""
    cursor = Cursor(text)
    value = cursor.value()
    if not cursor.at_end():
        cursor.fail("nothing more")
    return value


def add_member(members: JsonObject, key: str, value: object) -> None:
    """A key may be repeated, but only with the same value."""
    if key in members and canonical_json(members[key]) != canonical_json(value):
        raise Unreadable(f"{key[:80]!r} is given twice, with different values")
    members[key] = value


class Cursor:
    """A place in a text. It only moves forward, which keeps every reader linear.

    Each step but `skip` and `until` passes white space first. A step that cannot go on raises `Unreadable`.
    """

    def __init__(self, text: str, position: int = 0) -> None:
        self.text = text
        self.position = position
        self.has_repaired = False  # Whether anything that `json` read was not strict JSON
        self.call_ids: list[str] = []  # Of the calls read so far, in a format whose ids mean something to the model

    def skip(self, gap: re.Pattern[str] = _SPACE) -> None:
        found = gap.match(self.text, self.position)
        if found:
            self.position = found.end()

    def at_end(self) -> bool:
        self.skip()
        return self.position == len(self.text)

    def sees(self, *literals: str) -> bool:
        """Whether one of the literals stands here. It is not passed."""
        self.skip()
        return self.text.startswith(literals, self.position)

    def take(self, *literals: str) -> str:
        """Pass the first of the literals that stands here, and return it. If none does, return ""."""
        self.skip()
        for literal in literals:
            if self.text.startswith(literal, self.position):
                self.position += len(literal)
                return literal
        return ""

    def expect(self, *literals: str) -> None:
        """Pass one of the literals, or fail."""
        if not self.take(*literals):
            self.fail(repr(literals[0]))

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Pass the pattern, if it matches here."""
        self.skip()
        found = pattern.match(self.text, self.position)
        if found:
            self.position = found.end()
        return found

    def expect_match(self, pattern: re.Pattern[str], wanted: str) -> re.Match[str]:
        """Pass the pattern, or fail. `wanted` describes it to the model."""
        found = self.match(pattern)
        if found is None:
            self.fail(wanted)
        return found

    def matches(self, pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
        """Pass the pattern as often as it matches here. After each match, the caller reads what belongs to it."""
        found = self.match(pattern)
        while found:
            yield found
            found = self.match(pattern)

    def until(self, pattern: re.Pattern[str]) -> str:
        """The text from here, exactly as written, up to the pattern, which is passed too."""
        start = self.position
        found = pattern.search(self.text, start)
        if found is None:
            self.position = len(self.text)
            raise Unreadable(CUT_OFF)
        self.position = found.end()
        return self.text[start : found.start()]

    def fail(self, wanted: str) -> NoReturn:
        if self.at_end():
            raise Unreadable(CUT_OFF)
        raise Unreadable(f"expected {wanted} at {self.text[self.position : self.position + 20]!r}")

    def json(self) -> object:
        """A value in a place where the format calls for JSON, so that anything else counts as a repair."""
        start = self.position
        value = self.value()
        # The strict parser only gives the verdict. It cannot take the place of `value`, whose limits it lacks.
        try:
            strict_json(self.text[start : self.position])
        except ValueError:
            self.has_repaired = True
        return value

    def value(self, python: bool = False, depth: int = 0) -> Any:
        """One literal. With `python`, comments and backslashes are read as Python reads them."""
        if depth > MAX_DEPTH:
            raise Unreadable(f"it is nested more than {MAX_DEPTH} levels deep")
        self.skip(PYTHON_GAP if python else _JSON_GAP)
        opener = self.text[self.position : self.position + 1]
        if opener in _CONTAINERS:
            self.position += 1
            return _CONTAINERS[opener](self, python, depth + 1)
        string_start = self.match(_STRING_START)
        if string_start:
            return _read_string(self, string_start, python)
        number = self.match(_NUMBER)
        if number:
            return _to_number(number)
        word = _WORD.match(self.text, self.position)
        if word is None or word[0].lower() not in _CONSTANTS:
            self.fail("a literal value, with any text in quotes,")
        self.position = word.end()
        return _CONSTANTS[word[0].lower()]

    def items(self, closer: str, python: bool) -> Iterator[None]:
        """Stop at each item of a list with commas, for the caller to read it. At the end, pass the list's `closer`."""
        gap = PYTHON_GAP if python else _JSON_GAP
        may_lack_commas = closer == "}" and not python
        self.skip(gap)
        while not self.take(closer):
            yield
            item_end = self.position
            self.skip(gap)
            last_character = self.text[item_end - 1]
            if last_character in "\"'" and self.text.find(last_character, item_end, self.position) >= 0:
                self.position = item_end  # In "<a href="#top">", what passed for a comment is the rest of the string
            lacks_comma = may_lack_commas and self.position > item_end and self.sees('"', "'")
            if not (self.take(",", "，") or self.sees(closer) or lacks_comma):
                self.fail(f"',' or {closer!r} (a quote inside a string needs a backslash)")
            self.skip(gap)


def _read_object(cursor: Cursor, python: bool, depth: int) -> object:
    if cursor.sees("{"):  # Some chat templates show a call with the doubled braces of a format string
        inner = cursor.value(python, depth)
        cursor.expect("}")
        return inner
    members: JsonObject = {}
    for _ in cursor.items("}", python):
        string_start = cursor.match(_STRING_START)
        if string_start:
            key = _read_string(cursor, string_start, python)
        else:
            key = cursor.expect_match(_WORD, "a key in quotes")[0]
        cursor.expect(":", "=", "：")
        add_member(members, key, cursor.value(python, depth))
    return members


def _read_list(cursor: Cursor, python: bool, depth: int) -> object:
    return [cursor.value(python, depth) for _ in cursor.items("]", python)]


def _read_tuple(cursor: Cursor, python: bool, depth: int) -> object:
    values = [cursor.value(python, depth) for _ in cursor.items(")", python)]
    if len(values) == 1 and not cursor.text.endswith(",)", 0, cursor.position):
        raise Unreadable("a single value in parentheses may or may not be a list")
    return values


_CONTAINERS = {"{": _read_object, "[": _read_list, "(": _read_tuple}


def _read_string(cursor: Cursor, start: re.Match[str], python: bool) -> str:
    quote = start["quote"]
    if not quote:  # A token that stands at both ends, with no escapes between
        return cursor.until(re.compile(re.escape(start[0])))
    for found in _ESCAPE_OR_END[quote].finditer(cursor.text, cursor.position):
        if found["end"]:
            body = cursor.text[cursor.position : found.start()]
            cursor.position = found.end()
            if start["raw"] or "\\" not in body:
                return body
            return _unescape(body, is_json=quote == '"' and not python)
    cursor.position = len(cursor.text)
    raise Unreadable(CUT_OFF)


def _unescape(body: str, is_json: bool) -> str:
    r"""In `\d+` the backslash can only be meant as it stands. In `C:\dir\new` nobody can tell."""
    pieces = _ESCAPE.split(body)
    plain_texts = pieces[::2]
    codes = pieces[1::2]  # What follows each backslash
    is_unknown = [len(code) == 1 and code not in _SHORT_ESCAPES for code in codes]
    if all(is_unknown):
        return body
    if any(is_unknown) or (is_json and _may_be_source_code(plain_texts, codes)):
        raise Unreadable("a string's backslashes can be read in two ways; write each literal one twice")
    pieces[1::2] = [_SHORT_ESCAPES.get(code) or chr(int(code[1:], 16)) for code in codes]
    # The round trip joins surrogate pairs
    return "".join(pieces).encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


def _may_be_source_code(plain_texts: list[str], codes: list[str]) -> bool:
    """Whether a JSON string has escapes of Python's, which may belong to some code that the string holds."""
    if any(code[0] in "xU" for code in codes):
        return True
    return "'" in codes and any("'" in text for text in plain_texts)


def _to_number(found: re.Match[str]) -> int | float:
    text = found[0]
    is_float = found.lastindex is not None
    if len(text) > _LONGEST_NUMBER or (is_float and not math.isfinite(float(text))):
        raise Unreadable(f"the number {text[:20]} is too large")
    if is_float:
        return float(text)
    return int(text)
