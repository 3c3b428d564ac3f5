"""One run in this process, with its latest events."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from toolbind.server.service.requests import Shown
from toolbind.server.storage.events import Event
from toolbind.server.storage.runs import RunRow
from toolbind.server.storage.tables import Statement

BEGIN_SECONDS = 5  # How long a request waits to learn whether the graph refuses it


class LiveRun:
    """Events stay here until a little after they are stored. A follower that is further behind reads the database."""

    task: asyncio.Task[None]  # Set by whoever starts the run

    def __init__(self, run: RunRow, was_queued: bool) -> None:
        self.run = run
        self.was_queued = was_queued
        self.has_begun = False  # Until then, an error may mean that the request was refused
        self.is_stopping = False
        self.was_rolled_back = False
        self.is_over = False  # Nothing more happens in this process, and the database says so
        self.last_seq = 0
        self.stored_seq = 0
        self.stored_hashes: set[str] = set()
        self.ending: list[Statement] | None = None  # What to store after the last event
        self._events: list[Event] = []
        self._is_stoppable = False
        self._changed: asyncio.Event | None = None

    # Events

    def add(self, shown: Iterable[Shown]) -> None:
        for name, data in shown:
            self.last_seq += 1
            self._events.append(Event(self.last_seq, name, data))
            self.announce()

    def has_events_after(self, seq: int) -> bool:
        """Whether all of them are still here."""
        return seq >= self.last_seq - len(self._events)

    def events_after(self, seq: int) -> list[Event]:
        return self._events[len(self._events) - (self.last_seq - seq) :] if seq < self.last_seq else []

    def note_stored(self, seq: int, hashes: set[str]) -> None:
        self._events = self.events_after(self.stored_seq)
        self.stored_seq = seq
        self.stored_hashes |= hashes

    # Waiting

    def announce(self) -> None:
        if self._changed:
            self._changed.set()
            self._changed = None

    async def change(self) -> None:
        """Wait for the next event, or for the run to begin or be over."""
        if self._changed is None:
            self._changed = asyncio.Event()
        await self._changed.wait()

    async def until_begun(self) -> None:
        """Or until it is over, for a few seconds at most."""
        with suppress(TimeoutError):
            async with asyncio.timeout(BEGIN_SECONDS):
                while not (self.has_begun or self.is_over):
                    await self.change()

    # Stopping

    @contextmanager
    def stoppable(self) -> Iterator[None]:
        """Only in this block does `stop` cancel the task. The rest of it must finish."""
        if self.is_stopping:
            raise asyncio.CancelledError
        self._is_stoppable = True
        try:
            yield
        finally:
            self._is_stoppable = False

    def stop(self) -> None:
        self.is_stopping = True
        if self._is_stoppable:  # Only once, or the second cancellation would cut short the release of the thread
            self._is_stoppable = False
            self.task.cancel()
