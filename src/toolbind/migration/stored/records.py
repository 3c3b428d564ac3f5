"""A thread's records, built in memory, so that the target gets all of them or none."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

from toolbind.control import START, Interrupt
from toolbind.engine.program import Target
from toolbind.engine.state import Values, Writes
from toolbind.errors import StorageError
from toolbind.journal.changes import change_between
from toolbind.journal.fingerprints import ABSENT, Fingerprint, fingerprint
from toolbind.journal.records import FORMAT, MAX_ERROR_CHARS, CheckpointRecord, Encoded, Record, StopRecord, StoredTask
from toolbind.journal.thread import Checkpoint, Thread
from toolbind.migration.stored.objects import find_unreadable


class Records:
    def __init__(self, thread_id: str, created_ms: int, dropped_keys: Collection[str]) -> None:
        self.thread = Thread(thread_id)
        self.all: list[Record] = []
        self._dropped_keys = dropped_keys
        self._fingerprints: dict[str, dict[str, Fingerprint]] = {}  # Of the newest checkpoint in each namespace
        self._add({"t": "thread", "format": FORMAT, "epoch": os.urandom(8).hex(), "at": created_ms})

    def _add(self, record: Record) -> None:
        record = self.thread.codec.completed(record)
        self.thread.add(record)
        self.all.append(record)

    def add_checkpoint(
        self, record: CheckpointRecord, parent: Checkpoint | None, values: Values, targets: Sequence[Target]
    ) -> Checkpoint:
        ns = record.get("ns", "")
        codec = self.thread.codec
        before = self._fingerprints.get(ns, {})
        if parent is not self.thread.heads.get(ns):
            record["p"] = parent.seq if parent else None
            stored = self.thread.values(parent.versions) if parent else {}
            before = {key: fingerprint(value, codec) for key, value in stored.items()}
        after = {}
        # A journal cannot remove a key, so one that LangGraph has cleared becomes `None`
        for key, value in (dict.fromkeys(before) | values).items():
            if key in self._dropped_keys:
                continue
            old = before.get(key, ABSENT)
            with _storing_key(key, value):
                after[key] = fingerprint(value, codec, old)
                if after[key] != old:
                    record.setdefault("d", {})[key] = change_between(old, after[key], value, codec)
        self._fingerprints[ns] = after
        if targets:
            record["n"] = self._encode_targets(targets)
        self._add(record)
        return self.thread.heads[ns]

    def add_result(self, checkpoint: Checkpoint, index: int, writes: Writes, targets: Sequence[Target]) -> None:
        """`checkpoint` is the newest in its namespace."""
        codec = self.thread.codec
        stored = []
        for key, value in self.without_dropped(writes):
            old = self._fingerprints[checkpoint.ns].get(key, ABSENT)
            with _storing_key(key, value):
                stored.append([key, change_between(old, fingerprint(value, codec, old), value, codec)])
        self._add({"t": "result", "c": checkpoint.seq, "i": index, "w": stored, "g": self._encode_targets(targets)})

    def add_stop(self, checkpoint: Checkpoint, index: int, questions: Sequence[Interrupt], error: str | None) -> None:
        interrupts = self._encode(list(questions), "a question")
        stop = StopRecord(t="stop", c=checkpoint.seq, i=index, interrupts=interrupts)
        if error:
            stop["error"] = error[:MAX_ERROR_CHARS]
        self._add(stop)

    def add_answers(self, answers: Mapping[str, object]) -> None:
        if answers:
            self._add({"t": "answers", "answers": self._encode(answers, "an answer")})

    def add_note(self, key: str, note: Mapping[str, object]) -> None:
        self._add({"t": "note", "key": key, "note": self._encode(note, "a tool call")})

    def without_dropped(self, writes: Writes) -> Writes:
        return [(key, value) for key, value in writes if key not in self._dropped_keys]

    def _encode_targets(self, targets: Sequence[Target]) -> list[StoredTask]:
        stored: list[StoredTask] = []
        for target in targets:
            if isinstance(target, str):
                stored.append(target)
                continue
            argument = target.arg
            if type(argument) is dict:  # It is an input, or a copy of the state
                argument = dict(self.without_dropped(list(argument.items())))
                for key, value in argument.items():
                    with _storing_key(key, value):
                        fingerprint(value, self.thread.codec)
            what = "a run's input" if target.node == START else f"what was sent to {target.node!r}"
            stored.append([target.node, self._encode(argument, what)])
        return stored

    def _encode(self, value: object, what: str) -> Encoded:
        with _storing(what, value):
            return self.thread.codec.encode(value)

    def rename_module(self, old: str, new: str) -> None:
        """In the names of stored classes."""
        pending: list[Encoded] = list(self.all)
        while pending:
            data = pending.pop()
            if type(data) is list:
                pending += data
            elif type(data) is dict:
                if data.get("$") == "object" and data["class"].startswith(f"{old}:"):
                    data["class"] = new + data["class"].removeprefix(old)
                pending += data.values()


@contextmanager
def _storing(what: str, value: object, advice: str = "") -> Iterator[None]:
    try:
        yield
    except StorageError as error:
        unreadable = find_unreadable(value)
        raise StorageError(f"In {what}: {unreadable.reason if unreadable else error}{advice}") from None


@contextmanager
def _storing_key(key: str, value: object) -> Iterator[None]:
    with _storing(f"the state key {key!r}", value, f" To leave the key out, use --drop {key}"):
        yield
