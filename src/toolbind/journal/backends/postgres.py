"""Threads in PostgreSQL, shared safely by many machines.

Whatever changes a thread first locks its row in `toolbind_threads`, so a takeover and a stale append cannot both
succeed. All times are the server's. Every statement is safe to send twice.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any, Self, Unpack

from toolbind.databases.langgraph import THREADS, warn_if_not_imported
from toolbind.databases.postgres import POOL_SIZE, RETRY_SECONDS, Connectable, Database, warn_of_pipeline
from toolbind.errors import StorageError
from toolbind.journal.backend import LEASE_SECONDS, Backend, Records, ThreadInfo
from toolbind.journal.backends.rows import from_rows, text_of_pair, to_row
from toolbind.journal.records import FORMAT, Record
from toolbind.journal.saver import BaseCheckpointSaver, SaverOptions

_TABLES = f"""
CREATE TABLE IF NOT EXISTS toolbind_threads (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text COLLATE "C" NOT NULL UNIQUE,
    used timestamptz NOT NULL, owner text, expires timestamptz, last_seq integer NOT NULL DEFAULT 0, last_append bytea
) WITH (fillfactor = 80);
CREATE INDEX IF NOT EXISTS toolbind_threads_used ON toolbind_threads (used);
CREATE TABLE IF NOT EXISTS toolbind_records (
    thread bigint NOT NULL REFERENCES toolbind_threads ON DELETE CASCADE, seq integer NOT NULL,
    crc bigint NOT NULL, body text NOT NULL, PRIMARY KEY (thread, seq));
CREATE TABLE IF NOT EXISTS toolbind_meta (format integer NOT NULL);
INSERT INTO toolbind_meta SELECT {FORMAT} WHERE NOT EXISTS (SELECT FROM toolbind_meta);
"""
_LEASE = f"interval '{LEASE_SECONDS} seconds'"
_EXPIRY = f"clock_timestamp() + {_LEASE}"
# Nobody could renew while the server was down, so a restart gives every holder a whole lease to come back in
_HELD = f"(t.owner IS NOT NULL AND greatest(t.expires, pg_postmaster_start_time() + {_LEASE}) >= clock_timestamp())"
_THREAD = "(SELECT id FROM toolbind_threads WHERE name = %s)"
_RECORDS = f"SELECT seq, crc, body FROM toolbind_records WHERE thread = {_THREAD}"
_READ = f"{_RECORDS} AND seq = 1 UNION ALL {_RECORDS} AND seq > %s ORDER BY seq"
# `last_append` recognises an append that was committed although its answer never came
_APPEND = f"""
WITH held AS (
    UPDATE toolbind_threads SET last_seq = %(last)s, last_append = %(nonce)s, expires = {_EXPIRY}
    WHERE name = %(name)s AND owner = %(owner)s AND (last_seq = %(before)s OR last_append = %(nonce)s) RETURNING id
), added AS (
    INSERT INTO toolbind_records SELECT id, %(before)s + n, crc, body FROM held, {{rows}} AS new (crc, body, n)
    ON CONFLICT DO NOTHING
)
SELECT CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END
FROM held
"""
_APPEND_ONE = _APPEND.format(rows="(VALUES (%(crc)s::bigint, %(body)s::text, 1))")
_APPEND_MANY = _APPEND.format(rows="unnest(%(crc)b::bigint[], %(body)b::text[]) WITH ORDINALITY")
_ACQUIRE = f"""
INSERT INTO toolbind_threads AS t (name, used, owner, expires) VALUES (%s, now(), %s, {_EXPIRY})
ON CONFLICT (name) DO UPDATE SET used = now(), owner = excluded.owner, expires = {_EXPIRY}
WHERE t.owner = excluded.owner OR NOT {_HELD} RETURNING id
"""
_RENEW = f"UPDATE toolbind_threads SET expires = {_EXPIRY} WHERE name = ANY(%s) AND owner = ANY(%s)"
_RELEASE = "UPDATE toolbind_threads SET owner = NULL, used = now() WHERE name = %s AND owner = %s"
_LIST = f"SELECT name, used, {_HELD} FROM toolbind_threads t WHERE last_seq > 0 ORDER BY used DESC LIMIT %s"
# A writer that was killed never set `used`, but each of its appends set `expires`
_FIND = """
SELECT name, greatest(used, expires) AS written_by FROM toolbind_threads
WHERE EXISTS (SELECT FROM toolbind_records WHERE thread = id AND strpos(body, %s) > 0) ORDER BY written_by DESC
"""


class PostgresSaver(BaseCheckpointSaver):
    """Give it a URL, or a psycopg pool or connection. It serves sync and async runs alike.

    It opens up to `pool_size` connections, and waits up to `retry_seconds` for a server that has gone away.
    """

    def __init__(
        self,
        conn: Connectable,
        *,
        pool_size: int = POOL_SIZE,
        retry_seconds: float = RETRY_SECONDS,
        **options: Unpack[SaverOptions],
    ) -> None:
        self.__backend__ = PostgresBackend(Database(conn, pool_size, retry_seconds))
        super().__init__(**options)

    @classmethod
    def from_conn_string(cls, conn_string: str, *, pipeline: bool = False, **options: Any) -> Self:
        """A saver on this database, for use with or without `with`."""
        warn_of_pipeline(pipeline)
        return cls(conn_string, **options)

    def close(self) -> None:
        """Close the pool. A pool that was given to the saver stays open."""
        super().close()


class AsyncPostgresSaver(PostgresSaver):
    """The same saver, under the name that async LangGraph programs import."""


class PostgresBackend(Backend):
    def __init__(self, database: Database) -> None:
        self.database = database
        try:
            database.create("toolbind_meta", _TABLES)
            self._check_format()
            warn_if_not_imported(database, THREADS)
        except BaseException:
            database.close()
            raise

    def _check_format(self) -> None:
        [(found,)] = self.database.query("SELECT max(format) FROM toolbind_meta")
        if found != FORMAT:
            raise StorageError(
                f"{self.database.place} has storage format {found}, and this toolbind reads format {FORMAT}. "
                "Upgrade toolbind to open it. The database was not changed."
            )

    def close(self) -> None:
        self.database.close()

    def read(self, thread_id: str, after: int) -> Records:
        return from_rows(thread_id, after, self.database.query(_READ, (thread_id, thread_id, max(after, 1))))

    def append(self, thread_id: str, owner: str, seq: int, records: Sequence[Record], flush: bool) -> int:
        rows = [to_row(record) for record in records]
        values = {
            "name": thread_id,
            "owner": owner,
            "nonce": os.urandom(8),
            "before": seq - 1,
            "last": seq - 1 + len(rows),
        }
        if len(rows) == 1:  # The usual case, in a statement that is quicker to run
            checksum, body = rows[0]
            return len(body) if self.database.query(_APPEND_ONE, values | {"crc": checksum, "body": body}) else 0
        checksums = [checksum for checksum, _ in rows]
        bodies = [body for _, body in rows]
        is_stored = self.database.query(_APPEND_MANY, values | {"crc": checksums, "body": bodies})
        return sum(map(len, bodies)) if is_stored else 0

    def acquire(self, thread_id: str, owner: str) -> bool:
        return bool(self.database.query(_ACQUIRE, (thread_id, owner)))

    def renew(self, leases: dict[str, str]) -> None:
        self.database.query(_RENEW, (list(leases.values()), list(leases)))

    def release(self, thread_id: str, owner: str) -> None:
        self.database.query(_RELEASE, (thread_id, owner), patience=LEASE_SECONDS)

    def delete(self, thread_id: str, owner: str) -> None:
        self.database.query("DELETE FROM toolbind_threads WHERE name = %s AND owner = %s", (thread_id, owner))

    def is_held(self, thread_id: str) -> bool:
        return bool(self.database.query(f"SELECT 1 FROM toolbind_threads t WHERE name = %s AND {_HELD}", (thread_id,)))

    def list_threads(self, limit: int | None) -> Iterable[ThreadInfo]:
        return [ThreadInfo(name, used.timestamp(), held) for name, used, held in self.database.query(_LIST, (limit,))]

    def find_threads(self, metadata: tuple[str, str] | None) -> Iterable[tuple[str, float]]:
        rows = self.database.query(_FIND, (text_of_pair(metadata),))
        return [(name, written_by.timestamp()) for name, written_by in rows]
