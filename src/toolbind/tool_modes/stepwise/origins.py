"""Whether the values in a call come from the conversation.

A small model that lacks an id writes one that looks right, such as "bill-123", or puts a name in its place. An id or an
email address that nobody has given is *invented*. Other values may have been worked out, so those are only *doubtful*.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from toolbind.messages.types import AIMessage, BaseMessage, ToolMessage
from toolbind.tool_modes.grounding import SourceText
from toolbind.util.values import JsonObject, to_json

_ID_PARAMETER = re.compile(r"(?:(?i:(?:^|[_-])(?:id|uuid|guid))|[a-z]I[dD])s?$")
_EMAIL_ADDRESS = re.compile(r"[\w.+-]+@[\w-]+\.[\w.-]+")
_CODE = re.compile(r"[a-z]+(?:[-_ ][a-z]+)*[-_]?\d[\w-]*")  # Such as "SUP-001", and not a date or "3pm"
_NAME = re.compile(r"[a-z]{4,}(?: [a-z]+){0,2}")  # Not a sentence that the model is to write, nor a code such as "USD"
_DIGITS = re.compile(r"\d+")


class Suspect(NamedTuple):
    parameter: str
    value: str | float
    is_invented: bool  # Otherwise it is doubtful


class Origins:
    """What the program, the user and the tools have said. The model's own words are no source."""

    def __init__(self, messages: Sequence[BaseMessage]) -> None:
        self._text = "\n".join(message.text for message in messages if _is_source(message)).casefold()

    def suspect_in(self, args: JsonObject, function: JsonObject) -> Suspect | None:
        """The argument that is likeliest to be made up. The tool's definition is a source too, with its enums."""
        text = f"{self._text}\n{to_json(function).casefold()}"
        required = (function.get("parameters") or {}).get("required", ())
        doubtful = None
        for argument, given in args.items():
            for parameter, value in _scalars(argument, given):
                if _is_invented(parameter, str(value).casefold(), text):
                    return Suspect(parameter, value, is_invented=True)
                if doubtful is None and argument in required and _is_doubtful(parameter, value, text):
                    doubtful = Suspect(parameter, value, is_invented=False)
        return doubtful


def is_id(parameter: str) -> bool:
    return _ID_PARAMETER.search(parameter) is not None


def _is_source(message: BaseMessage) -> bool:
    if isinstance(message, ToolMessage):
        return not message.response_metadata.get("refused")  # A refusal may quote the call
    return not isinstance(message, AIMessage)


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


def _is_invented(parameter: str, value: str, text: str) -> bool:
    if not value or _occurs(value, text):
        return False
    if _EMAIL_ADDRESS.fullmatch(value):
        return True
    if not is_id(parameter):
        return False
    # "Order 1042" may well mean "A-1042"
    numbers = _DIGITS.findall(value)
    return not numbers or not all(len(number) > 2 and _occurs(number, text) for number in numbers)


def _is_doubtful(parameter: str, value: str | float, text: str) -> bool:
    if not isinstance(value, str):
        return value not in (0, 1) and not SourceText(text).mentions(value)
    value = value.casefold()
    if not is_id(parameter):
        if _CODE.fullmatch(value):
            return not _occurs(value, text)
        return _NAME.fullmatch(value) is not None and not SourceText(text).mentions(value)
    is_given_as_id = re.search(rf"ids?\b\W*(?:is\W+)?{re.escape(value)}", text) is not None
    return not _DIGITS.search(value) and not is_given_as_id  # Then it is likely a name


def _occurs(value: str, text: str) -> bool:
    """Not as part of a longer word or number. Only ASCII counts for that, since Korean joins its particles to an id."""
    return re.search(rf"(?<![a-z0-9]){re.escape(value)}(?![a-z0-9])", text) is not None
