"""What clients and workers agree on: the workflow, its id, and the errors that can end it.

They may be of different versions, so the names here must stay. That includes this module's own, since an error
travels under the module and the name of its class.
"""

from __future__ import annotations

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from toolbind.errors import ToolbindError
from toolbind.util.values import digest

WORKFLOW = "toolbind.run"
ACTIVITY = "toolbind.advance"
TASK_QUEUE = "toolbind"

TASK_TIMEOUT = timedelta(seconds=4)
# Short is safe: a worker that was only slow keeps the lease and finishes its step
HEARTBEAT_TIMEOUT = timedelta(seconds=6)

_MAX_WORKFLOW_ID_BYTES = 255  # The limit of Temporal's SQL back ends


class TemporalError(ToolbindError):
    """Temporal cannot be reached, or ended a run by itself."""


class RunCancelledError(ToolbindError):
    """Somebody cancelled the run."""

    @classmethod
    def of(cls, thread_id: str) -> RunCancelledError:
        return cls(f"The run on the thread {thread_id!r} was cancelled. Its finished steps are on record.")


@workflow.defn(name=WORKFLOW, sandboxed=False)
class RunWorkflow:
    """One activity, which Temporal tries again until an attempt has stored the run's outcome."""

    @workflow.run
    async def run(self, thread_id: str, run_id: str) -> None:
        await workflow.execute_activity(
            ACTIVITY,
            args=[thread_id, run_id],
            start_to_close_timeout=timedelta(days=365),
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=RetryPolicy(initial_interval=timedelta(seconds=0.25), backoff_coefficient=1),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )


def workflow_id(thread_id: str) -> str:
    """Temporal runs one workflow at a time under an id, so the runs of a thread take turns."""
    if len(thread_id.encode()) <= _MAX_WORKFLOW_ID_BYTES:
        return thread_id
    return f"{thread_id[:50]}-{digest(thread_id)}"
