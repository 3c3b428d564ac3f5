"""Copies what a server knows of threads, for `toolbind threads copy`. Without it they would be nobody's."""

from __future__ import annotations

from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.server.storage.tables import has_tables, in_batches, open_tables

_THREADS = """
INSERT INTO toolbind_server_threads VALUES {rows}
ON CONFLICT (name) DO UPDATE SET metadata = excluded.metadata, updated = excluded.updated
"""
_RUNS = """
INSERT INTO toolbind_server_runs VALUES {rows} ON CONFLICT (id) DO UPDATE
SET status = excluded.status, failure = excluded.failure, request = excluded.request, updated = excluded.updated
WHERE toolbind_server_runs.status IN ('pending', 'held')
"""


def copy_server_rows(source: BaseCheckpointSaver, dest: BaseCheckpointSaver, thread_id: str) -> None:
    """The thread's metadata and its runs, with those that wait in the queue. Events are left behind."""
    if not has_tables(source):
        return
    tables = open_tables(source)
    threads = tables.query("SELECT * FROM toolbind_server_threads WHERE name = ?", thread_id)
    runs = tables.query("SELECT * FROM toolbind_server_runs WHERE thread = ?", thread_id)
    open_tables(dest).write([*in_batches(_THREADS, threads), *in_batches(_RUNS, runs)])
