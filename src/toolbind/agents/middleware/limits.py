"""Middleware that caps an agent's model calls or tool calls, in one run or in a whole thread.

The counts are in the state, so they outlast a pause or a crash. A run starts with each new input.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Literal

from toolbind.agents.middleware.base import AgentMiddleware, Hooks, Update, require_tool
from toolbind.agents.middleware.decorators import hook_config
from toolbind.concurrency.drivers import Driver
from toolbind.engine.state import Values, record_type
from toolbind.errors import ToolbindError
from toolbind.messages.calls import is_whole
from toolbind.messages.pairing import last_round
from toolbind.messages.tool_results import error_result, refusal
from toolbind.messages.types import AIMessage
from toolbind.runtime.context import Runtime
from toolbind.tools.toolset import ToolSet


class ModelCallLimitExceededError(ToolbindError):
    """`ModelCallLimitMiddleware` stopped the run before a model call."""


class ToolCallLimitExceededError(ToolbindError):
    """`ToolCallLimitMiddleware` stopped the run. No call of the last reply ran."""


class _Limit(AgentMiddleware):
    def __init__(
        self, thread_limit: int | None, run_limit: int | None, exit_behavior: str, behaviors: Sequence[str]
    ) -> None:
        limits = [limit for limit in (thread_limit, run_limit) if limit is not None]
        if not limits or not all(type(limit) is int and limit >= 0 for limit in limits):
            raise ValueError(f"{self.name} needs thread_limit or run_limit, as a whole number of at least 0.")
        if exit_behavior not in behaviors:
            raise ValueError(f"exit_behavior must be one of {', '.join(behaviors)}, not {exit_behavior!r}.")
        self.thread_limit = thread_limit
        self.run_limit = run_limit
        self.exit_behavior = exit_behavior
        self.state_key = f"_{self.name}"
        self.state_schema = record_type("Counts", {self.state_key: dict[str, int]})


class _Counter:
    def __init__(self, limit: _Limit, state: Values) -> None:
        self.limit = limit
        self.counts = {"thread": 0, "run": 0, **state.get(limit.state_key, {})}

    def admit(self) -> str | None:
        """Count one more call, or name the limit that forbids it."""
        for span, most in (("thread", self.limit.thread_limit), ("run", self.limit.run_limit)):
            if most is not None and self.counts[span] >= most:
                return f"{most} per {span}"
        self.counts["thread"] += 1
        self.counts["run"] += 1
        return None

    def as_update(self) -> dict[str, object]:
        return {self.limit.state_key: self.counts}


async def _start_run(limit: _Limit, driver: Driver, state: Values, runtime: Runtime) -> Update:
    counter = _Counter(limit, state)
    counter.counts["run"] = 0
    return counter.as_update()


class ModelCallLimitMiddleware(_Limit):
    """At the limit, "end" closes the run with a message that says so, and "error" raises."""

    def __init__(
        self,
        *,
        thread_limit: int | None = None,
        run_limit: int | None = None,
        exit_behavior: Literal["end", "error"] = "end",
    ) -> None:
        super().__init__(thread_limit, run_limit, exit_behavior, ("end", "error"))

    def __hooks__(self, toolset: ToolSet) -> Hooks:
        return Hooks(before_agent=partial(_start_run, self), before_model=self.__count_call)

    @hook_config(can_jump_to=["end"])
    async def __count_call(self, driver: Driver, state: Values, runtime: Runtime) -> Update:
        counter = _Counter(self, state)
        reached = counter.admit()
        if reached is None:
            return counter.as_update()
        text = f"Stopped at the limit on model calls ({reached})."
        if self.exit_behavior == "error":
            raise ModelCallLimitExceededError(text)
        return {"messages": [AIMessage(text)], "jump_to": "end"}


class ToolCallLimitMiddleware(_Limit):
    """Counts the model's calls to `tool_name`, or to all tools.

    With "continue", a call over the limit gets an error result and the others run. With "end" or "error",
    no call of that reply runs, and the run closes with a message or raises.
    """

    def __init__(
        self,
        *,
        tool_name: str | None = None,
        thread_limit: int | None = None,
        run_limit: int | None = None,
        exit_behavior: Literal["continue", "end", "error"] = "continue",
    ) -> None:
        self.tool_name = tool_name
        super().__init__(thread_limit, run_limit, exit_behavior, ("continue", "end", "error"))

    @property
    def name(self) -> str:
        if self.tool_name:
            return f"{type(self).__name__}[{self.tool_name}]"
        return type(self).__name__

    def __hooks__(self, toolset: ToolSet) -> Hooks:
        hooks = Hooks(before_agent=partial(_start_run, self), after_model=self.__count_calls)
        if self.tool_name is None:
            return hooks
        require_tool(toolset, "tool_name", self.tool_name)
        return hooks._replace(watched_tools=[self.tool_name])

    @hook_config(can_jump_to=["end"])
    async def __count_calls(self, driver: Driver, state: Values, runtime: Runtime) -> Update:
        calls = last_round(state["messages"]).open_calls()
        counted = [call for call in calls if is_whole(call) and self.tool_name in (None, call["name"])]
        if not counted:
            return None
        counter = _Counter(self, state)
        reached = None
        blocked = []
        for call in counted:
            reached = counter.admit()
            if reached:
                blocked.append(call)
        if not blocked:
            return counter.as_update()

        subject = f"calls to {self.tool_name!r}" if self.tool_name else "tool calls"
        cause = f"the limit on {subject} ({reached})"
        if self.exit_behavior == "error":
            raise ToolCallLimitExceededError(f"Stopped at {cause}.")
        if self.exit_behavior == "continue":
            text = f"Error: this call was not run, because {cause} was reached. Make no more {subject}."
            return {**counter.as_update(), "messages": [error_result(call, text) for call in blocked]}
        text = f"Error: this call was not run, because the run stopped at {cause}."
        results = [error_result(call, text) if is_whole(call) else refusal(call) for call in calls]
        return {"messages": [*results, AIMessage(f"Stopped at {cause}.")], "jump_to": "end"}
