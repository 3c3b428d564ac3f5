"""A checkpoint as a program reads it."""

from __future__ import annotations

from collections.abc import Container
from contextlib import suppress
from typing import Any, NamedTuple

from toolbind.control import Interrupt
from toolbind.engine.program import Program
from toolbind.engine.state import Values
from toolbind.engine.task_ids import PlannedTask, TaskPath, tasks_of
from toolbind.errors import InvalidUpdateError
from toolbind.journal.thread import Checkpoint, Thread
from toolbind.journal.views import config_of, metadata_of, parent_config_of
from toolbind.runtime.config import RunnableConfig


class PregelTask(NamedTuple):
    """A task of a snapshot's next step. For a subgraph, `state` is its config, or its snapshot if asked for."""

    id: str
    name: str
    path: TaskPath
    error: str | None = None
    interrupts: tuple[Interrupt, ...] = ()
    state: Any = None
    result: dict[str, Any] | None = None


class StateSnapshot(NamedTuple):
    """A thread between two steps. Pass its `config` to `invoke` or `update_state` to branch off here."""

    values: Any
    next: tuple[str, ...]
    config: RunnableConfig
    metadata: dict[str, Any] | None
    created_at: str | None
    parent_config: RunnableConfig | None
    tasks: tuple[PregelTask, ...]
    interrupts: tuple[Interrupt, ...]


def stored_values(program: Program, thread: Thread, checkpoint: Checkpoint, skip: Container[str] = ()) -> Values:
    """Keys that the graph no longer has are not decoded, so their classes may be gone too."""
    keys = program.channels.keys
    return thread.values({key: each for key, each in checkpoint.versions.items() if key in keys and key not in skip})


def write_order(target: object) -> tuple[bool, str]:
    """The sort key of a step's tasks, stored or live: by name, then the `Send`s as they were sent."""
    if isinstance(target, str):
        return False, target
    return True, ""


def snapshot_of(program: Program, thread: Thread, checkpoint: Checkpoint, *, live: bool) -> StateSnapshot:
    """With `live`, the snapshot also counts what has happened since: finished tasks, and answers given."""
    values = program.channels.start(stored_values(program, thread, checkpoint))
    tasks = []
    waiting = []
    for index, planned in enumerate(tasks_of(program, thread, checkpoint)):
        interrupts = thread.interrupts(checkpoint, index)
        if live:
            interrupts = [each for each in interrupts if each.id not in thread.answers]
        result = None
        if index in checkpoint.results:
            result = dict(thread.writes(checkpoint, index, program.channels.keys))
        task = PregelTask(
            id=planned.id,
            name=planned.name,
            path=planned.path,
            error=checkpoint.error_of(index),
            interrupts=tuple(interrupts),
            state=_subgraph_config(program, thread, planned),
            result=result,
        )
        tasks.append(task)
        if result is None or not live:
            waiting.append(task)
    if live and checkpoint.results:
        with suppress(InvalidUpdateError):  # A step that failed on a conflict must still be readable
            values = _with_finished_tasks(program, thread, checkpoint, values)
    return StateSnapshot(
        values=program.channels.pick(values),
        next=tuple(task.name for task in waiting),
        config=config_of(thread, checkpoint),
        metadata=metadata_of(checkpoint),
        created_at=thread.time_of(checkpoint),
        parent_config=parent_config_of(thread, checkpoint),
        tasks=tuple(tasks),
        interrupts=tuple(question for task in waiting for question in task.interrupts),
    )


def _with_finished_tasks(program: Program, thread: Thread, checkpoint: Checkpoint, values: Values) -> Values:
    finished = sorted(checkpoint.results, key=lambda index: (write_order(checkpoint.tasks[index]), index))
    writes = [write for index in finished for write in thread.writes(checkpoint, index, program.channels.keys)]
    return program.channels.apply(values, writes)


def _subgraph_config(program: Program, thread: Thread, task: PlannedTask) -> RunnableConfig | None:
    node = program.nodes.get(task.name)
    if task.ns in thread.heads or (node is not None and node.is_subgraph):
        return {"configurable": {"thread_id": thread.id, "checkpoint_ns": task.ns}}
    return None
