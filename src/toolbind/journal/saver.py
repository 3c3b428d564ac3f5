"""`BaseCheckpointSaver`: what every back end shares, on top of seven small storage operations."""

from __future__ import annotations

import threading
import time
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, ClassVar, NamedTuple, Self
from weakref import WeakValueDictionary

from toolbind.concurrency.drivers import ASYNC, SYNC, Driver, run
from toolbind.errors import StorageError, ThreadBusyError
from toolbind.journal.thread import Record, Thread
from toolbind.journal.views import CheckpointTuple, ThreadView, outline, view
from toolbind.util.values import new_id

LEASE_SECONDS = 5.0
LOCK_TIMEOUT = 60.0
MAX_THREAD_ID = 500
_CACHED_THREADS = 32


class ThreadInfo(NamedTuple):
    thread_id: str
    updated_at: float  # Unix time
    running: bool


class BaseCheckpointSaver(ABC):
    """Keeps threads as append-only journals. A second run on a thread waits up to `lock_timeout` seconds."""

    _waits_on_io: ClassVar[bool] = True  # Whether an async run hands operations to a worker thread
    _appends_quickly: ClassVar[bool] = False  # Whether a plain append is cheaper than that hand-over
    _leases_expire: ClassVar[bool] = True

    def __init__(self, *, lock_timeout: float = LOCK_TIMEOUT) -> None:
        self.lock_timeout = lock_timeout
        self._lock = threading.Lock()
        self._folds: WeakValueDictionary[str, Thread] = WeakValueDictionary()
        self._recent: OrderedDict[str, Thread] = OrderedDict()
        self._leases: dict[str, str] = {}
        self._streams: dict[str, Any] = {}  # By thread id, the writer of a run that is being streamed
        self._heartbeat: threading.Thread | None = None

    @abstractmethod
    def _read(self, thread_id: str, after: int) -> Sequence[Record]:
        """The thread's first record, then every other with a number above `after`. Numbers start at 1."""

    @abstractmethod
    def _append(self, thread_id: str, owner: str, seq: int, records: Sequence[Record], flush: bool) -> bool:
        """Store all the records, numbered from `seq`, or none: not if `owner` lost the lease or `seq` is taken.

        With `flush` they must survive a power cut.
        """

    @abstractmethod
    def _acquire(self, thread_id: str, owner: str) -> bool:
        """Take the thread's lease for `LEASE_SECONDS`, unless somebody holds one that has not expired."""

    @abstractmethod
    def _renew(self, leases: dict[str, str]) -> None:
        """Extend these leases, given as owner to thread id, where the owner still holds them."""

    @abstractmethod
    def _release(self, thread_id: str, owner: str) -> None: ...

    @abstractmethod
    def _delete(self, thread_id: str, owner: str) -> None:
        """Remove the thread's records and its lease."""

    @abstractmethod
    def _list(self, limit: int | None) -> Iterable[ThreadInfo]:
        """The threads that have records, the most recently used first."""

    def _is_held(self, thread_id: str) -> bool:
        """Whether a run holds the thread. A back end that keeps many threads answers with one row instead."""
        return any(each.running for each in self._list(None) if each.thread_id == thread_id)

    def list_threads(self, *, limit: int | None = None) -> Sequence[ThreadInfo]:
        """The stored threads, the most recently used first."""
        return list(self._list(limit))

    async def alist_threads(self, *, limit: int | None = None) -> Sequence[ThreadInfo]:
        return await self._perform(ASYNC, lambda: self.list_threads(limit=limit))  # type: ignore[no-any-return]

    def read_thread(self, thread_id: Any) -> ThreadView | None:
        """The latest state, or `None` if there is no such thread. An object of an unknown class comes as a dict."""
        return view(self._load(check_thread_id(thread_id)))

    def list(self, config: Any, *, limit: int | None = None) -> Iterator[CheckpointTuple]:
        """Checkpoints in LangGraph's outline, newest first: a thread's, or with `None` those of all threads."""
        return islice(self._checkpoints(config and config["configurable"]), limit)

    def get_tuple(self, config: Any) -> CheckpointTuple | None:
        return next(self.list(config), None)

    def get(self, config: Any) -> dict[str, Any] | None:
        return found.checkpoint if (found := self.get_tuple(config)) else None

    async def aget_tuple(self, config: Any) -> CheckpointTuple | None:
        return await self._perform(ASYNC, self.get_tuple, config)  # type: ignore[no-any-return]

    async def aget(self, config: Any) -> dict[str, Any] | None:
        return await self._perform(ASYNC, self.get, config)  # type: ignore[no-any-return]

    async def alist(self, config: Any, *, limit: int | None = None) -> AsyncIterator[CheckpointTuple]:
        found = self.list(config, limit=limit)
        while each := await self._perform(ASYNC, next, found, None):
            yield each

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # A copy of a graph keeps the same threads

    def _checkpoints(self, wanted: dict[str, Any] | None) -> Iterator[CheckpointTuple]:
        for thread_id in [wanted.get("thread_id")] if wanted else [each.thread_id for each in self._list(None)]:
            yield from outline(self._load(check_thread_id(thread_id)), wanted or {})

    def delete_thread(self, thread_id: Any) -> None:
        """Remove a thread for good, once no run holds it."""
        run(self._remove(SYNC, check_thread_id(thread_id)))

    async def adelete_thread(self, thread_id: Any) -> None:
        await self._remove(ASYNC, check_thread_id(thread_id))

    def setup(self) -> Any:
        """Does nothing: tables are created on first use. It is here for programs that call it."""
        return _Done()

    def close(self) -> None:  # noqa: B027
        """Close the connections that this saver opened."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._perform(ASYNC, self.close)

    async def _perform(self, driver: Driver, operation: Any, *args: Any) -> Any:
        return await driver.call(operation, *args) if self._waits_on_io else operation(*args)

    async def _remove(self, driver: Driver, thread_id: str) -> None:
        owner = await self._take(driver, thread_id)
        try:
            await self._perform(driver, self._delete, thread_id, owner)
        finally:
            self._leases.pop(owner, None)
            with self._lock:
                self._recent.pop(thread_id, None)

    def _load(self, thread_id: str) -> Thread:
        """The thread, up to date. Only records that are new since the last time are read."""
        with self._lock:
            thread = self._folds.get(thread_id)
            if thread is None or thread.spoiled:
                thread = self._folds[thread_id] = Thread(thread_id)
            self._recent[thread_id] = thread
            self._recent.move_to_end(thread_id)
            if len(self._recent) > _CACHED_THREADS:
                self._recent.popitem(last=False)
        with thread.lock:
            records = self._read(thread_id, thread.seq)
            if thread.seq and not (records and records[0].get("epoch") == thread.epoch):
                thread.spoiled = True  # It was deleted, and perhaps begun again
            if not thread.spoiled:
                thread.spoiled = True
                for record in records[1:] if thread.seq else records:
                    thread.add_stored(record)
                thread.spoiled = False
                return thread
        return self._load(thread_id)

    async def _take(self, driver: Driver, thread_id: str) -> str:
        """Wait for the thread's lease, and keep it alive until `_give_back`."""
        owner, pause, deadline = new_id(), 0.002, time.monotonic() + self.lock_timeout
        while not await self._try_to_take(driver, thread_id, owner):
            if (stream := self._streams.get(thread_id)) and stream.was_left_by_caller(driver):
                await stream.close(driver)
                continue
            if time.monotonic() >= deadline:
                raise ThreadBusyError(
                    f"The thread {thread_id!r} is held by another run, still after {self.lock_timeout:g} s. "
                    "Let that run end or close its stream, or raise the saver's lock_timeout."
                )
            await driver.sleep(pause := min(pause * 1.5, 0.1))
        if self._leases_expire:
            with self._lock:
                self._leases[owner] = thread_id
                if self._heartbeat is None or not self._heartbeat.is_alive():
                    self._heartbeat = threading.Thread(target=self._beat, name="toolbind-leases", daemon=True)
                    self._heartbeat.start()
        return owner

    async def _try_to_take(self, driver: Driver, thread_id: str, owner: str) -> bool:
        meetings = []

        def meet() -> None:
            """After a cancel, whichever comes second gives the lease back: the worker thread, or the caller."""
            meetings.append(True)
            if len(meetings) == 2:
                self._give_back(thread_id, owner)

        def acquire() -> bool:
            if taken := self._acquire(thread_id, owner):
                meet()
            return taken

        try:
            return await self._perform(driver, acquire)  # type: ignore[no-any-return]
        except BaseException:
            meet()
            raise

    def _give_back(self, thread_id: str, owner: str) -> None:
        self._leases.pop(owner, None)
        try:
            self._release(thread_id, owner)
        except StorageError:
            return  # The lease expires by itself

    def _beat(self) -> None:
        while True:
            time.sleep(LEASE_SECONDS / 5)
            with self._lock:
                if not (leases := self._leases.copy()):
                    self._heartbeat = None
                    return
            try:
                self._renew(leases)
            except StorageError:
                continue  # The next beat may get through; if none does, the next append is fenced off


class _Done:
    """Lets `setup()` be called with or without `await`."""

    def __await__(self) -> Any:
        return iter(())


def check_thread_id(thread_id: Any) -> str:
    text = "" if thread_id is None else str(thread_id)
    if not text or len(text) > MAX_THREAD_ID or not text.replace(" ", "").isprintable():
        raise ValueError(
            'A graph with a checkpointer needs config={"configurable": {"thread_id": "…"}}, '
            f"with 1 to {MAX_THREAD_ID} printable characters. Got {thread_id!r:.80}."
        )
    return text
