"""Stores a long event for the cost of what is new in it.

Many events hold the whole state, so storing each would take quadratic space. An event is cut at places that depend only
on its text, and a thread keeps each distinct piece once. A long list of pieces is stored in the same way.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from hashlib import blake2b
from zlib import crc32

WHOLE_BYTES = 2048  # A text up to this length is not cut

_SEGMENT = re.compile(rb"[^,\\]*.?", re.DOTALL)  # It ends with a comma or an escape
_CONTEXT_BYTES = 64  # Those before a place decide whether it is a cut
_MIN_BYTES = 256
_MAX_BYTES = 16384
_ONE_CUT_IN = 32


def take_apart(text: bytes, pieces: dict[str, bytes]) -> tuple[int, bytes]:
    """Add the text's pieces by their hashes. Returns a short text, and how many levels of pieces lie below it."""
    depth = 0
    while len(text) > WHOLE_BYTES:
        hashes = []
        for piece in _cut(text):
            hash = blake2b(piece, digest_size=12).hexdigest()
            pieces[hash] = piece
            hashes.append(hash)
        text = ",".join(hashes).encode()
        depth += 1
    return depth, text


def put_together(depth: int, text: bytes, load: Callable[[list[str]], Mapping[str, bytes]]) -> bytes:
    """Raises `KeyError` if a piece is gone."""
    for _ in range(depth):
        hashes = text.decode().split(",")
        pieces = load(hashes)
        text = b"".join(pieces[hash] for hash in hashes)
    return text


def _cut(text: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(text):
        end = _end_of_piece(text, start)
        yield text[start:end]
        start = end


def _end_of_piece(text: bytes, start: int) -> int:
    limit = start + _MAX_BYTES
    for segment in _SEGMENT.finditer(text, start + _MIN_BYTES, limit):
        end = segment.end()
        if crc32(text[end - _CONTEXT_BYTES : end]) % _ONE_CUT_IN == 0:
            return end
    return limit
