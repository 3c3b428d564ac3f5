"""Whether a run may wait in the queue, and whether it must be held there."""

from __future__ import annotations

from toolbind.concurrency.drivers import ASYNC
from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.server.errors import ApiError
from toolbind.server.service.settings import MAX_QUEUED_PER_THREAD, Settings
from toolbind.server.storage.runs import RunTable


async def check_room_in_queue(rows: RunTable, settings: Settings, thread_id: str) -> None:
    in_all, on_thread = await ASYNC.call(rows.count_queued, thread_id)
    if in_all >= settings.max_queued:
        raise ApiError(429, "too_many_runs", f"The run must wait, and the queue holds {settings.max_queued:,} at most.")
    if on_thread >= MAX_QUEUED_PER_THREAD:
        raise ApiError(429, "too_many_runs", f"A thread may have {MAX_QUEUED_PER_THREAD} runs in the queue.")


async def is_kept_for_an_answer(saver: BaseCheckpointSaver, settings: Settings, thread_id: str) -> bool:
    """Whether the thread waits for an answer, on a server where nothing else may move it on."""
    if settings.when_waiting == "replace":
        return False
    thread = await saver.journal.load_with(ASYNC, thread_id)
    with thread.lock:
        head = thread.heads.get("")
        return head is not None and bool(thread.unanswered(head, lenient=True))


async def lets_held_runs_go(saver: BaseCheckpointSaver, settings: Settings, thread_id: str) -> bool:
    """Not while the thread still waits: back in line, they would keep out the very answer that they wait for."""
    try:
        return settings.when_waiting != "queue" or not await is_kept_for_an_answer(saver, settings, thread_id)
    except Exception:  # The thread cannot be read. Each run then fails with the reason, or is held again
        return True


def thread_waiting() -> ApiError:
    return ApiError(409, "thread_waiting", "The thread waits for an answer, and takes nothing else until then.")
