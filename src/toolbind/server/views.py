"""Threads as the API shows them. All of it comes from the journal, so every server process gives the same answer."""

from __future__ import annotations

from ast import literal_eval
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal, TypeAlias, TypedDict

from toolbind.control import Interrupt
from toolbind.engine.snapshots import StateSnapshot
from toolbind.errors import StorageError
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.journal.backend import ThreadInfo
from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.messages.types import HumanMessage
from toolbind.runtime.config import RunnableConfig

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


class ThreadSummary(TypedDict):
    id: str
    status: Status
    title: str | None
    updated_at: float


def config_for(thread_id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id}}


class ThreadViews:
    """Its methods wait on the database, so they are called off the event loop."""

    def __init__(self, graph: CompiledStateGraph) -> None:
        assert isinstance(graph.checkpointer, BaseCheckpointSaver)
        self.saver = graph.checkpointer
        self._graph = graph
        # No entry goes stale: its key holds `updated_at`, which a run's end changes
        self._cached_summary = lru_cache(2 * MAX_LISTED)(self._summary)

    def exists(self, thread_id: str) -> bool:
        return bool(self.saver.journal.load(thread_id).heads)

    def is_leased(self, thread_id: str) -> bool:
        """Whether a run holds the thread, in any process."""
        return self.saver.journal.backend.is_held(thread_id)

    def record_count(self, thread_id: str) -> int:
        return self.saver.journal.load(thread_id).seq

    def state(self, thread_id: str, is_running: bool = False) -> ThreadState:
        # The lease is read first, so that a thread that is not running comes with its final state
        is_running = is_running or self.is_leased(thread_id)
        snapshot = self._graph.get_state(config_for(thread_id))
        state = ThreadState(
            id=thread_id,
            status="running",
            values=_public_values(snapshot.values),
            next=snapshot.next,
            interrupts=[_interrupt_fields(each) for each in snapshot.interrupts],
            error=None,
        )
        if not is_running:
            state["status"] = _status_at_rest(snapshot)
            state["error"] = _first_error(snapshot)
        return state

    def summaries(self, limit: int) -> list[ThreadSummary]:
        summaries = []
        for info in self.saver.list_threads(limit=limit):
            if info.running:
                summaries.append(self._summary(info))
            else:
                summaries.append(self._cached_summary(info))
        return summaries

    def _summary(self, info: ThreadInfo) -> ThreadSummary:
        try:
            state = self.state(info.thread_id, info.running)
        except StorageError:  # One damaged thread must not hide the others
            return ThreadSummary(id=info.thread_id, status="failed", title=None, updated_at=info.updated_at)
        title = _title(state["values"])
        return ThreadSummary(id=info.thread_id, status=state["status"], title=title, updated_at=info.updated_at)


def _status_at_rest(snapshot: StateSnapshot) -> Status:
    if any(task.error for task in snapshot.tasks):
        return "failed"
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


def _public_values(values: object) -> object:
    """Without the keys that middleware keeps for itself."""
    if not isinstance(values, dict):
        return values
    return {key: value for key, value in values.items() if not str(key).startswith("_")}


def _first_error(snapshot: StateSnapshot) -> str | None:
    for task in snapshot.tasks:
        if task.error:
            return _readable_error(task.error)
    return None


def _readable_error(error: str) -> str:
    """The journal keeps an error's repr: `ValueError('No')` becomes `ValueError: No`."""
    kind, _, arguments = error.partition("(")
    try:
        message = literal_eval(arguments.removesuffix(")"))
    except (ValueError, SyntaxError):
        return error
    if isinstance(message, str):
        return f"{kind}: {message}"
    return error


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
