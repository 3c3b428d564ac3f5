"""Whether a call's arguments come from the conversation, judged by the words and numbers that the two share."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from typing import TypeGuard

from toolbind.util.values import JsonObject

_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_WORD = re.compile(r"[^\W_]+")
_STEM_LENGTH = 4
_STOP_WORDS = {"the", "and", "for", "with", "from", "that", "this", "you", "your", "are", "get", "all", "what", "how"}
_SMALL_NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_LARGE_NUMBER_WORD = re.compile(
    r"\b(?:eleven|twelve|dozen|(?:twen|thir|fou?r|fif|six|seven|eigh|nine)t(?:y|een)|hundred|thousand)\b"
)
_SCALES = (1, 100, 1e-3, 1e-6)  # A percentage, or a count of thousands or millions, may have been worked out


class SourceText:
    """A text that values may have been taken from."""

    def __init__(self, text: str) -> None:
        text = text.casefold()
        self._text = text
        self._stems = _stems(text)
        self._numbers = _numbers(text) | _numbers(text.replace(",", "")) | _spelt_numbers(text)
        self._spells_large_numbers = _LARGE_NUMBER_WORD.search(text) is not None

    def mentions(self, value: object) -> bool:
        """Whether the text has a part of any string or number in the value."""
        for leaf in _leaves(value):
            if isinstance(leaf, str):
                is_mentioned = self._mentions_string(leaf)
            else:
                is_mentioned = self._mentions_number(leaf)
            if is_mentioned:
                return True
        return False

    def _mentions_string(self, string: str) -> bool:
        string = string.casefold().strip()
        if string and string in self._text:
            return True
        return bool(_stems(string) & self._stems or _numbers(string) & self._numbers)

    def _mentions_number(self, number: float) -> bool:
        if self._spells_large_numbers:  # Those are not parsed, so any number may be among them
            return True
        return any(math.isclose(abs(number) * scale, known) for scale in _SCALES for known in self._numbers)


def is_grounded(args: JsonObject, function: JsonObject, history: SourceText, question: SourceText) -> bool:
    """Whether each required argument comes from the history, and the question has to do with the call."""
    schema = function.get("parameters") or {}
    properties = schema.get("properties") or {}
    for name in args.keys() & schema.get("required", ()):
        if not _is_choice(args[name], properties.get(name)) and not history.mentions(args[name]):
            return False
    return question.mentions(args) or question.mentions(f"{function['name']} {function.get('description', '')}")


def _is_choice(value: object, schema: object) -> bool:
    """Whether the value is picked and not copied, as a boolean or an enum's member is. Its words prove nothing."""
    if not list(_leaves(value)):
        return True
    return isinstance(schema, Mapping) and ("enum" in schema or "const" in schema)


def _leaves(value: object) -> Iterator[str | float]:
    """The strings and numbers in a JSON value."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _leaves(item)
    elif isinstance(value, str) or _is_number(value):
        yield value


def _is_number(value: object) -> TypeGuard[float]:
    """Not a boolean, and not an integer too large for a float."""
    return (type(value) is int or type(value) is float) and abs(value) < 1e300


def _stems(text: str) -> set[str]:
    return {word[:_STEM_LENGTH] for word in _WORD.findall(text) if len(word) > 2 and word not in _STOP_WORDS}


def _numbers(text: str) -> set[float]:
    return {float(number) for number in _NUMBER.findall(text)}


def _spelt_numbers(text: str) -> set[float]:
    words = set(_WORD.findall(text))
    return {number for number, word in enumerate(_SMALL_NUMBER_WORDS) if word in words}
