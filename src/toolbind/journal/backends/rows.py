"""Records as database rows: compact JSON with a checksum."""

from __future__ import annotations

import json
from collections.abc import Iterable
from zlib import crc32

from toolbind.errors import StorageError
from toolbind.journal.records import Record

_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def to_row(record: Record) -> tuple[int, str]:
    """The checksum and the body."""
    body = _compact(record)
    try:
        return crc32(body.encode()), body
    except UnicodeEncodeError:  # A lone surrogate can only be written escaped
        body = json.dumps(record, separators=(",", ":"))
        return crc32(body.encode()), body


def text_of_pair(pair: tuple[str, str] | None) -> str:
    """A key and its value as they stand in a body. Every body contains the text for `None`."""
    if pair is None:
        return ""
    key, value = pair
    return f"{_compact(key)}:{_compact(value)}"


def from_rows(thread_id: str, after: int, rows: Iterable[tuple[int, int, str]]) -> list[Record]:
    """Records from `(seq, checksum, body)` rows: the first of the thread, then those above `after`, with no gap."""
    records: list[Record] = []
    expected = 1
    for seq, checksum, body in rows:
        if seq != expected:
            raise StorageError(f"Record {expected} of the thread {thread_id!r} is missing. Nothing was changed.")
        if not isinstance(body, str) or crc32(body.encode()) != checksum:
            raise StorageError(f"Record {expected} of the thread {thread_id!r} is damaged. Nothing was changed.")
        records.append(json.loads(body))
        expected = max(after, expected) + 1
    return records
