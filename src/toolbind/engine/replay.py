"""Going on from an earlier checkpoint of a subgraph.

A subgraph runs only as a task of the graph above it. So each graph from the top down gets a fork of the checkpoint
at which it started the next, and the subgraph gets a fork of the one that was asked for. Every fork's tasks have new
ids, and each subgraph's fork names its new caller. From there on, the run is an ordinary resume.
"""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import NamedTuple

from toolbind.concurrency.drivers import Driver
from toolbind.engine.task_ids import persistent_ns, subgraph_path, task_ids_of, task_ns
from toolbind.journal.records import CheckpointRecord
from toolbind.journal.thread import Checkpoint, Thread
from toolbind.journal.writer import Writer
from toolbind.util.values import digest


class _Caller(NamedTuple):
    checkpoint: Checkpoint
    index: int  # type: ignore[assignment]  # Of the task


def is_waited_for(thread: Thread, checkpoint: Checkpoint) -> bool:
    """Whether a plain resume would go on from this checkpoint of a subgraph."""
    if checkpoint is not thread.heads[checkpoint.ns]:
        return False
    edits_the_past = checkpoint.source == "update" and "scope" not in checkpoint.record
    if edits_the_past:
        return False
    while checkpoint.caller:
        caller = _caller_among(thread, thread.heads.values(), checkpoint)
        if caller is None:  # A subgraph inside a tool is not found by its task, and cannot be replayed either
            return _caller_among(thread, thread.checkpoints.values(), checkpoint) is None
        checkpoint = caller.checkpoint
    return True


async def fork_down_to(driver: Driver, writer: Writer, target: Checkpoint) -> None:
    thread = writer.thread
    callers: list[_Caller] = []
    checkpoint = target
    while checkpoint.ns:
        caller = _caller_among(thread, reversed(thread.checkpoints.values()), checkpoint)
        if caller is None:
            raise ValueError(
                "Only a subgraph that is a node, or the first that a node's function calls, can be replayed. "
                "Replay from one of its parent's checkpoints instead."
            )
        callers.insert(0, caller)
        checkpoint = caller.checkpoint

    fork = await _save_fork(driver, writer, checkpoint, "", None)
    below = [*(caller.checkpoint for caller in callers[1:]), target]
    for caller, original in zip(callers, below, strict=True):
        task_id = task_ids_of(thread, fork)[caller.index]
        ns = task_ns(fork.ns, fork.task_names[caller.index], task_id)
        if original.ns == persistent_ns(ns):
            ns = original.ns
        fork = await _save_fork(driver, writer, original, ns, _identity_under(task_id))


def _caller_among(thread: Thread, checkpoints: Iterable[Checkpoint], inner: Checkpoint) -> _Caller | None:
    for checkpoint in checkpoints:
        for index, task_id in enumerate(task_ids_of(thread, checkpoint)):
            if _identity_under(task_id) == inner.caller:
                return _Caller(checkpoint, index)
    return None


def _identity_under(task_id: str) -> str:
    """Of the first subgraph that the task runs."""
    return digest(task_id + subgraph_path("", 0))


async def _save_fork(driver: Driver, writer: Writer, original: Checkpoint, ns: str, caller: str | None) -> Checkpoint:
    thread = writer.thread
    record: CheckpointRecord = {"at": int(time.time() * 1000) - thread.created_ms, "by": "fork", "p": original.seq}
    if original.tasks:
        record["n"] = original.tasks
    if "joins" in original.record:
        record["joins"] = original.record["joins"]
    if "deferred" in original.record:
        record["deferred"] = original.record["deferred"]
    if caller:
        record["ns"] = ns
        record["caller"] = caller
    return thread.checkpoints[await writer.append(driver, record.copy)]
