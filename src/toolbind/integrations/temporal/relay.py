"""The tables through which a run's request reaches a worker, and its events and outcome reach the client.

A run has one row, which lasts until its client has read the outcome. Each attempt at the run takes the next number,
and only the latest may write. A client that leaves early marks the row as detached: the run goes on, its events are
dropped, and the row is removed when it ends.
"""

from __future__ import annotations

from typing import NamedTuple

from toolbind.errors import GraphDefinitionError
from toolbind.journal.backends.postgres import PostgresBackend, PostgresSaver

KEPT_DAYS = 7
CLEANUP_PATIENCE_SECONDS = 2  # A row that cannot be removed in this time is left to the sweep

_TABLES = """
CREATE TABLE IF NOT EXISTS toolbind_runs (
    id text COLLATE "C" PRIMARY KEY, thread bigint REFERENCES toolbind_threads ON DELETE CASCADE,
    touched timestamptz NOT NULL DEFAULT now(), request text, outcome text, detached boolean NOT NULL DEFAULT false,
    attempt integer NOT NULL DEFAULT 0, began integer, progress integer, stalls integer NOT NULL DEFAULT 0);
CREATE INDEX IF NOT EXISTS toolbind_runs_thread ON toolbind_runs (thread);
CREATE TABLE IF NOT EXISTS toolbind_run_events (
    run text COLLATE "C" NOT NULL REFERENCES toolbind_runs ON DELETE CASCADE, attempt integer NOT NULL,
    seq integer NOT NULL, lines text NOT NULL, PRIMARY KEY (run, attempt, seq));
"""
_CLAIM = """
UPDATE toolbind_runs r SET attempt = attempt + 1, thread = t.id, touched = now(), began = coalesce(began, t.last_seq),
    stalls = CASE WHEN progress = %(progress)s THEN stalls + 1 ELSE 0 END, progress = %(progress)s
FROM toolbind_threads t WHERE r.id = %(run)s AND outcome IS NULL AND t.name = %(name)s AND t.owner = %(owner)s
RETURNING request, attempt, began, stalls
"""
_PUBLISH = """
INSERT INTO toolbind_run_events SELECT id, attempt, %s, %s FROM toolbind_runs
WHERE id = %s AND attempt = %s AND NOT detached FOR SHARE ON CONFLICT DO NOTHING
"""
_FINISH = """
UPDATE toolbind_runs SET outcome = coalesce(outcome, %s), request = NULL, touched = now()
WHERE id = %s AND attempt = %s RETURNING detached
"""
_EVENTS = """
SELECT attempt, seq, lines FROM toolbind_run_events WHERE run = %s AND (attempt, seq) > (%s, %s)
ORDER BY attempt, seq LIMIT 100
"""
_SWEEP = f"""
DELETE FROM toolbind_runs r WHERE touched < now() - interval '{KEPT_DAYS} days'
AND NOT EXISTS (SELECT FROM toolbind_threads WHERE id = r.thread AND expires > now() - interval '1 day')
"""
_SUBMIT = "INSERT INTO toolbind_runs (id, request) VALUES (%s, %s) ON CONFLICT DO NOTHING"
_IS_OPEN = "SELECT 1 FROM toolbind_runs WHERE id = %s AND outcome IS NULL"
_OUTCOME = "SELECT outcome FROM toolbind_runs WHERE id = %s"
_DETACH = "UPDATE toolbind_runs SET detached = true WHERE id = %s RETURNING outcome IS NOT NULL"
_REMOVE = "DELETE FROM toolbind_runs WHERE id = %s"


class Claim(NamedTuple):
    """What an attempt learns when it begins."""

    request: str
    attempt: int  # The first is 1
    began: int  # The thread's last record before the run's first attempt
    stalls: int  # How many attempts in a row have ended without finishing a step


class Batch(NamedTuple):
    attempt: int
    seq: int  # Each attempt numbers its batches from 1
    events: list[str]


class Relay:
    def __init__(self, saver: object) -> None:
        if not isinstance(saver, PostgresSaver) or not isinstance(saver.journal.backend, PostgresBackend):
            raise GraphDefinitionError(
                "Temporal's workers share threads through PostgreSQL. "
                "Pass --db postgresql://…, or compile the graph with a PostgresSaver."
            )
        self.saver = saver
        self._database = saver.journal.backend.database
        self._database.create("toolbind_run_events", _TABLES)

    # The client's side

    def submit(self, run_id: str, request: str) -> None:
        self._database.query(_SUBMIT, (run_id, request))

    def batches_after(self, run_id: str, attempt: int, seq: int) -> list[Batch]:
        """The next batches of events, though not always all of them."""
        rows = self._database.query(_EVENTS, (run_id, attempt, seq))
        return [Batch(attempt, seq, lines.split("\n")) for attempt, seq, lines in rows]

    def outcome(self, run_id: str) -> str | None:
        rows = self._database.query(_OUTCOME, (run_id,))
        if not rows:
            return None
        outcome: str | None = rows[0][0]
        return outcome

    def detach(self, run_id: str) -> None:
        """Nobody will read the outcome. Of this and `finish`, the later removes the row."""
        rows = self._database.query(_DETACH, (run_id,), patience=CLEANUP_PATIENCE_SECONDS)
        if not rows:
            return
        (has_outcome,) = rows[0]
        if has_outcome:
            self.remove(run_id)

    def remove(self, run_id: str) -> None:
        self._database.query(_REMOVE, (run_id,), patience=CLEANUP_PATIENCE_SECONDS)

    # The worker's side

    def claim(self, run_id: str, thread_id: str, owner: str, progress: int) -> Claim | None:
        """Begin an attempt. `None` if the run is not open, or if `owner` no longer holds the thread's lease.

        `progress` is the thread's count of checkpoints. If the last attempt began at the same count, it stalled.
        """
        rows = self._database.query(_CLAIM, {"run": run_id, "name": thread_id, "owner": owner, "progress": progress})
        if not rows:
            return None
        return Claim(*rows[0])

    def is_open(self, run_id: str) -> bool:
        """Whether the run is known, and has no outcome yet."""
        return bool(self._database.query(_IS_OPEN, (run_id,)))

    def publish(self, run_id: str, batch: Batch) -> None:
        self._database.query(_PUBLISH, (batch.seq, "\n".join(batch.events), run_id, batch.attempt))

    def finish(self, run_id: str, attempt: int, outcome: str) -> bool:
        """Store the outcome. False if a later attempt has begun."""
        rows = self._database.query(_FINISH, (outcome, run_id, attempt))
        if not rows:
            return False
        (is_detached,) = rows[0]
        if is_detached:
            self.remove(run_id)
        return True

    def sweep(self) -> None:
        """Remove what clients that died have left behind."""
        self._database.query(_SWEEP)
