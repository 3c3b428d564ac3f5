"""The error that a node's `error_handler` is at work on, kept so that a resume goes back to the handler."""

from __future__ import annotations

import sys
from contextlib import suppress

from toolbind.runtime.ledger import Note


def describe_error(error: Exception) -> Note:
    return {"module": type(error).__module__, "class": type(error).__qualname__, "message": str(error)}


def restore_error(note: Note) -> Exception:
    """It has the class and the message, and nothing else. No module is imported, and no `__init__` is run."""
    kind = getattr(sys.modules.get(note["module"]), note["class"], None)
    if isinstance(kind, type) and issubclass(kind, Exception):
        with suppress(Exception):  # A class may need more than a message, to be made or to be shown
            error = kind.__new__(kind)
            error.args = (note["message"],)
            str(error)
            return error
    return RuntimeError(f"{note['class']}: {note['message']}")
