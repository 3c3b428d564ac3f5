"""Sends a client only the end of a list whose start it already has.

Each response has a `mark`, which the client sends back as `since`. A mark is a count of items and their checksum, so
a list that was rewritten comes whole. It leaves out the last few items, which often still change.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from hashlib import blake2b
from typing import TypedDict

from toolbind.server.responses import to_jsonable

UNMARKED_ITEMS = 8


class Position(TypedDict):
    skipped: int
    mark: str


def items_since(items: Sequence[object], since: str) -> tuple[list[object], Position]:
    """The items that follow the mark `since`, or all of them if it does not fit."""
    jsonable = [to_jsonable(item) for item in items]
    checksum = blake2b(digest_size=8)
    skipped = 0
    mark = ""
    for count, item in enumerate(jsonable[:-UNMARKED_ITEMS], start=1):
        checksum.update(json.dumps(item).encode())
        mark = f"{count}-{checksum.hexdigest()}"
        if mark == since:
            skipped = count
    return jsonable[skipped:], Position(skipped=skipped, mark=mark)
