"""The text that a model was given, to tell what it only repeats from what it wrote itself.

This is the program's history, before a tool mode adds instructions or writes earlier calls as text. So neither of
those can make a call look like a copy.
"""

from __future__ import annotations

import html
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from toolbind.messages.cache import Key, derive_each
from toolbind.messages.convert import role_of
from toolbind.messages.types import AIMessage, BaseMessage, all_calls, text_of
from toolbind.replies.reasoning import without_reasoning

_MAX_LAYERS = 3  # Of escapes, as in a page inside JSON inside JSON
_BACKSLASH_ESCAPE = re.compile(r"\\(?:u(?P<json>[0-9a-fA-F]{4})|x(?P<byte>[0-9a-fA-F]{2})|(?P<short>[nrt\W_]))")
_WHITE_SPACE_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_ENTITY = re.compile(r"&#?\w{1,32};")  # `html.unescape` alone would also change the "&copy=1" of a URL
_QUOTE_MARKS = re.compile(r"(?m)^(?:> ?)+")  # Of an email or a block quote


class _Input(NamedTuple):
    is_system: bool
    readings: list[str]  # The text as it stands, and after each layer of escapes is taken off
    loose_text: str  # All the readings, after `loosely`


_INPUT: Key[_Input] = Key("input")


class Inputs:
    def __init__(self, history: Sequence[BaseMessage]) -> None:
        self._inputs = derive_each(history, _INPUT, _to_input)

    def contain(self, text: str, *, with_system: bool = True) -> bool:
        """Whether a message has the text, apart from escapes, quotes and spacing."""
        wanted = loosely(text)
        return any(wanted in each.loose_text for each in self._inputs if with_system or not each.is_system)

    def readings_with(self, words: Sequence[str]) -> Iterator[str]:
        """The readings of each message that has all these words."""
        wanted = [loosely(word) for word in words]
        for each in self._inputs:
            if all(word in each.loose_text for word in wanted):
                yield from each.readings


def loosely(text: str) -> str:
    """The text without what changes when it is put into JSON, or copied loosely: escapes, quotes and spacing."""
    text = re.sub(r"\\u([0-9a-fA-F]{4})", lambda escape: chr(int(escape[1], 16)), text)
    text = text.replace("```json", "")
    return re.sub(r"""\\+[nrt]?|[\s"'`“”‘’]+""", "", text)


def _to_input(message: BaseMessage) -> _Input:
    readings = [_quotable_text(message)]
    for unescape in (_without_web_escapes, _without_backslashes) * _MAX_LAYERS:
        unescaped = unescape(readings[-1])
        if unescaped != readings[-1]:
            readings.append(unescaped)
    is_system = role_of(message) in ("system", "developer")
    return _Input(is_system, readings, "\0".join(map(loosely, readings)))


def _quotable_text(message: BaseMessage) -> str:
    """Not a model's own calls or its drafts for them, nor our words on a call that it was told to send again."""
    if message.response_metadata.get("refused"):
        return ""
    if not isinstance(message, AIMessage):
        return text_of(message.content)
    if all_calls(message):
        return ""
    return without_reasoning(text_of(message.content))


def _without_web_escapes(text: str) -> str:
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    return _QUOTE_MARKS.sub("", unquote(text))


def _without_backslashes(text: str) -> str:
    unescaped = _BACKSLASH_ESCAPE.sub(_escaped_character, text)
    # The round trip joins surrogate pairs
    return unescaped.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


def _escaped_character(escape: re.Match[str]) -> str:
    if escape["short"]:
        return _WHITE_SPACE_ESCAPES.get(escape["short"], escape["short"])
    return chr(int(escape["json"] or escape["byte"], 16))
