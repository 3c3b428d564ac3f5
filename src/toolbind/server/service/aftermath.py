"""What the journal says of a run that did not reach its end here: how to take it back, and how it went."""

from __future__ import annotations

from toolbind.concurrency.drivers import ASYNC
from toolbind.control import END
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.journal.thread import Checkpoint, Thread
from toolbind.journal.views import config_of
from toolbind.runtime.config import merge_configs
from toolbind.server.errors import ApiError
from toolbind.server.service.requests import config_for
from toolbind.server.storage.runs import RunRow


async def roll_back(graph: CompiledStateGraph, saver: BaseCheckpointSaver, run: RunRow) -> bool:
    """Give the thread a newest checkpoint with the state from before the run. False if nothing can be undone."""
    thread = await saver.journal.load_with(ASYNC, run.thread_id)
    with thread.lock:
        before = _state_before(thread, run.id)
    if before is None:
        return False
    config = merge_configs(config_for(thread.id, run.graph, None), config_of(thread, before))
    await graph.aupdate_state(config, None, as_node=END)
    return True


def _state_before(thread: Thread, run_id: str) -> Checkpoint | None:
    """`None` for a run that went on from a pause: its answers count once, so its steps must stay."""
    former_head = None
    for checkpoint in thread.checkpoints.values():
        if checkpoint.ns:
            continue
        if checkpoint.metadata.get("run_id") != run_id:
            former_head = checkpoint
        elif checkpoint.parent is not former_head:  # An edit, or a replay
            return former_head
        elif checkpoint.source == "input":  # It has the old state, with any open calls closed
            return checkpoint
        else:
            return None
    return None


def conclude_lost(saver: BaseCheckpointSaver, run: RunRow) -> None:
    """Set the status of a run whose server is gone. A worker may well have finished it."""
    thread = saver.journal.load(run.thread_id)
    with thread.lock:
        head = thread.heads.get("")
        if head is None or head.metadata.get("run_id") != run.id:
            error, has_finished = None, False
        else:
            error = next(filter(None, map(head.error_of, range(len(head.tasks)))), None)
            has_finished = not head.tasks or bool(thread.unanswered(head, lenient=True))
    if has_finished and not error:
        run.status = "success"
    elif run.cancel:
        run.status = "interrupted"
    else:
        run.status = "error"
        reason = error or "The run's server stopped. Its finished steps are kept, and a run with no input goes on."
        run.failure = ApiError(500, "run_failed", reason).failure
