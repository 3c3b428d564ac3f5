"""Middleware that caps an agent's model calls or tool calls, in one run or in a whole thread."""

from __future__ import annotations

from typing import Any, Literal

from toolbind.agents.middleware.base import AgentMiddleware, Update, hook_config
from toolbind.agents.tool_node import ToolNode
from toolbind.concurrency.drivers import Driver
from toolbind.engine.state import record_type
from toolbind.errors import GraphDefinitionError, ToolbindError, did_you_mean
from toolbind.messages.pairing import last_round
from toolbind.messages.tool_results import error_result, refusal
from toolbind.messages.types import AIMessage


class ModelCallLimitExceededError(ToolbindError):
    """`ModelCallLimitMiddleware` stopped the run before a model call."""


class ToolCallLimitExceededError(ToolbindError):
    """`ToolCallLimitMiddleware` stopped the run. No call of the last reply ran."""


class _Limit(AgentMiddleware):
    """The counts are in the state, so they outlast a pause or a crash. A run starts with each new input."""

    def __init__(self, thread_limit: int | None, run_limit: int | None, exit_behavior: str, *behaviors: str) -> None:
        limits = [limit for limit in (thread_limit, run_limit) if limit is not None]
        if not limits or not all(type(limit) is int and limit >= 0 for limit in limits):
            raise ValueError(f"{self.name} needs thread_limit or run_limit, as a whole number of at least 0.")
        if exit_behavior not in behaviors:
            raise ValueError(f"exit_behavior must be one of {', '.join(behaviors)}, not {exit_behavior!r}.")
        self.thread_limit, self.run_limit, self.exit_behavior = thread_limit, run_limit, exit_behavior
        self._key = f"_{self.name}"
        self.state_schema = record_type("Counts", {self._key: dict[str, int]})

    async def _before_agent(self, driver: Driver, state: Any, runtime: Any) -> Update:
        return {self._key: {**self._counts(state), "run": 0}}

    def _counts(self, state: Any) -> dict[str, int]:
        return {"thread": 0, "run": 0, **state.get(self._key, {})}

    def _admit(self, counts: dict[str, int]) -> str | None:
        """Count one more call, or name the limit that forbids it."""
        for span, limit in (("thread", self.thread_limit), ("run", self.run_limit)):
            if limit is not None and counts[span] >= limit:
                return f"{limit} per {span}"
        counts.update(thread=counts["thread"] + 1, run=counts["run"] + 1)
        return None


class ModelCallLimitMiddleware(_Limit):
    """At the limit, "end" closes the run with a message that says so, and "error" raises."""

    def __init__(
        self,
        *,
        thread_limit: int | None = None,
        run_limit: int | None = None,
        exit_behavior: Literal["end", "error"] = "end",
    ) -> None:
        super().__init__(thread_limit, run_limit, exit_behavior, "end", "error")

    @hook_config(can_jump_to=["end"])
    async def _before_model(self, driver: Driver, state: Any, runtime: Any) -> Update:
        if (limit := self._admit(counts := self._counts(state))) is None:
            return {self._key: counts}
        text = f"Stopped at the limit on model calls ({limit})."
        if self.exit_behavior == "error":
            raise ModelCallLimitExceededError(text)
        return {"messages": [AIMessage(text)], "jump_to": "end"}


class ToolCallLimitMiddleware(_Limit):
    """Counts the calls to `tool_name`, or to all tools.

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
        super().__init__(thread_limit, run_limit, exit_behavior, "continue", "end", "error")

    @property
    def name(self) -> str:
        return type(self).__name__ + (f"[{self.tool_name}]" if self.tool_name else "")

    def _attach(self, tool_node: ToolNode) -> None:
        if self.tool_name is not None:
            require_tool(tool_node, "tool_name", self.tool_name)

    @hook_config(can_jump_to=["end"])
    async def _after_model(self, driver: Driver, state: Any, runtime: Any) -> Update:
        counts, calls = self._counts(state), last_round(state["messages"]).open_calls()
        counted = [call for call in calls if "error" not in call and self.tool_name in (None, call["name"])]
        blocked = [(call, limit) for call in counted if (limit := self._admit(counts))]
        if not blocked:
            return {self._key: counts} if counted else None
        subject = f"calls to {self.tool_name!r}" if self.tool_name else "tool calls"
        cause = f"the limit on {subject} ({blocked[0][1]})"
        text = f"Error: this call was not run, because {cause} was reached. Make no more {subject}."
        if self.exit_behavior == "continue":
            return {self._key: counts, "messages": [error_result(call, text) for call, _ in blocked]}
        if self.exit_behavior == "error":
            raise ToolCallLimitExceededError(f"Stopped at {cause}.")
        text = f"Error: this call was not run, because the run stopped at {cause}."
        results = [refusal(call) if "error" in call else error_result(call, text) for call in calls]
        return {"messages": [*results, AIMessage(f"Stopped at {cause}.")], "jump_to": "end"}


def require_tool(tool_node: ToolNode, option: str, name: str) -> None:
    """A misspelt name would switch a safeguard off in silence."""
    if name not in tool_node.tools_by_name:
        hint = did_you_mean(name, tool_node.tools_by_name)
        raise GraphDefinitionError(f"{option} names {name!r}, which is not one of the agent's tools.{hint}")
