"""Vectors as they are stored: of length one, as little-endian 32-bit floats, and an item's one after another."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Sequence
from typing import TypeAlias

Vector: TypeAlias = tuple[float, ...]


def unit(vector: Sequence[float]) -> Vector:
    """The same direction with a length of one. A vector of zeros has no direction, and stays as it is."""
    length = math.hypot(*vector) or 1.0
    return tuple(number / length for number in vector)


def pack(vectors: Iterable[Vector]) -> bytes:
    return b"".join(struct.pack(f"<{len(vector)}f", *vector) for vector in vectors)


def best_similarity(query: Vector, packed: bytes) -> float:
    """The highest cosine between the query and any of the packed vectors."""
    return max(_cosine(query, vector) for vector in struct.iter_unpack(f"<{len(query)}f", packed))


def _cosine(first: Vector, second: Vector) -> float:
    if not any(first) or not any(second):
        return 0.0
    # Between unit vectors the distance gives the cosine, and `math.dist` has its whole loop in C
    return max(-1.0, 1 - math.dist(first, second) ** 2 / 2)
