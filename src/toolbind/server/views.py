"""Threads as the API shows them. All of it comes from the journal, so every server process gives the same answer."""

from __future__ import annotations

from ast import literal_eval
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from toolbind.errors import StorageError
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.journal.backend import ThreadInfo
from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.messages.types import HumanMessage
from toolbind.runtime.config import RunnableConfig

MAX_LISTED = 1000
MAX_TITLE = 100


def config_for(thread_id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id}}


class Views:
    """Its methods wait on the database, so they are called off the event loop."""

    def __init__(self, graph: CompiledStateGraph) -> None:
        assert isinstance(graph.checkpointer, BaseCheckpointSaver)
        self.graph, self.saver = graph, graph.checkpointer
        self._cached_summary = lru_cache(2 * MAX_LISTED)(self._summarise)  # A run's end changes `updated_at`

    def exists(self, thread_id: str) -> bool:
        return bool(self.saver.journal.load(thread_id).heads)

    def thread(self, thread_id: str, running: bool = False) -> dict[str, Any]:
        running = running or self.saver.journal.backend.is_held(
            thread_id
        )  # Asked first, so that "not running" has the final state
        state = self.graph.get_state(config_for(thread_id))
        error = next((task.error for task in state.tasks if task.error), None)
        paused = "failed" if error else "waiting" if state.interrupts else "stopped" if state.next else "idle"
        interrupts = [
            {"id": each.id, "kind": each.kind, "value": each.value, "response_schema": each.response_schema}
            for each in state.interrupts
        ]
        return {
            "id": thread_id,
            "status": "running" if running else paused,
            "values": _public(state.values),
            "next": state.next,
            "interrupts": interrupts,
            "error": None if running or not error else _readable(error),
        }

    def listing(self, limit: int) -> list[dict[str, Any]]:
        threads = self.saver.list_threads(limit=limit)
        return [self._summarise(info) if info.running else self._cached_summary(info) for info in threads]

    def _summarise(self, info: ThreadInfo) -> dict[str, Any]:
        try:
            thread = self.thread(info.thread_id, info.running)
        except StorageError:  # One damaged thread must not hide the others
            thread = {"status": "failed", "values": None}
        title = _title(thread["values"])
        return {"id": info.thread_id, "status": thread["status"], "title": title, "updated_at": info.updated_at}


def _public(values: Any) -> Any:
    """Without the keys that middleware keeps for itself."""
    return {k: v for k, v in values.items() if not str(k).startswith("_")} if isinstance(values, dict) else values


def _readable(error: str) -> str:
    """The journal keeps an error's repr: `ValueError('No')` becomes `ValueError: No`."""
    kind, _, arguments = error.partition("(")
    with suppress(ValueError, SyntaxError):
        if isinstance(text := literal_eval(arguments.removesuffix(")")), str):
            return f"{kind}: {text}"
    return error


def _title(values: Any) -> str | None:
    messages = values.get("messages") if isinstance(values, Mapping) else values
    first = next((m for m in messages if isinstance(m, HumanMessage)), None) if isinstance(messages, list) else None
    return " ".join(first.text[: 10 * MAX_TITLE].split())[:MAX_TITLE] if first else None
