"""The tables through which a run's request reaches a worker, and its events and outcome reach the client.

A row lasts until its client has read the outcome. Each attempt takes the next number, and only the latest may write.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from toolbind.errors import GraphDefinitionError
from toolbind.journal.backends.postgres import PostgresBackend, PostgresSaver

KEPT_DAYS = 7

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


class Claim(NamedTuple):
    request: str
    attempt: int
    began: int  # The thread's last record before the run's first attempt
    stalls: int  # How many attempts in a row have ended without finishing a step


class Relay:
    def __init__(self, saver: Any) -> None:
        if not isinstance(saver, PostgresSaver) or not isinstance(saver.journal.backend, PostgresBackend):
            raise GraphDefinitionError(
                "Temporal's workers share threads through PostgreSQL. "
                "Pass --db postgresql://…, or compile the graph with a PostgresSaver."
            )
        self.saver, self._query = saver, saver.journal.backend.database.query
        saver.journal.backend.database.create("toolbind_run_events", _TABLES)

    def submit(self, run_id: str, request: str) -> None:
        self._query("INSERT INTO toolbind_runs (id, request) VALUES (%s, %s) ON CONFLICT DO NOTHING", (run_id, request))

    def claim(self, run_id: str, thread_id: str, owner: str, progress: int) -> Claim | None:
        """Begin an attempt, under the thread's lease."""
        rows = self._query(_CLAIM, {"run": run_id, "name": thread_id, "owner": owner, "progress": progress})
        return Claim(*rows[0]) if rows else None

    def is_open(self, run_id: str) -> bool:
        return bool(self._query("SELECT 1 FROM toolbind_runs WHERE id = %s AND outcome IS NULL", (run_id,)))

    def publish(self, run_id: str, attempt: int, seq: int, events: list[str]) -> None:
        self._query(_PUBLISH, (seq, "\n".join(events), run_id, attempt))

    def finish(self, run_id: str, attempt: int, outcome: str) -> bool:
        """False if a later attempt has begun."""
        rows = self._query(_FINISH, (outcome, run_id, attempt))
        if rows and rows[0][0]:
            self.remove(run_id)
        return bool(rows)

    def events(self, run_id: str, attempt: int, seq: int) -> list[tuple[int, int, str]]:
        """The next batches after this one."""
        return self._query(_EVENTS, (run_id, attempt, seq))

    def outcome(self, run_id: str) -> str | None:
        rows = self._query("SELECT outcome FROM toolbind_runs WHERE id = %s", (run_id,))
        return rows[0][0] if rows else None

    def detach(self, run_id: str) -> None:
        """Nobody will read the outcome. Of this and `finish`, the later removes the row."""
        sql = "UPDATE toolbind_runs SET detached = true WHERE id = %s RETURNING outcome IS NOT NULL"
        if self._query(sql, (run_id,), patience=2) == [(True,)]:
            self.remove(run_id)

    def remove(self, run_id: str) -> None:
        self._query("DELETE FROM toolbind_runs WHERE id = %s", (run_id,), patience=2)

    def sweep(self) -> None:
        """Remove what clients that died have left behind."""
        self._query(_SWEEP)
