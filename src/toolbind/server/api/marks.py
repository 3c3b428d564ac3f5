"""Sends a client only the end of a list whose start it already has.

Each response has a `mark`, which the client sends back as `since`. A mark is a count of items and their checksum, so
a list that was rewritten comes whole. It leaves out the last few items, which often still change.
"""

from __future__ import annotations

from collections.abc import Sequence
from hashlib import blake2b
from typing import TypedDict, TypeVar

from toolbind.server.responses import encode

Item = TypeVar("Item")

UNMARKED_ITEMS = 8


class Position(TypedDict):
    skipped: int
    mark: str


def items_since(items: Sequence[Item], since: str) -> tuple[Sequence[Item], Position]:
    """The items that follow the mark `since`, or all of them if it does not fit."""
    checksum = blake2b(digest_size=8)
    skipped = 0
    mark = ""
    for count, item in enumerate(items[:-UNMARKED_ITEMS], start=1):
        checksum.update(encode(item))
        mark = f"{count}-{checksum.hexdigest()}"
        if mark == since:
            skipped = count
    return items[skipped:], Position(skipped=skipped, mark=mark)
