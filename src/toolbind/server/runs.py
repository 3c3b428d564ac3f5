"""Starts, watches and stops runs. They belong to the server: a connection only watches, and may leave and come back."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import TYPE_CHECKING, TypeAlias, TypedDict
from weakref import WeakValueDictionary

from toolbind.concurrency.drivers import ASYNC
from toolbind.errors import ToolbindError
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.journal.timeline import Timeline
from toolbind.runtime.observe import observing
from toolbind.server.errors import ApiError
from toolbind.server.live_run import STREAM_MODES, LiveRun
from toolbind.server.responses import KEEP_ALIVE, encode_event
from toolbind.server.views import ThreadState, ThreadViews, config_for

if TYPE_CHECKING:
    from toolbind.integrations.temporal import TemporalClient

PROGRESS_POLL_SECONDS = 0.3
TURN_POLL_SECONDS = 0.05

Runner: TypeAlias = "CompiledStateGraph | TemporalClient"  # The graph, or a client that hands its runs to workers

log = logging.getLogger("toolbind.server")


class RunKeywords(TypedDict, total=False):
    context: object


class Runs:
    def __init__(self, views: ThreadViews, runner: Runner) -> None:
        self.live: dict[str, LiveRun] = {}  # By thread id
        self.is_remote = not isinstance(runner, CompiledStateGraph)
        self.is_closing = False
        self._views = views
        self._runner = runner
        self._start_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._timeline = Timeline()
        self._cancellations: list[type[BaseException]] = [asyncio.CancelledError]
        if self.is_remote:
            from toolbind.integrations.temporal.workflow import RunCancelledError

            self._cancellations.append(RunCancelledError)

    async def is_running(self, thread_id: str) -> bool:
        """In this process or in another."""
        is_leased: bool = await ASYNC.call(self._views.is_leased, thread_id)
        return is_leased or thread_id in self.live

    async def state(self, thread_id: str) -> ThreadState:
        state: ThreadState = await ASYNC.call(self._views.state, thread_id, thread_id in self.live)
        return state

    async def check_free(self, thread_id: str) -> None:
        if await self.is_running(thread_id):
            raise _thread_busy()

    async def start(self, thread_id: str, input: object, keywords: RunKeywords) -> LiveRun:
        """Like a run in a program, it waits its turn for up to the saver's `lock_timeout`."""
        deadline = time.monotonic() + self._views.saver.lock_timeout
        async with self._start_locks.setdefault(thread_id, asyncio.Lock()):
            while not self.is_closing and await self.is_running(thread_id):
                if time.monotonic() >= deadline:
                    raise _thread_busy()
                await asyncio.sleep(TURN_POLL_SECONDS)
            if self.is_closing:
                raise ApiError(503, "shutting_down", "The server is shutting down, and starts no more runs.")
            run = LiveRun()
            self.live[thread_id] = run
            run.task = asyncio.create_task(self._execute(run, thread_id, input, keywords))
            return run

    async def _execute(self, run: LiveRun, thread_id: str, input: object, keywords: RunKeywords) -> None:
        """A cancelled run ends like any other, with the state that it reached."""
        config = config_for(thread_id)
        try:
            with suppress(*self._cancellations), observing(self._timeline):
                events = self._runner.astream(input, config, stream_mode=STREAM_MODES, subgraphs=True, **keywords)
                await run.relay(events)
            final_state = await ASYNC.call(self._views.state, thread_id)
            run.finish(final_state)
        except (Exception, SystemExit) as error:
            if not run.has_begun and isinstance(error, ValueError | TypeError):
                failure = ApiError.from_error(error, 422, "bad_input")
            else:
                failure = ApiError.from_error(error, 500, "run_failed")
            if failure.status >= 500:
                unexpected = None if isinstance(error, ToolbindError) else error  # Only that needs a traceback
                log.error("The run on the thread %r failed. %s", thread_id, failure, exc_info=unexpected)
            run.fail(failure)
        finally:
            del self.live[thread_id]

    async def watch(self, thread_id: str) -> AsyncIterator[bytes]:
        """The live run's events. Of a run in another process, the journal tells only that it has moved on."""
        last_count = None
        while thread_id not in self.live and not self.is_closing and await self.is_running(thread_id):
            count = await ASYNC.call(self._views.record_count, thread_id)
            if count == last_count:
                yield KEEP_ALIVE
            else:
                yield encode_event("progress", {})
            last_count = count
            await asyncio.sleep(PROGRESS_POLL_SECONDS)
        run = self.live.get(thread_id)
        if run is None:
            yield encode_event("end", await self.state(thread_id))
            return
        async for data in run.follow():
            yield data

    async def cancel(self, thread_id: str) -> None:
        """Returns once the run has let go of the thread."""
        run = self.live.get(thread_id)
        if isinstance(self._runner, CompiledStateGraph):
            was_running = run is not None
            if not was_running and await self.is_running(thread_id):
                raise ApiError(409, "thread_busy", "Another process runs this thread, and only it can cancel the run.")
        else:
            was_running = await self._runner.acancel(thread_id)
        if not was_running:
            raise ApiError(409, "not_running", "No run is at work on this thread.")
        if run is not None:
            run.stop()
            await asyncio.wait([run.task])

    async def close(self) -> None:
        """End this process's part in every run. A run on a worker goes on."""
        runs = list(self.live.values())
        for run in runs:
            run.stop()
        await asyncio.gather(*[run.task for run in runs], return_exceptions=True)


def _thread_busy() -> ApiError:
    return ApiError(409, "thread_busy", "A run is at work on this thread. Wait for it to end, or cancel it.")
