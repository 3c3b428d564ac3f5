"""One total, of a run or of a thread, kept as a note in the thread's journal and rewritten after each request.

It is no part of the state, since a step that pauses or fails leaves no update, and a replay gives no money back.
"""

from __future__ import annotations

import threading
from contextlib import suppress
from weakref import WeakValueDictionary

from toolbind.agents.usage.prices import Prices
from toolbind.agents.usage.totals import Counts, Usage, no_usage, with_new_prices, with_request
from toolbind.concurrency.drivers import Driver
from toolbind.errors import StorageError, ThreadBusyError
from toolbind.journal.records import NoteRecord
from toolbind.journal.writer import Writer
from toolbind.util.values import clone


class Account:
    def __init__(self, writer: Writer | None, key: str, prices: Prices) -> None:
        note = (writer.read(key) if writer else None) or {"usage": no_usage(), "granted": {}}
        self.granted: dict[str, float] = note["granted"]  # By unit, what a person has raised a budget to
        self._usage = with_new_prices(note["usage"], prices)
        self._writer = writer
        self._key = key
        self._lock = threading.Lock()

    @property
    def usage(self) -> Usage:
        usage: Usage = clone(self._usage)
        return usage

    def add_request(self, model: str, counts: Counts) -> None:
        with self._lock:
            self._usage = with_request(self._usage, model, counts)

    def add_seconds(self, seconds: float) -> None:
        with self._lock:
            self._usage["seconds"] += seconds

    async def save(self, driver: Driver) -> None:
        with suppress(ThreadBusyError):  # The run meets that at its own next record
            if self._writer:
                await self._writer.append(driver, self._as_record)

    def save_soon(self) -> None:
        with suppress(StorageError, ThreadBusyError):  # Only the last step's seconds would be lost
            if self._writer:
                self._writer.append_soon(self._as_record)

    def _as_record(self) -> NoteRecord:
        """Built only when its turn comes, so that of two requests side by side the later record has both."""
        assert self._writer is not None
        note = {"usage": self.usage, "granted": self.granted.copy()}
        return {"t": "note", "key": self._key, "note": self._writer.thread.codec.encode(note)}


_open: WeakValueDictionary[tuple[Writer, str], Account] = WeakValueDictionary()
_opening = threading.Lock()


def open_account(writer: Writer | None, key: str, prices: Prices) -> Account:
    """Sub-agents that run side by side share their thread's account."""
    if writer is None:
        return Account(None, key, prices)
    with _opening:
        account = _open.get((writer, key)) or Account(writer, key, prices)
        _open[writer, key] = account
    return account
