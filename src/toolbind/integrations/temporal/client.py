"""`TemporalClient`: a graph whose runs happen on workers."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from concurrent.futures import Future
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError, WorkflowHandle
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from toolbind.concurrency.drivers import Driver
from toolbind.concurrency.workers import background_loop, on_background_loop
from toolbind.errors import StorageError, ThreadBusyError, did_you_mean
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.graph.outputs import StreamFormat, StreamMode, as_result
from toolbind.integrations.temporal.relay import Relay
from toolbind.integrations.temporal.wire import Wire
from toolbind.integrations.temporal.workflow import (
    TASK_QUEUE,
    TASK_TIMEOUT,
    RunCancelledError,
    RunWorkflow,
    TemporalError,
    connect,
    workflow_id,
)
from toolbind.journal.journal import check_thread_id
from toolbind.runtime.config import Config, merge_configs
from toolbind.runtime.runnable import Runnable
from toolbind.util.values import new_id

CANCEL_SECONDS = 10.0
NO_WORKER_SECONDS = 5.0

_OPTIONS = {"context", "interrupt_before", "interrupt_after", "durability"}
_OF_THE_GRAPH = {"name", "nodes", "checkpointer", "store", "get_graph", "get_state", "aget_state"}
_OF_THE_GRAPH |= {"get_state_history", "aget_state_history", "update_state", "aupdate_state"}
_PASSING = (RPCStatusCode.UNAVAILABLE, RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.CANCELLED, RPCStatusCode.UNKNOWN)
log = logging.getLogger("toolbind")


@dataclass
class _Run:
    thread_id: str
    id: str = field(default_factory=new_id)
    may_have_started: bool = False
    ended: Future[BaseException | None] = field(default_factory=Future)


class TemporalClient(Runnable[Any, Any]):
    """Is used like the graph, which needs the workers' `PostgresSaver`. Leaving a call or a stream stops no run."""

    def __init__(
        self,
        graph: CompiledStateGraph,
        address: str,
        *,
        namespace: str | None = None,
        task_queue: str = TASK_QUEUE,
        api_key: str | None = None,
        tls: Any = None,
    ) -> None:
        self.graph, self.address, self.task_queue = graph, address, task_queue
        self._relay = Relay(graph.checkpointer)
        self._client: Client = on_background_loop(connect(address, namespace, api_key, tls))
        self._next_warning = 0.0
        graph.program.learn_types()

    def __getattr__(self, name: str) -> Any:
        if name not in _OF_THE_GRAPH:
            raise AttributeError(f"'TemporalClient' object has no attribute {name!r}")
        return getattr(self.graph, name)

    def __repr__(self) -> str:
        return f"<TemporalClient {self.graph.name!r}: the queue {self.task_queue!r} at {self.address}>"

    def cancel(self, thread_id: Any) -> bool:
        """Stop the thread's run, whichever process started it, and wait until it has. False if there was none."""
        return on_background_loop(self.acancel(thread_id))

    async def acancel(self, thread_id: Any) -> bool:
        latest = self._client.get_workflow_handle(workflow_id(check_thread_id(thread_id)))
        try:
            if (found := await latest.describe()).status != WorkflowExecutionStatus.RUNNING:
                return False
            handle = self._client.get_workflow_handle(found.id, run_id=found.run_id)
            await handle.cancel()
            try:
                await asyncio.wait_for(_end_of(handle), CANCEL_SECONDS)
            except TimeoutError:  # No worker is there to see the request
                await handle.terminate(reason="cancelled")
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise self._failure(error) from None
            return False
        return True

    async def __invoke__(
        self,
        driver: Driver,
        input: Any,
        config: Config,
        stream_mode: Any = "values",
        version: str = "v1",
        **options: Any,
    ) -> Any:
        if stream_mode != "values":
            events = self.__stream__(driver, input, config, stream_mode=stream_mode, version=version, **options)
            return [event async for event in events]
        async with self._running(driver, input, config, [], options) as run:
            if driver.is_async:
                await asyncio.wrap_future(run.ended)
            outcome = await self._outcome(driver, run, run.ended.result())
        return as_result(self.graph.program.output, outcome["output"], outcome["interrupts"], version)

    async def __stream__(
        self,
        driver: Driver,
        input: Any,
        config: Config,
        stream_mode: StreamMode = None,
        version: str = "v1",
        **options: Any,
    ) -> AsyncGenerator[Any, None]:
        wanted = StreamFormat(stream_mode, bool(options.get("subgraphs")), version)
        async with self._running(driver, input, config, wanted.modes, options) as run:
            async with aclosing(self._events(driver, run)) as events:
                async for event in events:
                    yield wanted.show(event)
            await self._outcome(driver, run, run.ended.result())

    @asynccontextmanager
    async def _running(
        self, driver: Driver, input: Any, config: Config, modes: Sequence[str], options: dict[str, Any]
    ) -> AsyncIterator[_Run]:
        for name in options.keys() - _OPTIONS - {"subgraphs"}:
            raise TypeError(f"A run on a worker takes no {name!r}.{did_you_mean(name, _OPTIONS)}")
        config = merge_configs(self.graph.config, config)
        config.pop("callbacks", None)
        run = _Run(check_thread_id(config["configurable"].get("thread_id")))
        request = {"input": self.graph.program.as_update(input), "config": config, "modes": modes}
        request |= {
            "subgraphs": bool(options.get("subgraphs")),
            "options": {k: options[k] for k in _OPTIONS & {*options}},
        }
        await driver.call(self._relay.submit, run.id, Wire().dumps(request, "The input, config or context"))
        run.ended = asyncio.run_coroutine_threadsafe(self._conduct(run), background_loop())
        try:
            yield run
        finally:
            run.ended.cancel()
            goes_on = run.ended.cancelled() and run.may_have_started
            with suppress(StorageError):  # The workers' sweep removes the row
                await driver.call(self._relay.detach if goes_on else self._relay.remove, run.id)

    async def _conduct(self, run: _Run) -> BaseException | None:
        """See the workflow through, and give what it failed with."""
        try:
            handle = await self._start(run)
        except RPCError as error:
            raise self._failure(error) from None
        warning = asyncio.create_task(self._warn_if_no_worker())
        try:
            return await _end_of(handle)
        except RPCError as error:
            return self._failure(error)
        finally:
            warning.cancel()

    async def _start(self, run: _Run) -> WorkflowHandle[Any, Any]:
        limit, name = self._relay.saver.lock_timeout, workflow_id(run.thread_id)
        deadline = time.monotonic() + limit
        while True:
            try:
                run.may_have_started = True
                return await self._client.start_workflow(
                    RunWorkflow.run,
                    args=[run.thread_id, run.id],
                    id=name,
                    task_queue=self.task_queue,
                    task_timeout=TASK_TIMEOUT,
                )
            except WorkflowAlreadyStartedError as error:
                run.may_have_started = False
                before = self._client.get_workflow_handle(name, run_id=error.run_id)
            try:
                await asyncio.wait_for(_end_of(before), deadline - time.monotonic())
            except TimeoutError:
                raise ThreadBusyError(
                    f"The thread {run.thread_id!r} is held by another run, still after {limit:g} s. "
                    "Let that run end or cancel it, or raise the saver's lock_timeout."
                ) from None

    async def _warn_if_no_worker(self) -> None:
        await asyncio.sleep(NO_WORKER_SECONDS)
        if time.monotonic() < self._next_warning:
            return
        self._next_warning = time.monotonic() + 60
        request = DescribeTaskQueueRequest(
            namespace=self._client.namespace,
            task_queue=TaskQueue(name=self.task_queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        with suppress(RPCError):
            if not (await self._client.workflow_service.describe_task_queue(request)).pollers:
                log.warning("The run is waiting: no `toolbind worker` takes from the queue %r.", self.task_queue)

    async def _events(self, driver: Driver, run: _Run) -> AsyncGenerator[Any, None]:
        wire, at, pause = Wire(), (0, 0), 0.01
        while True:
            had_ended = run.ended.done()
            batches = await driver.call(self._relay.events, run.id, *at)
            for attempt, seq, lines in batches:
                wire, at = wire if attempt == at[0] else Wire(), (attempt, seq)
                for line in lines.split("\n"):
                    yield wire.loads(line)
            if had_ended and not batches:
                return
            if not run.ended.done():
                await driver.sleep(pause := 0.02 if batches else min(pause * 1.2, 0.2))

    async def _outcome(self, driver: Driver, run: _Run, failure: BaseException | None) -> dict[str, Any]:
        if text := await driver.call(self._relay.outcome, run.id):
            outcome: dict[str, Any] = Wire().loads(text)
            if "error" in outcome:
                raise outcome["error"]
            return outcome
        if failure is None:
            raise TemporalError("The worker left no result. It must use the same database as this client.")
        while failure.__cause__:
            failure = failure.__cause__
        if isinstance(failure, ApplicationError) and failure.non_retryable:
            raise (StorageError if failure.type == "StorageError" else TemporalError)(failure.message)
        raise failure if isinstance(failure, TemporalError) else RunCancelledError.of(run.thread_id)

    def _failure(self, error: RPCError) -> TemporalError:
        return TemporalError(f"Temporal at {self.address} answered {error.status.name}: {error.message}")


async def _end_of(handle: WorkflowHandle[Any, Any]) -> BaseException | None:
    """Wait for a workflow, also across a restart of Temporal."""
    while True:
        try:
            await handle.result()
            return None
        except WorkflowFailureError as failure:
            return failure
        except RPCError as error:
            if error.status not in _PASSING:
                raise
        await asyncio.sleep(1)
