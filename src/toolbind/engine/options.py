"""What a caller can ask of one run."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from toolbind.engine.program import NodeNames
from toolbind.engine.stream import Sink
from toolbind.journal.leases import Lease
from toolbind.runtime.config import Config

RECURSION_LIMIT = 10_007


class RunOptions(NamedTuple):
    config: Config = None
    context: object = None
    interrupt_before: NodeNames = None
    interrupt_after: NodeNames = None
    sink: Sink | None = None  # Without one, the run yields no events

    # For a worker, whose run may take several attempts
    lease: Lease | None = None  # The thread's lease, if the caller holds it already and will give it back itself
    run_id: str | None = None  # Stored with the run's first records, so that a later attempt can tell what has arrived
    should_stop: Callable[[], bool] | None = None  # Asked between steps. The thread goes on from there with `None`
