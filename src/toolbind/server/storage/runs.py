"""The runs, which are also the queue that all processes share.

    pending  →  running  →  success, error or interrupted
       ↑           ↓
       └───────  held       it is new input, and its thread waits for an answer

A unique index allows a thread one running run. The process that runs it keeps `beat` fresh, and looks for `cancel`.
Only a run that has to wait stores its request, and only until it ends.
"""

from __future__ import annotations

import json
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from toolbind.server.storage.tables import Row, Statement, Tables, marks
from toolbind.util.values import JsonObject, canonical_json

Status: TypeAlias = Literal["pending", "held", "running", "success", "error", "interrupted"]
Strategy: TypeAlias = Literal["enqueue", "reject", "interrupt", "rollback"]
CancelAction: TypeAlias = Literal["interrupt", "rollback"]

SILENT_AFTER_SECONDS = 6.0

_OPEN = "status IN ('pending', 'held', 'running')"  # As the index spells it, or SQLite would not use that
_COLUMNS = "id, thread, graph, origin, api, strategy, metadata, status, created, updated, due, cancel, failure"
_SELECT = f"SELECT {_COLUMNS} FROM toolbind_server_runs"
_INSERT = f"INSERT INTO toolbind_server_runs ({_COLUMNS}, request, beat) SELECT {', '.join('?' * 14)}"
_AHEAD = f"SELECT 1 FROM toolbind_server_runs WHERE thread = ? AND {_OPEN} AND status <> 'held' AND due <= ?"
_HAS_RUNNING = "EXISTS (SELECT 1 FROM toolbind_server_runs WHERE thread = run.thread AND status = 'running')"
_RELEASE_HELD = f"UPDATE toolbind_server_runs SET status = 'pending' WHERE {_OPEN} AND status = 'held' AND thread = ?"
_HOLD = """
UPDATE toolbind_server_runs SET status = CASE WHEN cancel IS NULL THEN 'held' ELSE 'interrupted' END,
    request = CASE WHEN cancel IS NULL THEN ? END WHERE id = ?
"""
_END = """
UPDATE toolbind_server_runs SET status = ?, failure = ?, cancel = coalesce(cancel, ?), updated = ?, expires = ?,
    request = NULL WHERE id = ?
"""
_CANCEL = f"""
UPDATE toolbind_server_runs SET cancel = ?, updated = ?, request = NULL,
    status = CASE WHEN status = 'running' THEN status ELSE 'interrupted' END WHERE id = ? AND {_OPEN}
"""


class Failure(NamedTuple):
    status: int  # Of HTTP
    code: str
    message: str
    kind: str  # The name of the error's class


@dataclass(slots=True)
class RunRow:
    id: str
    thread_id: str
    graph: str
    origin: str  # Tells apart two programs on one database whose graphs have the same name
    api: str
    strategy: Strategy = "enqueue"
    metadata: JsonObject = field(default_factory=dict)
    status: Status = "pending"
    created: float = field(default_factory=time.time)
    updated: float = field(default_factory=time.time)
    due: float = 0  # It does not start before this time
    cancel: CancelAction | None = None
    failure: Failure | None = None

    @property
    def has_ended(self) -> bool:
        return self.status in ("success", "error", "interrupted")


class RunTable:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._is_silent = f"beat < {tables.now} - {SILENT_AFTER_SECONDS}"

    # Reading

    def find(self, run_id: str) -> RunRow | None:
        return next(iter(self._select("id = ?", run_id)), None)

    def of_thread(self, thread_id: str, statuses: Collection[Status], limit: int, offset: int) -> list[RunRow]:
        """Newest first."""
        wanted = list(statuses)
        condition = f"thread = ? AND status IN {marks(wanted)} ORDER BY created DESC LIMIT ? OFFSET ?"
        return self._select(condition, thread_id, *wanted, limit, offset)

    def open_runs(self, thread_id: str) -> list[RunRow]:
        return self._select(f"thread = ? AND {_OPEN} ORDER BY created", thread_id)

    def count_queued(self, thread_id: str) -> tuple[int, int]:
        """In the whole database, and on this thread."""
        sql = "SELECT count(*), count(CASE WHEN thread = ? THEN 1 END) FROM toolbind_server_runs"
        [(in_all, on_thread)] = self._tables.query(f"{sql} WHERE {_OPEN} AND status <> 'running'", thread_id)
        return in_all, on_thread

    def startable(self) -> list[RunRow]:
        """The pending runs whose time has come and whose threads are free, oldest first."""
        sql = f"{_SELECT} AS run WHERE {_OPEN} AND status = 'pending' AND due <= ? AND NOT {_HAS_RUNNING}"
        return sorted(map(_run_in, self._tables.query(sql, time.time())), key=lambda run: run.created)

    def threads_with_held(self) -> list[str]:
        sql = f"SELECT DISTINCT thread FROM toolbind_server_runs WHERE {_OPEN} AND status = 'held'"
        return [thread_id for (thread_id,) in self._tables.query(sql)]

    def being_cancelled(self) -> list[RunRow]:
        return self._select("status = 'running' AND cancel IS NOT NULL")

    def silent(self) -> list[RunRow]:
        """The running runs of which no process has given a sign of life."""
        return self._select(f"status = 'running' AND {self._is_silent}")

    def _select(self, condition: str, *parameters: object) -> list[RunRow]:
        return [_run_in(row) for row in self._tables.query(f"{_SELECT} WHERE {condition}", *parameters)]

    # Starting

    def add_running(self, run: RunRow) -> bool:
        """False if another run of the thread is at work, or is ahead of this one."""
        sql = f"{_INSERT}, {self._tables.now} WHERE NOT EXISTS ({_AHEAD}) ON CONFLICT DO NOTHING"
        return self._tables.change(sql, *_values_of(run, "running"), None, run.thread_id, time.time())

    def add_pending(self, run: RunRow, request: str) -> bool:
        """False if its strategy is to reject, and another run is ahead of it."""
        sql = f"{_INSERT}, NULL WHERE ? <> 'reject' OR NOT EXISTS ({_AHEAD}) ON CONFLICT DO NOTHING"
        return self._tables.change(sql, *_values_of(run, "pending"), request, run.strategy, run.thread_id, time.time())

    def claim(self, run_id: str) -> str | None:
        """Make a pending run the running one, and return its request. `None` if another process was quicker."""
        changes = f"status = 'running', updated = ?, beat = {self._tables.now}"
        sql = f"UPDATE toolbind_server_runs AS run SET {changes} WHERE id = ? AND status = 'pending'"
        request = self.request_of(run_id)  # First, since a cancel erases it
        if request and self._tables.change(f"{sql} AND NOT {_HAS_RUNNING}", time.time(), run_id):
            return request
        return None

    def request_of(self, run_id: str) -> str | None:
        rows = self._tables.query("SELECT request FROM toolbind_server_runs WHERE id = ?", run_id)
        return str(rows[0][0]) if rows and rows[0][0] else None

    def release_held(self, thread_id: str) -> None:
        self._tables.change(_RELEASE_HELD, thread_id)

    def beat(self, run_ids: list[str]) -> None:
        sql = f"UPDATE toolbind_server_runs SET beat = {self._tables.now} WHERE id IN {marks(run_ids)}"
        self._tables.change(sql, *run_ids)

    # Ending

    def cancel(self, run_id: str, action: CancelAction) -> bool:
        """End a run that waits, or tell a running one's process to. False if it has ended."""
        return self._tables.change(_CANCEL, action, time.time(), run_id)

    def withdraw(self, run_id: str) -> bool:
        """Remove a run as if it had never been asked for. False if it has started."""
        return self._tables.change("DELETE FROM toolbind_server_runs WHERE id = ? AND status = 'pending'", run_id)

    def delete(self, run_id: str) -> None:
        self._tables.write([deletion(run_id)])


def ending(run: RunRow, events_expire: float) -> list[Statement]:
    failure = json.dumps(run.failure) if run.failure else None
    return [
        (_END, [run.status, failure, run.cancel, run.updated, events_expire, run.id]),
        ("UPDATE toolbind_server_threads SET updated = ? WHERE name = ?", [run.updated, run.thread_id]),
    ]


def holding(run_id: str, request: str) -> Statement:
    return _HOLD, [request, run_id]


def releasing(thread_id: str) -> Statement:
    """The thread's held runs go back in line. Each sees again, in its turn, whether the thread waits."""
    return _RELEASE_HELD, [thread_id]


def leaving(run_id: str) -> Statement:
    """The run goes on elsewhere, and any process may record its end."""
    return "UPDATE toolbind_server_runs SET beat = 0 WHERE id = ?", [run_id]


def deletion(run_id: str) -> Statement:
    return "DELETE FROM toolbind_server_runs WHERE id = ?", [run_id]


def _values_of(run: RunRow, status: Status) -> list[object]:
    names = [run.id, run.thread_id, run.graph, run.origin, run.api, run.strategy]
    return [*names, canonical_json(run.metadata), status, run.created, run.updated, run.due, None, None]


def _run_in(row: Row) -> RunRow:
    run = RunRow(*row)
    run.metadata = json.loads(row[6])
    if row[-1]:
        run.failure = Failure(*json.loads(row[-1]))
    return run
