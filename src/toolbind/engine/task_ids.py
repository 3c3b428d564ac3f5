"""How a task is known again after a pause or a crash.

This is stored format. Every call's key and every question's id derives from its task's id, so under another id a
finished call would run again. A task's id is a digest of three things:

    origin   the step that it belongs to
    name     its node
    slot     which of that node's tasks in the step it is: a `Send`'s number, or `None`

`update_state` adds a checkpoint in the middle of a step. That checkpoint records the earlier one as its `scope`, and
each task's former slot, so the tasks that go on keep their ids. A task whose node was renamed keeps its first name too.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from toolbind.control import START, Send
from toolbind.engine.program import Program
from toolbind.journal.records import Slot, StoredTask
from toolbind.journal.thread import Checkpoint, Thread
from toolbind.runtime.scope import node_names_in
from toolbind.util.values import digest

TaskPath = tuple[str | int | bool, ...]


class PlannedTask(NamedTuple):
    id: str
    name: str
    path: TaskPath
    ns: str  # Where its subgraph's checkpoints are


def origin_of(thread: Thread, checkpoint: Checkpoint) -> str:
    """A subgraph counts steps, not records, so that one which starts again finds the answers that it was given."""
    if checkpoint.caller:
        return f"{checkpoint.caller}/{checkpoint.steps_run}"
    return f"{thread.epoch}/{checkpoint.scope}"


def slot_of(checkpoint: Checkpoint | None, index: int, send_number: int | None) -> Slot:
    if checkpoint is not None:
        slots = checkpoint.record.get("slots", [])
        if index < len(slots):
            return slots[index]
    return send_number


def first_name_of(checkpoint: Checkpoint | None, index: int, name: str) -> str:
    if checkpoint is None or "was" not in checkpoint.record:
        return name
    return checkpoint.record["was"].get(str(index), name)


def task_id(origin: str, name: str, slot: Slot) -> str:
    return digest(f"{origin}/{name}/{slot}")


def task_ns(graph_ns: str, name: str, id: str) -> str:
    if not graph_ns:
        return f"{name}:{id}"
    return f"{graph_ns}|{name}:{id}"


def subgraph_path(scope_path: str, number: int) -> str:
    return f"{scope_path}/graph#{number}"


def persistent_ns(ns: str) -> str:
    """Where a subgraph with `checkpointer=True` keeps its state from call to call: the namespace without task ids."""
    return "|".join(node_names_in(ns))


def task_path(name: str, send_number: int | None) -> TaskPath:
    """LangGraph's name for a task, which streams and snapshots show."""
    if send_number is None:
        return ("__pregel_pull", name)
    return ("__pregel_push", send_number, False)


def send_numbers(targets: Iterable[StoredTask | Send]) -> list[int | None]:
    """For each of a step's tasks, stored or live: which `Send` of the step it is. The input does not count as one."""
    numbers: list[int | None] = []
    sends = 0
    for target in targets:
        if isinstance(target, str) or _node_of(target) == START:
            numbers.append(None)
        else:
            numbers.append(sends)
            sends += 1
    return numbers


def _node_of(send: Send | list[object]) -> object:
    return send.node if isinstance(send, Send) else send[0]


def task_ids_of(thread: Thread, checkpoint: Checkpoint) -> list[str]:
    origin = origin_of(thread, checkpoint)
    numbers = send_numbers(checkpoint.tasks)
    return [
        task_id(origin, first_name_of(checkpoint, index, name), slot_of(checkpoint, index, numbers[index]))
        for index, name in enumerate(checkpoint.task_names)
    ]


def tasks_of(program: Program, thread: Thread, checkpoint: Checkpoint) -> list[PlannedTask]:
    ids = task_ids_of(thread, checkpoint)
    tasks = []
    for id, name, number in zip(ids, checkpoint.task_names, send_numbers(checkpoint.tasks), strict=True):
        ns = task_ns(checkpoint.ns, name, id)
        graph = program.nodes[name].graph if name in program.nodes else None
        if graph is not None and graph.checkpointer is True:
            ns = persistent_ns(ns)
        tasks.append(PlannedTask(id, name, task_path(name, number), ns))
    return tasks
