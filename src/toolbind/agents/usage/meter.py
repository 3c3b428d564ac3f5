"""The meter of one run. The turn loop tells it of each request that is made anywhere inside that run."""

from __future__ import annotations

import copy
import threading
import time
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias, TypeVar

from toolbind.agents.usage.account import Account, open_account
from toolbind.agents.usage.prices import Price, Prices, checked_prices
from toolbind.agents.usage.totals import Counts, Totals, counts_of, no_usage
from toolbind.concurrency.drivers import Driver
from toolbind.engine.context import RunContext
from toolbind.engine.program import Compiled, Program
from toolbind.engine.progress import Progress
from toolbind.journal.journal import check_thread_id
from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.journal.writer import Writer
from toolbind.runtime.config import RunnableConfig
from toolbind.runtime.scope import Meter, MeteredRequest, node_names_in
from toolbind.tools.keys import tools_on
from toolbind.util.ignored import warn_ignored

Graph = TypeVar("Graph", bound=Compiled)
Span: TypeAlias = Literal["run", "thread"]
Unit: TypeAlias = Literal["total_tokens", "cost", "seconds"]

_THREAD_KEY = "usage/thread/"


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
        self.outer = self.run.meter
        self.budgets = metering.budgets
        self.prices = metering.prices
        for outer in live_meters(self.outer)[:1]:
            self.prices = outer.prices | self.prices
        self._lock = threading.Lock()
        self._since = time.monotonic()

        recorder = progress.recorder
        ledger = recorder.writer if recorder else self.run.ledger
        writer = ledger if isinstance(ledger, Writer) else None
        first = recorder.checkpoint.first.seq if recorder and recorder.checkpoint else 0
        self._accounts: dict[Span, Account] = {
            "run": open_account(writer, _run_key(self.run.ns, first), self.prices),
            "thread": open_account(writer, _thread_key(self.run), self.prices),
        }
        if writer is None and any(budget.span == "thread" for budget in self.budgets):
            warn_ignored("per='thread'", "without a checkpointer there is no thread, so each run has the whole budget")

    def totals(self) -> Totals:
        self._add_time()
        return Totals(run=self._accounts["run"].usage, thread=self._accounts["thread"].usage)

    def allowance(self, budget: Budget) -> float:
        """The limit, or what a person has raised it to."""
        if not budget.may_ask:
            return budget.limit
        return max(budget.limit, self._accounts[budget.span].granted.get(budget.unit, 0))

    async def grant(self, driver: Driver, budget: Budget, allowance: float) -> None:
        account = self._accounts[budget.span]
        account.granted[budget.unit] = allowance
        await account.save(driver)

    async def count(self, driver: Driver, request: MeteredRequest) -> None:
        counts = await driver.call(counts_of, request, self.prices)  # The list of prices takes a while to load
        for meter in live_meters(self):
            await meter.add(driver, request.model, counts)

    async def add(self, driver: Driver, model: str, counts: Counts) -> None:
        self._add_time()
        for account in self._accounts.values():
            account.add_request(model, counts)
        for account in self._accounts.values():
            await account.save(driver)

    def close(self) -> None:
        self._add_time()
        for account in self._accounts.values():
            account.save_soon()

    def _add_time(self) -> None:
        with self._lock:
            now = time.monotonic()
            for account in self._accounts.values():
                account.add_seconds(now - self._since)
            self._since = now


def live_meters(meter: Meter | None) -> list[RunMeter]:
    """The meter and those of the runs around it. Work in the background may have outlived some."""
    meters = []
    while isinstance(meter, RunMeter):
        if not meter.run.is_over:
            meters.append(meter)
        meter = meter.outer
    return meters


def _run_key(ns: str, first_checkpoint: int) -> str:
    return f"usage/run/{ns}/{first_checkpoint}"


def _thread_key(run: RunContext) -> str:
    """Every call of a sub-agent from one place adds to one total: it is known by its name and those above it."""
    names: list[str] = []
    while run.parent and run.caller:
        names[:0] = [node_names_in(run.caller.task.ns)[-1], *tools_on(run.caller.path)[-1:], run.program.name]
        run = run.parent
    return _THREAD_KEY + "/".join(names)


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
        head = thread.heads.get("")
        keys = [_run_key("", head.first.seq if head else 0), _THREAD_KEY]
        of_run, of_thread = thread.codec.decode([thread.notes.get(key, {}).get("usage") for key in keys])
    if of_thread is None and graph.program.new_meter is None:
        raise ValueError("This graph does not count its usage. Give it UsageMiddleware(), or use track_usage(graph).")
    return Totals(run=of_run or no_usage(), thread=of_thread or no_usage())
