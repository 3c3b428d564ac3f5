"""Warnings about arguments that are accepted and have no effect."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable
from types import FrameType


def warn_ignored(argument: str, instead: str) -> None:
    """`instead` says what happens. The warning points at the program's own line, however deep the call is."""
    frame: FrameType | None = sys._getframe()  # noqa: SLF001 (Python documents it)
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("toolbind."):
        frame = frame.f_back
        level += 1
    warnings.warn(f"{argument} has no effect: {instead}.", stacklevel=level)


def warn_of_keywords(names: Iterable[str], instead: str) -> None:
    for name in names:
        warn_ignored(f"{name}=", instead)
