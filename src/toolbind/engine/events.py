"""What each stream mode shows. A mode that nobody asked for costs nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from toolbind.concurrency.drivers import Outbox
from toolbind.control import INTERRUPT, START, Interrupt
from toolbind.engine.snapshots import as_update, checkpoint_event
from toolbind.engine.state import Values
from toolbind.messages.types import BaseMessage
from toolbind.util.values import new_id

if TYPE_CHECKING:
    from toolbind.engine.run import Run
    from toolbind.engine.task import Task

MODES = ("values", "updates", "messages", "custom", "tasks", "checkpoints", "debug")


class StreamClosed(BaseException):
    """Stops a model's stream or a subgraph, in a worker thread, once the caller has gone."""


class Sink(Outbox[Any]):
    """One caller's stream, which gets `(namespace, mode, data)`."""

    def __init__(self, modes: Sequence[str], subgraphs: bool) -> None:
        super().__init__()
        self.modes, self.subgraphs = frozenset(modes), subgraphs
        self.seen_messages: set[str | None] = set()
        self.is_live = subgraphs or not self.modes.isdisjoint(("messages", "custom"))


class Events:
    """Sends one graph's events to its own sink, and to those of the graphs above it that asked for subgraphs."""

    def __init__(self, sinks: list[Sink], ns: str) -> None:
        self.sinks = sinks
        self.ns = tuple(ns.split("|")) if ns else ()
        self.modes = frozenset().union(*[sink.modes for sink in sinks])

    def emit(self, mode: str, data: Any) -> None:
        for sink in self.sinks:
            if mode in sink.modes:
                sink.put((self.ns, mode, data))

    def custom(self, data: Any) -> None:
        self.emit("custom", data)

    def values(self, run: Run, values: Values, interrupts: Sequence[Interrupt] = ()) -> None:
        if "values" in self.modes:
            shown = run.program.channels.pick(values)
            if interrupts:
                shown = {**(shown if isinstance(shown, dict) else {}), INTERRUPT: tuple(interrupts)}
            self.emit("values", shown)

    def paused(self, run: Run, interrupts: Sequence[Interrupt]) -> None:
        self.emit("updates", {INTERRUPT: tuple(interrupts)})
        if interrupts:
            self.values(run, run.values, interrupts)

    def checkpoint(self, run: Run) -> None:
        if run.recorder and run.recorder.checkpoint and not self.modes.isdisjoint(("checkpoints", "debug")):
            event = checkpoint_event(run.program, run.recorder.thread, run.recorder.checkpoint)
            self._traced("checkpoints", "checkpoint", run.recorder.checkpoint.step, event)

    def task_started(self, task: Task) -> None:
        if task.node.name != START and not self.modes.isdisjoint(("tasks", "debug")):
            event = {"id": task.id, "name": task.node.name, "input": task.read_input(), "triggers": task.triggers}
            self._traced(
                "tasks", "task", task.step, event | ({"metadata": task.run.metadata} if task.run.metadata else {})
            )

    def task_ended(self, task: Task, error: BaseException | None = None, cached: bool = False) -> None:
        name = task.node.name
        if "messages" in self.modes:
            self._returned_messages(task, shown=name != START and not cached)
        if name == START:
            return
        if "updates" in self.modes and task.writes is not None:
            for writes in task.parts or [task.writes]:
                self.emit("updates", {name: as_update(writes)} | ({"__metadata__": {"cached": True}} if cached else {}))
        if not cached and not self.modes.isdisjoint(("tasks", "debug")):
            asked = [
                {"value": each.value, "id": each.id, "response_schema": each.response_schema}
                for each in task.interrupts
            ]
            event = {
                "id": task.id,
                "name": name,
                "error": error,
                "result": dict(task.writes or ()),
                "interrupts": asked,
            }
            self._traced("tasks", "task_result", task.step, event)

    def _traced(self, mode: str, kind: str, step: int, event: dict[str, Any]) -> None:
        self.emit(mode, event)
        if "debug" in self.modes:
            from datetime import UTC, datetime

            self.emit(
                "debug", {"step": step, "timestamp": datetime.now(UTC).isoformat(), "type": kind, "payload": event}
            )

    def model_message(self, metadata: dict[str, Any], may_stop: bool, message: BaseMessage) -> None:
        for sink in self.sinks:
            if sink.abandoned and may_stop:
                raise StreamClosed
            if "messages" in sink.modes:
                sink.seen_messages.add(message.id)
                sink.put((self.ns, "messages", (message, metadata)))

    def already_known(self, values: Values) -> None:
        """Messages that a run starts with are not news, even if a node returns them."""
        for sink in self.sinks:
            if "messages" in sink.modes:
                sink.seen_messages.update(message.id for message in _messages_in(values.values()))

    def _returned_messages(self, task: Task, shown: bool) -> None:
        for message in _messages_in(value for _, value in task.writes or ()):
            message.id = message.id or new_id()
            for sink in self.sinks:
                if shown and "messages" in sink.modes and message.id not in sink.seen_messages:
                    sink.put((self.ns, "messages", (message, task.config["metadata"])))
                sink.seen_messages.add(message.id)


def _messages_in(values: Any) -> Iterator[BaseMessage]:
    for value in values:
        for item in value if isinstance(value, list | tuple) else (value,):
            if isinstance(item, BaseMessage) and item.type != "remove":
                yield item
