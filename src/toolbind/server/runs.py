"""Runs belong to the server. A connection only watches one, and may leave and come back."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from typing import Any
from weakref import WeakValueDictionary

from toolbind.concurrency.drivers import ASYNC
from toolbind.control import INTERRUPT
from toolbind.errors import ToolbindError
from toolbind.journal.timeline import Timeline
from toolbind.messages.types import AIMessage
from toolbind.runtime.observe import observing
from toolbind.server.views import Views, config_for
from toolbind.server.wire import ApiError, event

KEEP_ALIVE_SECONDS = 15
POLL_SECONDS = 0.3
TURN_POLL_SECONDS = 0.05

_MODES = ["messages", "tasks", "updates", "custom"]
_KEEP_ALIVE = b": still running\n\n"

log = logging.getLogger("toolbind.server")


class LiveRun:
    """One run, and the events that it has sent. In the end it has a final `state` or an `error`."""

    task: asyncio.Task[None]
    state: dict[str, Any] | None = None
    error: ApiError | None = None

    def __init__(self) -> None:
        self.events: list[bytes] = []
        self.has_begun = False  # Until then, an error means that the request was refused
        self.is_stoppable = False
        self.changed = asyncio.Event()

    def send(self, name: str, value: Any) -> None:
        self.events.append(event(name, value))
        self.changed.set()
        self.changed = asyncio.Event()

    def stop(self) -> None:
        if self.is_stoppable:  # Only once, or the second would cut short the release of the thread
            self.is_stoppable = False
            self.task.cancel()

    async def wait_for_news(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.changed.wait(), seconds)

    async def follow(self) -> AsyncIterator[bytes]:
        """Every event from the first."""
        sent = 0
        while True:
            if sent == len(self.events):
                if self.state or self.error:
                    return
                await self.wait_for_news(KEEP_ALIVE_SECONDS)
            fresh, sent = self.events[sent:], len(self.events)
            yield b"".join(fresh) or _KEEP_ALIVE


class Runs:
    """`runner` is the graph, or a client that hands its runs to workers."""

    def __init__(self, views: Views, runner: Any) -> None:
        self.views, self.runner = views, runner
        self.is_remote = runner is not views.graph
        self.is_closing = False
        self.live: dict[str, LiveRun] = {}
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._timeline = Timeline()
        self._cancellations: list[type[BaseException]] = [asyncio.CancelledError]
        if self.is_remote:
            from toolbind.integrations.temporal.workflow import RunCancelledError

            self._cancellations.append(RunCancelledError)

    async def is_running(self, thread_id: str) -> bool:
        return await ASYNC.call(self.views.saver.journal.backend.is_held, thread_id) or thread_id in self.live

    async def state(self, thread_id: str) -> dict[str, Any]:
        return await ASYNC.call(self.views.thread, thread_id, thread_id in self.live)  # type: ignore[no-any-return]

    async def check_free(self, thread_id: str) -> None:
        if await self.is_running(thread_id):
            raise _busy()

    async def start(self, thread_id: str, input: Any, **options: Any) -> LiveRun:
        """Like a run in a program, it waits its turn for up to the saver's `lock_timeout`."""
        deadline = time.monotonic() + self.views.saver.lock_timeout
        async with self._queues.setdefault(thread_id, asyncio.Lock()):
            while not self.is_closing and await self.is_running(thread_id):
                if time.monotonic() >= deadline:
                    raise _busy()
                await asyncio.sleep(TURN_POLL_SECONDS)
            if self.is_closing:
                raise ApiError(503, "shutting_down", "The server is shutting down, and starts no more runs.")
            run = self.live[thread_id] = LiveRun()
            run.task = asyncio.create_task(self._conduct(run, thread_id, input, options))
            return run

    async def _conduct(self, run: LiveRun, thread_id: str, input: Any, options: dict[str, Any]) -> None:
        try:
            with suppress(*self._cancellations), observing(self._timeline):
                parts = self.runner.astream(input, config_for(thread_id), stream_mode=_MODES, subgraphs=True, **options)
                await _relay(run, parts)
            run.state = await ASYNC.call(self.views.thread, thread_id)
            run.send("end", run.state)
        except (Exception, SystemExit) as error:
            is_refusal = not run.has_begun and isinstance(error, ValueError | TypeError)
            run.error = ApiError.of(error, 422, "bad_input") if is_refusal else ApiError.of(error, 500, "run_failed")
            if run.error.status >= 500:
                trace = None if isinstance(error, ToolbindError) else error
                log.error("The run on the thread %r failed. %s", thread_id, run.error, exc_info=trace)
            run.send("error", run.error.body)
        finally:
            del self.live[thread_id]

    async def attach(self, thread_id: str) -> AsyncIterator[bytes]:
        """The live run's events. Of a run in another process, the journal tells only that it has moved on."""
        seen = None
        while thread_id not in self.live and not self.is_closing and await self.is_running(thread_id):
            position = (await ASYNC.call(self.views.saver.journal.load, thread_id)).seq
            yield _KEEP_ALIVE if position == seen else event("progress", {})
            seen = position
            await asyncio.sleep(POLL_SECONDS)
        if run := self.live.get(thread_id):
            async for data in run.follow():
                yield data
        else:
            yield event("end", await self.state(thread_id))

    async def cancel(self, thread_id: str) -> None:
        """Returns once the run has let go of the thread."""
        run = self.live.get(thread_id)
        if self.is_remote:
            was_running = await self.runner.acancel(thread_id)
        elif not (was_running := run is not None) and await self.is_running(thread_id):
            raise ApiError(409, "thread_busy", "Another process runs this thread, and only it can cancel the run.")
        if not was_running:
            raise ApiError(409, "not_running", "No run is at work on this thread.")
        if run:
            run.stop()
            await asyncio.wait([run.task])

    async def close(self) -> None:
        """End this process's part in every run. A run on a worker goes on."""
        runs = list(self.live.values())
        for run in runs:
            run.stop()
        await asyncio.gather(*[run.task for run in runs], return_exceptions=True)


def _busy() -> ApiError:
    return ApiError(409, "thread_busy", "A run is at work on this thread. Wait for it to end, or cancel it.")


async def _relay(run: LiveRun, parts: AsyncGenerator[Any, None]) -> None:
    run.is_stoppable = True
    try:
        async with aclosing(parts):
            async for ns, mode, data in parts:
                run.has_begun = True
                _report(run, "".join(f"{part.partition(':')[0]}:" for part in ns if ":" in part), mode, data)
                await asyncio.sleep(0)  # A graph that never waits must not keep other requests out
    finally:
        run.is_stoppable = False


def _report(run: LiveRun, prefix: str, mode: str, data: Any) -> None:
    if mode == "tasks":
        run.send("node", {"node": prefix + data["name"], "task": data["id"], "active": "result" not in data})
    elif mode == "updates":
        for node in data.keys() - {INTERRUPT, "__metadata__"}:
            run.send("update", {"node": prefix + node, "update": data[node]})
    elif mode == "custom":
        run.send("custom", {"data": data})
    elif isinstance(message := data[0], AIMessage) and message.text:
        run.send("token", {"node": prefix + data[1]["langgraph_node"], "message": message.id, "text": message.text})
