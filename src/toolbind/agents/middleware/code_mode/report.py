"""What the model is told of a script's calls and of its last value, each within a limit."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence

from toolbind.messages.calls import ToolCall
from toolbind.messages.types import ToolMessage
from toolbind.tools.results import EDITED_ARGS
from toolbind.util.values import to_json, to_plain

_LONGEST_PART = 200  # A call's arguments, or its result
_KEYS = (str, int, float, type(None))


def describe_call(call: ToolCall) -> str:
    arguments = ", ".join(f"{name}={to_json(value)}" for name, value in call["args"].items())
    return f"{call['name']}({_shortened(arguments)})"


def describe_outcome(call: ToolCall, result: ToolMessage) -> str:
    if EDITED_ARGS in result.response_metadata:
        call = {**call, "args": result.response_metadata[EDITED_ARGS]}
    verb = "failed" if result.status == "error" else "gave"
    return f"{describe_call(call)} {verb}: {' '.join(_shortened(result.text).split())}"


def list_calls(heading: str, calls: Sequence[str], max_chars: int) -> str:
    """Each of the calls starts with its tool's name. Of too many, those in the middle are only counted."""
    if not calls:
        return ""
    lines = [f"- {call}" for call in calls]
    at_each_end = max(1, max_chars // (2 * max(map(len, lines)) + 2))
    if sum(map(len, lines)) > max_chars and len(lines) > 2 * at_each_end:
        counts = Counter(call.partition("(")[0] for call in calls[at_each_end:-at_each_end])
        between = ", ".join(f"{count} to {name}" for name, count in counts.items())
        lines[at_each_end:-at_each_end] = [f"- and in between, {between}"]
    return "\n".join([heading, *lines])


def value_as_text(value: object, max_chars: int) -> str:
    """A list that holds one row a million times is small in the sandbox and huge as text, so this stops early."""
    if value is None or isinstance(value, str):
        return (value or "")[:max_chars]
    pieces = []
    length = 0
    try:
        for piece in json.JSONEncoder(ensure_ascii=False, default=to_plain).iterencode(_as_data(value, {})):
            pieces.append(piece)
            length += len(piece)
            if length > max_chars:
                break
    except (TypeError, ValueError, RecursionError) as error:
        return f"[The script has finished, but its last value cannot be shown: {error}]"
    return "".join(pieces)[:max_chars]


def _as_data(value: object, seen: dict[int, tuple[object, object]]) -> object:
    """With keys that JSON can have, and the fields of the script's own objects."""
    if id(value) in seen:
        return seen[id(value)][1]
    data = getattr(value, "attributes", value)
    if isinstance(data, dict):
        data = {key if isinstance(key, _KEYS) else str(key): _as_data(item, seen) for key, item in data.items()}
    elif isinstance(data, list | tuple):
        data = [_as_data(item, seen) for item in data]
    else:
        return value
    seen[id(value)] = (value, data)  # With the value itself, so that no other takes its id
    return data


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_PART else f"{text[:_LONGEST_PART]}…"
