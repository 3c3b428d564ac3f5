"""The one writer of a thread: it holds the lease, appends records, and is the ledger of the run's tool calls."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from toolbind.concurrency.drivers import SYNC, Driver, run
from toolbind.errors import StorageError, ThreadBusyError
from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.journal.thread import FORMAT, Record, Thread

LEFT_AFTER_SECONDS = 0.5


class Writer:
    durable = True

    def __init__(self, saver: BaseCheckpointSaver, thread: Thread, owner: str) -> None:
        self.saver, self.thread, self.owner = saver, thread, owner
        self.closed = False
        self.failed_in_this_run: set[str] = set()
        self.spare_answer: list[Any] = []  # A resume value given at a breakpoint, for the first node that asks
        self.reader: tuple[Any, Any] = (None, None)  # Who reads this run as a stream
        self.idle_since: float | None = None  # Set while the run waits between steps

    @classmethod
    async def open(cls, driver: Driver, saver: BaseCheckpointSaver, thread_id: str) -> Writer:
        if thread_id not in saver._folds:  # A damaged thread is refused before even its lease is written
            await saver._perform(driver, saver._load, thread_id)
        owner = await saver._take(driver, thread_id)
        try:
            return cls(saver, await saver._perform(driver, saver._load, thread_id), owner)
        except BaseException:
            saver._give_back(thread_id, owner)
            raise

    async def close(self, driver: Driver) -> None:
        if not self.closed:
            self.closed = True
            if self.saver._streams.get(self.thread.id) is self:
                del self.saver._streams[self.thread.id]
            await self.saver._perform(SYNC if self.saver._appends_quickly else driver, self._release)

    def read_as_stream(self) -> None:
        self.reader, self.idle_since = (threading.current_thread(), _current_task()), time.monotonic()
        self.saver._streams[self.thread.id] = self

    def was_left_by_caller(self, driver: Driver) -> bool:
        """Whether the caller is this stream's own reader, who would wait for ever for a stream that it has left."""
        thread, task = self.reader
        if task is None:  # A pool's thread may only have lent itself to the reader
            is_reader = thread is threading.current_thread() is threading.main_thread()
        else:
            is_reader = task is _current_task() if driver.is_async else thread is threading.current_thread()
        return is_reader and self.idle_since is not None and time.monotonic() > self.idle_since + LEFT_AFTER_SECONDS

    def check_held(self) -> None:
        if self.closed or self.thread.spoiled:
            raise ThreadBusyError(
                f"This run no longer holds the thread {self.thread.id!r}, so it stopped. "
                "If it is a stream, its reader has used the thread for something else."
            )

    def _release(self) -> None:
        with self.thread.lock:
            # Entries of a record that was never stored would take the places of another writer's
            self.thread.spoiled |= len(self.thread.codec.table) > self.thread.codec.stored
            self.saver._give_back(self.thread.id, self.owner)

    async def append(self, driver: Driver, build: Callable[[], Record], flush: bool = False) -> int:
        """Store a record, and return its number. It is built under the lock, since encoding extends the table."""
        if driver.is_async and self.saver._waits_on_io and (flush or not self.saver._appends_quickly):
            return await driver.call(self._append, build, flush)  # type: ignore[no-any-return]
        return self._append(build, flush)

    def _append(self, build: Callable[[], Record], flush: bool) -> int:
        thread = self.thread
        with thread.lock:
            self.check_held()
            if not thread.seq:
                header = {"t": "thread", "format": FORMAT, "epoch": os.urandom(8).hex(), "at": int(time.time() * 1000)}
                self._store(header, False)
            try:
                record = build()
            except RecursionError:
                raise StorageError("A value cannot be stored: it holds itself, or is nested too deeply.") from None
            if len(thread.codec.table) > thread.codec.stored:
                record["v"] = thread.codec.take_new()
            self._store(record, flush)
            return thread.seq

    def _store(self, record: Record, flush: bool) -> None:
        thread = self.thread
        thread.spoiled = True
        if not self.saver._append(thread.id, self.owner, thread.seq + 1, (record,), flush):
            raise ThreadBusyError(f"Another run took the thread {thread.id!r} over while this one stalled.")
        thread.add(record)
        thread.spoiled = False

    def read(self, key: str) -> dict[str, Any] | None:
        return self.thread.codec.decode(self.thread.notes.get(key))  # type: ignore[no-any-return]

    async def write(self, driver: Driver, key: str, note: Mapping[str, Any], *, flush: bool = False) -> None:
        await self.append(driver, lambda: {"t": "note", "key": key, "note": self.thread.codec.encode(note)}, flush)

    def is_answered(self, interrupt_id: str, *, may_use_spare: bool = False) -> bool:
        with self.thread.lock:
            if may_use_spare and self.spare_answer and interrupt_id not in self.thread.answers:
                run(self.record_answers(SYNC, {interrupt_id: self.spare_answer.pop()}))
        return interrupt_id in self.thread.answers

    def answer(self, interrupt_id: str) -> Any:
        return self.thread.codec.decode(self.thread.answers[interrupt_id])

    async def record_answers(self, driver: Driver, answers: dict[str, Any]) -> None:
        await self.append(driver, lambda: {"t": "answers", "answers": self.thread.codec.encode(answers)})

    async def retract(self, driver: Driver, interrupt_id: str) -> None:
        await self.append(driver, lambda: {"t": "retract", "id": interrupt_id})


def _current_task() -> Any:
    asyncio = sys.modules.get("asyncio")
    return asyncio.current_task() if asyncio and asyncio._get_running_loop() else None
