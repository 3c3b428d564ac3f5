"""A checkpoint as a program reads it."""

from __future__ import annotations

from collections.abc import Container, Iterable
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple

from toolbind.control import START, Interrupt, Send
from toolbind.engine.program import Program
from toolbind.engine.state import ROOT, Values, Writes
from toolbind.errors import InvalidUpdateError
from toolbind.journal.thread import Checkpoint, Thread, name_of_task
from toolbind.journal.views import config_of, metadata_of
from toolbind.runtime.config import RunnableConfig
from toolbind.util.values import digest


class PregelTask(NamedTuple):
    """A task of a snapshot's next step. For a subgraph, `state` is its config, or its snapshot if asked for."""

    id: str
    name: str
    path: tuple[Any, ...]
    error: str | None = None
    interrupts: tuple[Interrupt, ...] = ()
    state: Any = None
    result: Any = None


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


class PlannedTask(NamedTuple):
    id: str
    name: str
    path: tuple[Any, ...]
    ns: str  # Where its subgraph's checkpoints are


def origin_of(thread: Thread, checkpoint: Checkpoint) -> str:
    """A subgraph counts steps, not records, so that one which starts again finds the answers that it was given."""
    if checkpoint.caller:
        return f"{checkpoint.caller}/{checkpoint.steps_run}"
    return f"{thread.epoch}/{checkpoint.scope}"


def task_id(origin: str, name: str, slot: Any) -> str:
    """`slot` is a `Send`'s number or `None`, unless `update_state` has moved the task or planned it anew."""
    return digest(f"{origin}/{name}/{slot}")


def task_path(name: str, send_number: int | None) -> tuple[Any, ...]:
    return ("__pregel_pull", name) if send_number is None else ("__pregel_push", send_number, False)


def slot_of(checkpoint: Checkpoint | None, index: int, send_number: int | None) -> Any:
    slots = checkpoint.record.get("slots", ()) if checkpoint else ()
    return slots[index] if index < len(slots) else send_number


def send_numbers(targets: Iterable[Any]) -> list[int | None]:
    """For stored or live targets: which `Send` of the step each is, if it is one."""
    sends = count()
    names = [None if isinstance(each, str) else each.node if isinstance(each, Send) else each[0] for each in targets]
    return [None if name in (None, START) else next(sends) for name in names]


def tasks_of(program: Program, thread: Thread, checkpoint: Checkpoint) -> list[PlannedTask]:
    tasks = []
    for index, number in enumerate(send_numbers(checkpoint.tasks)):
        name = name_of_task(checkpoint.tasks[index])
        identity = task_id(origin_of(thread, checkpoint), name, slot_of(checkpoint, index, number))
        ns = "|".join(filter(None, (checkpoint.ns, f"{name}:{identity}")))
        if name in program.nodes and getattr(program.nodes[name].source, "checkpointer", None) is True:
            ns = lasting_ns(ns)
        tasks.append(PlannedTask(identity, name, task_path(name, number), ns))
    return tasks


def stored_values(program: Program, thread: Thread, checkpoint: Checkpoint, skip: Container[str] = ()) -> Values:
    """Keys that the graph no longer has are not decoded, so their classes may be gone too."""
    keys = program.channels.keys
    return thread.values({key: each for key, each in checkpoint.versions.items() if key in keys and key not in skip})


def as_update(writes: Writes) -> Any:
    update = dict(writes)
    if ROOT in update:
        return update[ROOT]
    return update or None if len(update) == len(writes) else [{key: value} for key, value in writes]


def write_order(task: Any) -> tuple[bool, str]:
    """The sort key of a step's tasks: by name, then the `Send`s as they were sent."""
    return (False, task) if isinstance(task, str) else (True, "")


def snapshot(program: Program, thread: Thread, checkpoint: Checkpoint, *, live: bool) -> StateSnapshot:
    """With `live`, the snapshot also counts what has happened since: finished tasks, and answers given."""
    values, results = program.channels.start(stored_values(program, thread, checkpoint)), checkpoint.results
    tasks = [
        PregelTask(
            *task[:3],
            None if index in results else checkpoint.stops.get(index, {}).get("error"),
            tuple(each for each in thread.interrupts(checkpoint, index) if not (live and each.id in thread.answers)),
            _subgraph_config(program, thread, task),
            dict(thread.writes(checkpoint, index, program.channels.keys)) if index in results else None,
        )
        for index, task in enumerate(tasks_of(program, thread, checkpoint))
    ]
    waiting = [task for index, task in enumerate(tasks) if not (live and index in results)]
    if live and results:
        finished = sorted(results, key=lambda index: (write_order(checkpoint.tasks[index]), index))
        writes = [write for index in finished for write in thread.writes(checkpoint, index, program.channels.keys)]
        with suppress(InvalidUpdateError):  # A step that failed on a conflict must still be readable
            values = program.channels.apply(values, writes)
    return StateSnapshot(
        program.channels.pick(values),
        tuple(task.name for task in waiting),
        config_of(thread, checkpoint),
        metadata_of(checkpoint),
        thread.time_of(checkpoint),
        config_of(thread, checkpoint.parent) if checkpoint.parent else None,
        tuple(tasks),
        tuple(asked for task in waiting for asked in task.interrupts),
    )


def _subgraph_config(program: Program, thread: Thread, task: PlannedTask) -> RunnableConfig | None:
    has_subgraph = task.ns in thread.heads or (task.name in program.nodes and program.nodes[task.name].is_subgraph)
    return {"configurable": {"thread_id": thread.id, "checkpoint_ns": task.ns}} if has_subgraph else None


def lasting_ns(ns: str) -> str:
    """The namespace without task ids, where a subgraph with `checkpointer=True` keeps its state from call to call."""
    return "|".join(part.partition(":")[0] for part in ns.split("|"))


def checkpoint_event(program: Program, thread: Thread, checkpoint: Checkpoint) -> dict[str, Any]:
    with thread.lock:
        shot = snapshot(program, thread, checkpoint, live=False)
    return {
        "config": shot.config,
        "parent_config": shot.parent_config,
        "values": shot.values,
        "metadata": shot.metadata,
        "next": list(shot.next),
        "tasks": [{"id": t.id, "name": t.name, "interrupts": t.interrupts, "state": t.state} for t in shot.tasks],
    }
