"""JSON as it goes over the wire."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, TypeAlias

from toolbind.util.values import to_plain

Json: TypeAlias = Any  # What a server sent. It may have any shape

MAX_BYTES = 64 << 20  # Of a response's body, or of one line of a stream

compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=to_plain).encode


def dump(value: object) -> bytes:
    """A lone surrogate, which UTF-8 cannot hold, comes out as its JSON escape."""
    return compact(value).encode("utf-8", "backslashreplace")


def dump_items(values: Sequence[object]) -> bytes:
    """The inside of a JSON array, to be joined with others."""
    return dump(values)[1:-1]


def load(data: bytes | str, default: object = None) -> Json:
    """The value in `data`, or `default` if it is not JSON."""
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return default
