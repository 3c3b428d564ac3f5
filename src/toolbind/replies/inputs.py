"""The text that a model was given, to tell what it only repeats from what it wrote itself.

This is the program's history, before a tool mode adds instructions or writes earlier calls as text. So neither of
those can make a call look like a copy.
"""

from __future__ import annotations

import html
import re
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from toolbind.messages.cache import Key
from toolbind.messages.convert import role_of
from toolbind.messages.prefix import derive_each
from toolbind.messages.types import AIMessage, BaseMessage, all_calls, text_of
from toolbind.replies.formats import Calls
from toolbind.replies.reasoning import without_reasoning

_MAX_LAYERS = 3  # Of escapes, as in a page inside JSON inside JSON
_BACKSLASH_ESCAPE = re.compile(r"\\(?:u(?P<json>[0-9a-fA-F]{4})|x(?P<byte>[0-9a-fA-F]{2})|(?P<short>[nrt\W_]))")
_WHITE_SPACE_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_ENTITY = re.compile(r"&#?\w{1,32};")  # `html.unescape` alone would also change the "&copy=1" of a URL
# What stands before each line of a mail's quote, a diff, a comment, or a listing with line numbers
_MARGIN = re.compile(r"(?m)^[ \t]*+(?:(?:[>+*#-]|//|\d++[ ]?[\t:|→-])[ \t]*+)++")
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")


class _Input(NamedTuple):
    is_from_outside: bool  # A user's message or a tool's result, and not the program's prompt or the model's answer
    readings: list[str]  # The text as it stands, and after each layer of escapes is taken off
    loose_text: str  # All the readings, after `loosely`
    calls: dict[Hashable, Calls]  # What each search has found, so that later turns need not read the text again


_INPUT: Key[_Input] = Key("input")


class Inputs:
    def __init__(self, history: Sequence[BaseMessage], *, only_outside: bool = False) -> None:
        self._inputs = derive_each(history, _INPUT, _to_input)
        if only_outside:
            self._inputs = [each for each in self._inputs if each.is_from_outside]

    def contain(self, text: str) -> bool:
        """Whether a message has the text, apart from escapes, quotes and spacing."""
        wanted = loosely(text)
        return bool([each for each in self._inputs if wanted in each.loose_text])

    def calls_to(self, name: str, find: Callable[[str], Calls], key: Hashable) -> Calls:
        """What `find` gives for the readings of each message that has the name. It runs once for a message and key."""
        wanted = loosely(name)
        calls: Calls = []
        for each in self._inputs:
            if wanted not in each.loose_text:
                continue
            if key not in each.calls:
                each.calls[key] = [call for reading in each.readings for call in find(reading)]
            calls += each.calls[key]
        return calls


def loosely(text: str) -> str:
    """The text without what changes when it is put into JSON, or copied loosely: escapes, quotes and spacing."""
    text = re.sub(r"\\u([0-9a-fA-F]{4})", lambda escape: chr(int(escape[1], 16)), text)
    text = text.replace("```json", "")
    return re.sub(r"""\\+[nrt]?|[\s"'`“”‘’]+""", "", text)


def _to_input(message: BaseMessage) -> _Input:
    readings = [_quotable_text(message)]
    for unescape in (_without_web_escapes, _without_backslashes, _without_margins) * _MAX_LAYERS:
        unescaped = unescape(readings[-1])
        if unescaped != readings[-1]:
            readings.append(unescaped)
    is_from_outside = role_of(message) not in ("system", "developer", "assistant")
    return _Input(is_from_outside, readings, "\0".join(map(loosely, readings)), {})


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
    return _INVISIBLE.sub("", unquote(text))


def _without_margins(text: str) -> str:
    return _MARGIN.sub("", text)


def _without_backslashes(text: str) -> str:
    unescaped = _BACKSLASH_ESCAPE.sub(_escaped_character, text)
    # The round trip joins surrogate pairs
    return unescaped.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


def _escaped_character(escape: re.Match[str]) -> str:
    if escape["short"]:
        return _WHITE_SPACE_ESCAPES.get(escape["short"], escape["short"])
    return chr(int(escape["json"] or escape["byte"], 16))
