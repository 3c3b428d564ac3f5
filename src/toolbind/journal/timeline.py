"""A thread's model and tool calls, kept as notes in its own journal, so they are copied and deleted with it.

A call has one note when it starts and another when it ends. Each request repeats most of some earlier one, so it is
cut into pieces at places that depend only on the text, and the thread's table holds each distinct piece once. The
list of a request's pieces is stored in the same way, level by level, until one position stands for all of it.
A request therefore costs only its difference from those before, whatever the protocol and whichever agent sent them.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from toolbind.control import GraphInterrupt, GraphSignal
from toolbind.errors import StorageError, ToolException
from toolbind.journal.codec import Codec
from toolbind.journal.records import Record
from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.journal.writer import Writer
from toolbind.messages.types import AIMessage, ToolMessage, UsageMetadata, all_calls
from toolbind.runtime.invocations import ToolRun
from toolbind.runtime.observe import Activity, Exchange, Observer
from toolbind.runtime.scope import current_scope, node_names_in
from toolbind.util.values import to_json

MAX_SUMMARY = 4000

_STARTED = "timeline/"
_ENDED = "timeline-end/"
_PIECE = re.compile(r".{1,128}[^}\\.]{0,1024}.?", re.DOTALL)  # Ends with an object, an escape or a sentence
_PRIVATE_IN_URL = re.compile(r"(?<=//)[^/]*@|\?.*")


@dataclass
class _Entry:
    writer: Writer
    id: int = 0
    ending: dict[str, object] = field(default_factory=dict)


class Timeline(Observer):
    """Records the calls of every run that has a thread. `read_timeline` and `read_request` give them back."""

    def __init__(self) -> None:
        self._entries: WeakKeyDictionary[Activity, _Entry] = WeakKeyDictionary()
        self._first_ids: WeakKeyDictionary[Writer, int] = WeakKeyDictionary()
        self._unread: dict[Activity, list[Exchange]] = {}

    def started(self, activity: Activity) -> None:
        scope = current_scope.get()
        if scope is None or not isinstance(activity, Exchange | ToolRun):
            return
        writer = scope.task.ledger
        if not isinstance(writer, Writer) or writer.closed:
            return
        entry = _Entry(writer)
        caller = self._call_around(activity)
        codec = writer.thread.codec

        def build() -> Record:
            entry.id = writer.thread.seq + 1
            note = {
                "run": self._first_ids.setdefault(writer, entry.id),
                "node": ":".join(node_names_in(scope.task.ns)),
                "started_at": round(activity.started_at, 3),
                **_beginning(activity, codec),
            }
            if caller and caller.writer is writer:
                note["parent"] = caller.id
            return {"t": "note", "key": f"{_STARTED}{entry.id}", "note": codec.encode(note)}

        writer.append_soon(build)
        self._entries[activity] = entry

    def _call_around(self, activity: Activity) -> _Entry | None:
        """The tool call that this is part of, such as a script or a sub-agent."""
        outer = activity.parent
        while outer is not None and not isinstance(outer, ToolRun):
            outer = outer.parent
        return self._entries.get(outer) if outer else None

    def finished(self, activity: Activity) -> None:
        # A reply is read and repaired after its exchange has finished, so look again when its turn ends
        for exchange in self._unread.pop(activity, ()):
            self._end(exchange)
        if isinstance(activity, Exchange | ToolRun) and activity in self._entries:
            self._end(activity)
            if isinstance(activity, Exchange) and activity.parent and not activity.parent.duration:
                self._unread.setdefault(activity.parent, []).append(activity)

    def _end(self, activity: Exchange | ToolRun) -> None:
        entry = self._entries[activity]
        ending = _ending(activity)
        if "reply" in entry.ending:  # The text stays as the model wrote it
            ending |= {"reply": entry.ending["reply"]}
        if ending != entry.ending:
            entry.ending = ending
            codec = entry.writer.thread.codec
            with suppress(StorageError):  # The run meets the same fault at its own next record
                entry.writer.append_soon(
                    lambda: {"t": "note", "key": f"{_ENDED}{entry.id}", "note": codec.encode(ending)}
                )


def read_timeline(saver: BaseCheckpointSaver, thread_id: str, *, running: bool = False) -> list[dict[str, Any]]:
    """The thread's calls, oldest first. One that never ended is "running" in the live run, and else "unknown"."""
    thread = saver.journal.load(thread_id)
    with thread.lock:
        ids = [int(key.removeprefix(_STARTED)) for key in thread.notes if key.startswith(_STARTED)]
        notes = [{"id": id, **thread.notes[f"{_STARTED}{id}"], **thread.notes.get(f"{_ENDED}{id}", {})} for id in ids]
        entries: list[dict[str, Any]] = thread.codec.decode(notes)
    for entry in entries:
        entry.pop("request", None)
        is_live = running and entry["run"] == entries[-1]["run"]
        entry.setdefault("outcome", "running" if is_live else "unknown")
    return entries


def read_request(saver: BaseCheckpointSaver, thread_id: str, entry_id: int) -> bytes | None:
    """The exact bytes that a model call sent, or `None` if there is no such call."""
    thread = saver.journal.load(thread_id)
    with thread.lock:
        request = thread.notes.get(f"{_STARTED}{entry_id}", {}).get("request")
        if request is None:
            return None
        depth, *positions = request
        for _ in range(depth):
            positions = [int(inner) for position in positions for inner in thread.codec.table[position].split()]
        return "".join(thread.codec.table[position] for position in positions).encode("utf-8", "surrogateescape")


def _store_request(body: bytes, codec: Codec) -> list[int]:
    """The depth of the tree of pieces, and the position of its root."""
    positions = [codec.string_position(piece) for piece in _PIECE.findall(body.decode("utf-8", "surrogateescape"))]
    depth = 0
    while len(positions) > 1:
        positions = [codec.string_position(" ".join(map(str, group))) for group in _groups(positions)]
        depth += 1
    return [depth, *positions]


def _groups(positions: list[int]) -> Iterator[list[int]]:
    """About eight at a time. A member decides whether it ends its group, so a change leaves the others alone."""
    group: list[int] = []
    for position in positions:
        group.append(position)
        is_boundary = position * 2654435761 % 2**32 < 2**29  # A multiplicative hash that picks one position in eight
        if len(group) > 1 and (is_boundary or len(group) == 64):
            yield group
            group = []
    if group:
        yield group


def _beginning(activity: Exchange | ToolRun, codec: Codec) -> dict[str, object]:
    if isinstance(activity, ToolRun):
        return {"kind": "tool", "name": activity.name, "call_id": activity.call_id, "args": _summary(activity.input)}
    return {
        "kind": "model",
        "name": activity.model,
        "provider": activity.provider,
        "url": activity.url and _PRIVATE_IN_URL.sub("", activity.url),
        "size": len(activity.body),
        "request": _store_request(activity.body, codec),
    }


def _ending(activity: Exchange | ToolRun) -> dict[str, object]:
    ending: dict[str, object] = {"outcome": "done", "duration": round(activity.duration, 4)}
    if activity.error is not None:
        if isinstance(activity, ToolRun) and _leaves_outcome_unknown(activity.error):
            return ending | _ending_in_error(activity.error) | {"outcome": "unknown"}
        return ending | _ending_in_error(activity.error)
    if isinstance(activity, ToolRun):
        return ending | _ending_in_result(activity.result)
    if activity.message:
        return ending | _ending_in_reply(activity.message, activity.usage)
    return ending


def _leaves_outcome_unknown(error: BaseException) -> bool:
    """A body that was cancelled, or has timed out, may have had its effect, and on a thread it may still be running."""
    return not isinstance(error, Exception) or (isinstance(error, ToolException) and error.outcome_unknown)


def _ending_in_error(error: BaseException) -> dict[str, object]:
    if isinstance(error, GraphInterrupt):
        return {"outcome": "paused"}
    if isinstance(error, GraphSignal):  # A handoff to the parent graph
        return {}
    if isinstance(error, Exception):
        return {"outcome": "failed", "error": _summary(f"{type(error).__name__}: {error}")}
    return {"outcome": "cancelled"}


def _ending_in_result(result: object) -> dict[str, object]:
    if not isinstance(result, ToolMessage):
        return {"result": _summary(result)}
    if result.status == "error":
        return {"result": _summary(result.content), "outcome": "failed"}
    return {"result": _summary(result.content)}


def _ending_in_reply(reply: AIMessage, usage: UsageMetadata | None) -> dict[str, object]:
    calls = [
        {"name": call["name"], "args": _summary(call["args"]), "error": call.get("error")} for call in all_calls(reply)
    ]
    return {
        "reply": _summary(str(reply.text)),
        "calls": calls,
        "repairs": list(reply.response_metadata.get("repairs", ())),
        "finish_reason": reply.response_metadata.get("finish_reason"),
        "usage": dict(usage) if usage else None,
    }


def _summary(value: object) -> str:
    try:
        text = value if isinstance(value, str) else to_json(value)
    except (TypeError, ValueError, RecursionError):
        text = repr(value)
    if len(text) <= MAX_SUMMARY:
        return text
    return f"{text[:MAX_SUMMARY]}… ({len(text):,} characters in all)"
