"""Errors that are kept in notes: the one that an `error_handler` is at work on, and one that was no node's."""

from __future__ import annotations

import sys
from contextlib import suppress

from toolbind.concurrency.drivers import Driver
from toolbind.control import GraphSignal
from toolbind.errors import StorageError
from toolbind.journal.records import MAX_ERROR_CHARS
from toolbind.journal.thread import Thread
from toolbind.journal.writer import Writer
from toolbind.runtime.ledger import Note

_RUN_FAILED = "failed/run"


async def record_failure(driver: Driver, writer: Writer, error: Exception) -> None:
    """A run can also fail between its nodes: in a reducer, at its limit of steps, or on a value that is not stored."""
    head = writer.thread.heads.get("")
    if head is None or isinstance(error, GraphSignal) or any(map(head.error_of, head.stops)):
        return
    text = f"{type(error).__name__}: {error}"[:MAX_ERROR_CHARS]
    with suppress(StorageError):
        await writer.write(driver, _RUN_FAILED, {"error": text, "seq": writer.thread.seq + 1})


def failure_of(thread: Thread) -> str | None:
    """What `record_failure` noted, if nothing has happened since."""
    note = thread.notes.get(_RUN_FAILED)
    if note is None or note["seq"] != thread.seq:
        return None
    return str(thread.codec.decode(note["error"]))


def describe_error(error: Exception) -> Note:
    """For an `error_handler`, so that a resume goes back to the handler."""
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
