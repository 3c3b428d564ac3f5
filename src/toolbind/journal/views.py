"""A thread as it can be read without its graph. An object of an unknown class comes as a dict."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from toolbind.control import Interrupt
from toolbind.journal.thread import Checkpoint, Thread
from toolbind.runtime.config import RunnableConfig


@dataclass(frozen=True)
class ThreadView:
    values: dict[str, Any]
    next: tuple[str, ...]
    interrupts: tuple[Interrupt, ...]


# The keys of a config that are not stored: the engine's own, and those that may name a secret
NOT_METADATA = re.compile(
    r"^__|^checkpoint_|^langgraph_|key(?!word)|token|secret|password|auth(?!or(?!i))|credential", re.IGNORECASE
)


class CheckpointTuple(NamedTuple):
    config: RunnableConfig
    checkpoint: dict[str, Any]  # id, ts and channel_values
    metadata: dict[str, Any]
    parent_config: RunnableConfig | None


def config_of(thread: Thread, checkpoint: Checkpoint) -> RunnableConfig:
    return {"configurable": {"thread_id": thread.id, "checkpoint_ns": checkpoint.ns, "checkpoint_id": checkpoint.id}}


def parent_config_of(thread: Thread, checkpoint: Checkpoint) -> RunnableConfig | None:
    if checkpoint.parent is None:
        return None
    return config_of(thread, checkpoint.parent)


def metadata_of(checkpoint: Checkpoint) -> dict[str, object]:
    return {"source": checkpoint.source, "step": checkpoint.step, "parents": {}, **checkpoint.metadata}


def checkpoints_in(thread: Thread, configurable: Mapping[str, object]) -> list[Checkpoint]:
    """Those of the namespace that a config names, newest first, or just the one that it names."""
    ns = configurable.get("checkpoint_ns") or ""
    only = configurable.get("checkpoint_id")
    with thread.lock:
        return [each for each in reversed(thread.checkpoints.values()) if each.ns == ns and only in (None, each.id)]


def view_of(thread: Thread) -> ThreadView | None:
    with thread.lock:
        head = thread.heads.get("")
        if head is None:
            return None
        waiting = tuple(name for index, name in enumerate(head.task_names) if index not in head.results)
        values = thread.values(head.versions, lenient=True)
        return ThreadView(values, waiting, tuple(thread.unanswered(head, lenient=True)))


def checkpoint_tuple(thread: Thread, checkpoint: Checkpoint) -> CheckpointTuple:
    with thread.lock:
        values = thread.values(checkpoint.versions, lenient=True)
    fields = {"id": checkpoint.id, "ts": thread.time_of(checkpoint), "channel_values": values}
    parent_config = parent_config_of(thread, checkpoint)
    return CheckpointTuple(config_of(thread, checkpoint), fields, metadata_of(checkpoint), parent_config)
