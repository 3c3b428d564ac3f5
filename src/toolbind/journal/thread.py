"""What a thread's records add up to. docs/storage.md describes each record.

Values stay encoded here, so that no reader shares a mutable object with a run.
"""

from __future__ import annotations

import threading
from collections.abc import Container
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

from toolbind.errors import StorageError
from toolbind.journal.changes import Version, value_at
from toolbind.journal.codec import Codec
from toolbind.messages.cache import Cache

FORMAT = 1

Record: TypeAlias = dict[str, Any]


@dataclass(slots=True, eq=False, repr=False)
class Checkpoint:
    """The state between two steps, and what is known of the tasks of the next."""

    seq: int
    parent: Checkpoint | None
    record: Record
    step: int
    steps_run: int  # Like `step`, without the checkpoints that no task led to
    versions: dict[str, Version]
    tasks: list[Any]  # A node's name, or [name, argument] for a `Send`
    metadata: dict[str, Any]
    caller: str | None  # In a subgraph: the call from the parent graph that this run serves
    scope: int  # The checkpoint whose tasks these continue: itself, unless `update_state` or a fork came between
    results: dict[int, tuple[list[tuple[str, Version]], list[Any]]] = field(default_factory=dict)
    stops: dict[int, Record] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return f"{self.seq:012d}"

    @property
    def ns(self) -> str:
        return self.record.get("ns", "")  # type: ignore[no-any-return]

    @property
    def first(self) -> Checkpoint:
        """The input checkpoint of this one's run."""
        checkpoint = self
        while checkpoint.source != "input" and checkpoint.parent:
            checkpoint = checkpoint.parent
        return checkpoint

    @property
    def source(self) -> str:
        return self.record.get("by", "loop")  # type: ignore[no-any-return]


class Thread:
    """The fold of one thread's records. Hold `lock` to read or extend it."""

    def __init__(self, thread_id: str) -> None:
        self.id = thread_id
        self.lock = threading.RLock()
        self.seq = 0
        self.epoch = ""  # Tells this thread from a deleted one that had the same id
        self.created_ms = 0
        self.spoiled = False  # A write failed, so this fold may be ahead of the database
        self.codec = Codec()
        self.checkpoints: dict[int, Checkpoint] = {}
        self.heads: dict[str, Checkpoint] = {}
        self.cache = Cache()
        self.answers: dict[str, Any] = {}
        self.notes: dict[str, Any] = {}
        self.last_calls: dict[str, int] = {}  # By subgraph namespace, the record of its latest tool call

    def add_stored(self, record: Record) -> None:
        """Fold in a record that was read from storage."""
        try:
            self.codec.add_stored(record.get("v", ()))
            self.add(record)
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise StorageError(f"A record of the thread {self.id!r} is damaged: {error!r}") from None

    def add(self, record: Record) -> None:
        self.seq += 1
        match record.get("t", "checkpoint"):
            case "checkpoint":
                self._add_checkpoint(record)
            case "result":
                checkpoint = self.checkpoints[record["c"]]
                writes = [(key, (change, checkpoint.versions.get(key))) for key, change in record["w"]]
                checkpoint.results[record["i"]] = (writes, record["g"])
            case "stop":
                self.checkpoints[record["c"]].stops[record["i"]] = record
            case "amend":
                checkpoint = self.checkpoints[record["c"]]
                checkpoint.versions = _changed(checkpoint.versions, record["d"])
                checkpoint.tasks = checkpoint.tasks + record["n"]
            case "answers":
                self.answers.update(record["answers"])
            case "retract":
                self.answers.pop(record["id"], None)
            case "note":
                self.notes[record["key"]] = self.notes.get(record["key"], {}) | record["note"]
                ns = self.codec.decode(record["note"].get("ns", ""))
                while ns := ns.rpartition("|")[0]:
                    self.last_calls[ns] = self.seq
            case "thread" if record["format"] <= FORMAT:
                self.epoch, self.created_ms = record["epoch"], record["at"]
            case _:
                raise StorageError(
                    f"The thread {self.id!r} was written by a newer toolbind (this one reads format {FORMAT}). "
                    "Upgrade to open it. Nothing was changed."
                )

    def _add_checkpoint(self, record: Record) -> None:
        ns = record.get("ns", "")
        parent = record["p"] and self.checkpoints[record["p"]] if "p" in record else self.heads.get(ns)
        before = parent.versions if parent else {}
        checkpoint = Checkpoint(
            self.seq,
            parent,
            record,
            parent.step + 1 if parent else 0 if record.get("by") == "update" else -1,
            (parent.steps_run if parent else 0) + ("by" not in record),
            _changed(before, record["d"]) if "d" in record else before,
            record.get("n", []),
            record.get("m", parent.metadata if parent else {}),
            record.get("caller", parent and parent.caller),
            record.get("scope", self.seq),
        )
        if parent and "w" in record:  # A lone task's result travels with the checkpoint that it led to
            writes = [
                (key, (change[0], before.get(key)) if change else checkpoint.versions[key])
                for key, *change in record["w"]
            ]
            parent.results[0] = (writes, [])
        self.checkpoints[self.seq] = self.heads[ns] = checkpoint

    def find(self, ns: str, checkpoint_id: Any) -> Checkpoint | None:
        """The checkpoint with this id, or without one the newest in the namespace."""
        if not checkpoint_id:
            return self.heads.get(ns)
        found = self.checkpoints.get(int(checkpoint_id)) if str(checkpoint_id).isdecimal() else None
        if found is None or found.ns != ns:
            raise ValueError(f"The thread {self.id!r} has no checkpoint {checkpoint_id!r}.")
        return found

    def has_called_tools(self, checkpoint: Checkpoint) -> bool:
        """Whether the run of a subgraph's checkpoint has, itself or in a subgraph of its own."""
        return self.last_calls.get(checkpoint.ns, 0) > checkpoint.first.seq

    def values(self, versions: dict[str, Version], lenient: bool = False) -> dict[str, Any]:
        decode = partial(self.codec.decode, lenient=lenient)
        return {key: value_at(version, decode) for key, version in versions.items()}

    def writes(self, checkpoint: Checkpoint, index: int, keys: Container[str]) -> list[tuple[str, Any]]:
        writes = checkpoint.results[index][0]
        return [(key, value_at(version, self.codec.decode)) for key, version in writes if key in keys]

    def interrupts(self, checkpoint: Checkpoint, index: int, lenient: bool = False) -> list[Any]:
        return self.codec.decode(checkpoint.stops.get(index, {}).get("interrupts", []), lenient)  # type: ignore[no-any-return]

    def unanswered(self, checkpoint: Checkpoint, lenient: bool = False) -> list[Any]:
        """The questions that this checkpoint's tasks wait on."""
        waiting = [index for index in sorted(checkpoint.stops) if index not in checkpoint.results]
        asked = [each for index in waiting for each in self.interrupts(checkpoint, index, lenient)]
        return [each for each in asked if any(part.id not in self.answers for part in each.parts or [each])]

    def time_of(self, checkpoint: Checkpoint) -> str:
        from datetime import UTC, datetime

        moment = datetime.fromtimestamp((self.created_ms + checkpoint.record["at"]) / 1000, UTC)
        return moment.isoformat(timespec="microseconds")


def name_of_task(task: Any) -> str:
    return task if isinstance(task, str) else task[0]


def _changed(versions: dict[str, Version], changes: dict[str, Any]) -> dict[str, Version]:
    result = versions.copy()
    for key, change in changes.items():
        result[key] = (change, versions.get(key))
    return result
