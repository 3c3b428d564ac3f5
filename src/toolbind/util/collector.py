"""Keeps Python's cycle collector out of work that makes many objects and no garbage."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_MANY = 1000


@contextmanager
def collector_paused(objects: int) -> Iterator[None]:
    """It would look through them again and again as they grow in number, which takes longer than making them."""
    pauses = objects >= _MANY and gc.isenabled()
    if pauses:
        gc.disable()
    try:
        yield
    finally:
        if pauses:
            gc.enable()
