"""A task's memory of its tool calls and of the answers to its questions, as the layers below the journal see it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias

from toolbind.concurrency.drivers import Driver

Note: TypeAlias = Mapping[str, Any]


class Ledger(Protocol):
    """With a checkpointer this is the thread's `Writer`, and what it holds outlasts a crash."""

    durable: bool
    failed_in_this_run: set[str]  # The keys of the calls that have raised since `invoke` was called

    def read(self, key: str) -> Note | None:
        """All that was written under the key: later notes add to earlier ones."""

    async def write(self, driver: Driver, key: str, note: Note, *, flush: bool = False) -> None:
        """With `flush`, the note must survive a power cut."""

    def is_answered(self, interrupt_id: str, *, may_use_spare: bool = False) -> bool:
        """The spare answer is one that was given at a breakpoint, before any question was asked."""

    def answer(self, interrupt_id: str) -> Any: ...

    async def retract(self, driver: Driver, interrupt_id: str) -> None:
        """Take an answer back, so that its question waits again."""


class RunLedger:
    """Without a checkpointer: remembers calls for as long as the run lasts, so that a retry does not repeat them."""

    durable = False

    def __init__(self) -> None:
        self.failed_in_this_run: set[str] = set()
        self._notes: dict[str, Note] = {}

    def read(self, key: str) -> Note | None:
        return self._notes.get(key)

    async def write(self, driver: Driver, key: str, note: Note, *, flush: bool = False) -> None:
        self._notes[key] = {**self._notes.get(key, {}), **note}

    def is_answered(self, interrupt_id: str, *, may_use_spare: bool = False) -> bool:
        return False

    def answer(self, interrupt_id: str) -> Any:
        raise KeyError(interrupt_id)

    async def retract(self, driver: Driver, interrupt_id: str) -> None:
        raise KeyError(interrupt_id)
