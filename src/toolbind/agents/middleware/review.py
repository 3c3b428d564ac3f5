"""`HumanInTheLoopMiddleware`: approvals for tools that do not ask for them themselves, in LangChain's shape."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NotRequired, TypedDict

from toolbind.agents.middleware.base import AgentMiddleware
from toolbind.agents.tool_node import ToolNode
from toolbind.errors import GraphDefinitionError, did_you_mean
from toolbind.runtime.scope import get_runtime

DECISIONS = ("approve", "edit", "reject", "respond")


class InterruptOnConfig(TypedDict):
    """`description` may be a function of the call, the state and the runtime."""

    allowed_decisions: list[str]
    description: NotRequired[str | Callable[..., str]]
    args_schema: NotRequired[dict[str, Any]]


class HumanInTheLoopMiddleware(AgentMiddleware):
    """Pauses once for all of a reply's calls to the named tools. Resume with `{"decisions": [{"type": …}, …]}`."""

    def __init__(
        self,
        interrupt_on: Mapping[str, bool | InterruptOnConfig],
        *,
        description_prefix: str = "Tool execution requires approval",
    ) -> None:
        self.interrupt_on, self.description_prefix = interrupt_on, description_prefix

    def _attach(self, tool_node: ToolNode) -> None:
        for name, rule in self.interrupt_on.items():
            if name not in tool_node.tools_by_name:
                hint = did_you_mean(name, tool_node.tools_by_name)
                raise GraphDefinitionError(f"interrupt_on names {name!r}, which is not one of the agent's tools.{hint}")
            if rule is False:
                continue
            settings: Any = {"allowed_decisions": DECISIONS} if rule is True else rule
            allowed = settings.get("allowed_decisions") if isinstance(settings, Mapping) else None
            if not allowed or set(allowed) - set(DECISIONS):
                raise GraphDefinitionError(
                    f"interrupt_on[{name!r}] must be True, False or have allowed_decisions from {list(DECISIONS)}."
                )
            tool_node.reviews[name] = partial(self._review, settings)

    def _review(self, settings: InterruptOnConfig, call: Any, state: object) -> dict[str, Any]:
        description = settings.get(
            "description", f"{self.description_prefix}\n\nTool: {call['name']}\nArgs: {call['args']}"
        )
        if callable(description):
            description = description(call, state, get_runtime())
        return {"description": description, "allowed_decisions": list(settings["allowed_decisions"])}
