"""Carries out one run, here or on a worker, and says how it ended."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, cast

from toolbind.engine.state import hints_of
from toolbind.engine.stream import Event, Mode
from toolbind.errors import ToolbindError
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.graph.sources import GraphSource
from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.journal.timeline import Timeline
from toolbind.runtime.config import RunnableConfig
from toolbind.runtime.observe import observing
from toolbind.runtime.user import User
from toolbind.server.errors import ApiError
from toolbind.server.service.aftermath import roll_back
from toolbind.server.service.live_run import LiveRun
from toolbind.server.service.queueing import check_room_in_queue, is_kept_for_an_answer, thread_waiting
from toolbind.server.service.recorder import Recorder, log
from toolbind.server.service.requests import Dialect, RunRequest, config_of_run
from toolbind.server.service.settings import Settings
from toolbind.server.storage.runs import RunTable, Status

if TYPE_CHECKING:
    from toolbind.integrations.temporal.records import RequestOptions
    from toolbind.integrations.temporal.remote import Workers

_TURN_SECONDS = 0.002  # How long a graph that never waits may keep other requests out


class Executor:
    def __init__(
        self,
        saver: BaseCheckpointSaver,
        rows: RunTable,
        recorder: Recorder,
        settings: Settings,
        workers: Workers | None,
    ) -> None:
        self._saver = saver
        self._rows = rows
        self._recorder = recorder
        self._settings = settings
        self._workers = workers
        self._timeline = Timeline()
        self._cancellations: tuple[type[BaseException], ...] = (asyncio.CancelledError,)
        if workers:
            from toolbind.integrations.temporal.workflow import RunCancelledError

            self._cancellations += (RunCancelledError,)

    async def execute(self, live: LiveRun, source: GraphSource, dialect: Dialect) -> Status:
        """It raises nothing. "running" means that the run goes on at a worker, with nobody here to follow it."""
        run = live.run
        try:
            if await self._must_be_held(live, dialect.request):
                return "held"
            config = config_of_run(run, dialect.request, dialect.request.user)
            status = await self._until_stopped(live, source, dialect, config)
            if status == "running":
                return status
            graph = await source.sample(config)
            if status == "interrupted" and run.cancel == "rollback":
                live.was_rolled_back = await roll_back(graph, self._saver, run)
            live.add([await dialect.closing(graph)])
        except (Exception, SystemExit) as error:
            run.failure = ApiError.from_error(error, 500, "run_failed").failure
            if run.failure.status >= 500:
                unexpected = None if isinstance(error, ToolbindError) else error  # Only that needs a traceback
                log.error(
                    "The run on the thread %r failed. %s", run.thread_id, run.failure.message, exc_info=unexpected
                )
            return "error"
        return status

    async def _must_be_held(self, live: LiveRun, request: RunRequest) -> bool:
        """Asked when the run has its turn, so that no other run can change the answer."""
        thread_id = live.run.thread_id
        if not request.leaves_questions_behind:
            return False
        if not await is_kept_for_an_answer(self._saver, self._settings, thread_id):
            return False
        if self._settings.when_waiting == "refuse":
            raise thread_waiting()
        if not live.was_queued:
            await check_room_in_queue(self._rows, self._settings, thread_id)
        return True

    async def _until_stopped(
        self, live: LiveRun, source: GraphSource, dialect: Dialect, config: RunnableConfig
    ) -> Status:
        try:
            with live.stoppable():
                if self._workers:
                    await self._relay(live, await source.sample(config), dialect)
                else:
                    async with source.open(config) as graph:
                        await self._relay(live, graph, dialect)
        except self._cancellations as stop:
            if self._workers and isinstance(stop, asyncio.CancelledError):
                return "running"
            if self._workers:  # A program may have cancelled the workflow itself, which is no shutdown
                live.run.cancel = live.run.cancel or "interrupt"
            return "interrupted"
        return "success"

    async def _relay(self, live: LiveRun, graph: CompiledStateGraph, dialect: Dialect) -> None:
        live.add(dialect.opening())
        try:
            events = self._events(graph, await dialect.input_for(graph), dialect)
            with observing(self._timeline):
                async with aclosing(events):
                    await self._show(live, events, dialect)
        except (ValueError, TypeError) as error:
            if live.has_begun:
                raise
            raise ApiError.from_error(error, 422, "bad_input") from None

    async def _show(self, live: LiveRun, events: AsyncGenerator[Event, None], dialect: Dialect) -> None:
        turn_ends = 0.0
        async for event in events:
            if not live.has_begun:
                live.has_begun = True
                live.announce()
            live.add(dialect.show(event))
            self._recorder.note(live)
            if time.monotonic() > turn_ends:
                await asyncio.sleep(0)
                turn_ends = time.monotonic() + _TURN_SECONDS

    def _events(self, graph: CompiledStateGraph, input: object, dialect: Dialect) -> AsyncGenerator[Event, None]:
        request = dialect.request
        modes: list[Mode] = ["values", *dialect.modes]  # The first values tell that the input was taken in
        options: Mapping[str, Any] = {
            "context": _context_for(graph, request),
            "interrupt_before": request.interrupt_before,
            "interrupt_after": request.interrupt_after,
        }
        if self._workers is None:
            config = config_of_run(dialect.run, request, request.user)
            events = graph.astream(input, config, stream_mode=modes, subgraphs=request.subgraphs, **options)
            return events if request.subgraphs else _with_namespace(events)
        user = User(request.user.fields) if request.user else None  # The program's own object cannot travel
        return self._workers.stream(
            {
                "input": graph.program.as_update(input),
                "config": config_of_run(dialect.run, request, user),
                "modes": modes,
                "subgraphs": request.subgraphs,
                "options": cast("RequestOptions", options),
            }
        )


async def _with_namespace(events: AsyncGenerator[tuple[Mode, object], None]) -> AsyncGenerator[Event, None]:
    async with aclosing(events):
        async for mode, data in events:
            yield (), mode, data


def _context_for(graph: CompiledStateGraph, request: RunRequest) -> object:
    """A client from before there was a context sends its fields in `configurable`."""
    schema = graph.program.context_schema
    configurable = request.config.get("configurable")
    if request.context is not None or schema is None or not configurable:
        return request.context
    return {name: configurable[name] for name in hints_of(schema) if name in configurable} or None
