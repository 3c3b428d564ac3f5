"""`RunService`: takes runs, starts each in its turn, and cancels them."""

from __future__ import annotations

import asyncio
import contextvars
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from toolbind.concurrency.drivers import ASYNC
from toolbind.errors import ToolbindError
from toolbind.graph.sources import GraphSource
from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.server.errors import ApiError, shutting_down, thread_busy
from toolbind.server.service.execution import Executor
from toolbind.server.service.live_run import LiveRun
from toolbind.server.service.queueing import check_room_in_queue, lets_held_runs_go
from toolbind.server.service.recorder import Recorder
from toolbind.server.service.requests import Dialect, RunRequest
from toolbind.server.service.settings import Settings
from toolbind.server.storage import runs as run_rows
from toolbind.server.storage.events import EventTable
from toolbind.server.storage.runs import CancelAction, RunRow, RunTable
from toolbind.server.storage.tables import Statement, Tables

if TYPE_CHECKING:
    from toolbind.integrations.temporal.remote import Workers

POLL_SECONDS = 0.05


class RunService:
    def __init__(
        self,
        graphs: Mapping[str, GraphSource],
        dialects: Mapping[str, type[Dialect]],
        saver: BaseCheckpointSaver,
        tables: Tables,
        settings: Settings,
        workers: Workers | None,
        origin: str,
    ) -> None:
        self.graphs = graphs
        self.saver = saver
        self.tables = tables
        self.settings = settings
        self.workers = workers
        self.origin = origin
        self.rows = RunTable(tables)
        self.events = EventTable(tables)
        self.live: dict[str, LiveRun] = {}  # By run id
        self.is_closing = False  # It starts no more runs
        self.is_closed = False  # It follows none either
        self.queue_changed = asyncio.Event()
        self._dialects = dialects
        self._recorder = Recorder(tables)
        self._executor = Executor(saver, self.rows, self._recorder, settings, workers)
        self._places_taken = 0  # By runs that are being claimed, and are not live yet
        self._starts: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()
        self._remote_cancels: set[asyncio.Task[None]] = set()

    # Starting

    async def submit(self, run: RunRow, request: RunRequest) -> LiveRun | None:
        """Start the run, or queue it and return `None`. If the graph refuses it at once, that is raised."""
        if self.is_closing:
            raise shutting_down()
        if self.has_room and not run.due:
            with self._place():
                is_first_in_line = await ASYNC.call(self._add_running, run)
            if is_first_in_line:
                live = self._launch(run, request, was_queued=False)
                await self._raise_if_refused(live)
                return live
        await self._enqueue(run, request)
        return None

    @property
    def has_room(self) -> bool:
        return not self.is_closing and len(self.live) + self._places_taken < self.settings.max_runs

    @contextmanager
    def _place(self) -> Iterator[None]:
        self._places_taken += 1
        try:
            yield
        finally:
            self._places_taken -= 1

    def _add_running(self, run: RunRow) -> bool:
        return not self.is_leased(run.thread_id) and self.rows.add_running(run)

    def is_leased(self, thread_id: str) -> bool:
        """Also by a program or a command, whose runs have no rows. It blocks."""
        return self.saver.journal.backend.is_held(thread_id)

    def is_busy(self, thread_id: str) -> bool:
        """It blocks."""
        return bool(self.runs_in_line(thread_id)) or self.is_leased(thread_id)

    def runs_in_line(self, thread_id: str) -> list[RunRow]:
        """The running run and those that are next, without any that wait for an answer or a time. It blocks."""
        now = time.time()
        return [run for run in self.rows.open_runs(thread_id) if run.status != "held" and run.due <= now]

    async def _raise_if_refused(self, live: LiveRun) -> None:
        await live.until_begun()
        failure = live.run.failure
        if live.is_over and not live.has_begun and failure and failure.status < 500:
            await ASYNC.call(self.rows.delete, live.run.id)
            raise ApiError(*failure)

    async def _enqueue(self, run: RunRow, request: RunRequest) -> None:
        if run.strategy == "reject" and await ASYNC.call(self.is_busy, run.thread_id):
            raise thread_busy()
        await check_room_in_queue(self.rows, self.settings, run.thread_id)
        if not await ASYNC.call(self.rows.add_pending, run, request.to_text()) and run.strategy == "reject":
            raise thread_busy()
        # What runs when an answer arrives may be that very answer's first copy
        if run.strategy in ("interrupt", "rollback") and not request.goes_on_from_pause:
            earlier = await ASYNC.call(self.runs_in_line, run.thread_id)
            for other in reversed(earlier):  # The running one last, or a pending one would start in its place
                if other.id != run.id and other.created <= run.created:
                    await self.cancel(other, run.strategy)
        self.queue_changed.set()

    async def start_queued(self) -> None:
        """Take from the queue what this process has the graphs and the room for."""
        seen_threads = set()
        for run in await ASYNC.call(self.rows.startable):
            if not self.has_room:
                return
            if run.origin != self.origin or run.graph not in self.graphs or run.thread_id in seen_threads:
                continue
            seen_threads.add(run.thread_id)
            with self._place():
                request = await ASYNC.call(self._claim, run)
                if request:
                    self._launch(run, RunRequest.from_text(request), was_queued=True)

    def _claim(self, run: RunRow) -> str | None:
        return None if self.is_leased(run.thread_id) else self.rows.claim(run.id)

    def _launch(self, run: RunRow, request: RunRequest, *, was_queued: bool) -> LiveRun:
        run.status = "running"
        live = LiveRun(run, was_queued)
        self.live[run.id] = live
        live.task = asyncio.create_task(self._carry_out(live, request))
        start = self._starts.pop(run.id, None)
        if start:
            start.set()
        return live

    async def until_started_here(self, run_id: str, seconds: float) -> None:
        start = self._starts.setdefault(run_id, asyncio.Event())
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await start.wait()

    # Ending

    async def _carry_out(self, live: LiveRun, request: RunRequest) -> None:
        run = live.run
        try:
            status = await self._executor.execute(live, self.graphs[run.graph], self._dialects[run.api](run, request))
            run.status = status
            await self._recorder.finish(live, await self._ending(live, request))
        finally:
            if self.live.get(run.id) is live:  # A held run may have been started again already
                del self.live[run.id]
            self.queue_changed.set()

    async def _ending(self, live: LiveRun, request: RunRequest) -> list[Statement]:
        run = live.run
        if run.status == "held":
            return [run_rows.holding(run.id, request.to_text())]
        if run.status == "running":
            return [run_rows.leaving(run.id)]
        statements = []
        if await lets_held_runs_go(self.saver, self.settings, run.thread_id):
            statements.append(run_rows.releasing(run.thread_id))  # First, so that no newer run passes them
        statements += self.ending_of(run)
        if live.was_rolled_back:
            statements.append(run_rows.deletion(run.id))
        return statements

    def ending_of(self, run: RunRow) -> list[Statement]:
        run.updated = time.time()
        return run_rows.ending(run, events_expire=run.updated + self.settings.keep_events)

    async def cancel(self, run: RunRow, action: CancelAction = "interrupt") -> bool:
        """Tell the run to end, in whichever process it is. False if it had ended."""
        if not await ASYNC.call(self.rows.cancel, run.id, action):
            return False
        self.stop_if_here(run.id, action)
        return True

    def stop_if_here(self, run_id: str, action: CancelAction) -> None:
        live = self.live.get(run_id)
        if live is None or live.run.cancel:
            return
        live.run.cancel = action
        if self.workers:
            task = asyncio.create_task(_cancel_on_worker(self.workers, live), context=contextvars.Context())
            self._remote_cancels.add(task)
            task.add_done_callback(self._remote_cancels.discard)
        else:
            live.stop()

    async def until_ended(self, run_id: str) -> None:
        while not self.is_closed:
            live = self.live.get(run_id)
            if live:
                await asyncio.wait([live.task])
            run = await ASYNC.call(self.rows.find, run_id)
            if run is None or run.has_ended:
                return
            await asyncio.sleep(POLL_SECONDS)

    async def close(self) -> None:
        """End this process's part in every run. A queued run stays queued, and one on a worker goes on."""
        self.is_closing = True
        while self.live or self._places_taken:
            for live in self.live.values():
                live.stop()
            await asyncio.sleep(POLL_SECONDS / 5)
        self.is_closed = True
        self._recorder.close()
        for start in list(self._starts.values()):
            start.set()


async def _cancel_on_worker(workers: Workers, live: LiveRun) -> None:
    """The workflow may not have started yet. Once the run has a status, the thread's workflow may be another's."""
    while live.run.status == "running" and not live.is_over:
        with suppress(ToolbindError):
            if await workers.cancel(live.run.thread_id):
                return
        await asyncio.sleep(POLL_SECONDS)
