"""The ways in which models write calls as text. Each format has a module, which is loaded when its marker is met.

To add a format:

1. List its markers, the strings that open a call, in `_MARKERS` under the format's name.
2. Write a module of that name with a function `read(cursor, marker, tools)`. `harmony.py` is a short example.
   It gets a `Cursor` just past the marker, leaves it past the markup, and returns the `(name, arguments)` pairs.
   If the markup is not whole, or has two readings, it raises `ValueError` with a reason for the model. The cursor's
   steps do that by themselves.
3. List its closing tags in `replies/leaks.py`, so that one which ends up in a value is noticed.
4. Add a sample to `ONE_CALL` in tests/replies/test_text.py.

That is all. Names and arguments are checked, examples are told from calls, and streams are filtered, for every format.

Four modules are not formats, but parts to build one from: `body` reads the JSON that most markup holds, `pythonic`
reads calls in Python's syntax, `value_types` tells what a value between tags may be, and `endings` checks that a call
ends where it seems to.

A program adds a format of its own with `register_call_format`.
"""

from __future__ import annotations

import importlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from toolbind.replies.repair import Cursor
    from toolbind.replies.tool_names import OfferedTools

# Each call's name, and its arguments as they were written. Neither has been checked yet.
Calls: TypeAlias = list[tuple[str, object]]
Reader: TypeAlias = Callable[["Cursor", str, "OfferedTools"], Calls]

# What DeepSeek's later models put before the name of each tag, in the spellings that servers pass on
_DSML_TOKENS = ("｜DSML｜", "｜｜DSML｜｜", "|DSML|", "||DSML||", "‖DSML‖")
DSML_PREFIXES = (*_DSML_TOKENS, *(f"{token} " for token in _DSML_TOKENS))  # V4.1 adds the space
TAG_PREFIXES = (*DSML_PREFIXES, "atem:")
MINIMAX_TOKEN = "]<]minimax[>["  # M3 puts it before each tag

_MARKERS = {
    "hermes": [
        "<tool_call>",
        "<tool_calls>",
        "<tools>",
        "<tool_use>",
        "<tool_code>",
        "<function_call>",
        "<function_calls>",
        "<TOOLCALL>",
        "<seed:tool_call>",
        "<minimax:tool_call>",
        "<atem:function_calls>",
        "<|tool_call|>",
        "<|tool_calls|>",
        "<|tool_call_start|>",
        "<|START_ACTION|>",
        "[TOOL_REQUEST]",
    ],
    "xml": ["<function=", "<invoke name=", *(f"<{prefix}invoke name=" for prefix in TAG_PREFIXES)],
    "llama": ["<|python_tag|>", "<|python_start|>"],
    "mistral": ["[TOOL_CALLS]"],
    "phi": ["functools["],
    "minimax": [
        f"{MINIMAX_TOKEN}<tool_call>",
        f"{MINIMAX_TOKEN}<invoke name=",
        f"{MINIMAX_TOKEN[1:]}<tool_call>",  # After "}", the scanner takes the first bracket for the end of a list
        f"{MINIMAX_TOKEN[1:]}<invoke name=",
    ],
    "deepseek": [
        "<｜tool▁calls▁begin｜>",
        "<｜tool▁call▁begin｜>",
        *(f"<{prefix}tool_calls>" for prefix in DSML_PREFIXES),
        *(f"<{prefix}function_calls>" for prefix in DSML_PREFIXES),
        *(f"<{prefix}calls>" for prefix in DSML_PREFIXES),
    ],
    "gemma": ["```tool_code", "```tool_call", "<start_function_call>", "<|tool_call>"],
    "kimi": ["<|tool_calls_section_begin|>", "<|tool_call_begin|>"],
    "harmony": [
        "<|channel|>commentary to=",
        "<|channel|>analysis to=",
        "<|start|>assistant<|channel|>commentary to=",
        "<|start|>assistant<|channel|>analysis to=",
        "<|start|>assistant to=",
    ],
}

# For each marker, the name of a module here, or a format that the program registered
_formats: dict[str, str | CallFormat] = {marker: name for name, markers in _MARKERS.items() for marker in markers}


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
        is_only_fence_or_space = not self.start.strip("`~ \t\r\n")
        if is_only_fence_or_space or self.start[0].isspace() or not self.end:
            raise ValueError("A call format needs a distinctive `start`, and an `end` to tell that a call is whole.")


def register_call_format(format: CallFormat) -> None:
    """Have every model in this process read `format`. It replaces any other format with the same `start`."""
    _formats[format.start] = format
    markers.cache_clear()


@cache
def markers() -> tuple[str, ...]:
    return tuple(_formats)


def registered() -> list[CallFormat]:
    return [format for format in _formats.values() if isinstance(format, CallFormat)]


def is_built_in(marker: str) -> bool:
    return isinstance(_formats[marker], str)


def reader_for(marker: str) -> tuple[str, Reader]:
    """The name of the marker's format, and the function that reads it."""
    format = _formats[marker]
    if isinstance(format, str):
        module = importlib.import_module(f"{__name__}.{format}")
        return format, module.read
    return format.name, partial(_read_registered, format)


def _read_registered(format: CallFormat, cursor: Cursor, marker: str, tools: OfferedTools) -> Calls:
    body = cursor.until(re.compile(re.escape(format.end)))
    # Unpacked here, so that an item which is no pair refuses the call like any other `ValueError`
    return [(name, arguments) for name, arguments in format.parse(body)]
