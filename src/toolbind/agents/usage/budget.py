"""What an agent does before a turn, when a budget of its own or of an agent above it is used up.

Only the budget's own agent pauses for more. A sub-agent may have been started by a tool that never expected a pause,
and which would then start again from its first line. So a sub-agent always ends, with what it has.
"""

from __future__ import annotations

from typing import NamedTuple

from toolbind.agents.middleware.base import ModelRequest, ModelResponse
from toolbind.agents.usage.meter import Budget, RunMeter
from toolbind.agents.usage.prices import dollars
from toolbind.agents.wrapping import Handler
from toolbind.concurrency.drivers import Driver
from toolbind.control import GraphInterrupt, Interrupt
from toolbind.engine.task import Task, current_task
from toolbind.errors import ApprovalRequiredError, UnknownPriceError
from toolbind.messages.types import AIMessage, HumanMessage, ToolMessage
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


async def ask_within_budgets(ask: Handler, driver: Driver, request: ModelRequest) -> ModelResponse:
    task = current_task()
    overruns = _overruns(task)
    final = [each for each in overruns if not (each.budget.may_ask and each.meter.run is task.run)]
    if final:
        return await _last_turn(ask, driver, request, final[0].reason)
    for overrun in overruns:
        if not await _ask_for_more(driver, task, overrun):
            return await _last_turn(ask, driver, request, overrun.reason)
    response: ModelResponse = await ask(driver, request)
    return response


def _overruns(task: Task) -> list[_Overrun]:
    overruns = []
    for meter in task.meters:
        if not isinstance(meter, RunMeter) or meter.run.is_over:
            continue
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
            f"max_cost cannot be kept, because the price of {model!r} is unknown. Give it in dollars for a million "
            f"tokens, as prices={{{model!r}: {{'input': …, 'output': …}}}}. The extra `prices` knows many models."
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


async def _last_turn(ask: Handler, driver: Driver, request: ModelRequest, reason: str) -> ModelResponse:
    """One more request turns the results so far into an answer. Where there are none, nothing more is spent."""
    messages = request.messages
    if not (messages and isinstance(messages[-1], ToolMessage)) or _was_stopped(request):
        return ModelResponse([AIMessage(f"Stopped because {reason}.", response_metadata={"stopped": reason})])
    request = request.override(messages=[*messages, HumanMessage(LAST_WORDS)])
    if request.response_format is not None:  # Its answer may itself be a call
        request = request.override(tools=[])
    elif request.tools:
        request = request.override(tool_choice="none")
    response: ModelResponse = await ask(driver, request)
    reply, *results = response.result
    if results or not isinstance(reply, AIMessage):
        reply.response_metadata["stopped"] = reason
        return response
    return ModelResponse([without_calls(reply, messages, reason)], response.structured_response)


def _was_stopped(request: ModelRequest) -> bool:
    """Whether the last request has been made already, and gave a structured answer that was refused."""
    reply = next((message for message in reversed(request.messages) if isinstance(message, AIMessage)), None)
    return reply is not None and "stopped" in reply.response_metadata


def _amount(budget: Budget, amount: float) -> str:
    if budget.unit == "cost":
        return dollars(amount)
    if budget.unit == "seconds":
        return f"{round(amount, 2):,g} s"
    return f"{amount:,.0f} tokens"
