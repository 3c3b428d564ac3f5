"""A process that takes runs from a task queue, and makes an `Attempt` at each."""

from __future__ import annotations

import asyncio
import math
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from toolbind.concurrency.drivers import ASYNC
from toolbind.databases.postgres import DatabaseDownError
from toolbind.errors import StorageError
from toolbind.graph.sources import GraphSource
from toolbind.integrations.temporal.attempt import Attempt, RunUnfinishedError, log
from toolbind.integrations.temporal.relay import Relay
from toolbind.integrations.temporal.service import Tls, connect
from toolbind.integrations.temporal.workflow import ACTIVITY, TASK_QUEUE, RunCancelledError, RunWorkflow, TemporalError
from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.journal.types import remember_types
from toolbind.runtime.user import User

HEARTBEAT_SECONDS = 2.0
SWEEP_SECONDS = 3600


class GraphWorker:
    """Graphs run on a loop of their own, so that a node which blocks it does not silence the heartbeats."""

    def __init__(self, graphs: Mapping[str | None, GraphSource], saver: BaseCheckpointSaver, concurrency: int) -> None:
        """A run names its graph as `graph_id`. The one under `None` takes all other runs."""
        self._graphs = graphs
        self._concurrency = concurrency
        self._relay = Relay(saver)
        remember_types(User)
        for source in graphs.values():
            if source.fixed:
                remember_types(source.fixed.program.context_schema)
        self._attempts: set[Attempt] = set()
        self._draining = asyncio.Event()
        self._drain_deadline = math.inf
        self._graph_loop = asyncio.new_event_loop()
        threading.Thread(target=self._run_graph_loop, name="toolbind-graphs", daemon=True).start()

    def drain(self, seconds: float) -> None:
        """Take no more runs, and hand each one over after its step. A step that outlasts `seconds` is cut short."""
        self._drain_deadline = min(self._drain_deadline, time.monotonic() + seconds)
        self._draining.set()
        for attempt in self._attempts:
            attempt.hand_over_after_step()
        log.info("Draining %d run(s), for at most %g s", len(self._attempts), seconds)

    async def serve(
        self,
        address: str,
        task_queue: str = TASK_QUEUE,
        *,
        namespace: str | None = None,
        api_key: str | None = None,
        tls: Tls = None,
    ) -> None:
        """Work until drained."""
        client = await connect(address, namespace, api_key, tls)
        worker = self._temporal_worker(client, task_queue)
        working = asyncio.create_task(worker.run())
        housekeeping = asyncio.create_task(self._sweep_until_drained(worker))
        names = ", ".join(repr(source.name) for source in self._graphs.values())
        log.info("Taking runs of %s from the queue %r at %s", names, task_queue, address)
        try:
            await working
        except RuntimeError as error:
            reason = str(error).partition(", details: ")[0].replace("Status { ", "")
            raise TemporalError(f"Temporal at {address} refused this worker: {reason}") from None
        finally:
            housekeeping.cancel()

    def _temporal_worker(self, client: Client, task_queue: str) -> Worker:
        return Worker(
            client,
            task_queue=task_queue,
            workflows=[RunWorkflow],
            activities=[self._advance],
            max_concurrent_activities=self._concurrency,
            max_cached_workflows=0,  # A cache would route workflow tasks to a worker that has died
            # Each open poll of a frozen worker swallows a task until that times out, so there are few of them
            workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(2),
            activity_task_poller_behavior=PollerBehaviorSimpleMaximum(1),
            max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT_SECONDS / 4),
            graceful_shutdown_timeout=timedelta(days=1),  # `drain` has a deadline of its own
        )

    async def _sweep_until_drained(self, worker: Worker) -> None:
        """Sweep the relay now and then. Once draining begins, shut Temporal's worker down."""
        while not self._draining.is_set():
            with suppress(StorageError):
                await ASYNC.call(self._relay.sweep)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._draining.wait(), SWEEP_SECONDS)
        await worker.shutdown()

    def _run_graph_loop(self) -> None:
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # A tool that calls sys.exit() fails only its own run
                self._graph_loop.run_forever()

    @activity.defn(name=ACTIVITY)
    async def _advance(self, thread_id: str, run_id: str) -> None:
        """Make one attempt, and tell Temporal how it ended. Temporal makes another unless told `non_retryable`."""
        attempt = Attempt(self._graphs, self._relay, thread_id, run_id)
        if self._draining.is_set():
            attempt.hand_over_after_step()
        self._attempts.add(attempt)
        try:
            error = await self._perform_with_heartbeats(attempt)
        except (RunUnfinishedError, DatabaseDownError) as reason:
            log.info("Leaving the thread %r: %s", thread_id, reason)
            raise ApplicationError(str(reason), category=ApplicationErrorCategory.BENIGN) from None
        except Exception as fault:
            log.exception("The run on the thread %r cannot be carried out", thread_id)
            raise ApplicationError(str(fault), type=type(fault).__name__, non_retryable=True) from None
        finally:
            self._attempts.discard(attempt)
        if error is None:
            return
        if isinstance(error, RunCancelledError) and activity.is_cancelled():
            raise asyncio.CancelledError
        log.error("The run on the thread %r failed", thread_id, exc_info=error)
        # The message may quote a user's text, so Temporal gets only the type
        raise ApplicationError(
            "The run failed.",
            type=type(error).__name__,
            non_retryable=True,
            category=ApplicationErrorCategory.BENIGN,
        )

    async def _perform_with_heartbeats(self, attempt: Attempt) -> BaseException | None:
        performing = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(attempt.perform(), self._graph_loop))
        while not performing.done():
            try:
                await asyncio.wait([performing], timeout=HEARTBEAT_SECONDS)
            except asyncio.CancelledError:
                # Unless the run was cancelled, Temporal has given it to another worker, which waits for the lease
                attempt.hand_over_after_step()
                details = activity.cancellation_details()
                if details and details.cancel_requested:
                    self._graph_loop.call_soon_threadsafe(attempt.cancel)
            if time.monotonic() >= self._drain_deadline:
                self._graph_loop.call_soon_threadsafe(attempt.hand_over_now)
            if not performing.done():
                activity.heartbeat()
        return performing.result()
