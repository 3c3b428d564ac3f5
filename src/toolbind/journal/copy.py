"""Copies threads from one saver to another, record for record."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from toolbind.concurrency.drivers import SYNC, run
from toolbind.errors import StorageError, ThreadBusyError
from toolbind.journal.journal import check_thread_id
from toolbind.journal.leases import Lease
from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.journal.thread import Thread


def copy_threads(
    source: BaseCheckpointSaver, dest: BaseCheckpointSaver, thread_ids: Iterable[str] | None = None
) -> Iterator[str]:
    """Yield each thread's id once `dest` holds all of it. A second copy adds only what is new.

    A thread that cannot be copied is left as it is on both sides, and is named in an error after the rest are done.
    """
    if thread_ids is None:
        thread_ids = [each.thread_id for each in reversed(source.list_threads())]  # Oldest first keeps their order
    faults = []
    for thread_id in map(check_thread_id, thread_ids):
        fault = _copy(source, dest, thread_id)
        if fault:
            faults.append(f"{thread_id!r}: {fault}")
        else:
            yield thread_id
    if faults:
        raise StorageError("\n  ".join([f"{len(faults)} thread(s) were not copied:", *faults]))


def _copy(source: BaseCheckpointSaver, dest: BaseCheckpointSaver, thread_id: str) -> str | None:
    """Why the thread was not copied, if it was not. Trouble with the destination is raised, as it concerns all."""
    try:
        with holding(source, thread_id):  # So that no run is caught halfway
            records = source.journal.backend.read(thread_id, 0)
        Thread(thread_id).catch_up(records)  # Refuses a damaged thread
    except StorageError as error:
        return str(error)
    if not records:
        return "There is no such thread."
    try:
        with holding(dest, thread_id) as lease:
            present = dest.journal.backend.read(thread_id, 0)
            if any(ours != theirs for ours, theirs in zip(records, present, strict=False)):
                return "The destination has a different thread with this id."
            missing = records[len(present) :]
            if missing:
                dest.journal.backend.append(thread_id, lease.owner, len(present) + 1, missing, flush=True)
                if dest.journal.backend.read(thread_id, 0) != records:
                    return "What was read back differs from what was sent."
    except ThreadBusyError as error:
        return str(error)
    return None


@contextmanager
def holding(saver: BaseCheckpointSaver, thread_id: str) -> Iterator[Lease]:
    """The thread's lease, for work on its records that is not a run."""
    lease = run(saver.journal.leases.take(SYNC, thread_id, saver.lock_timeout))
    try:
        yield lease
    finally:
        saver.journal.leases.release(lease)
