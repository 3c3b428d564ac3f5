"""Follows one run to its end: from memory while it is in this process, and from the database otherwise."""

from __future__ import annotations

import time
from collections.abc import AsyncGenerator

from toolbind.concurrency.drivers import ASYNC
from toolbind.control import RetryPolicy
from toolbind.server.service.live_run import LiveRun
from toolbind.server.service.runs import RunService
from toolbind.server.storage.events import Event
from toolbind.server.storage.runs import RunRow

KEEP_ALIVE_SECONDS = 10

_WHILE_RUNNING = RetryPolicy(initial_interval=0.05, backoff_factor=1.5, max_interval=0.25, jitter=False)
_WHILE_QUEUED = _WHILE_RUNNING._replace(max_interval=1.0)
_MAX_BACKOFFS = 10


class Follower:
    """`run` has the latest status. If that is no ending once the events are over, the server is shutting down."""

    def __init__(self, service: RunService, run: RunRow, live: LiveRun | None = None, after: int = 0) -> None:
        self.run = run
        self._service = service
        self._live = live
        self._seq = after

    async def batches(self) -> AsyncGenerator[list[Event], None]:
        """The events after `after`. An empty batch comes now and then while nothing happens."""
        empty_reads = 0
        last_sign = time.monotonic()
        while True:
            live = self._live_run()
            if live:
                events = live.events_after(self._seq)
                if not events and live.is_over:
                    return
                if not events:
                    await live.change(KEEP_ALIVE_SECONDS)
            else:
                events = await ASYNC.call(self._read)
                if not events and (self.run.has_ended or self._service.is_closed):
                    return
                if not events:
                    empty_reads = min(empty_reads + 1, _MAX_BACKOFFS)
                    await self._pause(empty_reads)
            if events:
                self._seq = events[-1].seq
                empty_reads = 0
            if events or time.monotonic() - last_sign >= KEEP_ALIVE_SECONDS:
                yield events
                last_sign = time.monotonic()

    async def last_event(self) -> Event | None:
        """Once the run is over."""
        last = None
        async for events in self.batches():
            if events:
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
            stored = RunRow(self.run.id, self.run.thread_id, self.run.graph, "", self.run.api, status="interrupted")
        self.run = stored
        return self._service.events.after(stored, self._seq)

    async def _pause(self, empty_reads: int) -> None:
        if self._live_run():  # It has started during the read
            return
        polling = _WHILE_RUNNING if self.run.status == "running" else _WHILE_QUEUED
        await self._service.until_started_here(self.run.id, polling.delay(empty_reads))
