"""Long texts that mostly repeat earlier ones, as each request to a model does.

A text is cut into pieces at places that depend only on the text, and the thread's table holds each distinct piece
once. The list of a text's pieces is stored in the same way, level by level, until one position stands for all of it.
A request therefore costs only its difference from those before, whatever the protocol and whichever agent sent them.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from toolbind.journal.codec import Codec

_PIECE = re.compile(r".{1,128}[^}\\.]{0,1024}.?", re.DOTALL)  # Ends with an object, an escape or a sentence


def store_text(text: str, codec: Codec) -> list[int]:
    """The depth of the tree of pieces, and the position of its root."""
    positions = [codec.string_position(piece) for piece in _PIECE.findall(text)]
    depth = 0
    while len(positions) > 1:
        positions = [codec.string_position(" ".join(map(str, group))) for group in _groups(positions)]
        depth += 1
    return [depth, *positions]


def load_text(root: list[int], codec: Codec) -> str:
    depth, *positions = root
    for _ in range(depth):
        positions = [int(inner) for position in positions for inner in codec.table[position].split()]
    return "".join(codec.table[position] for position in positions)


def _groups(positions: list[int]) -> Iterator[list[int]]:
    """About eight at a time. A member decides whether it ends its group, so a change leaves the others alone."""
    group: list[int] = []
    for position in positions:
        group.append(position)
        is_boundary = position * 2654435761 % 2**32 < 2**29  # A multiplicative hash that picks one position in eight
        if len(group) > 1 and (is_boundary or len(group) == 64):
            yield group
            group = []
    if group:
        yield group
