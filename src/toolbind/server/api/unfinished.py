"""The tool calls that a stopped or failed run has left behind, and what going on will do about each."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, TypedDict

from toolbind.engine.closing import call_notes_of
from toolbind.engine.program import Program
from toolbind.engine.task_ids import task_ids_of, tasks_of
from toolbind.journal.thread import Thread
from toolbind.journal.timeline.reading import entries_of
from toolbind.tools.guard import CallNote, CallState
from toolbind.util.values import JsonObject


class UnfinishedCall(TypedDict):
    call_id: str | None
    tool: str | None  # Not on record for a call that the first release started
    outcome: Literal["done", "failed", "unknown"]
    error: str | None
    is_guarded: bool  # False for `tool.invoke(arguments)` in a node, of which the guard keeps no record
    runs_again: bool


def unfinished_calls(program: Program, thread: Thread) -> list[UnfinishedCall]:
    with thread.lock:
        head = thread.heads.get("")
        if head is None or not head.tasks:
            return []
        open_tasks = _open_tasks(thread)
        notes = [each for each in call_notes_of(thread, tasks_of(program, thread, head)) if each["task"] in open_tasks]
        entries = {entry["id"]: entry for entry in entries_of(thread) if entry.get("in_task") in open_tasks}
    by_call = {(note["task"], note["call"]): note for note in notes}  # What hooks made of a call comes last, and counts
    left_open = {key: note for key, note in by_call.items() if note["state"] in (CallState.FAILED, CallState.STARTED)}
    return [*_guarded(left_open, entries), *_unguarded(entries)]


def _open_tasks(thread: Thread) -> set[str]:
    return {
        task_id
        for checkpoint in thread.heads.values()
        for index, task_id in enumerate(task_ids_of(thread, checkpoint))
        if index not in checkpoint.results
    }


def _guarded(notes: dict[tuple[str, str | None], CallNote], entries: dict[int, JsonObject]) -> Iterator[UnfinishedCall]:
    """A call inside another, as a sub-agent's is, runs again only if that one does."""
    callers = {(entry["in_task"], entry["call_id"]): entries.get(entry.get("parent", 0)) for entry in entries.values()}

    def runs_again(key: tuple[str, str | None]) -> bool:
        caller = callers.get(key)
        outer_key = (caller["in_task"], caller["call_id"]) if caller else key
        is_reached = outer_key == key or outer_key not in notes or runs_again(outer_key)
        return is_reached and notes[key].get("idempotent", False)

    for key, note in notes.items():
        has_failed = note["state"] == CallState.FAILED
        yield UnfinishedCall(
            call_id=note["call"],
            tool=note.get("tool"),
            outcome="failed" if has_failed else "unknown",
            error=note.get("error") if has_failed else None,
            is_guarded=True,
            runs_again=runs_again(key),
        )


def _unguarded(entries: dict[int, JsonObject]) -> Iterator[UnfinishedCall]:
    """Their node starts again from its first line, so it also repeats those that had finished."""
    latest = {each["name"]: each for each in entries.values() if each["call_id"] is None and "parent" not in each}
    for name, entry in latest.items():
        yield UnfinishedCall(
            call_id=None,
            tool=name,
            outcome=entry["outcome"] if entry.get("outcome") in ("done", "failed") else "unknown",
            error=entry.get("error"),
            is_guarded=False,
            runs_again=True,
        )
