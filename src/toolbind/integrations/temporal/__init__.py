"""Runs on Temporal's workers.

A run is a workflow whose id is the thread id, with one heartbeating activity that advances the graph on its journal.
Temporal picks a worker, and picks another when that one falls silent. The thread's lease decides who may write.
Temporal sees only ids: the input, the stream and the result travel through PostgreSQL.

To follow a run, read `client`, `submission`, `workflow`, `worker` and `attempt`, in that order.
"""

from toolbind.errors import require

require("temporalio", "temporal")

from toolbind.integrations.temporal.client import TemporalClient  # noqa: E402

__all__ = ["TemporalClient"]
