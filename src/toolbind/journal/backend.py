"""What a database must do to keep journals: store rows, and grant leases."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import ClassVar, NamedTuple, TypeVar

from toolbind.concurrency.drivers import Driver
from toolbind.journal.records import Record

T = TypeVar("T")

LEASE_SECONDS = 5.0


class ThreadInfo(NamedTuple):
    thread_id: str
    updated_at: float  # Unix time
    running: bool


class Records(list[Record]):
    size = 0  # The bytes that they take in the database, without the thread's first record


class Backend(ABC):
    """Every method blocks, works from any thread, and raises `StorageError` if the database fails."""

    waits_on_io: ClassVar[bool] = True  # Whether an async run must hand operations to a worker thread
    appends_quickly: ClassVar[bool] = False  # Whether an append without a flush is cheaper than that hand-over
    leases_expire: ClassVar[bool] = True

    @abstractmethod
    def read(self, thread_id: str, after: int) -> Records:
        """The thread's first record, then every other with a number above `after`. Numbers start at 1."""

    @abstractmethod
    def append(self, thread_id: str, owner: str, seq: int, records: Sequence[Record], flush: bool) -> int:
        """Store all the records, numbered from `seq`, or none: not if `owner` lost the lease or `seq` is taken.

        Returns the bytes that they take, or 0 if none was stored. With `flush` they must survive a power cut.
        """

    @abstractmethod
    def acquire(self, thread_id: str, owner: str) -> bool:
        """Take the thread's lease for `LEASE_SECONDS`, unless somebody holds one that has not expired."""

    @abstractmethod
    def renew(self, leases: dict[str, str]) -> None:
        """Extend these leases, given as owner to thread id, where the owner still holds them."""

    @abstractmethod
    def release(self, thread_id: str, owner: str) -> None: ...

    @abstractmethod
    def is_held(self, thread_id: str) -> bool: ...

    @abstractmethod
    def delete(self, thread_id: str, owner: str) -> None:
        """Remove the thread's records and its lease."""

    @abstractmethod
    def list_threads(self, limit: int | None) -> Iterable[ThreadInfo]:
        """The threads that have records, the most recently used first."""

    @abstractmethod
    def find_threads(self, metadata: tuple[str, str] | None) -> Iterable[tuple[str, float]]:
        """Each thread's id, with a Unix time after which it was not written to. The latest time comes first.

        Given a key and its value, it may leave out the threads whose records never hold that pair.
        """

    @abstractmethod
    def close(self) -> None: ...

    # For a database with one writer at a time

    def reserve(self, flush: bool) -> bool:
        """Make sure that this thread's next write will not wait, until `unreserve`. False if the database is busy."""
        return True

    def unreserve(self) -> None:
        return

    def delays(self) -> Iterator[float]:
        """How long to wait before each further `reserve`. Raises once the database has been busy for too long."""
        raise NotImplementedError

    async def perform(self, driver: Driver, operation: Callable[..., T], *args: object) -> T:
        """Run an operation that uses this back end, without blocking an event loop."""
        if not self.waits_on_io:
            return operation(*args)
        result: T = await driver.call(operation, *args)
        return result
