"""Imports one thread: all of it or nothing, and never over work that was done in toolbind.

An imported thread ends with a note that holds a digest of its source. While that note is the last record, the thread
has not gone on, and a later import may replace it.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from toolbind.errors import StorageError, ThreadBusyError
from toolbind.journal import backend
from toolbind.journal.copy import holding
from toolbind.journal.journal import MAX_THREAD_ID, check_thread_id
from toolbind.journal.records import Record
from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.journal.thread import Thread
from toolbind.migration.stored.graphs import Settings
from toolbind.migration.stored.history import History
from toolbind.migration.stored.objects import MAIN, ObjectReader
from toolbind.migration.stored.records import Records
from toolbind.migration.stored.source import Source, read_checkpoint
from toolbind.migration.stored.steps import Step
from toolbind.migration.stored.waiting import WaitingSteps

_NOTE = "imported"


class Fate(Enum):
    IMPORTED = auto()
    PRESENT = auto()  # An earlier import brought it
    FAILED = auto()


class Report(NamedTuple):
    fate: Fate
    remarks: Sequence[str] = ()  # Why it failed, or else the care that it needs


class _Earlier(NamedTuple):
    """What the target has under the thread's id."""

    records: Sequence[Record]
    digest: str | None  # Of the source, if the thread was imported
    cares: list[str]

    @property
    def has_gone_on(self) -> bool:
        return bool(self.records) and self.records[-1].get("key") != _NOTE


def import_thread(source: Source, target: BaseCheckpointSaver, thread_id: str, settings: Settings) -> Report:
    """A fault of this thread is reported. Trouble with writing to the target is raised, as it concerns all."""
    try:
        check_thread_id(thread_id)
    except ValueError:
        return Report(Fate.FAILED, [f"A thread's id must have 1 to {MAX_THREAD_ID} printable characters."])
    try:
        earlier = _earlier(target, thread_id)
        with source.snapshot():
            digest = source.digest_of(thread_id)
            settled = _settled(earlier, digest, settings)
            if settled:
                return settled
            records, cares = _convert(source, thread_id, digest, settings)
    except StorageError as error:
        return Report(Fate.FAILED, [str(error)])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        return Report(Fate.FAILED, [f"It is damaged, or in a form that toolbind does not know: {error!r:.300}"])
    try:
        _replace(target, thread_id, earlier.records, records)
    except ThreadBusyError as error:
        return Report(Fate.FAILED, [str(error)])
    return Report(Fate.IMPORTED, cares)


def _earlier(target: BaseCheckpointSaver, thread_id: str) -> _Earlier:
    records = target.journal.backend.read(thread_id, 0)
    thread = Thread(thread_id)
    thread.catch_up(backend.Records(records))
    note = thread.codec.decode(thread.notes.get(_NOTE, {}))
    return _Earlier(records, note.get("source"), note.get("cares", []))


def _settled(earlier: _Earlier, digest: str, settings: Settings) -> Report | None:
    """The report, if the target is to stay as it is."""
    if not earlier.records:
        return None
    if earlier.digest is None:
        return Report(
            Fate.FAILED, ["The target has another thread with this id. Delete that one, or use another --db."]
        )
    if earlier.has_gone_on:
        if earlier.digest == digest:
            return Report(Fate.PRESENT)
        reason = "It has gone on both in LangGraph and in toolbind. To take LangGraph's, delete it from the target."
        return Report(Fate.FAILED, [reason])
    may_do_better = earlier.cares and (settings.programs or settings.breakpoints)
    if earlier.digest == digest and not may_do_better:
        return Report(Fate.PRESENT, earlier.cares)
    return None


def _convert(source: Source, thread_id: str, digest: str, settings: Settings) -> tuple[list[Record], list[str]]:
    """The thread's records, and the care that it needs. Its checkpoints are read one at a time."""
    reader = ObjectReader(settings.script)
    saver = source.saver(reader)
    task_paths = source.task_paths(thread_id)

    def read(ns: str, checkpoint_id: str) -> Step:
        return Step(read_checkpoint(saver, thread_id, ns, checkpoint_id), task_paths)

    ids = source.checkpoint_ids(thread_id)
    newest = dict(ids)
    if "" not in newest:
        raise StorageError("It has no checkpoint of a top graph.")
    records = Records(thread_id, read(*ids[0]).time_ms, settings.dropped_keys)
    history = History(records, settings.program_for(read("", newest[""])), settings, newest)
    for ns, checkpoint_id in ids:
        history.add(read(ns, checkpoint_id))
    waiting = WaitingSteps(records, settings, history.heads[""])
    waiting.secure(history.heads[""])

    cares = list(dict.fromkeys(waiting.cares))
    records.add_note(_NOTE, {"source": digest, "cares": cares})
    if reader.has_met_main and settings.script:
        records.rename_module(settings.script.__name__, MAIN)
    return records.all, cares


def _replace(target: BaseCheckpointSaver, thread_id: str, old: Sequence[Record], new: Sequence[Record]) -> None:
    backend = target.journal.backend
    in_use = ThreadBusyError("A run used it in toolbind during the import. Run the import again.")
    if old:
        with holding(target, thread_id) as lease:
            if backend.read(thread_id, 0) != old:
                raise in_use
            backend.delete(thread_id, lease.owner)
    with holding(target, thread_id) as lease:
        if not backend.append(thread_id, lease.owner, 1, new, flush=True):
            raise in_use
