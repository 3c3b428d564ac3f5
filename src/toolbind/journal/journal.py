"""`Journal`: the interface to stored threads. Load one, lease it, append to it."""

from __future__ import annotations

import os
import threading
from weakref import WeakSet, WeakValueDictionary

from toolbind.concurrency.drivers import Driver
from toolbind.journal.backend import Backend
from toolbind.journal.leases import Lease, Leases
from toolbind.journal.recent import RecentThreads
from toolbind.journal.thread import Thread
from toolbind.journal.writer import Writer

MAX_THREAD_ID = 500


class Journal:
    def __init__(self, backend: Backend, cache_mb: float) -> None:
        self.backend = backend
        self._cache_mb = cache_mb
        self.start_afresh()
        _journals.add(self)

    def start_afresh(self) -> None:
        """Also in a forked child: the leases are its parent's, and a thread's lock may have been held at the fork."""
        self.leases = Leases(self.backend)
        self._lock = threading.Lock()
        self._in_use: WeakValueDictionary[str, Thread] = WeakValueDictionary()
        self._recent = RecentThreads(self._cache_mb)  # Keeps those of `_in_use` alive between runs

    def load(self, thread_id: str) -> Thread:
        """The thread, up to date. Only the records that are new since the last time are read. It never waits."""
        while True:
            thread = self._in_memory(thread_id)
            with thread.lock:
                thread.catch_up(self.backend.read(thread_id, thread.seq))
                if not thread.is_stale:
                    break
        self._keep(thread)
        return thread

    def _keep(self, thread: Thread) -> None:
        with self._lock:
            if not thread.is_stale:
                self._recent.keep(thread)

    async def load_with(self, driver: Driver, thread_id: str) -> Thread:
        return await self.backend.perform(driver, self.load, thread_id)

    async def open_writer(self, driver: Driver, thread_id: str, timeout: float) -> Writer:
        """Wait up to `timeout` seconds for the thread's lease. Closing the writer gives it back."""
        if thread_id not in self._in_use:  # A damaged thread is refused before even its lease is written
            await self.load_with(driver, thread_id)
        lease = await self.leases.take(driver, thread_id, timeout)
        try:
            return Writer(await self.load_with(driver, thread_id), self.leases, lease, self._keep)
        except BaseException:
            self.leases.release(lease)
            raise

    async def borrow_writer(self, driver: Driver, lease: Lease, run_id: str | None) -> Writer:
        """A writer under a lease that the caller has taken, and will give back."""
        thread = await self.load_with(driver, lease.thread_id)
        return Writer(thread, self.leases, lease, self._keep, owns_lease=False, run_id=run_id)

    async def delete(self, driver: Driver, thread_id: str, timeout: float) -> None:
        lease = await self.leases.take(driver, thread_id, timeout)
        try:
            await self.backend.perform(driver, self.backend.delete, thread_id, lease.owner)
        finally:
            self.leases.stop_renewing(lease)
            with self._lock:
                self._recent.drop(thread_id)

    def _in_memory(self, thread_id: str) -> Thread:
        with self._lock:
            thread = self._in_use.get(thread_id)
            if thread is None or thread.is_stale:
                thread = Thread(thread_id)
                self._in_use[thread_id] = thread
            return thread


_journals: WeakSet[Journal] = WeakSet()


def _start_all_afresh() -> None:
    for journal in _journals:
        journal.start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_all_afresh)


def check_thread_id(thread_id: object) -> str:
    text = "" if thread_id is None else str(thread_id)
    if not text or len(text) > MAX_THREAD_ID or not text.replace(" ", "").isprintable():
        raise ValueError(
            'A graph with a checkpointer needs config={"configurable": {"thread_id": "…"}}, '
            f"with 1 to {MAX_THREAD_ID} printable characters. Got {thread_id!r:.80}."
        )
    return text
