"""A timeline's entries, requests and turns, from its notes."""

from __future__ import annotations

import re

from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.journal.thread import Thread
from toolbind.journal.timeline.entries import ENDED, STARTED
from toolbind.journal.timeline.pieces import load_text
from toolbind.journal.timeline.turns import Turn, load_turn
from toolbind.util.values import JsonObject

_CALL_ID_IN_PATH = re.compile(r":[0-9a-f]{8}(?=:)")  # It tells the subgraphs of one node apart, and is no node


def read_timeline(saver: BaseCheckpointSaver, thread_id: str, *, running: bool = False) -> list[JsonObject]:
    """The thread's calls, oldest first. One that never ended is "running" in the live run, and else "unknown"."""
    thread = saver.journal.load(thread_id)
    with thread.lock:
        entries = entries_of(thread)
    for entry in entries:
        is_live = running and entry["run"] == entries[-1]["run"]
        entry.setdefault("outcome", "running" if is_live else "unknown")
    return _without_repeats(entries)


def entries_of(thread: Thread) -> list[JsonObject]:
    """As they are noted. A tool call's has the id of its task, `in_task`."""
    return [_entry(thread, int(key.removeprefix(STARTED))) for key in thread.notes if key.startswith(STARTED)]


def _entry(thread: Thread, id: int) -> JsonObject:
    note = {"id": id, **thread.notes[f"{STARTED}{id}"], **thread.notes.get(f"{ENDED}{id}", {})}
    note.pop("request", None)
    note.pop("turn", None)
    entry: JsonObject = thread.codec.decode(note)
    for place in (entry, *entry.get("groups", ())):
        place["node"] = _CALL_ID_IN_PATH.sub("", place["node"])
    return entry


def _without_repeats(entries: list[JsonObject]) -> list[JsonObject]:
    """A task that is resumed meets its faulty calls again, and refuses them again."""
    distinct: dict[object, JsonObject] = {}
    for entry in entries:
        task = entry.pop("in_task", None)
        is_refusal = entry["outcome"] == "refused"
        distinct.setdefault((task, entry["call_id"], entry["args"]) if is_refusal else entry["id"], entry)
    return list(distinct.values())


def read_request(saver: BaseCheckpointSaver, thread_id: str, entry_id: int) -> bytes | None:
    """The exact bytes that a model call sent, or `None` if there is no such call."""
    thread = saver.journal.load(thread_id)
    with thread.lock:
        root = thread.notes.get(f"{STARTED}{entry_id}", {}).get("request")
        if root is None:
            return None
        return load_text(root, thread.codec).encode("utf-8", "surrogateescape")


def read_turn(saver: BaseCheckpointSaver, thread_id: str, entry_id: int) -> tuple[JsonObject, Turn] | None:
    """A model call's entry, and what the model was asked. `None` if that is not on record."""
    thread = saver.journal.load(thread_id)
    with thread.lock:
        root = thread.notes.get(f"{STARTED}{entry_id}", {}).get("turn")
        if root is None:
            return None
        return _entry(thread, entry_id), load_turn(root, thread.codec)
