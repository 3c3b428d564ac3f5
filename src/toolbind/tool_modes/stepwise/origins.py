"""Whether the values in a call come from the conversation.

A small model that lacks an id writes one that looks right, such as "bill-123", or puts a name in its place. Such an id,
or an email address that nobody has given, is *invented*. For a value that only the user knows, it writes a
*placeholder*, in the words of the tool. Other values may have been worked out, so they are only *doubtful*.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from toolbind.messages.convert import role_of
from toolbind.messages.types import BaseMessage
from toolbind.tool_modes.grounding import SourceText
from toolbind.util.values import JsonObject, to_json

Verdict: TypeAlias = Literal["invented", "placeholder", "doubtful"]

_ID_PARAMETER = re.compile(r"(?:(?i:(?:^|[_-])(?:id|uuid|guid))|[a-z]I[dD])s?$")
_EMAIL_ADDRESS = re.compile(r"[\w.+-]+@[\w-]+\.[\w.-]+")
_CODE = re.compile(r"[a-z]+(?:[-_][a-z]+)*[-_ ]?\d[\w-]*")  # Such as "sup-001", and not a date or "3pm"
_PLACEHOLDER = re.compile(r"(?<![a-z])(?:id|unknown|placeholder|example)(?![a-z])")
_FILLERS = ("a", "the", "my", "your", "user", "missing", "here")
_DIGITS = re.compile(r"\d+")


class Suspect(NamedTuple):
    wanted: str  # What the model should have had: a parameter, or an email address
    verdict: Verdict


class Origins:
    """What has been said, but for the model's own thoughts and calls."""

    def __init__(self, messages: Sequence[BaseMessage]) -> None:
        # A refusal may quote the call that it refuses
        texts = [message.text for message in messages if not message.response_metadata.get("refused")]
        self._text = "\n".join(texts).casefold().replace("\\n", "\n")
        self._user_text = "\n".join(message.text for message in messages if role_of(message) == "user").casefold()

    @cached_property
    def _source(self) -> SourceText:
        return SourceText(self._text)

    def suspect_in(self, args: JsonObject, function: JsonObject) -> Suspect | None:
        """The argument that is likeliest to be made up. The tool's definition is a source too, with its enums."""
        schema = function.get("parameters") or {}
        definition = to_json(function).casefold()
        first = None
        for argument, given in args.items():
            for parameter, value in _scalars(argument, given):
                text = str(value).casefold()
                if self._is_placeholder(text, parameter, schema):
                    return Suspect(parameter, "placeholder")
                if not text or _occurs(text, definition):
                    continue
                verdict = self._judge(parameter, value, text)
                if verdict == "invented":
                    return Suspect("email address" if "@" in text else parameter, verdict)
                if verdict and first is None and argument in schema.get("required", ()):
                    first = Suspect(parameter, verdict)
        return first

    def _is_placeholder(self, text: str, parameter: str, schema: JsonObject) -> bool:
        """Such as "slug" or "<your title>". The parameter's schema may list that very word."""
        if _ID_PARAMETER.search(parameter):  # That one can be looked up
            return False
        words = [word for word in re.findall(r"[^\W_]+", text) if word not in _FILLERS]
        if words != re.findall(r"[^\W_]+", parameter.casefold()):
            return False
        own_schema = (schema.get("properties") or {}).get(parameter)
        is_listed = to_json(text) in to_json(own_schema).casefold()
        return not is_listed and to_json(text) not in self._user_text

    def _judge(self, parameter: str, value: str | float, text: str) -> Verdict | None:
        if _ID_PARAMETER.search(parameter):
            return self._judge_id(text)
        if not isinstance(value, str):
            is_known = value in (0, 1) or self._source.mentions(value)
            return None if is_known else "doubtful"
        if _EMAIL_ADDRESS.fullmatch(text) and not _occurs(text, self._text):
            return "invented"
        if _CODE.fullmatch(text) and not _occurs(text, self._text):
            return "doubtful"
        return None

    def _judge_id(self, text: str) -> Verdict | None:
        numbers = _DIGITS.findall(text)
        is_given = _occurs(text, self._text)
        if numbers and is_given:
            return None
        if numbers:  # "Order 1042" may mean "A-1042"
            has_known_numbers = all(len(number) > 2 and _has_number(number, self._text) for number in numbers)
            return "doubtful" if has_known_numbers else "invented"
        if re.search(rf"ids?\b\W*(?:is\W+)?{re.escape(text)}", self._text):
            return None
        if _PLACEHOLDER.search(text) and not is_given:
            return "invented"
        return "doubtful"  # A name, or else an id that anyone knows, such as "Asia/Tokyo"


def _scalars(key: str, value: object) -> Iterator[tuple[str, str | float]]:
    """The strings and numbers in a value, each with the key that it stands under."""
    if isinstance(value, dict):
        for inner_key, item in value.items():
            yield from _scalars(inner_key, item)
    elif isinstance(value, list):
        for item in value:
            yield from _scalars(key, item)
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        yield key, value


def _occurs(value: str, text: str) -> bool:
    """Not as part of a longer id, address or number. Only ASCII continues one: Korean joins particles to an id."""
    before = r"(?<![a-z0-9])(?<![a-z0-9][-_.@+])"
    after = r"(?![-_.@]?[a-z0-9])"
    return value in text and re.search(before + re.escape(value) + after, text) is not None


def _has_number(digits: str, text: str) -> bool:
    return re.search(rf"(?<!\d){digits}(?!\d)", text) is not None
