"""`Timeline`: the observer that writes the notes."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from toolbind.errors import StorageError
from toolbind.journal.records import Record
from toolbind.journal.timeline.entries import (
    ENDED,
    STARTED,
    Call,
    Fields,
    beginning_of,
    ending_of,
    error_text,
    retries_of,
)
from toolbind.journal.timeline.places import around, call_around, groups_around, node_path
from toolbind.journal.writer import Writer
from toolbind.runtime.invocations import Invocation, NodeRun, ToolRun
from toolbind.runtime.observe import Activity, Exchange, Observer
from toolbind.runtime.scope import current_scope


@dataclass
class _Entry:
    writer: Writer
    id: int = 0
    noted: Fields = field(default_factory=dict)  # Since it started

    def note(self, fields: Fields) -> None:
        news = {name: value for name, value in fields.items() if name not in self.noted or self.noted[name] != value}
        if not news:
            return
        self.noted |= news
        codec = self.writer.thread.codec
        with suppress(StorageError):  # The run meets the same fault at its own next record
            self.writer.append_soon(lambda: {"t": "note", "key": f"{ENDED}{self.id}", "note": codec.encode(news)})


@dataclass
class _OpenTurn:
    exchanges: list[Exchange] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)  # What has been streamed
    message_id: str | None = None


class Timeline(Observer):
    """Records the calls of every run that has a thread."""

    def __init__(self) -> None:
        self._entries: WeakKeyDictionary[Activity, _Entry] = WeakKeyDictionary()
        self._first_ids: WeakKeyDictionary[Writer, int] = WeakKeyDictionary()
        self._turns: dict[Activity, _OpenTurn] = {}

    def started(self, activity: Activity) -> None:
        scope = current_scope.get()
        if scope is None or not isinstance(activity, Call):
            return
        writer = scope.task.ledger
        if not isinstance(writer, Writer) or writer.closed:
            return
        entry = _Entry(writer)
        outer_call = call_around(activity)
        caller = self._entries.get(outer_call) if outer_call else None
        codec = writer.thread.codec

        def build() -> Record:
            entry.id = writer.thread.seq + 1
            note = {
                "run": self._first_ids.setdefault(writer, entry.id),
                "node": node_path(scope.task.ns),
                "started_at": round(activity.started_at, 3),
                **beginning_of(activity, codec),
            }
            if caller and caller.writer is writer:
                note["parent"] = caller.id
            groups = groups_around(activity)
            if groups:
                note["groups"] = groups
            if not isinstance(activity, Exchange):
                note["in_task"] = scope.task.id
            return {"t": "note", "key": f"{STARTED}{entry.id}", "note": codec.encode(note)}

        writer.append_soon(build)
        self._entries[activity] = entry
        turn = activity.parent
        if isinstance(activity, Exchange) and isinstance(turn, Invocation) and turn.kind == "chat_model":
            self._turns.setdefault(turn, _OpenTurn()).exchanges.append(activity)

    def retrying(self, exchange: Exchange) -> None:
        if exchange in self._entries:
            self._entries[exchange].note(retries_of(exchange))

    def streamed(self, activity: Activity, chunk: object) -> None:
        turn = self._turns.get(activity)
        if turn:
            turn.texts.append(getattr(chunk, "text", ""))
            turn.message_id = getattr(chunk, "id", None)

    def finished(self, activity: Activity) -> None:
        if isinstance(activity, Exchange | ToolRun) and activity in self._entries:
            self._entries[activity].note(ending_of(activity))
        elif activity in self._turns:
            self._end_turn(activity, activity.error)
        elif isinstance(activity, NodeRun) and activity.error and not isinstance(activity.error, Exception):
            # A cancelled sync node stays behind on its thread, and its turn would end only after the run has
            for turn in [each for each in self._turns.copy() if activity in around(each)]:
                self._end_turn(turn, activity.error)

    def _end_turn(self, activity: Activity, error: BaseException | None) -> None:
        turn = self._turns.pop(activity, None)
        if turn is None:
            return
        for exchange in turn.exchanges:
            entry = self._entries[exchange]
            if exchange.duration:
                entry.note(_as_read(exchange, entry.noted))
            else:
                entry.note({"outcome": "cancelled"})
        if error:
            self._entries[turn.exchanges[-1]].note(_as_broken_off(activity, turn, error))


def _as_read(exchange: Exchange, as_written: Fields) -> Fields:
    """A reply is read and repaired after its exchange has finished. What the model wrote stays on record."""
    ending = ending_of(exchange)
    ending.pop("reply", None)
    if as_written.get("calls") and ending.get("calls") != as_written["calls"]:
        ending["written_calls"] = as_written["calls"]
    return ending


def _as_broken_off(run: Activity, turn: _OpenTurn, error: BaseException) -> Fields:
    """Text that was streamed never reaches the state, but somebody has read it."""
    fields: Fields = {}
    if isinstance(error, Exception) and turn.exchanges[-1].error is None:  # A reply came, and was of no use
        fields = {"outcome": "failed", "error": error_text(error)}
    text = "".join(turn.texts)
    if text.strip() and isinstance(run, Invocation):
        after = getattr(run.input[-1], "id", None) if run.input else None
        fields |= {"partial": text, "partial_id": turn.message_id, "after": after}
    return fields
