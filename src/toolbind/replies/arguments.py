"""Takes a call's arguments out of whatever a model or a server wrapped them in."""

from __future__ import annotations

import re

from toolbind.replies.repair import Cursor, Unreadable, read_json
from toolbind.replies.vocabulary import ARGUMENT_KEYS, NAME_KEYS
from toolbind.util.values import JsonObject, canonical_json

_MAX_WRAPPINGS = 4

# What may stand around the arguments without being data: fences, spare brackets, and a template's tokens
_SPECIAL_TOKEN = r"</?[\w:|｜▁]+>"
_NOISE_BEFORE = re.compile(rf"(?:\s+|\ufeff|`+\w*|json\b|(?:null|\"\")(?={{)|{_SPECIAL_TOKEN})*")
_NOISE_AFTER = re.compile(rf"(?:[\s}}\]);`\0]+|(?:null|\"+|\.)\s*\Z|{_SPECIAL_TOKEN})*")
_CLOSING_REMARK = re.compile(r"[A-Z][a-z]*[ '!.,][A-Za-z\s'!.,]*\Z")  # With nothing in it that could be data


def read_arguments(written: object) -> JsonObject:
    """The object in `written`, which may be sloppy, fenced, encoded again, or sent twice. Raises `Unreadable`."""
    for _ in range(_MAX_WRAPPINGS):
        if isinstance(written, str):
            written = _read_sole_value(written)
        elif isinstance(written, list) and len(written) == 1 and isinstance(written[0], dict):
            written = written[0]
        if written is None or written == []:
            return {}
        if isinstance(written, dict):
            return written
    raise Unreadable("its arguments are not a JSON object")


def unwrap(name: str, args: JsonObject, schema: JsonObject) -> JsonObject | None:
    """The arguments inside `{"name": …, "arguments": …}`, if the tool has no parameters of those names."""
    labels = [("type", "function")] + [(key, name) for key in NAME_KEYS]
    other_keys = [key for key, value in args.items() if (key, value) not in labels]
    wrapper_keys = (*ARGUMENT_KEYS, "kwargs", "properties", name, "")  # gpt-oss writes no arguments as {"": ""}
    if len(other_keys) != 1 or other_keys[0] not in wrapper_keys:
        return None
    if args.keys() & schema.get("properties", {}).keys():
        return None
    try:
        return read_arguments(args[other_keys[0]])
    except Unreadable:
        return None


def _read_sole_value(text: str) -> object:
    if not text.strip():
        return None
    if text.startswith('"{"') and text.endswith('}"'):  # Put in quotes, without escapes
        text = text[1:-1]
    if text.startswith('{\\"'):  # Encoded again, without the outer quotes
        text = f'"{text}"'
    cursor = Cursor(text)
    cursor.skip(_NOISE_BEFORE)
    value = cursor.value()
    cursor.match(_NOISE_AFTER)
    if isinstance(value, dict):
        value = _read_repeats(cursor, value)
        cursor.match(_CLOSING_REMARK)
    if not cursor.at_end():
        cursor.fail("the end of the arguments")
    return value


def _read_repeats(cursor: Cursor, args: JsonObject) -> JsonObject:
    """Some servers send the arguments twice, or send `{}` beside them. Any other second object is refused."""
    while cursor.sees("{", '"{'):
        again = cursor.value()
        if isinstance(again, str):  # A gateway's last chunk may hold them encoded once more
            again = read_json(again)
        if not args:
            args = again
        elif again and canonical_json(args) != canonical_json(again):
            raise Unreadable("it has two different sets of arguments; make one call for each")
        cursor.match(_NOISE_AFTER)
    return args
