"""A thread as it can be read without its graph. An object of an unknown class comes as a dict."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from toolbind.control import Interrupt
from toolbind.journal.thread import Checkpoint, Thread, name_of_task
from toolbind.runtime.config import RunnableConfig


@dataclass(frozen=True)
class ThreadView:
    values: dict[str, Any]
    next: tuple[str, ...]
    interrupts: tuple[Interrupt, ...]


class CheckpointTuple(NamedTuple):
    config: RunnableConfig
    checkpoint: dict[str, Any]  # id, ts and channel_values
    metadata: dict[str, Any]
    parent_config: RunnableConfig | None


def config_of(thread: Thread, checkpoint: Checkpoint) -> RunnableConfig:
    return {"configurable": {"thread_id": thread.id, "checkpoint_ns": checkpoint.ns, "checkpoint_id": checkpoint.id}}


def metadata_of(checkpoint: Checkpoint) -> dict[str, Any]:
    return {"source": checkpoint.source, "step": checkpoint.step, "parents": {}, **checkpoint.metadata}


def checkpoints_in(thread: Thread, wanted: dict[str, Any]) -> list[Checkpoint]:
    """Those of the namespace that a config's `configurable` names, newest first, or just the one that it names."""
    ns, only = wanted.get("checkpoint_ns") or "", wanted.get("checkpoint_id")
    with thread.lock:
        return [each for each in reversed(thread.checkpoints.values()) if each.ns == ns and only in (None, each.id)]


def view(thread: Thread) -> ThreadView | None:
    with thread.lock:
        if (head := thread.heads.get("")) is None:
            return None
        waiting = tuple(name_of_task(task) for index, task in enumerate(head.tasks) if index not in head.results)
        return ThreadView(thread.values(head.versions, lenient=True), waiting, tuple(thread.unanswered(head, True)))


def outline(thread: Thread, wanted: dict[str, Any]) -> Iterator[CheckpointTuple]:
    for each in checkpoints_in(thread, wanted):
        fields = {"id": each.id, "ts": thread.time_of(each), "channel_values": thread.values(each.versions, True)}
        parent = config_of(thread, each.parent) if each.parent else None
        yield CheckpointTuple(config_of(thread, each), fields, metadata_of(each), parent)
