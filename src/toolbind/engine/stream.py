"""Where a run's events go: to its own caller, and to the callers above it that asked for subgraphs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias, get_args

from toolbind.concurrency.drivers import Outbox
from toolbind.messages.types import BaseMessage

Mode: TypeAlias = Literal["values", "updates", "messages", "custom", "tasks", "checkpoints", "debug"]
MODES: tuple[Mode, ...] = get_args(Mode)

Namespace: TypeAlias = tuple[str, ...]
Event: TypeAlias = tuple[Namespace, Mode, Any]


class StreamClosed(BaseException):
    """Stops a model's stream or a subgraph, in a worker thread, once the caller has gone."""


class Sink(Outbox[Event]):
    """One caller's stream."""

    def __init__(self, modes: Iterable[Mode], subgraphs: bool) -> None:
        super().__init__()
        self.modes = frozenset(modes)
        self.subgraphs = subgraphs
        self.seen_messages: set[str | None] = set()
        # Whether events can arrive in the middle of a node, and must be handed on while it runs
        self.is_live = subgraphs or not self.modes.isdisjoint(("messages", "custom"))


class Broadcast:
    """Sends one graph's events to each sink that wants their mode."""

    def __init__(self, sinks: list[Sink], ns: str) -> None:
        self.sinks = sinks
        self.ns: Namespace = tuple(ns.split("|")) if ns else ()
        self.modes: frozenset[Mode] = frozenset().union(*[sink.modes for sink in sinks])

    def emit(self, mode: Mode, data: object) -> None:
        for sink in self.sinks:
            if mode in sink.modes:
                sink.put((self.ns, mode, data))

    def custom(self, data: object) -> None:
        self.emit("custom", data)

    def model_message(self, metadata: Mapping[str, object], may_stop: bool, message: BaseMessage) -> None:
        """A chunk or a reply, as the model gives it."""
        for sink in self.sinks:
            if sink.abandoned and may_stop:
                raise StreamClosed
            if "messages" in sink.modes:
                sink.seen_messages.add(message.id)
                sink.put((self.ns, "messages", (message, metadata)))

    def returned_message(self, metadata: Mapping[str, object], message: BaseMessage) -> None:
        """A message that a node returned, unless the sink has had it already."""
        for sink in self.sinks:
            if "messages" in sink.modes and message.id not in sink.seen_messages:
                sink.seen_messages.add(message.id)
                sink.put((self.ns, "messages", (message, metadata)))

    def mark_seen(self, messages: list[BaseMessage]) -> None:
        for sink in self.sinks:
            if "messages" in sink.modes:
                sink.seen_messages.update(message.id for message in messages)
