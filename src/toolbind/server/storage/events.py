"""Each run's numbered events, in compressed batches. They are kept for a while after the run has ended."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from toolbind.server.storage.pieces import put_together, take_apart
from toolbind.server.storage.runs import RunRow
from toolbind.server.storage.tables import Row, Statement, Tables, in_batches, marks

_BATCHES_PER_READ = 20
_HASHES_PER_READ = 500

# A thread can be deleted at any time, and that must not fail the rows of the others
_ADD_BATCHES = """
INSERT INTO toolbind_server_events SELECT column1, column2, column3 FROM (VALUES {rows}) AS added
WHERE EXISTS (SELECT 1 FROM toolbind_server_runs WHERE id = column1) ON CONFLICT DO NOTHING
"""
_ADD_PIECES = """
INSERT INTO toolbind_server_pieces SELECT column1, column2, column3 FROM (VALUES {rows}) AS added
WHERE EXISTS (SELECT 1 FROM toolbind_server_threads WHERE name = column1) ON CONFLICT DO NOTHING
"""
_BATCHES = "SELECT last_seq, body FROM toolbind_server_events WHERE run = ?"
_PRUNE_EVENTS = (
    "DELETE FROM toolbind_server_events WHERE run IN (SELECT id FROM toolbind_server_runs WHERE expires < ?)"
)
_PRUNE_PIECES = """
DELETE FROM toolbind_server_pieces WHERE thread IN (
    SELECT thread FROM toolbind_server_runs AS expired WHERE expires < ? AND NOT EXISTS (
        SELECT 1 FROM toolbind_server_runs WHERE thread = expired.thread AND (expires >= ? OR status = 'running')))
"""
_NOTE_PRUNED = "UPDATE toolbind_server_runs SET expires = NULL WHERE expires < ?"


class Event(NamedTuple):
    seq: int  # The first is 1
    name: str  # With no tab or line break
    data: bytes  # JSON on one line


class NewEvents:
    """The rows for the next events of several runs."""

    def __init__(self) -> None:
        self._batches: list[Row] = []
        self._pieces: list[Row] = []

    def add(self, run: RunRow, events: Sequence[Event], stored_hashes: set[str]) -> set[str]:
        """Returns the hashes of the pieces that these events add to those."""
        pieces: dict[str, bytes] = {}
        lines = [b"%s\t%d\t%s" % (event.name.encode(), *take_apart(event.data, pieces)) for event in events]
        self._batches.append((run.id, events[-1].seq, _compress(b"\n".join(lines))))
        new_hashes = pieces.keys() - stored_hashes
        self._pieces += [(run.thread_id, hash, _compress(pieces[hash])) for hash in new_hashes]
        return new_hashes

    def statements(self) -> Iterator[Statement]:
        yield from in_batches(_ADD_PIECES, self._pieces)
        yield from in_batches(_ADD_BATCHES, self._batches)


class EventTable:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    def after(self, run: RunRow, seq: int) -> list[Event]:
        """The next events, though not always all of them."""
        sql = f"{_BATCHES} AND last_seq > ? ORDER BY last_seq LIMIT {_BATCHES_PER_READ}"
        events: list[Event] = []
        for last_seq, body in self._tables.query(sql, run.id, seq):
            events += self._events_in(run, last_seq, body, after=events[-1].seq if events else seq)
        return events

    def prune(self, now: float) -> None:
        """A thread's pieces go with the last of its events."""
        self._tables.write([(_PRUNE_EVENTS, [now]), (_PRUNE_PIECES, [now, now]), (_NOTE_PRUNED, [now])])

    def _events_in(self, run: RunRow, last_seq: int, body: bytes, after: int) -> list[Event]:
        """A batch that was stored again after an error overlaps the one before."""
        lines = zlib.decompress(body).split(b"\n")
        load = partial(self._load_pieces, run.thread_id, {})
        events = []
        for seq, line in enumerate(lines, start=last_seq - len(lines) + 1):
            if seq <= after:
                continue
            name, depth, text = line.split(b"\t", 2)
            try:
                events.append(Event(seq, name.decode(), put_together(int(depth), text, load)))
            except KeyError:  # The events are being pruned
                return []
        return events

    def _load_pieces(self, thread_id: str, loaded: dict[str, bytes], hashes: list[str]) -> dict[str, bytes]:
        missing = list(set(hashes) - loaded.keys())
        for start in range(0, len(missing), _HASHES_PER_READ):
            some = missing[start : start + _HASHES_PER_READ]
            sql = f"SELECT hash, body FROM toolbind_server_pieces WHERE thread = ? AND hash IN {marks(some)}"
            loaded.update((hash, zlib.decompress(body)) for hash, body in self._tables.query(sql, thread_id, *some))
        return loaded


def _compress(data: bytes) -> bytes:
    return zlib.compress(data, level=1)
