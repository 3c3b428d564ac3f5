"""Threads as the API shows them. All of it comes from the journal, so every server process gives the same answer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias, TypedDict

from toolbind.control import Interrupt
from toolbind.engine.failures import failure_of
from toolbind.engine.snapshots import StateSnapshot
from toolbind.errors import StorageError
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.journal.backend import ThreadInfo
from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.messages.types import HumanMessage
from toolbind.server.api.unfinished import UnfinishedCall, unfinished_calls
from toolbind.server.responses import public_values, readable_error

MAX_LISTED = 1000
MAX_TITLE = 100

Status: TypeAlias = Literal["running", "failed", "waiting", "stopped", "idle"]


class ThreadState(TypedDict):
    id: str
    status: Status
    values: object
    next: tuple[str, ...]
    interrupts: list[dict[str, object]]
    error: str | None
    unfinished_calls: list[UnfinishedCall]


class ThreadSummary(TypedDict):
    id: str
    status: Status
    title: str | None
    updated_at: float


def thread_state(graph: CompiledStateGraph, thread_id: str, is_running: bool) -> ThreadState:
    """It waits on the database."""
    snapshot = graph.get_state({"configurable": {"thread_id": thread_id}})
    state = ThreadState(
        id=thread_id,
        status="running",
        values=public_values(snapshot.values),
        next=snapshot.next,
        interrupts=[_interrupt_fields(each) for each in snapshot.interrupts],
        error=None,
        unfinished_calls=[],
    )
    if not is_running:
        assert isinstance(graph.checkpointer, BaseCheckpointSaver)
        thread = graph.checkpointer.journal.load(thread_id)
        state["error"] = _first_error(snapshot) or failure_of(thread)
        state["status"] = "failed" if state["error"] else _status_at_rest(snapshot)
        state["unfinished_calls"] = unfinished_calls(graph.program, thread)
    return state


class Summaries:
    def __init__(self) -> None:
        # No entry goes stale: its key holds `updated_at`, which a run's end changes
        self._known: dict[ThreadInfo, ThreadSummary] = {}

    def of(self, infos: Sequence[ThreadInfo], graphs: Sequence[CompiledStateGraph]) -> list[ThreadSummary]:
        """Each thread comes with its graph. It waits on the database."""
        if len(self._known) > 2 * MAX_LISTED:
            self._known = {}
        summaries = []
        for info, graph in zip(infos, graphs, strict=True):
            summary = self._known.get(info) or _summary(graph, info)
            if not info.running:
                self._known[info] = summary
            summaries.append(summary)
        return summaries


def _summary(graph: CompiledStateGraph, info: ThreadInfo) -> ThreadSummary:
    try:
        state = thread_state(graph, info.thread_id, info.running)
    except StorageError:  # One damaged thread must not hide the others
        return ThreadSummary(id=info.thread_id, status="failed", title=None, updated_at=info.updated_at)
    title = _title(state["values"])
    return ThreadSummary(id=info.thread_id, status=state["status"], title=title, updated_at=info.updated_at)


def given_title(metadata: Mapping[str, object]) -> str | None:
    title = metadata.get("title")
    return title[:MAX_TITLE] if isinstance(title, str) and title else None


def _status_at_rest(snapshot: StateSnapshot) -> Status:
    if snapshot.interrupts:
        return "waiting"
    if snapshot.next:
        return "stopped"
    return "idle"


def _interrupt_fields(interrupt: Interrupt) -> dict[str, object]:
    return {
        "id": interrupt.id,
        "kind": interrupt.kind,
        "value": interrupt.value,
        "response_schema": interrupt.response_schema,
    }


def _first_error(snapshot: StateSnapshot) -> str | None:
    for task in snapshot.tasks:
        if task.error:
            return readable_error(task.error)
    return None


def _title(values: object) -> str | None:
    """The start of the first human message, on one line."""
    messages = values.get("messages") if isinstance(values, Mapping) else values
    if not isinstance(messages, list):
        return None
    for message in messages:
        if isinstance(message, HumanMessage):
            words = message.text[: 10 * MAX_TITLE].split()
            return " ".join(words)[:MAX_TITLE]
    return None
