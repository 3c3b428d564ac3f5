"""Calls to the Temporal server: connect to it, and start, await or cancel a thread's workflow."""

from __future__ import annotations

import asyncio
import logging
import time
from datetime import timedelta
from typing import TypeAlias

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError, WorkflowHandle
from temporalio.envconfig import ClientConfigProfile
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

from toolbind.integrations.temporal.workflow import TASK_TIMEOUT, RunWorkflow, TemporalError, workflow_id

CONNECT_TIMEOUT = timedelta(seconds=10)
CANCEL_SECONDS = 10.0
RECONNECT_SECONDS = 1.0
NO_WORKER_SECONDS = 5.0
WARNING_INTERVAL_SECONDS = 60.0

Handle: TypeAlias = WorkflowHandle[RunWorkflow, None]
Tls: TypeAlias = TLSConfig | bool | None

_TRANSIENT_STATUSES = (
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.UNKNOWN,
)

log = logging.getLogger("toolbind")


async def connect(address: str, namespace: str | None, api_key: str | None, tls: Tls) -> Client:
    """What is not given comes from Temporal's own TEMPORAL_… variables."""
    try:
        settings = ClientConfigProfile.load(disable_file=True).to_client_connect_config()
        settings["target_host"] = address
        if namespace is not None:
            settings["namespace"] = namespace
        if api_key is not None:
            settings["api_key"] = api_key
        if tls is True:
            settings["tls"] = settings.get("tls") or True  # Keep the certificates that the environment names
        elif tls is not None:
            settings["tls"] = tls
        return await Client.connect(**settings, connect_timeout=CONNECT_TIMEOUT)
    except (RuntimeError, ValueError, OSError) as error:
        raise TemporalError(f"Cannot connect to Temporal at {address}: {error}") from None


async def wait_for_end(handle: Handle) -> WorkflowFailureError | None:
    """Wait for a workflow, also across a restart of Temporal. Returns what it failed with."""
    while True:
        try:
            await handle.result()
            return None
        except WorkflowFailureError as failure:
            return failure
        except RPCError as error:
            if error.status not in _TRANSIENT_STATUSES:
                raise
        await asyncio.sleep(RECONNECT_SECONDS)


class Service:
    """The Temporal server, as a client of the workers uses it."""

    def __init__(self, client: Client, address: str) -> None:
        self._client = client
        self._address = address
        self._next_warning = 0.0

    async def start(self, thread_id: str, run_id: str, task_queue: str) -> Handle:
        """Raises `WorkflowAlreadyStartedError` while the thread has another workflow."""
        return await self._client.start_workflow(
            RunWorkflow.run,
            args=[thread_id, run_id],
            id=workflow_id(thread_id),
            task_queue=task_queue,
            task_timeout=TASK_TIMEOUT,
        )

    def handle(self, thread_id: str, execution_id: str | None = None) -> Handle:
        """One of the thread's workflows, by default the latest. `execution_id` is Temporal's own run id."""
        return self._client.get_workflow_handle(workflow_id(thread_id), run_id=execution_id)

    async def running_handle(self, thread_id: str) -> Handle | None:
        try:
            latest = await self.handle(thread_id).describe()
        except RPCError as error:
            self._raise_unless_missing(error)
            return None
        if latest.status != WorkflowExecutionStatus.RUNNING:
            return None
        return self.handle(thread_id, latest.run_id)

    async def cancel(self, thread_id: str) -> bool:
        """End the thread's workflow. False if none was running."""
        handle = await self.running_handle(thread_id)
        if handle is None:
            return False
        try:
            await _cancel_or_terminate(handle)
        except RPCError as error:
            self._raise_unless_missing(error)
            return False
        return True

    def _raise_unless_missing(self, error: RPCError) -> None:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise self.as_temporal_error(error) from None

    async def warn_if_no_worker(self, task_queue: str) -> None:
        """Run it as a task beside a run, and cancel it when the run ends. A short run then costs no request."""
        await asyncio.sleep(NO_WORKER_SECONDS)
        if time.monotonic() < self._next_warning:
            return
        self._next_warning = time.monotonic() + WARNING_INTERVAL_SECONDS
        request = DescribeTaskQueueRequest(
            namespace=self._client.namespace,
            task_queue=TaskQueue(name=task_queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        try:
            description = await self._client.workflow_service.describe_task_queue(request)
        except RPCError:
            return
        if not description.pollers:
            log.warning("The run is waiting: no `toolbind worker` takes from the queue %r.", task_queue)

    def as_temporal_error(self, error: RPCError) -> TemporalError:
        return TemporalError(f"Temporal at {self._address} answered {error.status.name}: {error.message}")


async def _cancel_or_terminate(handle: Handle) -> None:
    await handle.cancel()
    try:
        await asyncio.wait_for(wait_for_end(handle), CANCEL_SECONDS)
    except TimeoutError:  # No worker is there to see the request
        await handle.terminate(reason="cancelled")
