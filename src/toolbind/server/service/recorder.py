"""Stores the events and the ends of all this process's runs, many in one write and without holding them up."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from toolbind.concurrency.drivers import ASYNC
from toolbind.errors import StorageError
from toolbind.server.service.live_run import LiveRun
from toolbind.server.storage.events import Event, NewEvents
from toolbind.server.storage.tables import Statement, Tables

BATCH_SECONDS = 0.1
RETRY_SECONDS = 1.0

log = logging.getLogger("toolbind.server")


class _Unstored(NamedTuple):
    live: LiveRun
    events: list[Event]
    ending: list[Statement] | None


class Recorder:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._changed_runs: set[LiveRun] = set()
        self._writer: asyncio.Task[None] | None = None
        self._has_ending = asyncio.Event()

    def note(self, live: LiveRun) -> None:
        """The run has new events."""
        self._changed_runs.add(live)
        if self._writer is None or self._writer.done():
            self._has_ending = asyncio.Event()  # An event belongs to one loop, and a test client has many
            self._writer = asyncio.create_task(self._write_while_changed())

    async def finish(self, live: LiveRun, ending: list[Statement]) -> None:
        """Returns once the ending is stored, since a client asks for a run's status as soon as its stream ends."""
        live.ending = ending
        self.note(live)
        self._has_ending.set()
        while not live.is_over:
            await live.change()

    def close(self) -> None:
        if self._writer:
            self._writer.cancel()

    async def _write_while_changed(self) -> None:
        while self._changed_runs:
            with suppress(TimeoutError):
                async with asyncio.timeout(BATCH_SECONDS):
                    await self._has_ending.wait()
            self._has_ending.clear()
            if not await self._write_changes():
                await asyncio.sleep(RETRY_SECONDS)

    async def _write_changes(self) -> bool:
        changes = [_Unstored(live, live.events_after(live.stored_seq), live.ending) for live in self._changed_runs]
        self._changed_runs = set()
        try:
            new_hashes = await ASYNC.call(self._write, changes)
        except StorageError as error:
            log.error("The events of %d run(s) are not stored yet. %s", len(changes), error)
            self._changed_runs.update(change.live for change in changes)
            return False
        else:
            for (live, events, _), hashes in zip(changes, new_hashes, strict=True):
                if events:
                    live.note_stored(events[-1].seq, hashes)
            return True
        finally:
            for live, _, ending in changes:
                if ending is not None:  # Also after an error: those who follow it here need no database
                    live.is_over = True
                    live.announce()

    def _write(self, changes: Sequence[_Unstored]) -> list[set[str]]:
        rows = NewEvents()
        new_hashes = [
            rows.add(live.run, events, live.stored_hashes) if events else set() for live, events, _ in changes
        ]
        endings = [statement for change in changes for statement in change.ending or ()]
        self._tables.write([*rows.statements(), *endings])
        return new_hashes
