"""The tool calls that a stopped or failed run has left behind, and what going on will do about each."""

from __future__ import annotations

from typing import Literal, TypedDict

from toolbind.engine.closing import notes_of
from toolbind.engine.program import Program
from toolbind.engine.task_ids import task_ids_of, tasks_of
from toolbind.journal.thread import Thread
from toolbind.tools.guard import CallState


class UnfinishedCall(TypedDict):
    call_id: str | None
    tool: str | None  # Not on record for a call that the first release started
    outcome: Literal["failed", "unknown"]
    error: str | None
    runs_again: bool


def unfinished_calls(program: Program, thread: Thread) -> list[UnfinishedCall]:
    with thread.lock:
        head = thread.heads.get("")
        if head is None or not head.tasks:
            return []
        notes = notes_of(thread, tasks_of(program, thread, head))
        open_tasks = {
            task_id
            for checkpoint in thread.heads.values()
            for index, task_id in enumerate(task_ids_of(thread, checkpoint))
            if index not in checkpoint.results
        }
    return [
        UnfinishedCall(
            call_id=call_id,
            tool=note.get("tool"),
            outcome="failed" if note["state"] == CallState.FAILED else "unknown",
            error=note.get("error") if note["state"] == CallState.FAILED else None,
            runs_again=note.get("idempotent", False),
        )
        for call_id, note in notes.items()
        if note.get("state") in (CallState.FAILED, CallState.STARTED) and note.get("task") in open_tasks
    ]
