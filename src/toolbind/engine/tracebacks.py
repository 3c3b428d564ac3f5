"""Keeps the runtime's own frames out of a user's traceback. Set TOOLBIND_FULL_TRACEBACK=1 to see them."""

from __future__ import annotations

import os
from types import TracebackType

_PLUMBING = (
    "concurrency.",
    "runtime.children",
    "runtime.runnable",
    "runtime.scope",
    "engine.",
    "graph.",
    "agents.",
    "tools.base",
    "tools.call",
    "tools.nested",
    "models.base",
    "models.turn",
)
_PREFIXES = tuple(f"toolbind.{name}" for name in _PLUMBING)


def without_plumbing(error: Exception) -> Exception:
    """The frame that raised always stays, so a fault of ours still shows where it is."""
    if os.environ.get("TOOLBIND_FULL_TRACEBACK"):
        return error
    kept = []
    entry = error.__traceback__
    while entry is not None:
        module = entry.tb_frame.f_globals.get("__name__", "")
        if entry.tb_next is None or not module.startswith(_PREFIXES):
            kept.append(entry)
        entry = entry.tb_next
    traceback = None
    for entry in reversed(kept):
        traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return error.with_traceback(traceback)
