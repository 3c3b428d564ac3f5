"""`UsageMiddleware` and `BudgetMiddleware`: they give an agent's runs a meter."""

from __future__ import annotations

from typing import Literal, NotRequired

from toolbind.agents.middleware.base import AgentMiddleware, AgentState, Hooks, Update, require_positive
from toolbind.agents.usage.meter import Budget, Metering, RunMeter, Span, Unit
from toolbind.agents.usage.prices import Prices, checked_prices
from toolbind.agents.usage.totals import Totals
from toolbind.concurrency.drivers import Driver
from toolbind.engine.task import current_task
from toolbind.runtime.context import Runtime
from toolbind.tools.toolset import ToolSet


class _State(AgentState):
    usage: NotRequired[Totals | None]


class UsageMiddleware(AgentMiddleware):
    """Counts the tokens and cost of every request in a run: those of sub-agents, summaries and retries too.

    A finished run's output has `usage`, with the totals of the `"run"` and of its `"thread"`. `prices` has dollars for
    a million tokens, by model: `{"my-model": {"input": 1.25, "output": 10}}`. An unknown cost is `None`.
    """

    state_schema = _State

    def __init__(self, *, prices: Prices | None = None) -> None:
        self.__metering__ = Metering(checked_prices(prices))

    def __hooks__(self, toolset: ToolSet) -> Hooks:
        return Hooks(before_agent=_clear, after_agent=_report, metering=self.__metering__)


async def _clear(driver: Driver, state: _State, runtime: Runtime) -> Update:
    """A run that pauses must not show the totals of the one before it."""
    return {"usage": None} if state.get("usage") else None


async def _report(driver: Driver, state: _State, runtime: Runtime) -> Update:
    meter = current_task().meter
    assert isinstance(meter, RunMeter)
    return {"usage": meter.totals()}


class BudgetMiddleware(UsageMiddleware):
    """Also limits the tokens, dollars or seconds of a run or a thread. They are checked before each turn of the model.

    At a limit, "end" makes one last request for an answer, with no tools. "ask" pauses the run: resume it with `True`
    to allow as much again, or with `False` to end it in that way.
    """

    def __init__(
        self,
        *,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        max_seconds: float | None = None,
        per: Span = "run",
        exit_behavior: Literal["end", "ask"] = "end",
        prices: Prices | None = None,
    ) -> None:
        super().__init__(prices=prices)
        require_positive(max_tokens=max_tokens, max_cost=max_cost, max_seconds=max_seconds)
        if per not in ("run", "thread"):
            raise ValueError(f"per must be 'run' or 'thread', not {per!r}.")
        if exit_behavior not in ("end", "ask"):
            raise ValueError(f"exit_behavior must be 'end' or 'ask', not {exit_behavior!r}.")
        limits: dict[Unit, float | None] = {"total_tokens": max_tokens, "cost": max_cost, "seconds": max_seconds}
        budgets = [Budget(per, unit, limit, exit_behavior == "ask") for unit, limit in limits.items() if limit]
        if not budgets:
            raise ValueError("BudgetMiddleware needs max_tokens, max_cost or max_seconds.")
        self.__metering__.budgets = budgets
        self.__name = f"{type(self).__name__}[{','.join([per, *(budget.unit for budget in budgets), exit_behavior])}]"

    @property
    def name(self) -> str:
        return self.__name
