"""What a thread's records add up to.

Values stay encoded here, so that no reader shares a mutable object with a run.
"""

from __future__ import annotations

import threading
from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, cast

from toolbind.control import Interrupt
from toolbind.errors import StorageError
from toolbind.journal.backend import Records
from toolbind.journal.codec import Codec
from toolbind.journal.records import (
    FORMAT,
    AmendRecord,
    Change,
    CheckpointRecord,
    Encoded,
    Metadata,
    NoteRecord,
    Record,
    ResultRecord,
    StopRecord,
    StoredTask,
    StoredWrite,
    kind_of,
    name_of_task,
)
from toolbind.journal.versions import Version, value_at
from toolbind.messages.cache import Cache
from toolbind.util.collector import collector_paused

_NO_TASKS: list[StoredTask] = []
_NO_STOPS: Mapping[int, StopRecord] = {}


class TaskResult(NamedTuple):
    writes: list[tuple[str, Version]]
    targets: list[StoredTask]


@dataclass(slots=True, eq=False, repr=False)
class Checkpoint:
    """The state between two steps, and what is known of the tasks of the next."""

    seq: int  # The number of its record
    parent: Checkpoint | None
    record: CheckpointRecord
    step: int
    steps_run: int  # Like `step`, without the checkpoints that no task led to
    versions: dict[str, Version]
    tasks: list[StoredTask]
    metadata: Metadata
    caller: str | None  # In a subgraph: the call from the parent graph that this run serves
    scope: int  # The checkpoint whose tasks these continue: itself, unless `update_state` or a fork came between
    state_seq: int  # The record that made `versions`: its own, or its latest amendment
    # Of a long thread's checkpoints, few are ever asked for their results, and fewer have a stop
    stops: Mapping[int, StopRecord]
    lone_writes: list[StoredWrite] | None = None  # A lone task's result travels with the checkpoint that it led to
    lone_versions: dict[str, Version] | None = None  # That checkpoint's
    _results: dict[int, TaskResult] | None = None

    @property
    def results(self) -> dict[int, TaskResult]:
        """By the task's index."""
        return self.unpack_results()

    def unpack_results(self) -> dict[int, TaskResult]:
        if self._results is None:
            self._results = {}
        if self.lone_writes is not None:
            self._results[0] = TaskResult([self._as_version(*write) for write in self.lone_writes], [])
            self.lone_writes = None
        return self._results

    def _as_version(self, key: str, change: Change | None = None) -> tuple[str, Version]:
        assert self.lone_versions is not None
        return key, (change, self.versions.get(key)) if change else self.lone_versions[key]

    @property
    def id(self) -> str:
        return f"{self.seq:012d}"

    @property
    def ns(self) -> str:
        return self.record.get("ns", "")

    @property
    def source(self) -> str:
        return self.record.get("by", "loop")

    @property
    def first(self) -> Checkpoint:
        """The input checkpoint of this one's run."""
        checkpoint = self
        while checkpoint.source != "input" and checkpoint.parent:
            checkpoint = checkpoint.parent
        return checkpoint

    @property
    def began_at(self) -> int:
        """The number of the first checkpoint under this one's caller: the input, or the fork of a replay."""
        checkpoint = self
        while checkpoint.source != "input" and checkpoint.parent and checkpoint.parent.caller == self.caller:
            checkpoint = checkpoint.parent
        return checkpoint.seq

    @property
    def task_names(self) -> list[str]:
        return [name_of_task(task) for task in self.tasks]

    def error_of(self, index: int) -> str | None:
        """Why the task's last attempt failed, if it has not finished since."""
        if index in self.results or index not in self.stops:
            return None
        return self.stops[index].get("error")

    def stored_interrupts(self, index: int) -> list[Encoded]:
        if index not in self.stops:
            return []
        return self.stops[index].get("interrupts", [])


class Thread:
    """One thread's records, added up. Hold `lock` to read or extend it."""

    def __init__(self, thread_id: str) -> None:
        self.id = thread_id
        self.lock = threading.RLock()
        self.seq = 0  # The number of the last record
        self.epoch = ""  # Tells this thread from a deleted one that had the same id
        self.created_ms = 0
        self.stored_bytes = 0
        self.is_stale = False  # This copy may differ from the database, so the journal must load a new one
        self.codec = Codec()
        self.cache = Cache()
        self.checkpoints: dict[int, Checkpoint] = {}
        self.heads: dict[str, Checkpoint] = {}  # The newest checkpoint of each namespace. The top graph's is ""
        self.subgraph_heads: dict[str, Checkpoint] = {}  # The newest checkpoint of each subgraph run, by its `caller`
        self.answers: dict[str, Encoded] = {}
        self.notes: dict[str, dict[str, Encoded]] = {}
        self._last_calls: dict[str, int] = {}  # By subgraph namespace, the record of its latest tool call

    # Adding records

    def catch_up(self, read: Records) -> None:
        """Add what `Backend.read` gave: the thread's first record, and those that this copy lacks."""
        records: list[Record] = read
        if self.seq:
            if not records or records[0].get("epoch") != self.epoch:  # It was deleted, and perhaps begun again
                self.is_stale = True
            records = records[1:]
        if self.is_stale:
            return
        self.is_stale = True  # Stays so if a record is damaged
        try:
            with collector_paused(len(records)):
                self.codec.add_stored([entry for record in records if "v" in record for entry in record["v"]])
                for record in records:
                    self.add(record)
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise StorageError(f"A record of the thread {self.id!r} is damaged: {error!r}") from None
        self.stored_bytes += read.size
        self.is_stale = False

    def add(self, record: Record) -> None:
        self.seq += 1
        if "t" not in record:  # Nearly all of a long thread's records
            self._add_checkpoint(record)  # type: ignore[arg-type]
            return
        match kind_of(record):
            case "checkpoint":
                self._add_checkpoint(cast(CheckpointRecord, record))
            case "result":
                self._add_result(cast(ResultRecord, record))
            case "stop":
                self._add_stop(cast(StopRecord, record))
            case "amend":
                self._amend(cast(AmendRecord, record))
            case "answers":
                self.answers.update(record["answers"])
            case "retract":
                self.answers.pop(record["id"], None)
            case "note":
                self._add_note(cast(NoteRecord, record))
            case "thread" if record["format"] <= FORMAT:
                self.epoch = record["epoch"]
                self.created_ms = record["at"]
            case _:
                raise StorageError(
                    f"The thread {self.id!r} was written by a newer toolbind (this one reads formats 1 and 2). "
                    "Upgrade to open it. Nothing was changed."
                )

    def _add_checkpoint(self, record: CheckpointRecord) -> None:
        ns = record.get("ns", "")
        parent = self.heads.get(ns)
        if "p" in record:
            parent = self.checkpoints[record["p"]] if record["p"] else None
        before = parent or _BEFORE_THE_FIRST
        step = before.step + 1
        if parent is None and record.get("by") == "update":
            step = 0
        versions = before.versions
        if "d" in record:
            versions = _with_changes(versions, record["d"])
        checkpoint = Checkpoint(
            self.seq,
            parent,
            record,
            step,
            before.steps_run + ("by" not in record),
            versions,
            record.get("n", _NO_TASKS),
            record.get("m", before.metadata),
            record.get("caller", before.caller),
            record.get("scope", self.seq),
            self.seq,
            _NO_STOPS,
        )
        if parent and "w" in record:
            parent.lone_writes = record["w"]
            parent.lone_versions = versions
        self.checkpoints[self.seq] = checkpoint
        self.codec.states[self.seq] = versions
        self.heads[ns] = checkpoint
        if checkpoint.caller:
            self.subgraph_heads[checkpoint.caller] = checkpoint

    def _add_result(self, record: ResultRecord) -> None:
        checkpoint = self.checkpoints[record["c"]]
        writes = [(key, (change, checkpoint.versions.get(key))) for key, change in record["w"]]
        checkpoint.results[record["i"]] = TaskResult(writes, record["g"])

    def _add_stop(self, record: StopRecord) -> None:
        checkpoint = self.checkpoints[record["c"]]
        if checkpoint.stops is _NO_STOPS:
            checkpoint.stops = {}
        cast("dict[int, StopRecord]", checkpoint.stops)[record["i"]] = record

    def _amend(self, record: AmendRecord) -> None:
        checkpoint = self.checkpoints[record["c"]]
        checkpoint.unpack_results()  # A lone task's writes are changes to the state as it is now
        checkpoint.versions = _with_changes(checkpoint.versions, record["d"])
        checkpoint.state_seq = self.seq
        self.codec.states[self.seq] = checkpoint.versions
        checkpoint.tasks = checkpoint.tasks + record["n"]

    def _add_note(self, record: NoteRecord) -> None:
        self.notes[record["key"]] = self.notes.get(record["key"], {}) | record["note"]
        task_ns = self.codec.decode(record["note"].get("ns", ""))
        ns = task_ns.rpartition("|")[0]
        while ns:  # The call counts for its own subgraph, and for each one around that
            self._last_calls[ns] = self.seq
            ns = ns.rpartition("|")[0]

    # Reading

    def find(self, ns: str, checkpoint_id: object) -> Checkpoint | None:
        """The checkpoint with this id, or without one the newest in the namespace."""
        if not checkpoint_id:
            return self.heads.get(ns)
        digits = str(checkpoint_id)
        found = self.checkpoints.get(int(digits)) if digits.isdecimal() else None
        if found is None or found.ns != ns:
            raise ValueError(f"The thread {self.id!r} has no checkpoint {checkpoint_id!r}.")
        return found

    def has_called_tools(self, checkpoint: Checkpoint) -> bool:
        """Whether the run of a subgraph's checkpoint has called a tool, itself or in a subgraph of its own."""
        first = checkpoint.first
        namespaces = (first.ns, checkpoint.ns)  # They differ once the subgraph's node has been renamed
        return any(self._last_calls.get(ns, 0) > first.seq for ns in namespaces)

    def values(self, versions: Mapping[str, Version], lenient: bool = False) -> dict[str, Any]:
        """If `lenient`, an object of an unknown class comes back as its fields."""
        decode = partial(self.codec.decode, lenient=lenient)
        return {key: value_at(version, decode) for key, version in versions.items()}

    def writes(self, checkpoint: Checkpoint, index: int, keys: Container[str]) -> list[tuple[str, Any]]:
        """What a finished task wrote to any of these keys."""
        writes = checkpoint.results[index].writes
        return [(key, value_at(version, self.codec.decode)) for key, version in writes if key in keys]

    def interrupts(self, checkpoint: Checkpoint, index: int, lenient: bool = False) -> list[Interrupt]:
        interrupts: list[Interrupt] = self.codec.decode(checkpoint.stored_interrupts(index), lenient)
        return interrupts

    def unanswered(self, checkpoint: Checkpoint, lenient: bool = False) -> list[Interrupt]:
        """The questions that this checkpoint's tasks wait on."""
        waiting = []
        for index in sorted(checkpoint.stops.keys() - checkpoint.results.keys()):
            for question in self.interrupts(checkpoint, index, lenient):
                if any(part.id not in self.answers for part in question.parts or [question]):
                    waiting.append(question)
        return waiting

    def time_of(self, checkpoint: Checkpoint) -> str:
        from datetime import UTC, datetime

        moment = datetime.fromtimestamp((self.created_ms + checkpoint.record["at"]) / 1000, UTC)
        return moment.isoformat(timespec="microseconds")


# Stands in for the parent of a namespace's first checkpoint, which is step -1
_BEFORE_THE_FIRST = Checkpoint(
    seq=0,
    parent=None,
    record={"at": 0},
    step=-2,
    steps_run=0,
    versions={},
    tasks=[],
    metadata={},
    caller=None,
    scope=0,
    state_seq=0,
    stops={},
)


def _with_changes(versions: dict[str, Version], changes: dict[str, Change]) -> dict[str, Version]:
    result = versions.copy()
    for key, change in changes.items():
        result[key] = (change, versions.get(key))
    return result
