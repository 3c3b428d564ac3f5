"""Markup that stands in a model's input must not get run by having the model translate, summarise or repeat it.

Markup is a quote if its text is in an input, or if an input has markup for the same call. The second test reads the
input with the readers of replies, so the order of keys, the spacing and even the format may differ.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial

from toolbind.messages.calls import is_whole
from toolbind.messages.types import BaseMessage
from toolbind.replies import formats
from toolbind.replies.checking import CallChecker
from toolbind.replies.formats import Calls, body, pythonic
from toolbind.replies.formats.endings import STOP_TOKEN
from toolbind.replies.inputs import Inputs, loosely
from toolbind.replies.markup import Markup, read_marked
from toolbind.replies.repair import CUT_OFF, Cursor
from toolbind.replies.tool_names import OfferedTools
from toolbind.replies.vocabulary import CALL_KEYS
from toolbind.util.values import canonical_json

_FAULTY_HEAD_CHARS = 200
_CLOSING_TAG = re.compile(r"</[^<>]*(?:call|calls|function|invoke)>")
_JSON_CALL = rf"""\{{\s*["'“‘]?(?:{"|".join(sorted(CALL_KEYS))})["'”’]?\s*:"""
_PYTHON_LIST = r"\[\s*[\w.-]+\("
_REACT_ACTION = r"Action:\s*(?P<action>[\w.-]+)\s*Action Input:"


class Quotes:
    """Tells which markup in one reply is quoted from the history.

    A reply that must be a call has no use for a quote of the program's own examples. One like them is meant.
    """

    def __init__(self, history: Sequence[BaseMessage], tools: OfferedTools, tool_choice: str | None) -> None:
        self._history = history
        self._must_call = tool_choice not in (None, "auto")
        self._tools = tools
        self._checker = CallChecker(tools, may_repair=True, history=history)  # Gives names and values one form

    @cached_property
    def _inputs(self) -> Inputs:
        return Inputs(self._history, only_outside=self._must_call)

    def has_markup(self, markup: Markup) -> bool:
        if markup.error:
            return self._has_faulty(markup)
        if self.has_text(markup.text):
            return True
        # Prose names a call as `get_time()` in order to ask for it. So that form matches only the same form
        is_plain_python = re.match(r"\s*[\w.-]+\(", markup.text) is not None
        return any(self.has_call(name, arguments, is_plain_python) for name, arguments in markup.calls)

    def has_text(self, text: str) -> bool:
        """A server may have added stop tokens, and a model a closing tag."""
        return self._inputs.contain(text) or self._inputs.contain(_without_last_stop_tokens(text))

    def has_call(self, name: str, arguments: object, in_plain_python: bool = False) -> bool:
        call = self._checker.check(name, arguments)
        if not is_whole(call):
            return False
        name = call["name"]
        wanted = self._fingerprint(name, arguments)
        room = 4 * len(canonical_json(call["args"])) + 2000  # For indentation, tags and neighbouring calls
        reach = 1 << room.bit_length()  # Rounded up, so that most calls to a tool share one search
        find = partial(self._calls_to, name, reach, in_plain_python)
        search = (name, reach, in_plain_python, canonical_json(self._tools.schemas[name]), len(formats.markers()))
        return any(self._fingerprint(*found) == wanted for found in self._inputs.calls_to(name, find, search))

    def _has_faulty(self, markup: Markup) -> bool:
        """Faulty markup runs on to the reply's end, so only its head can be a copy."""
        head = markup.text[:_FAULTY_HEAD_CHARS]
        closing_tag = _CLOSING_TAG.search(head)
        if closing_tag:
            return self._inputs.contain(head[: closing_tag.end()])
        if markup.error == CUT_OFF and not self._tools.first_named_in(head):
            return False  # Any call begins so, and a prompt may show one
        return self.has_text(head)

    def _calls_to(self, name: str, reach: int, in_plain_python: bool, text: str) -> Calls:
        """The calls that are written in the text near the name, whatever the words around them say."""
        markers = "|".join(map(re.escape, formats.markers()))
        python = rf"{_PYTHON_LIST}|\b{re.escape(name)}\(" if in_plain_python else _PYTHON_LIST
        openings = f"(?P<marker>{markers})|(?P<python>{python})|{_JSON_CALL}|{_REACT_ACTION}"
        calls: Calls = []
        for opening in re.finditer(openings, text):
            start = opening.start()
            if text.find(name, start, start + reach) < 0:
                continue
            with suppress(ValueError):
                calls += self._read_calls(text[start : start + reach], opening)
        return [call for call in calls if self._tools.resolve(call[0]) == name]

    def _read_calls(self, text: str, opening: re.Match[str]) -> Calls:
        """The text begins with the opening."""
        if opening["marker"]:
            return read_marked(Cursor(text, len(opening[0])), 0, self._tools).calls
        if opening["action"]:
            return [(opening["action"], body.read_arguments(Cursor(text, len(opening[0]))))]
        if opening["python"]:
            return pythonic.read_calls(Cursor(text), self._tools, allows_comments=False)
        return body.calls_in(Cursor(text).value(), self._tools, is_marked=False)

    def _fingerprint(self, name: str, arguments: object) -> str:
        call = self._checker.check(name, arguments)
        return loosely(canonical_json([call["name"], call["args"]]))


def _without_last_stop_tokens(text: str) -> str:
    end = len(text)
    for token in reversed(list(STOP_TOKEN.finditer(text))):
        if text[token.end() : end].strip():
            break
        end = token.start()
    return text[:end]
