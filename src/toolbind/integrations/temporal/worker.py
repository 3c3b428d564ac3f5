"""A process that takes runs from a task queue."""

from __future__ import annotations

import asyncio
import math
import threading
import time
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from toolbind.concurrency.drivers import ASYNC
from toolbind.databases.postgres import DatabaseDownError
from toolbind.errors import StorageError
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.integrations.temporal.attempt import Attempt, Unfinished, log
from toolbind.integrations.temporal.relay import Relay
from toolbind.integrations.temporal.workflow import (
    ACTIVITY,
    TASK_QUEUE,
    RunCancelledError,
    RunWorkflow,
    TemporalError,
    connect,
)
from toolbind.journal.types import remember_types

BEAT_SECONDS = 2.0


class GraphWorker:
    """Graphs run on a loop of their own, so that a node which blocks it does not silence the heartbeats."""

    def __init__(self, graph: CompiledStateGraph, concurrency: int) -> None:
        self.graph, self.concurrency, self.relay = graph, concurrency, Relay(graph.checkpointer)
        graph.program.learn_types()
        remember_types(graph.program.context_schema)
        self._attempts: set[Attempt] = set()
        self._draining = asyncio.Event()
        self._deadline = math.inf
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._spin, name="toolbind-graphs", daemon=True).start()

    def drain(self, seconds: float) -> None:
        """Take no more runs, and hand each one over after its step. A step that outlasts `seconds` is cut short."""
        self._deadline = min(self._deadline, time.monotonic() + seconds)
        self._draining.set()
        for attempt in self._attempts:
            attempt.leaving = True
        log.info("Draining %d run(s), for at most %g s", len(self._attempts), seconds)

    async def serve(self, address: str, task_queue: str = TASK_QUEUE, **settings: Any) -> None:
        """Work until drained."""
        # Each open poll of a frozen worker swallows a task until that times out, so there are few of them.
        # A cache would route workflow tasks to a worker that has died.
        worker = Worker(
            await connect(address, **settings),
            task_queue=task_queue,
            workflows=[RunWorkflow],
            activities=[self._advance],
            max_concurrent_activities=self.concurrency,
            max_cached_workflows=0,
            workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(2),
            activity_task_poller_behavior=PollerBehaviorSimpleMaximum(1),
            max_heartbeat_throttle_interval=timedelta(seconds=BEAT_SECONDS / 4),
            graceful_shutdown_timeout=timedelta(days=1),
        )
        working, keeping = asyncio.create_task(worker.run()), asyncio.create_task(self._keep_house(worker))
        log.info("Taking runs of %r from the queue %r at %s", self.graph.name, task_queue, address)
        try:
            await working
        except RuntimeError as error:
            reason = str(error).partition(", details: ")[0].replace("Status { ", "")
            raise TemporalError(f"Temporal at {address} refused this worker: {reason}") from None
        finally:
            keeping.cancel()

    async def _keep_house(self, worker: Worker) -> None:
        while not self._draining.is_set():
            with suppress(StorageError):
                await ASYNC.call(self.relay.sweep)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._draining.wait(), 3600)
        await worker.shutdown()

    def _spin(self) -> None:
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # A tool that calls sys.exit() fails only its own run
                self._loop.run_forever()

    @activity.defn(name=ACTIVITY)
    async def _advance(self, thread_id: str, run_id: str) -> None:
        attempt = Attempt(self.graph, self.relay, thread_id, run_id)
        attempt.leaving = self._draining.is_set()
        self._attempts.add(attempt)
        try:
            error = await self._watch(attempt)
        except (Unfinished, DatabaseDownError) as reason:
            log.info("Leaving the thread %r: %s", thread_id, reason)
            raise ApplicationError(str(reason), category=ApplicationErrorCategory.BENIGN) from None
        except Exception as fault:
            log.exception("The run on the thread %r cannot be carried out", thread_id)
            raise ApplicationError(str(fault), type=type(fault).__name__, non_retryable=True) from None
        finally:
            self._attempts.discard(attempt)
        if isinstance(error, RunCancelledError) and activity.is_cancelled():
            raise asyncio.CancelledError
        if error is not None:
            log.error("The run on the thread %r failed", thread_id, exc_info=error)
            # The message may quote a user's text, so Temporal gets only the type
            raise ApplicationError(
                "The run failed.",
                type=type(error).__name__,
                non_retryable=True,
                category=ApplicationErrorCategory.BENIGN,
            )

    async def _watch(self, attempt: Attempt) -> BaseException | None:
        work = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(attempt.perform(), self._loop))
        while not work.done():
            try:
                await asyncio.wait([work], timeout=BEAT_SECONDS)
            except asyncio.CancelledError:
                # Unless the run was cancelled, Temporal has given it to another worker, which waits for the lease
                attempt.leaving = True
                if (details := activity.cancellation_details()) and details.cancel_requested:
                    self._loop.call_soon_threadsafe(attempt.interrupt, True)
            if time.monotonic() >= self._deadline:
                self._loop.call_soon_threadsafe(attempt.interrupt, False)
            if not work.done():
                activity.heartbeat()
        return work.result()
