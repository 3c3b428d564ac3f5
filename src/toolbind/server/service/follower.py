"""Follows one run to its end: from memory while it is in this process, and from the database otherwise."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from dataclasses import replace

from toolbind.concurrency.drivers import ASYNC
from toolbind.control import RetryPolicy
from toolbind.server.service.live_run import LiveRun
from toolbind.server.service.runs import RunService
from toolbind.server.storage.events import Event
from toolbind.server.storage.runs import RunRow

_WHILE_RUNNING = RetryPolicy(initial_interval=0.05, backoff_factor=1.5, max_interval=0.25, jitter=False)
_WHILE_QUEUED = _WHILE_RUNNING._replace(max_interval=1.0)


class Follower:
    """`run` has the latest status. If the events are over and it has not ended, it is held or the server is closing."""

    def __init__(
        self, service: RunService, run: RunRow, live: LiveRun | None = None, *, after: int = 0, until_held: bool = False
    ) -> None:
        self.run = run
        self._service = service
        self._live = live
        self._seq = after
        self._until_held = until_held

    async def batches(self) -> AsyncGenerator[list[Event], None]:
        """The events after `after`, a few at a time."""
        empty_reads = 0
        while True:
            live = self._live_run()
            events = live.events_after(self._seq) if live else await ASYNC.call(self._read)
            if events:
                self._seq = events[-1].seq
                empty_reads = 0
                yield events
            elif live:
                if live.is_over:
                    return
                await live.change()
            elif self.run.has_ended or self._service.is_closed or (self._until_held and self.run.status == "held"):
                return
            else:
                empty_reads += 1
                await self._pause(empty_reads)

    async def wait_for_last_event(self) -> Event | None:
        last = None
        async for events in self.batches():
            last = events[-1]
        return last

    def _live_run(self) -> LiveRun | None:
        """The run in this process, if it has all that is still to be sent."""
        self._live = self._live or self._service.live.get(self.run.id)
        if self._live and self._live.is_over and self._live.run.status == "held":
            self._live = None
        if self._live is None or not self._live.has_events_after(self._seq):
            return None
        self.run = self._live.run
        return self._live

    def _read(self) -> list[Event]:
        """The status is read first, so that no event can slip in between the last read and the end."""
        stored = self._service.rows.find(self.run.id)
        if stored is None:  # It was rolled back, or its thread was deleted
            stored = replace(self.run, status="interrupted", cancel="rollback")
        self.run = stored
        return self._service.events.after(stored, self._seq)

    async def _pause(self, empty_reads: int) -> None:
        if self._live_run():  # It has started during the read
            return
        polling = _WHILE_RUNNING if self.run.status == "running" else _WHILE_QUEUED
        await self._service.until_started_here(self.run.id, polling.delay(empty_reads))
