"""Turns one graph's progress into journal records, and a checkpoint back into progress."""

from __future__ import annotations

import time
import warnings
from collections.abc import Sequence
from functools import partial

from toolbind.concurrency.drivers import Driver
from toolbind.control import Interrupt, Send
from toolbind.engine.context import RunContext
from toolbind.engine.program import NO_PLAN, Plan, Program, Target, node_of
from toolbind.engine.snapshots import stored_values
from toolbind.engine.state import Values, Writes
from toolbind.engine.task_ids import first_name_of, send_numbers, slot_of
from toolbind.errors import StorageError, ThreadBusyError
from toolbind.journal.changes import is_due_whole, partial_change
from toolbind.journal.fingerprints import ABSENT, Conversation, Fingerprint, fingerprint
from toolbind.journal.records import (
    MAX_ERROR_CHARS,
    AmendRecord,
    Change,
    CheckpointRecord,
    ResultRecord,
    Slot,
    StopRecord,
    StoredTask,
    StoredWrite,
)
from toolbind.journal.saved import LargeValues, Saved
from toolbind.journal.thread import Checkpoint
from toolbind.journal.writer import Build, Writer
from toolbind.messages.cache import Key

_LAST_SAVED: Key[tuple[int, dict[str, Conversation]]] = Key("last saved")  # A state's number, and its conversations


class Recorder:
    """Records the steps of one namespace. `checkpoint` is the latest one, which the next continues."""

    def __init__(self, writer: Writer, run: RunContext, checkpoint: Checkpoint | None) -> None:
        self.writer = writer
        self.thread = writer.thread
        self.checkpoint = checkpoint
        self._codec = writer.thread.codec
        self._run = run
        self._ns = run.ns
        self._metadata = {key: value for key, value in run.metadata.items() if key != "thread_id"}
        self._fingerprints: dict[str, Fingerprint] = {}  # Of the state at `checkpoint`

    @property
    def is_at_head(self) -> bool:
        """False if the run goes on from an earlier checkpoint than the newest."""
        return self.checkpoint is self.thread.heads.get(self._ns)

    # Loading

    def load_plan(self) -> Plan:
        if self.checkpoint is None:
            return NO_PLAN
        record = self.checkpoint.record
        tasks = self.load_targets(self.checkpoint.tasks)
        return Plan(tasks, record.get("joins", {}), record.get("deferred", []))

    def load_targets(self, targets: list[StoredTask]) -> list[Target]:
        return [each if isinstance(each, str) else Send(each[0], self._codec.decode(each[1])) for each in targets]

    def load_values(self, program: Program) -> Values:
        if self.checkpoint is None:
            return {}
        with self.thread.lock:
            seq, known = self.thread.cache.get(_LAST_SAVED) or (0, {})
            conversations = _unchanged_conversations(known) if seq == self.checkpoint.state_seq else {}
            values = stored_values(program, self.thread, self.checkpoint, skip=conversations)
            self._fingerprints = {key: fingerprint(value, self._codec) for key, value in values.items()}
        self._fingerprints.update((key, known[key]) for key in conversations)
        self._note_saved()
        return values | conversations

    def _note_saved(self) -> None:
        assert self.checkpoint is not None
        self._run.saved = Saved(self.checkpoint.state_seq, self._fingerprints)

    # Checkpoints

    async def save_step(self, driver: Driver, values: Values, plan: Plan, task_writes: Sequence[Writes]) -> None:
        """The state after a step, whose tasks each made one of these lists of writes, and what comes next."""
        await self._save(driver, values, plan, {"at": 0}, task_writes)

    async def save_input(
        self, driver: Driver, values: Values, plan: Plan, caller: str | None = None, *, has_context: bool = False
    ) -> None:
        record: CheckpointRecord = {"at": 0, "by": "input"}
        if caller:
            record["caller"] = caller
        if has_context:
            record["context"] = True
        await self._save(driver, values, plan, record)

    async def save_fork(self, driver: Driver, values: Values, plan: Plan) -> None:
        await self._save_in_mid_step(driver, values, plan, {"at": 0, "by": "fork"}, range(len(plan.tasks)))

    async def save_update(
        self, driver: Driver, values: Values, plan: Plan, node: str, former_indexes: Sequence[int | None]
    ) -> None:
        """For each planned task, `former_indexes` has the waiting task that it continues, or `None`."""
        await self._save_in_mid_step(driver, values, plan, {"at": 0, "by": "update", "node": node}, former_indexes)

    async def _save_in_mid_step(
        self, driver: Driver, values: Values, plan: Plan, record: CheckpointRecord, former_indexes: Sequence[int | None]
    ) -> None:
        """After the newest checkpoint, a task that stays planned keeps its id and its questions."""
        before = self.checkpoint
        if before is None or not self.is_at_head:
            await self._save(driver, values, plan, record)
            return
        numbers = send_numbers(before.tasks)
        names = before.task_names
        slots: list[Slot] = []
        for index, former in enumerate(former_indexes):
            if former is None:
                slots.append(f"{self.thread.seq}.{index}")
                continue
            slots.append(slot_of(before, former, numbers[former]))
            first_name = first_name_of(before, former, names[former])
            if first_name != node_of(plan.tasks[index]):
                record.setdefault("was", {})[str(index)] = first_name
        await self._save(driver, values, plan, {**record, "scope": before.scope, "slots": slots})
        for index, former in enumerate(former_indexes):
            if former is not None and former not in before.results and before.stored_interrupts(former):
                stop = StopRecord(t="stop", c=self._seq, i=index, interrupts=before.stored_interrupts(former))
                await self._append(driver, stop.copy)

    async def _save(
        self, driver: Driver, values: Values, plan: Plan, record: CheckpointRecord, task_writes: Sequence[Writes] = ()
    ) -> None:
        seq = await self._append(driver, partial(self._fill_in, record, values, plan, task_writes))
        if seq is None:
            return
        self.checkpoint = self.thread.checkpoints[seq]
        self._note_saved()
        if not self._ns:
            conversations = {key: known for key, known in self._fingerprints.items() if type(known) is Conversation}
            self.thread.cache.set(_LAST_SAVED, (self.checkpoint.state_seq, conversations))

    async def _append(self, driver: Driver, build: Build) -> int | None:
        try:
            return await self.writer.append(driver, build)
        except ThreadBusyError:
            if not self._run.is_in_background:  # Such a subgraph goes on unrecorded once the top run has ended
                raise
            return None

    def _fill_in(
        self, record: CheckpointRecord, values: Values, plan: Plan, task_writes: Sequence[Writes]
    ) -> CheckpointRecord:
        parent = self.checkpoint
        record["at"] = int(time.time() * 1000) - self.thread.created_ms
        if self._ns:
            record["ns"] = self._ns
        if not self.is_at_head:
            record["p"] = parent.seq if parent else None
        if self._metadata != (parent.metadata if parent else {}):
            record["m"] = self._metadata
        if len(task_writes) == 1:  # A task with siblings has a record of its own
            record["w"] = self._encode_writes(task_writes[0], values)
        changes = self._changes(values)
        if changes:
            record["d"] = changes
        if len(task_writes) > 1 and parent:
            _warn_of_changes_in_place(changes, task_writes, parent)
        if plan.tasks:
            record["n"] = self._encode_targets(plan.tasks, self.thread.seq + 1)
        if plan.arrived:
            record["joins"] = plan.arrived
        if plan.deferred:
            record["deferred"] = plan.deferred
        return record

    # What becomes of the latest checkpoint's tasks

    @property
    def _seq(self) -> int:
        assert self.checkpoint is not None
        return self.checkpoint.seq

    async def save_result(self, driver: Driver, index: int, writes: Writes, targets: Sequence[Target]) -> None:
        """Record a task that has siblings, so that it does not run again if one of them stops the step."""

        def build() -> ResultRecord:
            stored_writes = self._encode_writes(writes, {})
            return {
                "t": "result",
                "c": self._seq,
                "i": index,
                "w": stored_writes,
                "g": self._encode_targets(targets, self._state_seq),
            }

        await self._append(driver, build)

    async def save_pause(self, driver: Driver, index: int, interrupts: Sequence[Interrupt]) -> None:
        def build() -> StopRecord:
            return {"t": "stop", "c": self._seq, "i": index, "interrupts": self._codec.encode(list(interrupts))}

        await self._append(driver, build)

    async def save_error(self, driver: Driver, index: int, error: BaseException | None) -> None:
        """`None` clears the error. The task's questions stay: an error must not make an approval unanswerable."""
        assert self.checkpoint is not None
        stop = StopRecord(t="stop", c=self._seq, i=index, interrupts=self.checkpoint.stored_interrupts(index))
        if error:
            stop["error"] = repr(error)[:MAX_ERROR_CHARS]
        await self._append(driver, stop.copy)

    async def amend(self, driver: Driver, values: Values, added: list[Target]) -> None:
        def build() -> AmendRecord:
            changes = self._changes(values)
            return {"t": "amend", "c": self._seq, "d": changes, "n": self._encode_targets(added, self.thread.seq + 1)}

        await self._append(driver, build)
        self._note_saved()

    # Encoding, under the thread's lock

    @property
    def _state_seq(self) -> int:
        return self.checkpoint.state_seq if self.checkpoint else 0

    def _large_values(self, state_seq: int) -> LargeValues:
        """Those of this graph, whose fingerprints are of the state with this number, and those of its caller."""
        states = [Saved(state_seq, self._fingerprints)]
        if self._run.parent and self._run.parent.saved:
            states.append(self._run.parent.saved)
        return LargeValues(states, self._codec)

    def _encode_targets(self, targets: Sequence[Target], state_seq: int) -> list[StoredTask]:
        stored: list[StoredTask] = []
        large = None
        for target in targets:
            if isinstance(target, str):
                stored.append(target)
                continue
            large = large or self._large_values(state_seq)
            stored.append([target.node, large.encode_argument(target.arg)])
        return stored

    def _encode_writes(self, writes: Writes, new_values: Values) -> list[StoredWrite]:
        stored: list[StoredWrite] = []
        for key, value in writes:
            if new_values.get(key, ABSENT) is value:  # The checkpoint has it already, as the key's new value
                stored.append([key])
                continue
            old = self._fingerprints.get(key, ABSENT)
            try:
                if type(old) is Conversation and type(value) is list and 2 * len(value) < old.length:
                    stored.append([key, ["=", self._codec.encode(value)]])  # It only adds to the conversation
                else:
                    stored.append([key, self._change(key, old, fingerprint(value, self._codec, old), value)])
            except StorageError as error:
                raise _naming_the_key(key, error) from None
        return stored

    def _changes(self, values: Values) -> dict[str, Change]:
        changes = {}
        fingerprints = {}
        for key, value in values.items():
            old = self._fingerprints.get(key, ABSENT)
            try:
                new = fingerprint(value, self._codec, old)
                if new is not old and new != old:
                    changes[key] = self._change(key, old, new, value)
            except StorageError as error:
                raise _naming_the_key(key, error) from None
            fingerprints[key] = new
        self._fingerprints = fingerprints
        return changes

    def _change(self, key: str, old: Fingerprint, new: Fingerprint, value: object) -> Change:
        if type(new) is bytes:  # A number or the like
            return ["=", self._codec.encode(value)]
        if old is not ABSENT and self.checkpoint and not is_due_whole(self.checkpoint.versions.get(key), new):
            change = partial_change(old, new, value, self._codec)
            if change:
                return change
        if self._run.parent and self._run.parent.saved:
            return ["=", LargeValues([self._run.parent.saved], self._codec).encode(value, key)]
        return ["=", self._codec.encode(value)]


def _unchanged_conversations(conversations: dict[str, Conversation]) -> Values:
    """The last run's own message objects serve again, with all that encoders have cached on them."""
    found = {key: known.messages_if_unchanged() for key, known in conversations.items()}
    return {key: messages for key, messages in found.items() if messages is not None}


def _naming_the_key(key: str, error: StorageError) -> StorageError:
    return StorageError(f"In the state key {key!r}: {error}")


def _warn_of_changes_in_place(changes: dict[str, Change], task_writes: Sequence[Writes], parent: Checkpoint) -> None:
    written = {key for writes in task_writes for key, _ in writes}
    for key in (changes.keys() - written) & parent.versions.keys():
        warnings.warn(
            f"A node changed the state key {key!r} in place while others ran beside it. The change is stored now, "
            "but would be lost if the step were interrupted. Return it as an update instead.",
            stacklevel=2,
        )
