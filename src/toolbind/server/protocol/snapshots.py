"""A graph's snapshots as the protocol's states and threads."""

from __future__ import annotations

from toolbind.engine.snapshots import PregelTask, StateSnapshot
from toolbind.runtime.config import Config
from toolbind.server.protocol.bodies import ThreadStatus
from toolbind.server.protocol.cards import interrupt_object, with_card
from toolbind.server.protocol.objects import (
    CheckpointObject,
    InterruptObject,
    StateObject,
    TaskObject,
    ThreadObject,
    iso_time,
)
from toolbind.server.protocol.placing import WAITING, mark_of
from toolbind.server.responses import public_values, readable_error
from toolbind.server.storage.threads import ThreadRow


def state_object(snapshot: StateSnapshot, *, is_newest: bool = False) -> StateObject:
    checkpoint = checkpoint_object(snapshot.config) if snapshot.created_at else None
    if checkpoint and is_newest and snapshot.next:
        checkpoint["checkpoint_map"] = {WAITING: mark_of(snapshot.interrupts)}
    parent = checkpoint_object(snapshot.parent_config)
    by_task = _interrupts_by_task(snapshot)
    return StateObject(
        values=public_values(snapshot.values),
        next=snapshot.next,
        tasks=[_task_object(task, by_task.get(task.id, [])) for task in snapshot.tasks],
        interrupts=[each for interrupts in by_task.values() for each in interrupts],
        metadata=snapshot.metadata,
        created_at=snapshot.created_at,
        checkpoint=checkpoint,
        parent_checkpoint=parent,
        checkpoint_id=checkpoint["checkpoint_id"] if checkpoint else None,
        parent_checkpoint_id=parent["checkpoint_id"] if parent else None,
    )


def checkpoint_object(config: Config) -> CheckpointObject | None:
    if config is None:
        return None
    where = config["configurable"]
    return CheckpointObject(
        thread_id=where["thread_id"], checkpoint_ns=where["checkpoint_ns"], checkpoint_id=where.get("checkpoint_id")
    )


def thread_object(thread: ThreadRow, snapshot: StateSnapshot | None, is_busy: bool) -> ThreadObject:
    """With no snapshot, it is a thread that has no state yet."""
    created = iso_time(thread.created)
    shown = ThreadObject(
        thread_id=thread.id,
        created_at=created,
        updated_at=iso_time(thread.updated),
        state_updated_at=created,
        metadata=thread.metadata,
        status="busy" if is_busy else "idle",
        config={},
        context={},
        values=None,
        error=None,
        interrupts={},
    )
    if snapshot is None or snapshot.created_at is None:
        return shown
    shown["updated_at"] = max(shown["updated_at"], snapshot.created_at)
    shown["state_updated_at"] = snapshot.created_at
    shown["values"] = public_values(snapshot.values)
    shown["interrupts"] = _interrupts_by_task(snapshot)
    if not is_busy:
        shown["status"] = _status_at_rest(snapshot)
        shown["error"] = next((readable_error(task.error) for task in snapshot.tasks if task.error), None)
    return shown


def _status_at_rest(snapshot: StateSnapshot) -> ThreadStatus:
    if any(task.error for task in snapshot.tasks):
        return "error"
    if snapshot.next:
        return "interrupted"
    return "idle"


def _interrupts_by_task(snapshot: StateSnapshot) -> dict[str, list[InterruptObject]]:
    """The card goes with the task of its first call."""
    task_of = {each.id: task.id for task in snapshot.tasks for each in task.interrupts}
    by_task: dict[str, list[InterruptObject]] = {}
    for shown in with_card(snapshot.interrupts):
        task_id = task_of[shown.parts[0].id if shown.parts else shown.id]
        by_task.setdefault(task_id, []).append(interrupt_object(shown))
    return by_task


def _task_object(task: PregelTask, interrupts: list[InterruptObject]) -> TaskObject:
    has_snapshot = isinstance(task.state, StateSnapshot)
    return TaskObject(
        id=task.id,
        name=task.name,
        path=task.path,
        error=readable_error(task.error) if task.error else None,
        interrupts=interrupts,
        checkpoint=None if has_snapshot else checkpoint_object(task.state),
        state=state_object(task.state) if has_snapshot else None,
        result=public_values(task.result),
    )
