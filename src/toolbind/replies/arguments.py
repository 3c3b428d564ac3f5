"""A call's arguments, taken out of whatever a model or a server wrapped them in."""

from __future__ import annotations

import re
from typing import Any

from toolbind.replies.formats import ARGUMENT_KEYS, NAME_KEYS
from toolbind.replies.repair import Cursor, Unreadable
from toolbind.util.values import canonical_json

_MAX_WRAPPINGS = 4
_TOKEN = r"</?[\w:|｜▁]+>"
_BEFORE = re.compile(rf"(?:\s+|\ufeff|`+\w*|json\b|(?:null|\"\")(?={{)|{_TOKEN})*")
_AFTER = re.compile(rf"(?:[\s}}\]);`\0]+|(?:null|\"+|\.)\s*\Z|{_TOKEN})*")
_SENTENCE = re.compile(r"[A-Z][a-z]*[ '!.,][A-Za-z\s'!.,]*\Z")  # A remark with nothing in it that could be data


def read_arguments(written: Any) -> dict[str, Any]:
    """The object in `written`, which may be sloppy, fenced, encoded again, or sent twice. Raises `Unreadable`."""
    for _ in range(_MAX_WRAPPINGS):
        if isinstance(written, str):
            written = _sole_value(written) if written.strip() else None
        elif isinstance(written, list) and len(written) == 1 and isinstance(written[0], dict):
            written = written[0]
        if written is None or written == []:
            return {}
        if isinstance(written, dict):
            return written
    raise Unreadable("its arguments are not a JSON object")


def unwrapped(name: str, args: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any] | None:
    """The arguments inside `{"name": …, "arguments": …}`, if the tool has no parameters of those names."""
    labels = [("type", "function"), *((key, name) for key in NAME_KEYS)]
    inner = [key for key, value in args.items() if (key, value) not in labels]
    wrappers = (*ARGUMENT_KEYS, "kwargs", "properties", name, "")  # gpt-oss writes no arguments as {"": ""}
    if len(inner) != 1 or inner[0] not in wrappers or args.keys() & schema.get("properties", {}).keys():
        return None
    try:
        return read_arguments(args[inner[0]])
    except Unreadable:
        return None


def _sole_value(text: str) -> Any:
    if text.startswith('"{"') and text.endswith('}"'):  # Put in quotes, without escapes
        text = text[1:-1]
    cursor = Cursor(f'"{text}"' if text.startswith('{\\"') else text)  # Encoded again, without the outer quotes
    cursor.skip(_BEFORE)
    value = cursor.value()
    while cursor.match(_AFTER) and isinstance(value, dict) and cursor.sees("{"):
        again = cursor.value()
        if value and again and canonical_json(value) != canonical_json(again):
            raise Unreadable("it has two different sets of arguments; make one call for each")
        value = value or again
    if not cursor.at_end() and not (isinstance(value, dict) and cursor.match(_SENTENCE)):
        cursor.fail("the end of the arguments")
    return value
