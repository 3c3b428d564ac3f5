"""`Workers`: how a server hands its runs to Temporal, whichever of its graphs they are for."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing

from toolbind.concurrency.drivers import ASYNC
from toolbind.concurrency.workers import on_background_loop
from toolbind.engine.stream import Event
from toolbind.integrations.temporal.records import Request
from toolbind.integrations.temporal.relay import Relay
from toolbind.integrations.temporal.service import Service, Tls, connect
from toolbind.integrations.temporal.submission import submit
from toolbind.integrations.temporal.workflow import TASK_QUEUE


class Workers:
    def __init__(
        self,
        saver: object,
        address: str,
        *,
        namespace: str | None = None,
        task_queue: str = TASK_QUEUE,
        tls: Tls = None,
    ) -> None:
        self._relay = Relay(saver)
        self._service = Service(on_background_loop(connect(address, namespace, None, tls)), address)
        self._task_queue = task_queue

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        """Closing the stream stops no run."""
        async with submit(ASYNC, self._relay, self._service, self._task_queue, request) as submission:
            async with aclosing(submission.events(ASYNC)) as events:
                async for event in events:
                    yield event
            await submission.outcome(ASYNC)  # Raises the run's error, after the events that led up to it

    async def cancel(self, thread_id: str) -> bool:
        return await self._service.cancel(thread_id)

    async def is_running(self, thread_id: str) -> bool:
        return await self._service.running_handle(thread_id) is not None
