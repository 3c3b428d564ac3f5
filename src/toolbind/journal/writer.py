"""The one writer of a thread: it holds the lease, appends records, and is the `Ledger` of the run's tool calls."""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from toolbind.concurrency.drivers import Driver
from toolbind.errors import StorageError, ThreadBusyError
from toolbind.journal.leases import Lease, Leases, StreamReader
from toolbind.journal.records import (
    FORMAT,
    AnswersRecord,
    HeaderRecord,
    NoteRecord,
    Record,
    RetractRecord,
    completes_input,
    kind_of,
)
from toolbind.journal.thread import Thread
from toolbind.runtime.ledger import Note

Build: TypeAlias = Callable[[], Record]


class Writer:
    """With `run_id`, the records that take in the run's input carry that id. A later attempt can then find them."""

    durable = True

    def __init__(
        self,
        thread: Thread,
        leases: Leases,
        lease: Lease,
        on_close: Callable[[Thread], None],
        *,
        owns_lease: bool = True,
        run_id: str | None = None,
    ) -> None:
        self.thread = thread
        self.closed = False
        self.failed_in_this_run: set[str] = set()
        self.answered_in_this_run: set[str] = set()
        self.spare_answers: list[object] = []  # At most one: given at a breakpoint, for the first node that asks
        self._backend = leases.backend
        self._leases = leases
        self._lease = lease
        self._on_close = on_close
        self._owns_lease = owns_lease
        self._run_id = run_id
        self._postponed: deque[Build] = deque()

    def register_stream_reader(self) -> StreamReader:
        """Note that the caller reads this run as a stream."""
        reader = StreamReader(self.close)
        self._leases.stream_readers[self.thread.id] = reader
        return reader

    async def close(self, driver: Driver) -> None:
        if self.closed:
            return
        self.closed = True
        reader = self._leases.stream_readers.get(self.thread.id)
        if reader and reader.stop == self.close:
            del self._leases.stream_readers[self.thread.id]
        if not (self._backend.appends_quickly and self._release_if_free()):
            await self._backend.perform(driver, self._release)

    def _release_if_free(self) -> bool:
        with self.thread.lock:
            try:
                if not self._backend.reserve(flush=False):
                    return False
            except StorageError:
                return False
            try:
                self._release()
            finally:
                self._backend.unreserve()
        return True

    def _release(self) -> None:
        with self.thread.lock:
            if self.thread.codec.has_unstored_entries():  # They would take the places of another writer's entries
                self.thread.is_stale = True
        self._on_close(self.thread)
        if self._owns_lease:
            self._leases.release(self._lease)

    def check_held(self) -> None:
        if self._lease.failure and self.thread.is_stale:  # A task beside this one has met the real cause
            raise type(self._lease.failure)(*self._lease.failure.args)
        if self.closed or self.thread.is_stale:
            raise ThreadBusyError(
                f"This run no longer holds the thread {self.thread.id!r}, so it stopped. "
                "If it is a stream, its reader has used the thread for something else."
            )

    # Appending

    async def append(self, driver: Driver, build: Build, flush: bool = False) -> int:
        """`append_now`, on a worker thread where it would hold an event loop up."""
        if not driver.is_async:
            return self.append_now(build, flush)
        if self._backend.appends_quickly and not flush:
            seq = self._append_if_free(build, flush)
            if seq:
                return seq
        return await self._backend.perform(driver, self.append_now, build, flush)

    def append_now(self, build: Build, flush: bool = False) -> int:
        """Store a record, and return its number. While the database is busy it holds no lock, so readers go on."""
        seq = self._append_if_free(build, flush)
        if seq:
            return seq
        delays = self._backend.delays()
        while not seq:
            time.sleep(self._next_delay(delays))
            seq = self._append_if_free(build, flush)
        return seq

    def append_soon(self, build: Build) -> None:
        """For a caller that must not wait. If the database is busy, the record goes out before the next one."""
        if not self._append_if_free(build, flush=False):
            self._postponed.append(build)

    def _next_delay(self, delays: Iterator[float]) -> float:
        try:
            return next(delays)
        except StorageError as error:
            self._lease.failure = error
            raise

    def _append_if_free(self, build: Build, flush: bool) -> int:
        """The record's number, or 0 if the database is busy."""
        with self.thread.lock:
            self.check_held()
            if not self.thread.seq and not self._store_if_free(_new_header, flush=False):
                return 0
            while self._postponed:
                if not self._store_if_free(self._postponed[0], flush=False):
                    return 0
                self._postponed.popleft()
            return self.thread.seq if self._store_if_free(build, flush) else 0

    def _store_if_free(self, build: Build, flush: bool) -> bool:
        """The record is built only once it can be stored, and under the lock, since encoding extends the table."""
        if not self._backend.reserve(flush):
            return False
        try:
            self._store(self._finished(build), flush)
        finally:
            self._backend.unreserve()
        return True

    def _finished(self, build: Build) -> Record:
        try:
            record = build()
        except RecursionError:
            raise StorageError("A value cannot be stored: it holds itself, or is nested too deeply.") from None
        if not self.thread.seq:
            return record
        record = self.thread.codec.completed(record)
        if self._run_id:
            record = self._with_run_id(record)
        return record

    def _with_run_id(self, record: Record) -> Record:
        if kind_of(record) == "note":
            return record
        marked = {**record, "run": self._run_id}
        if completes_input(record):
            self._run_id = None
        return marked

    def _store(self, record: Record, flush: bool) -> None:
        thread = self.thread
        thread.is_stale = True  # Until both the database and the thread have the record
        try:
            size = self._backend.append(thread.id, self._lease.owner, thread.seq + 1, (record,), flush)
            if not size:
                raise ThreadBusyError(f"Another run took the thread {thread.id!r} over while this one stalled.")
        except StorageError as error:
            self._lease.failure = error
            raise
        thread.add(record)
        thread.stored_bytes += size
        thread.is_stale = False

    # The ledger

    def read(self, key: str) -> Note | None:
        note: Note | None = self.thread.codec.decode(self.thread.notes.get(key))
        return note

    async def write(self, driver: Driver, key: str, note: Note, *, flush: bool = False) -> None:
        await self.append(driver, lambda: NoteRecord(t="note", key=key, note=self.thread.codec.encode(note)), flush)

    def is_answered(self, interrupt_id: str, *, may_use_spare: bool = False) -> bool:
        with self.thread.lock:
            if may_use_spare and self.spare_answers and interrupt_id not in self.thread.answers:
                spare = {interrupt_id: self.spare_answers.pop()}
                self.append_now(lambda: self._answers_record(spare))
        return interrupt_id in self.thread.answers

    def answer(self, interrupt_id: str) -> Any:
        return self.thread.codec.decode(self.thread.answers[interrupt_id])

    async def record_answers(self, driver: Driver, answers: Mapping[str, object]) -> None:
        await self.append(driver, lambda: self._answers_record(answers))
        self.answered_in_this_run.update(answers)

    async def retract(self, driver: Driver, interrupt_id: str) -> None:
        await self.append(driver, lambda: RetractRecord(t="retract", id=interrupt_id))

    def _answers_record(self, answers: Mapping[str, object]) -> AnswersRecord:
        return {"t": "answers", "answers": self.thread.codec.encode(answers)}


def _new_header() -> HeaderRecord:
    return {"t": "thread", "format": FORMAT, "epoch": os.urandom(8).hex(), "at": int(time.time() * 1000)}
