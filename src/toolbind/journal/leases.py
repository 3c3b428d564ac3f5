"""One writer a thread.

A run takes its thread's lease before it reads the thread, and gives it back when it ends. A process can die or freeze
while it holds one, so a lease lasts only `LEASE_SECONDS`, and a background thread renews all of this process's leases
several times within that span. When a lease has expired, the next run takes it under a new owner id. Every append
names its owner, and the database refuses a former one. So a frozen writer that wakes up fails at its next record,
which always comes before its next tool call.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count

from toolbind.concurrency.drivers import Driver, Work
from toolbind.concurrency.workers import running_task
from toolbind.control import RetryPolicy
from toolbind.errors import StorageError, ThreadBusyError
from toolbind.journal.backend import LEASE_SECONDS, Backend
from toolbind.util.values import new_id

ABANDONED_AFTER_SECONDS = 0.5

_POLLING = RetryPolicy(initial_interval=0.003, backoff_factor=1.5, max_interval=0.1, jitter=False)


class Lease:
    def __init__(self, thread_id: str) -> None:
        self.thread_id = thread_id
        self.owner = new_id()
        self.failure: StorageError | None = None  # Why an append under this lease did not get through


class StreamReader:
    """Whoever reads a run as a stream.

    A stream holds its lease while it waits to be read. A reader that leaves the loop early and then uses the thread
    again would wait for itself. So when that very reader asks for the lease, its stream is stopped.
    """

    def __init__(self, stop: Callable[[Driver], Work[None]]) -> None:
        self.stop = stop
        self.thread = threading.current_thread()
        self.task = running_task()
        self.idle_since: float | None = time.monotonic()  # `None` while a step runs

    def has_left(self, driver: Driver) -> bool:
        if self.idle_since is None or time.monotonic() <= self.idle_since + ABANDONED_AFTER_SECONDS:
            return False
        if self.task is None:  # A pool's thread may only have lent itself to the reader
            return self.thread is threading.current_thread() is threading.main_thread()
        if driver.is_async:
            return self.task is running_task()
        return self.thread is threading.current_thread()


class Leases:
    """The leases that this process holds in one database."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.stream_readers: dict[str, StreamReader] = {}  # By thread id
        self._held: dict[str, str] = {}  # Thread id to owner
        self._lock = threading.Lock()
        self._heartbeat: threading.Thread | None = None

    async def take(self, driver: Driver, thread_id: str, timeout: float) -> Lease:
        """Wait for the thread's lease, and keep it alive until `release`."""
        lease = Lease(thread_id)
        deadline = time.monotonic() + timeout
        attempts = count(1)
        while not await self._try_to_take(driver, lease):
            reader = self.stream_readers.get(thread_id)
            if reader and reader.has_left(driver):
                await reader.stop(driver)
            elif time.monotonic() < deadline:
                await driver.sleep(_POLLING.delay(next(attempts)))
            else:
                raise ThreadBusyError(
                    f"The thread {thread_id!r} is held by another run, still after {timeout:g} s. "
                    "Let that run end or close its stream, or raise the saver's lock_timeout."
                )
        if self.backend.leases_expire:
            self._keep_alive(lease)
        return lease

    def release(self, lease: Lease) -> None:
        self.stop_renewing(lease)
        with suppress(StorageError):  # The lease then expires by itself
            self.backend.release(lease.thread_id, lease.owner)

    def stop_renewing(self, lease: Lease) -> None:
        with self._lock:
            if self._held.get(lease.thread_id) == lease.owner:
                del self._held[lease.thread_id]

    async def _try_to_take(self, driver: Driver, lease: Lease) -> bool:
        """If the caller is cancelled, a worker thread may still get the lease. Whichever ends second gives it back."""
        if lease.thread_id in self._held:
            return False  # Even if that lease has expired: a run of this process is alive, and only slow
        ended = count(1)

        def end() -> None:
            is_second = next(ended) == 2  # `next` is atomic, so exactly one of the two sees this
            if is_second:
                self.release(lease)

        def acquire() -> bool:
            is_taken = self.backend.acquire(lease.thread_id, lease.owner)
            if is_taken:
                end()
            return is_taken

        try:
            return await self.backend.perform(driver, acquire)
        except BaseException:
            end()
            raise

    def _keep_alive(self, lease: Lease) -> None:
        with self._lock:
            self._held[lease.thread_id] = lease.owner
            if self._heartbeat is None or not self._heartbeat.is_alive():
                self._heartbeat = threading.Thread(target=self._beat, name="toolbind-leases", daemon=True)
                self._heartbeat.start()

    def _beat(self) -> None:
        while True:
            time.sleep(LEASE_SECONDS / 5)
            with self._lock:
                held = {owner: thread_id for thread_id, owner in self._held.items()}
                if not held:
                    self._heartbeat = None
                    return
            with suppress(StorageError):  # The next beat may get through. If none does, the next append is refused
                self.backend.renew(held)
