"""A page or a file that a tool returned must not get its markup run by having the model repeat it."""

from __future__ import annotations

import re
from collections.abc import Sequence

from toolbind.messages.types import BaseMessage, text_of
from toolbind.replies.formats.endings import STOP_TOKEN


class ToolResults:
    """The text of all the results in a history."""

    def __init__(self, history: Sequence[BaseMessage]) -> None:
        results = [text_of(message.content) for message in history if message.type == "tool"]
        self._text = _normalize("\0".join(results))

    def contain(self, markup: str) -> bool:
        return bool(self._text) and _normalize(markup) in self._text


def _normalize(text: str) -> str:
    """The text without what changes when it is put into JSON, or copied loosely: escapes, quotes and spacing."""
    text = re.sub(r"\\u([0-9a-fA-F]{4})", lambda escape: chr(int(escape[1], 16)), text)
    text = STOP_TOKEN.sub("", text)
    text = text.replace("```json", "")
    return re.sub(r"""\\+[nrt]?|[\s"'`]+""", "", text)
