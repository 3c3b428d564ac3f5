"""One run, as its client sees it: store the request, start the workflow, and read the events and the outcome.

The workflow is started and awaited on the background loop, so a sync caller needs no event loop of its own.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress

from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError

from toolbind.concurrency.drivers import Driver
from toolbind.concurrency.workers import background_loop
from toolbind.engine.stream import Event
from toolbind.errors import StorageError, ThreadBusyError
from toolbind.integrations.temporal.events import read_events
from toolbind.integrations.temporal.records import Outcome, Request, decode_outcome, encode_request
from toolbind.integrations.temporal.relay import Relay
from toolbind.integrations.temporal.service import Handle, Service, wait_for_end
from toolbind.integrations.temporal.workflow import RunCancelledError, TemporalError
from toolbind.journal.journal import check_thread_id
from toolbind.util.values import new_id


@asynccontextmanager
async def submit(
    driver: Driver, relay: Relay, service: Service, task_queue: str, request: Request
) -> AsyncIterator[Submission]:
    """Hand a run to the workers. Leaving the block stops no run that has started."""
    thread_id = check_thread_id(request["config"]["configurable"].get("thread_id"))
    run_id = new_id()
    await driver.call(relay.submit, run_id, encode_request(request))
    submission = Submission(relay, service, task_queue, thread_id, run_id)
    try:
        yield submission
    finally:
        await submission.close(driver)


class Submission:
    """A run whose request is in the relay. Making one starts its workflow."""

    def __init__(self, relay: Relay, service: Service, task_queue: str, thread_id: str, run_id: str) -> None:
        self._relay = relay
        self._service = service
        self._task_queue = task_queue
        self._thread_id = thread_id
        self._run_id = run_id
        self._may_have_started = False
        self._workflow: Future[BaseException | None] = asyncio.run_coroutine_threadsafe(
            self._run_workflow(), background_loop()
        )

    def events(self, driver: Driver) -> AsyncGenerator[Event, None]:
        return read_events(driver, self._relay, self._run_id, self._workflow.done)

    async def outcome(self, driver: Driver) -> Outcome:
        """Wait for the run to end. If it failed, its error is raised."""
        if driver.is_async and not self._workflow.done():
            await asyncio.wrap_future(self._workflow)
        workflow_failure = self._workflow.result()
        text = await driver.call(self._relay.outcome, self._run_id)
        if not text:
            raise _why_no_outcome(workflow_failure, self._thread_id)
        outcome = decode_outcome(text)
        if "error" in outcome:
            raise outcome["error"]
        return outcome

    async def close(self, driver: Driver) -> None:
        """Stop waiting. The run's row is removed now, or by the worker if the run goes on."""
        self._workflow.cancel()
        with suppress(StorageError):  # The workers' sweep removes the row
            if self._workflow.cancelled() and self._may_have_started:
                await driver.call(self._relay.detach, self._run_id)
            else:
                await driver.call(self._relay.remove, self._run_id)

    async def _run_workflow(self) -> BaseException | None:
        """Raises if the workflow cannot start. A later failure is returned, since there may still be an outcome."""
        try:
            handle = await self._start_in_turn()
        except RPCError as error:
            raise self._service.as_temporal_error(error) from None
        warning = asyncio.create_task(self._service.warn_if_no_worker(self._task_queue))
        try:
            return await wait_for_end(handle)
        except RPCError as error:
            return self._service.as_temporal_error(error)
        finally:
            warning.cancel()

    async def _start_in_turn(self) -> Handle:
        """Start the workflow once the thread has no other. It waits up to the saver's `lock_timeout`."""
        timeout = self._relay.saver.lock_timeout
        deadline = time.monotonic() + timeout
        while True:
            self._may_have_started = True  # The server may get the request even if the caller leaves meanwhile
            try:
                return await self._service.start(self._thread_id, self._run_id, self._task_queue)
            except WorkflowAlreadyStartedError as error:
                self._may_have_started = False
                earlier = self._service.handle(self._thread_id, error.run_id)
            try:
                await asyncio.wait_for(wait_for_end(earlier), deadline - time.monotonic())
            except TimeoutError:
                raise ThreadBusyError(
                    f"The thread {self._thread_id!r} is held by another run, still after {timeout:g} s. "
                    "Let that run end or cancel it, or raise the saver's lock_timeout."
                ) from None


def _why_no_outcome(workflow_failure: BaseException | None, thread_id: str) -> Exception:
    """The error for a workflow that has ended although no worker stored an outcome."""
    if workflow_failure is None:
        return TemporalError("The worker left no result. It must use the same database as this client.")
    cause = workflow_failure
    while cause.__cause__:
        cause = cause.__cause__
    if isinstance(cause, TemporalError):
        return cause
    if isinstance(cause, ApplicationError) and cause.non_retryable:
        if cause.type == "StorageError":
            return StorageError(cause.message)
        return TemporalError(cause.message)
    return RunCancelledError.of(thread_id)
