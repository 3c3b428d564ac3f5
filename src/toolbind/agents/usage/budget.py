"""What an agent does before a turn, when a budget of its own or of an agent above it is used up.

Only the budget's own agent pauses for more. A sub-agent may have been started by a tool that never expected a pause,
and which would then start again from its first line. So a sub-agent always ends, with what it has.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from toolbind.agents.middleware.base import ModelRequest, ModelResponse
from toolbind.agents.usage.meter import Budget, RunMeter, live_meters
from toolbind.agents.usage.prices import dollars
from toolbind.agents.wrapping import Handler, Wrapper, wrapped
from toolbind.concurrency.drivers import Driver
from toolbind.control import GraphInterrupt, Interrupt
from toolbind.engine.task import Task, current_task
from toolbind.errors import ApprovalRequiredError, UnknownPriceError
from toolbind.messages.pairing import last_round
from toolbind.messages.types import AIMessage, BaseMessage, HumanMessage, ToolMessage
from toolbind.models.loops import without_calls
from toolbind.runtime.scope import require_scope

LAST_WORDS = "The budget is used up, so no more tools can run. Answer with what you have, and say what is left undone."

_NAMES = {"total_tokens": "tokens", "cost": "cost", "seconds": "seconds"}


class _Overrun(NamedTuple):
    meter: RunMeter
    budget: Budget
    used: float

    @property
    def reason(self) -> str:
        allowance = _amount(self.budget, self.meter.allowance(self.budget))
        return f"the {self.budget.span}'s budget of {allowance} is used up"


async def reason_to_stop(driver: Driver) -> str | None:
    """Why the running agent must end now, if it must. Pauses the run at a budget that asks for more."""
    task = current_task()
    overruns = _overruns(task)
    for overrun in overruns:
        if _is_final(overrun, task):
            return overrun.reason
    for overrun in overruns:
        if not await _ask_for_more(driver, task, overrun):
            return overrun.reason
    return None


def will_make_no_request(messages: Sequence[BaseMessage]) -> bool:
    """For a hook that would spend tokens to prepare the agent's next request."""
    task = current_task()
    return not _has_new_results(messages) and any(_is_final(overrun, task) for overrun in _overruns(task))


def _is_final(overrun: _Overrun, task: Task) -> bool:
    return not (overrun.budget.may_ask and overrun.meter.run is task.run)


def _overruns(task: Task) -> list[_Overrun]:
    overruns = []
    for meter in live_meters(task.meter):
        for budget in meter.budgets:
            used = _used(meter, budget)
            if used >= meter.allowance(budget):
                overruns.append(_Overrun(meter, budget, used))
    return overruns


def _used(meter: RunMeter, budget: Budget) -> float:
    usage = meter.totals()[budget.span]
    used = usage[budget.unit]
    if used is None:
        model = next(name for name, counts in usage["models"].items() if counts["cost"] is None)
        raise UnknownPriceError(
            f"The budget of money cannot be kept, because the price of {model!r} is unknown. Give it in dollars "
            f"for a million tokens: prices={{{model!r}: {{'input': …, 'output': …}}}}, or --price IN,OUT on the "
            "command line. The extra `prices` knows many hosted models."
        )
    return used


async def _ask_for_more(driver: Driver, task: Task, overrun: _Overrun) -> bool:
    """Pauses the run until there is an answer. A yes allows as much again."""
    meter, budget, used = overrun
    if task.ledger is None or not task.ledger.durable:
        raise ApprovalRequiredError(
            f"Stopped because {overrun.reason}. To ask for more, the agent needs a checkpointer."
        )
    # Not `interrupt()`, which numbers its questions. Once more is granted, a restart would not ask this one again
    scope = require_scope("A budget")
    question_id = scope.key_of(f"/budget:{budget.span}:{budget.unit}:{meter.allowance(budget)}")
    if not task.ledger.is_answered(question_id):
        more = _amount(budget, budget.limit)
        question = {
            "type": "budget",
            "message": f"The {budget.span} has used {_amount(budget, used)}. Allow {more} more?",
            "per": budget.span,
            "unit": _NAMES[budget.unit],
            "used": used,
            "limit": meter.allowance(budget),
        }
        raise GraphInterrupt([Interrupt(question, question_id, {"type": "boolean"})])
    if task.ledger.answer(question_id) is not True:
        return False
    await meter.grant(driver, budget, used + budget.limit)
    return True


async def ask_last_time(
    ask: Handler, hooks: Sequence[Wrapper], driver: Driver, request: ModelRequest, reason: str
) -> ModelResponse:
    """One more request turns the results so far into an answer. Where there are none, nothing more is spent."""
    if not _has_new_results(request.messages):
        return ModelResponse([AIMessage(f"Stopped because {reason}.", response_metadata={"stopped": reason})])

    async def ask_without_tools(driver: Driver, request: ModelRequest) -> object:
        # Inside the hooks, which would take these words for the user's
        request = request.override(messages=[*request.messages, HumanMessage(LAST_WORDS)])
        if request.response_format is not None:  # Its answer may itself be a call
            return await ask(driver, request.override(tools=[]))
        return await ask(driver, request.override(tool_choice="none" if request.tools else None))

    response: ModelResponse = await wrapped(ask_without_tools, hooks)(driver, request)
    reply, *results = response.result
    if results or not isinstance(reply, AIMessage):
        reply.response_metadata["stopped"] = reason
        return response
    return ModelResponse([without_calls(reply, request.messages, reason)], response.structured_response)


def _has_new_results(messages: Sequence[BaseMessage]) -> bool:
    """Not if they only refuse the structured answer that the last request gave."""
    if not messages or not isinstance(messages[-1], ToolMessage):
        return False
    reply = last_round(messages).reply
    return reply is None or "stopped" not in reply.response_metadata


def _amount(budget: Budget, amount: float) -> str:
    if budget.unit == "cost":
        return dollars(amount)
    if budget.unit == "seconds":
        return f"{float(f'{amount:.4g}'):,g} s"
    return f"{amount:,.0f} tokens"
