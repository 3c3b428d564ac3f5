"""Calls with no markup, and what most markup holds: `{"name": …, "arguments": …}`, `name{…}`, or Python."""

from __future__ import annotations

import re
from typing import Any

from toolbind.replies.formats import ARGUMENT_KEYS, LABEL_KEYS, NAME_KEYS, WRAPPER_KEYS, pythonic
from toolbind.replies.offered import Offered
from toolbind.replies.repair import Cursor, Unreadable

_FENCE = re.compile(r"(?i)```(?:json|python)?")
_OPENS_JSON = re.compile(r"\[?\s*\{")
_NAME_FIRST = re.compile(r"([\w.-]+)\s*(?:\[CALL_ID\][\w-]*)?(?:\[ARGS\]|(?=\{))")
_SPARE_CLOSERS = re.compile(r"[\s}\]]*[}\]]")
_LAST_STRING_ENDS = re.compile(r"""["']\s*\}""")
STOP_TOKEN = re.compile(
    r"<\|(?:eo[mt](?:_id)?|im_end|end|endoftext)\|>|</s>|<end_of_turn>|<｜end▁of▁sentence｜>|</tool_call>"
)
_STOP_TOKENS = re.compile(rf"(?:\s*(?:{STOP_TOKEN.pattern}))*")


class NotACall(Unreadable):
    """Whole JSON of another shape."""


def read(cursor: Cursor, tools: Offered, *, is_marked: bool = False) -> list[tuple[str, Any]]:
    """One or more calls, perhaps in a code fence."""
    is_fenced = cursor.match(_FENCE)
    cursor.skip()
    if _OPENS_JSON.match(cursor.text, cursor.position):
        calls = _calls_in(cursor.json(), tools, is_marked)
        while cursor.take(";", ",") or cursor.sees("{"):
            if not cursor.at_end():
                calls += _calls_in(cursor.json(), tools, is_marked)
        cursor.skip(_SPARE_CLOSERS)
    elif _NAME_FIRST.match(cursor.text, cursor.position):
        calls = [(head[1], arguments(cursor)) for head in iter(lambda: cursor.match(_NAME_FIRST), None)]
    else:
        calls = pythonic.read(cursor, tools, has_comments=is_marked)
    if is_fenced and not cursor.at_end():
        cursor.expect("```")
    if not is_marked:
        cursor.skip(_STOP_TOKENS)
    return calls


def arguments(cursor: Cursor) -> Any:
    """The JSON after a name."""
    is_fenced = cursor.match(_FENCE)
    value = cursor.json()
    cursor.skip(_SPARE_CLOSERS)
    if is_fenced:
        cursor.expect("```")
    return value


def close(cursor: Cursor, *closers: str, reopener: str = "") -> None:
    """After a whole value, the closing tag may be missing: servers often use it as a stop sequence."""
    if not cursor.take(*closers) and not cursor.at_end() and not (reopener and cursor.sees(reopener)):
        cursor.fail("the end of the call")


def leave(cursor: Cursor, *closers: str) -> None:
    """End a call whose format needs no closing tag. More JSON after it would mean that a brace came too soon."""
    if cursor.take(*closers) or cursor.sees("[TOOL_CALLS]"):
        return
    rest = cursor.text[cursor.position :]
    if cursor.sees(",", '"', "'", ":", "{") or (rest.count("}") > rest.count("{") and _LAST_STRING_ENDS.search(rest)):
        cursor.fail("the end of the call")


def pass_stop_tokens(cursor: Cursor) -> int:
    """Where the markup ends, without any white space that was skipped after it."""
    cursor.skip(_STOP_TOKENS)
    end = cursor.position
    while cursor.text[end - 1].isspace():
        end -= 1
    return end


def _calls_in(value: Any, tools: Offered, is_marked: bool) -> list[tuple[str, Any]]:
    if isinstance(value, list) and value:
        return [call for item in value for call in _calls_in(item, tools, is_marked)]
    fields = {key: item for key, item in value.items() if key not in LABEL_KEYS} if isinstance(value, dict) else {}
    if len(fields) == 1 and (key := next(iter(fields))) in WRAPPER_KEYS and isinstance(fields[key], dict | list):
        return _calls_in(fields[key], tools, is_marked)
    name = next((fields.pop(key) for key in NAME_KEYS if key in fields), None)
    if isinstance(name, str):
        if is_marked and len(value) == 1:
            return [(name, {})]
        if len(fields) == 1 and (key := next(iter(fields))) in ARGUMENT_KEYS:
            takes = tools.schemas.get(name, {}).get("properties", ())
            if not (isinstance(args := fields[key], dict) and args.get("type") == "object" and "type" not in takes):
                return [(name, args)]  # Or else it is the tool's own schema, repeated
    raise NotACall("a call is an object with a 'name' and its 'arguments', and nothing else")
