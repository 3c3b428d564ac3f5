"""What each stream mode shows, in LangGraph's shapes. A mode that nobody asked for costs nothing."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from toolbind.control import INTERRUPT, START, Interrupt
from toolbind.engine.context import RunContext
from toolbind.engine.program import HANDLED
from toolbind.engine.progress import Progress
from toolbind.engine.snapshots import snapshot_of
from toolbind.engine.state import ROOT, Values, Writes
from toolbind.engine.stream import Mode
from toolbind.engine.task import Task
from toolbind.messages.types import BaseMessage
from toolbind.util.values import new_id


def ignore_known_messages(run: RunContext, values: Values) -> None:
    """Messages that a run starts with are not news, even if a node returns them."""
    if "messages" in run.broadcast.modes:
        run.broadcast.mark_seen(_messages_in(values.values()))


def show_values(run: RunContext, values: Values, interrupts: Sequence[Interrupt] = ()) -> None:
    if "values" in run.broadcast.modes:
        run.broadcast.emit("values", with_interrupts(run.program.channels.pick(values), tuple(interrupts)))


def with_interrupts(state: object, interrupts: Sequence[Interrupt]) -> object:
    """A state that is not a dict has no place for the questions, and so gives way to them."""
    if not interrupts:
        return state
    if isinstance(state, dict):
        return {**state, INTERRUPT: interrupts}
    return {INTERRUPT: interrupts}


def show_pause(run: RunContext, values: Values, interrupts: Sequence[Interrupt]) -> None:
    run.broadcast.emit("updates", {INTERRUPT: tuple(interrupts)})
    if interrupts:
        show_values(run, values, interrupts)


def show_checkpoint(progress: Progress) -> None:
    run = progress.run
    recorder = progress.recorder
    if recorder is None or recorder.checkpoint is None or not _is_traced(run, "checkpoints"):
        return
    with recorder.thread.lock:
        snapshot = snapshot_of(run.program, recorder.thread, recorder.checkpoint, live=False)
    tasks = [
        {"id": task.id, "name": task.name, "interrupts": task.interrupts, "state": task.state}
        for task in snapshot.tasks
    ]
    event = {
        "config": snapshot.config,
        "parent_config": snapshot.parent_config,
        "values": snapshot.values,
        "metadata": snapshot.metadata,
        "next": list(snapshot.next),
        "tasks": tasks,
    }
    _trace(run, "checkpoints", "checkpoint", recorder.checkpoint.step, event)


def show_task_start(task: Task) -> None:
    if task.node.name == START or not _is_traced(task.run, "tasks"):
        return
    event = {"id": task.id, "name": task.node.name, "input": task.read_input(), "triggers": task.triggers}
    if task.run.metadata:
        event["metadata"] = task.run.metadata
    _trace(task.run, "tasks", "task", task.step.number, event)


def show_task_end(task: Task, error: BaseException | None = None, cached: bool = False) -> None:
    """A `cached` task had finished before the run was resumed."""
    broadcast = task.run.broadcast
    name = task.node.name
    if "messages" in broadcast.modes:
        _show_returned_messages(task, are_new=name != START and not cached)
    if name == START:
        return
    if "updates" in broadcast.modes and task.writes is not None:
        if HANDLED in task.targets:
            name = f"__error_handler__{name}"
        for writes in task.separate_writes or [task.writes]:
            update = {name: _as_update(writes)}
            if cached:
                update["__metadata__"] = {"cached": True}
            broadcast.emit("updates", update)
    if not cached and _is_traced(task.run, "tasks"):
        asked = [
            {"value": each.value, "id": each.id, "response_schema": each.response_schema} for each in task.interrupts
        ]
        event = {"id": task.id, "name": name, "error": error, "result": dict(task.writes or ()), "interrupts": asked}
        _trace(task.run, "tasks", "task_result", task.step.number, event)


def _show_returned_messages(task: Task, *, are_new: bool) -> None:
    messages = _messages_in(value for _, value in task.writes or ())
    for message in messages:
        message.id = message.id or new_id()
        if are_new:
            task.run.broadcast.returned_message(task.config["metadata"], message)
    task.run.broadcast.mark_seen(messages)


def _as_update(writes: Writes) -> object:
    update = dict(writes)
    if ROOT in update:
        return update[ROOT]
    if len(update) < len(writes):  # A key was written twice
        return [{key: value} for key, value in writes]
    return update or None


def _is_traced(run: RunContext, mode: Mode) -> bool:
    return mode in run.broadcast.modes or "debug" in run.broadcast.modes


def _trace(run: RunContext, mode: Mode, kind: str, step: int, event: object) -> None:
    """The `debug` mode has the events of `tasks` and `checkpoints`, each with its step and its time."""
    run.broadcast.emit(mode, event)
    if "debug" in run.broadcast.modes:
        from datetime import UTC, datetime

        now = datetime.now(UTC).isoformat()
        run.broadcast.emit("debug", {"step": step, "timestamp": now, "type": kind, "payload": event})


def _messages_in(values: Iterable[object]) -> list[BaseMessage]:
    items: list[object] = []
    for value in values:
        items += value if isinstance(value, list | tuple) else [value]
    return [item for item in items if isinstance(item, BaseMessage) and item.type != "remove"]
