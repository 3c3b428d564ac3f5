"""The meter of one run. The turn loop tells it of each request that is made anywhere inside that run.

Its totals are a note in the thread's journal, rewritten after each request. They are no part of the state, since a
step that pauses or fails leaves no update, and a replay from an earlier checkpoint gives no money back.
"""

from __future__ import annotations

import copy
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias, TypeVar

from toolbind.agents.usage.prices import Price, Prices, checked_prices
from toolbind.agents.usage.totals import Totals, Usage, counts_of, no_usage, with_new_prices, with_request
from toolbind.concurrency.drivers import Driver
from toolbind.engine.program import Compiled, Program
from toolbind.engine.progress import Progress
from toolbind.errors import StorageError, ThreadBusyError
from toolbind.journal.journal import check_thread_id
from toolbind.journal.records import NoteRecord
from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.runtime.config import RunnableConfig
from toolbind.runtime.scope import MeteredRequest
from toolbind.util.values import clone

Graph = TypeVar("Graph", bound=Compiled)
Span: TypeAlias = Literal["run", "thread"]
Unit: TypeAlias = Literal["total_tokens", "cost", "seconds"]


class Budget(NamedTuple):
    span: Span
    unit: Unit
    limit: float
    may_ask: bool


@dataclass
class Metering:
    """What a graph's runs are metered with."""

    prices: dict[str, Price]
    budgets: list[Budget] = field(default_factory=list)

    def __call__(self, progress: Progress) -> RunMeter:
        return RunMeter(self, progress)

    def add_to(self, program: Program) -> None:
        """A run has one meter, however many ask for it."""
        earlier = program.new_meter if isinstance(program.new_meter, Metering) else Metering({})
        program.new_meter = Metering(earlier.prices | self.prices, earlier.budgets + self.budgets)


class RunMeter:
    def __init__(self, metering: Metering, progress: Progress) -> None:
        self.run = progress.run
        self.budgets = metering.budgets
        self.prices = metering.prices
        for outer in self.run.meters:  # A sub-agent knows the prices that its caller knows
            if isinstance(outer, RunMeter):
                self.prices = outer.prices | self.prices
        recorder = progress.recorder
        self._writer = recorder.writer if recorder else None
        self._key = _key_of(self.run.ns)
        self._run_id = recorder.checkpoint.first.seq if recorder and recorder.checkpoint else 0
        self._lock = threading.Lock()
        self._since = time.monotonic()

        note = (self._writer.read(self._key) if self._writer else None) or {}
        spans: list[Span] = ["run", "thread"] if note.get("run_id") == self._run_id else ["thread"]
        self._totals = Totals(run=no_usage(), thread=no_usage())
        self._granted: dict[str, dict[str, float]] = {"run": {}, "thread": {}}
        for span in spans if note else ():
            self._totals[span] = with_new_prices(note[span], self.prices)
            self._granted[span] = note["granted"][span]

    def totals(self) -> Totals:
        with self._lock:
            now = time.monotonic()
            self._totals["run"]["seconds"] += now - self._since
            self._totals["thread"]["seconds"] += now - self._since
            self._since = now
            totals: Totals = clone(self._totals)
        return totals

    def allowance(self, budget: Budget) -> float:
        """The limit, or what a person has raised it to."""
        return max(budget.limit, self._granted[budget.span].get(budget.unit, 0))

    async def grant(self, driver: Driver, budget: Budget, allowance: float) -> None:
        self._granted[budget.span][budget.unit] = allowance
        await self._save(driver)

    async def count(self, driver: Driver, request: MeteredRequest) -> None:
        if self.run.is_over:
            return
        counts = await driver.call(counts_of, request, self.prices)  # The list of prices takes a while to load
        with self._lock:
            self._totals["run"] = with_request(self._totals["run"], request.model, counts)
            self._totals["thread"] = with_request(self._totals["thread"], request.model, counts)
        await self._save(driver)

    def close(self) -> None:
        with suppress(StorageError, ThreadBusyError):  # Only the last step's seconds would be lost
            if self._writer:
                self._writer.append_soon(self._as_record)

    async def _save(self, driver: Driver) -> None:
        with suppress(ThreadBusyError):  # The run meets that at its own next record
            if self._writer:
                await self._writer.append(driver, self._as_record)

    def _as_record(self) -> NoteRecord:
        """Built only when its turn comes, so that of two requests side by side the later record has both."""
        assert self._writer is not None
        note = {**self.totals(), "run_id": self._run_id, "granted": clone(self._granted)}
        return {"t": "note", "key": self._key, "note": self._writer.thread.codec.encode(note)}


def _key_of(ns: str) -> str:
    return f"usage/{ns}"


def track_usage(graph: Graph, prices: Prices | None = None) -> Graph:
    """A copy of a compiled graph whose runs count their tokens and cost, for `get_usage`."""
    if not isinstance(graph, Compiled):
        raise TypeError(f"track_usage takes a compiled graph, not {graph!r:.80}.")
    tracked = copy.copy(graph)
    tracked.program = copy.copy(graph.program)
    Metering(checked_prices(prices)).add_to(tracked.program)
    return tracked


def get_usage(graph: Compiled, config: RunnableConfig) -> Totals:
    """What a thread has used so far, in all and in its latest run. That run may be paused, or have failed."""
    saver = graph.checkpointer
    if not isinstance(saver, BaseCheckpointSaver):
        raise ValueError("get_usage reads a thread, so the graph needs a checkpointer.")
    thread = saver.journal.load(check_thread_id(config.get("configurable", {}).get("thread_id")))
    with thread.lock:
        note: dict[str, Usage] | None = thread.codec.decode(thread.notes.get(_key_of("")))
    if note:
        return Totals(run=note["run"], thread=note["thread"])
    if graph.program.new_meter is None:
        raise ValueError("This graph does not count its usage. Give it UsageMiddleware(), or use track_usage(graph).")
    return Totals(run=no_usage(), thread=no_usage())
