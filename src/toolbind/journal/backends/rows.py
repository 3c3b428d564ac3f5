"""Records as database rows: compact JSON with a checksum."""

from __future__ import annotations

import json
from collections.abc import Sequence
from zlib import crc32

from toolbind.errors import StorageError
from toolbind.journal.backend import Records
from toolbind.journal.records import Record
from toolbind.util.collector import collector_paused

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


def from_rows(thread_id: str, after: int, rows: Sequence[tuple[int, int, str]]) -> Records:
    """Records from `(seq, checksum, body)` rows: the first of the thread, then those above `after`, with no gap."""
    numbers, checksums, bodies = zip(*rows, strict=True) if rows else ((), (), ())
    first_new = max(after, 1) + 1
    expected = (1, *range(first_new, first_new + len(rows) - 1)) if rows else ()
    if numbers != expected or checksums != _checksums_of(bodies):  # These loops run in C
        raise _first_fault(thread_id, rows, expected)
    text = f"[{','.join(bodies)}]"  # One call is twice as quick as one for each, and the records then share their keys
    with collector_paused(len(bodies)):
        records = Records(json.loads(text))
    records.size = len(text) - len(bodies[0]) - 2 if bodies else 0
    return records


def _checksums_of(bodies: Sequence[str]) -> tuple[int, ...] | None:
    try:
        return tuple(map(crc32, map(str.encode, bodies)))
    except TypeError:  # The column holds no text
        return None


def _first_fault(thread_id: str, rows: Sequence[tuple[int, int, str]], numbers: Sequence[int]) -> StorageError:
    for (seq, checksum, body), expected in zip(rows, numbers, strict=True):
        if seq != expected or _checksums_of([body]) != (checksum,):
            break
    fault = "missing" if seq != expected else "damaged"
    return StorageError(f"Record {expected} of the thread {thread_id!r} is {fault}. Nothing was changed.")
