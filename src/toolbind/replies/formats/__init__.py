"""The ways in which models write calls as text. Each module reads one family, and is loaded when its marker is met."""

from __future__ import annotations

import importlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from toolbind.replies.offered import Offered
    from toolbind.replies.repair import Cursor

Calls: TypeAlias = Iterable[tuple[str, Any]]
# Gets a cursor just past the marker, and leaves it past the markup. Raises `ValueError` with a reason for the model.
Reader: TypeAlias = Callable[["Cursor", str, "Offered"], Calls]

NAME_KEYS = ("name", "tool", "tool_name", "function", "function_name", "action", "recipient_name")
ARGUMENT_KEYS = ("arguments", "parameters", "args", "params", "input", "tool_input", "action_input")
LABEL_KEYS = ("type", "id", "index", "call_id", "tool_call_id")
WRAPPER_KEYS = ("function", "function_call", "tool_call", "tool_calls")
CALL_KEYS = frozenset(NAME_KEYS + ARGUMENT_KEYS + LABEL_KEYS + WRAPPER_KEYS)

DSML = ("｜DSML｜", "｜｜DSML｜｜", "|DSML|")
HERMES_TOKENS = {
    "<|tool_call|>": "<|/tool_call|>",
    "<|tool_calls|>": "<|/tool_calls|>",
    "<|tool_call_start|>": "<|tool_call_end|>",
    "<|START_ACTION|>": "<|END_ACTION|>",
    "[TOOL_REQUEST]": "[END_TOOL_REQUEST]",
}

_HERMES_TAGS = "tool_call tool_calls tools tool_use tool_code function_call function_calls TOOLCALL"
_HERMES_TAGS += " seed:tool_call minimax:tool_call"
_BUILT_IN = {
    "hermes": [*(f"<{tag}>" for tag in _HERMES_TAGS.split()), *HERMES_TOKENS],
    "xml": ["<function=", "<invoke name=", *(f"<{mark}invoke name=" for mark in DSML)],
    "llama": ["<|python_tag|>", "<|python_start|>"],
    "mistral": ["[TOOL_CALLS]"],
    "deepseek": [
        *("<｜tool▁calls▁begin｜>", "<｜tool▁call▁begin｜>"),
        *(f"<{mark}{kind}_calls>" for mark in DSML for kind in ("tool", "function")),
    ],
    "gemma": ["```tool_code", "```tool_call", "<start_function_call>", "<|tool_call>"],
    "kimi": ["<|tool_calls_section_begin|>", "<|tool_call_begin|>"],
    "harmony": ["<|channel|>commentary to=", "<|start|>assistant<|channel|>commentary to=", "<|start|>assistant to="],
}
_formats: dict[str, str | CallFormat] = {marker: name for name, markers in _BUILT_IN.items() for marker in markers}


@dataclass(frozen=True)
class CallFormat:
    """A way of writing calls as text: whatever stands between `start` and the next `end`.

    `parse` turns that text into `(name, arguments)` pairs, with the arguments as a dict or as JSON text.
    If it raises `ValueError`, nothing runs and the model is told the message.
    """

    name: str
    start: str
    end: str
    parse: Callable[[str], Iterable[tuple[str, Any]]]

    def __post_init__(self) -> None:
        if not self.start.strip("`~ \t\r\n") or self.start[0].isspace() or not self.end:
            raise ValueError("A call format needs a distinctive `start`, and an `end` to tell that a call is whole.")

    def _read(self, cursor: Cursor, marker: str, tools: Offered) -> Calls:
        return [(name, arguments) for name, arguments in self.parse(cursor.until(re.compile(re.escape(self.end)))[0])]


def register_call_format(format: CallFormat) -> None:
    """Have every model in this process read `format`. It replaces any other format with the same `start`."""
    _formats[format.start] = format
    markers.cache_clear()


@cache
def markers() -> tuple[str, ...]:
    return tuple(_formats)


def is_built_in(marker: str) -> bool:
    return isinstance(_formats[marker], str)


def reader_for(marker: str) -> tuple[str, Reader]:
    format = _formats[marker]
    if isinstance(format, str):
        return format, importlib.import_module(f"{__name__}.{format}").read
    return format.name, format._read
