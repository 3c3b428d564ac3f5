"""Turns one graph's progress into journal records, and a checkpoint back into progress."""

from __future__ import annotations

import re
import time
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from toolbind.concurrency.drivers import Driver
from toolbind.control import Send
from toolbind.engine.program import NO_PLAN, Plan, Program, Target
from toolbind.engine.snapshots import send_numbers, slot_of, stored_values
from toolbind.engine.state import Values, Writes
from toolbind.errors import StorageError
from toolbind.journal.changes import ABSENT, Conversation, change_between, imprint
from toolbind.journal.thread import Checkpoint, Record, Thread
from toolbind.journal.writer import Writer
from toolbind.messages.cache import Key
from toolbind.runtime.config import RunnableConfig
from toolbind.tools.keys import call_label

if TYPE_CHECKING:
    from toolbind.engine.task import Task

_LAST_SAVED: Key[tuple[object, dict[str, Any]]] = Key("last saved")
_NOT_METADATA = re.compile(r"^__|^checkpoint_|^langgraph_|key|token|secret|password|auth|credential", re.IGNORECASE)


def metadata_in(config: RunnableConfig) -> dict[str, Any]:
    """What of a config is kept with checkpoints and shown in streams: plain values not named like a secret."""
    entries = {**config["configurable"], **config["metadata"]}.items()
    return {k: v for k, v in entries if type(v) in (str, int, float, bool) and not _NOT_METADATA.search(k)}


def plan_at(thread: Thread, checkpoint: Checkpoint | None) -> Plan:
    if checkpoint is None:
        return NO_PLAN
    record = checkpoint.record
    return Plan(decode_targets(thread, checkpoint.tasks), record.get("joins", {}), record.get("deferred", []))


def decode_targets(thread: Thread, targets: list[Any]) -> list[Target]:
    return [each if isinstance(each, str) else Send(each[0], thread.codec.decode(each[1])) for each in targets]


class Recorder:
    """Records the steps of one namespace."""

    def __init__(self, writer: Writer, ns: str, checkpoint: Checkpoint | None, metadata: dict[str, Any]) -> None:
        self.writer, self.thread, self.codec = writer, writer.thread, writer.thread.codec
        self.ns, self.checkpoint = ns, checkpoint
        self.metadata = {key: value for key, value in metadata.items() if key != "thread_id"}
        self.imprints: dict[str, Any] = {}

    def load_values(self, program: Program) -> Values:
        """The last run's messages are used again if unchanged, with all that encoders have cached on them."""
        if self.checkpoint is None:
            return {}
        with self.thread.lock:
            versions, imprints = self.thread.cache.get(_LAST_SAVED) or (None, {})
            self.imprints = {
                key: old
                for key, old in (imprints if versions is self.checkpoint.versions else {}).items()
                if isinstance(old, Conversation) and old.prefix.is_unchanged_in(old.messages)
            }
            reused = {key: old.messages.copy() for key, old in self.imprints.items()}
            values = stored_values(program, self.thread, self.checkpoint, skip=reused)
            self.imprints |= {key: imprint(value, self.codec) for key, value in values.items()}
        return values | reused

    async def save_input(self, driver: Driver, values: Values, plan: Plan, caller: str | None = None) -> None:
        await self.save(driver, values, plan, (), {"by": "input", **({"caller": caller} if caller else {})})

    async def save_branch(
        self, driver: Driver, values: Values, plan: Plan, mark: Record, ends: str | None = None
    ) -> None:
        """Append an update or a fork. After the newest checkpoint, a task that stays planned goes on where it was.

        `ends` names a node whose waiting task the update has finished, so that its next one is new work.
        """
        before = self.checkpoint
        if before is None or before is not self.thread.heads[self.ns]:
            return await self.save(driver, values, plan, (), mark)
        planned, numbers = decode_targets(self.thread, before.tasks), send_numbers(before.tasks)
        free: dict[str, list[int]] = {}
        for index, target in enumerate(planned):
            if target != ends:
                free.setdefault(_essence(target), []).append(index)
        earlier = [found.pop(0) if (found := free.get(_essence(target))) else None for target in plan.tasks]
        slots = [
            f"{self.thread.seq}.{index}" if old is None else slot_of(before, old, numbers[old])
            for index, old in enumerate(earlier)
        ]
        await self.save(driver, values, plan, (), {**mark, "scope": before.scope, "slots": slots})
        for index, old in enumerate(earlier):
            if old in before.stops and old not in before.results and before.stops[old]["interrupts"]:
                await self._about(driver, "stop", {"i": index, "interrupts": before.stops[old]["interrupts"]}.copy)
        return None

    async def save(self, driver: Driver, values: Values, plan: Plan, tasks: Sequence[Task], extra: Record) -> None:
        """Append a checkpoint: the state after these tasks, and what comes next."""

        def build() -> Record:
            thread, parent = self.thread, self.checkpoint
            record: Record = {"at": int(time.time() * 1000) - thread.created_ms, **extra}
            if self.ns:
                record["ns"] = self.ns
            if parent is not thread.heads.get(self.ns):
                record["p"] = parent and parent.seq
            if self.metadata != (parent.metadata if parent else {}):
                record["m"] = self.metadata
            if len(tasks) == 1:
                record["w"] = self._encode_writes(tasks[0].writes or [], values)
            if changes := self._changes(values):
                record["d"] = changes
            if len(tasks) > 1:
                _warn_of_shared_changes(changes, tasks, parent)
            for key, value in (("n", self._encode(plan.tasks)), ("joins", plan.arrived), ("deferred", plan.deferred)):
                if value:
                    record[key] = value
            return record

        self.checkpoint = saved = self.thread.checkpoints[await self.writer.append(driver, build)]
        if not self.ns:
            self.thread.cache.set(_LAST_SAVED, (saved.versions, self.imprints))

    async def save_result(self, driver: Driver, task: Task) -> None:
        """Record a task that has siblings, so that it does not run again if one of them stops the step."""
        await self._about(
            driver,
            "result",
            lambda: {"i": task.index, "w": self._encode_writes(task.writes or [], {}), "g": self._encode(task.targets)},
        )

    async def save_pause(self, driver: Driver, task: Task) -> None:
        asked = list(task.interrupts)
        await self._about(driver, "stop", lambda: {"i": task.index, "interrupts": self.codec.encode(asked)})

    async def save_error(self, driver: Driver, task: Task, error: BaseException | None) -> None:
        # Its open questions stay open: an error must not make a pending approval unanswerable
        earlier = self.checkpoint.stops.get(task.index, {}) if self.checkpoint else {}
        fields = {"i": task.index, "interrupts": earlier.get("interrupts", [])}
        await self._about(driver, "stop", lambda: fields | ({"error": repr(error)[:2000]} if error else {}))

    async def amend(self, driver: Driver, values: Values, added: list[Target]) -> None:
        await self._about(driver, "amend", lambda: {"d": self._changes(values), "n": self._encode(added)})

    async def _about(self, driver: Driver, kind: str, fields: Any) -> None:
        assert self.checkpoint is not None
        seq = self.checkpoint.seq
        await self.writer.append(driver, lambda: {"t": kind, "c": seq, **fields()})

    def _encode(self, targets: Sequence[Target]) -> list[Any]:
        return [each if isinstance(each, str) else [each.node, self.codec.encode(each.arg)] for each in targets]

    def _encode_writes(self, writes: Writes, new_values: Values) -> list[Any]:
        """A write that became the key's new value is stored as the bare key."""
        return [
            [key] if new_values.get(key, ABSENT) is value else [key, self._change(key, value)[0]]
            for key, value in writes
        ]

    def _changes(self, values: Values) -> dict[str, Any]:
        changes, imprints = {}, {}
        for key, value in values.items():
            change, imprints[key] = self._change(key, value, if_different=True)
            if change is not None:
                changes[key] = change
        self.imprints = imprints
        return changes

    def _change(self, key: str, value: Any, if_different: bool = False) -> tuple[Any, Any]:
        try:
            new = imprint(value, self.codec, old := self.imprints.get(key, ABSENT))
            return (None if if_different and old == new else change_between(old, new, value, self.codec)), new
        except StorageError as error:
            raise StorageError(f"In the state key {key!r}: {error}") from None


def _essence(send: Target) -> str:
    """Where a `Send` carries tool calls, they alone count: the state that goes with them may have been edited."""
    if isinstance(send, str):
        return send
    items = [*send.arg.values(), send.arg] if isinstance(send.arg, dict) else [send.arg]
    items = [each for item in items for each in (item if isinstance(item, list) else [item])]
    calls = [
        call_label(each["name"], each["args"])
        for each in items
        if isinstance(each, dict) and each.get("type") == "tool_call"
    ]
    return call_label(send.node, calls or send.arg)


def _warn_of_shared_changes(changes: dict[str, Any], tasks: Sequence[Task], parent: Checkpoint | None) -> None:
    written = {key for task in tasks for key, _ in task.writes or ()}
    for key in (changes.keys() - written) & (parent.versions.keys() if parent else set()):
        warnings.warn(
            f"A node changed the state key {key!r} in place while others ran beside it. The change is stored now, "
            "but would be lost if the step were interrupted. Return it as an update instead.",
            stacklevel=2,
        )
