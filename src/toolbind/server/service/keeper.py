"""The work that no request asks for: the queue, signs of life, other processes' cancels, lost runs and pruning."""

from __future__ import annotations

import asyncio
import contextvars
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from toolbind.concurrency.drivers import ASYNC
from toolbind.errors import ToolbindError
from toolbind.server.service.aftermath import conclude_lost
from toolbind.server.service.queueing import lets_held_runs_go
from toolbind.server.service.recorder import log
from toolbind.server.service.runs import RunService
from toolbind.server.service.threads import Threads
from toolbind.server.storage.runs import SILENT_AFTER_SECONDS, RunRow, releasing

LOOK_SECONDS = 0.25
SWEEP_SECONDS = 60.0  # Also how long a temporary thread outlasts its run

_BEAT_SECONDS = SILENT_AFTER_SECONDS / 4


class Keeper:
    """Each chore has a task of its own, so that a slow one delays no other."""

    def __init__(self, service: RunService, threads: Threads) -> None:
        self._service = service
        self._threads = threads
        self._sweep_seconds = min(SWEEP_SECONDS, service.settings.keep_events)
        self._tasks: list[asyncio.Task[None]] = []

    def start(self) -> None:
        """Does nothing if it is at work already. A mounted app gets no lifespan events, so each request calls it."""
        if self._service.is_closed or (self._tasks and not self._tasks[0].done()):
            return
        self._service.queue_changed = asyncio.Event()  # An event belongs to one loop
        chores = [
            _repeat(self._service.start_queued, self._until_queue_changes),
            _repeat(self._obey_cancels, lambda: asyncio.sleep(LOOK_SECONDS)),
            _repeat(self._beat, lambda: asyncio.sleep(_BEAT_SECONDS)),
            _repeat(self._conclude_silent_runs, lambda: asyncio.sleep(2 * LOOK_SECONDS)),
            _repeat(self._sweep, lambda: asyncio.sleep(self._sweep_seconds)),
        ]
        # Queued runs start from here, and must not inherit the context of whichever request came first
        self._tasks = [asyncio.create_task(chore, context=contextvars.Context()) for chore in chores]

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._tasks = []

    async def _until_queue_changes(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(LOOK_SECONDS):
                await self._service.queue_changed.wait()
        self._service.queue_changed.clear()

    async def _obey_cancels(self) -> None:
        if self._service.live:
            for run in await ASYNC.call(self._service.rows.being_cancelled):
                self._service.stop_if_here(run.id, run.cancel or "interrupt")

    async def _beat(self) -> None:
        if self._service.live:
            await ASYNC.call(self._service.rows.beat, list(self._service.live))

    async def _conclude_silent_runs(self) -> None:
        for run in await ASYNC.call(self._service.rows.silent):
            if run.id not in self._service.live and not await self._goes_on(run):
                await ASYNC.call(self._conclude, run)
                self._service.queue_changed.set()

    async def _goes_on(self, run: RunRow) -> bool:
        """On a worker, or in a process whose event loop is blocked. A thread of that process renews its lease."""
        workers = self._service.workers
        if workers and run.cancel:
            await workers.cancel(run.thread_id)
        if workers and await workers.is_running(run.thread_id):
            return True
        return bool(await ASYNC.call(self._service.is_leased, run.thread_id))

    def _conclude(self, run: RunRow) -> None:
        if run not in self._service.rows.silent():  # Its own process has ended it meanwhile
            return
        conclude_lost(self._service.saver, run)
        self._service.tables.write([releasing(run.thread_id), *self._service.ending_of(run)])

    async def _sweep(self) -> None:
        now = time.time()
        await ASYNC.call(self._service.events.prune, now)
        await self._release_answered()
        for thread_id in await ASYNC.call(self._threads.rows.disused_ids, now - self._sweep_seconds):
            await self._threads.delete(thread_id)

    async def _release_answered(self) -> None:
        """A program or a command may have answered the threads that hold runs."""
        service = self._service
        for thread_id in await ASYNC.call(service.rows.threads_with_held):
            if await lets_held_runs_go(service.saver, service.settings, thread_id):
                await ASYNC.call(service.rows.release_held, thread_id)


async def _repeat(chore: Callable[[], Awaitable[None]], pause: Callable[[], Awaitable[None]]) -> None:
    last_complaint = None
    while True:
        try:
            await chore()
            last_complaint = None
        except Exception as error:
            if str(error) != last_complaint:  # A database that is down would fill the log
                unexpected = None if isinstance(error, ToolbindError) else error
                log.error("The server could not look after its runs. %s", error, exc_info=unexpected)
            last_complaint = str(error)
        await pause()
