"""What clients and workers agree on: the workflow, its id, and how to reach the server."""

from __future__ import annotations

from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.envconfig import ClientConfigProfile

from toolbind.errors import ToolbindError
from toolbind.util.values import digest

ACTIVITY = "toolbind.advance"
TASK_QUEUE = "toolbind"
SILENCE = timedelta(seconds=6)  # Short is safe: a worker that was only slow keeps the lease and finishes its step
TASK_TIMEOUT = timedelta(seconds=4)

_MAX_WORKFLOW_ID = 255  # Bytes, in Temporal's SQL back ends


class TemporalError(ToolbindError):
    """Temporal cannot be reached, or ended a run by itself."""


class RunCancelledError(ToolbindError):
    """Somebody cancelled the run."""

    @classmethod
    def of(cls, thread_id: str) -> RunCancelledError:
        return cls(f"The run on the thread {thread_id!r} was cancelled. Its finished steps are on record.")


@workflow.defn(name="toolbind.run", sandboxed=False)
class RunWorkflow:
    @workflow.run
    async def run(self, thread_id: str, run_id: str) -> None:
        await workflow.execute_activity(
            ACTIVITY,
            args=[thread_id, run_id],
            start_to_close_timeout=timedelta(days=365),
            heartbeat_timeout=SILENCE,
            retry_policy=RetryPolicy(initial_interval=timedelta(seconds=0.25), backoff_coefficient=1),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )


def workflow_id(thread_id: str) -> str:
    return thread_id if len(thread_id.encode()) <= _MAX_WORKFLOW_ID else f"{thread_id[:50]}-{digest(thread_id)}"


async def connect(address: str, namespace: str | None = None, api_key: str | None = None, tls: Any = None) -> Client:
    """What is not given comes from Temporal's own TEMPORAL_… variables."""
    try:
        settings: dict[str, Any] = dict(ClientConfigProfile.load(disable_file=True).to_client_connect_config())
        if tls is True:
            tls = settings.get("tls") or True  # Keep the certificates that the environment names
        given = {"target_host": address, "namespace": namespace, "api_key": api_key, "tls": tls}
        settings |= {name: value for name, value in given.items() if value is not None}
        return await Client.connect(**settings, connect_timeout=timedelta(seconds=10))
    except (RuntimeError, ValueError, OSError) as error:
        raise TemporalError(f"Cannot connect to Temporal at {address}: {error}") from None
