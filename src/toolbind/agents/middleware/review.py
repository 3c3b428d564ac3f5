"""`HumanInTheLoopMiddleware`: approvals for tools that do not ask for them themselves, in LangChain's shape."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NotRequired, TypedDict

from toolbind.agents.middleware.base import AgentMiddleware, Hooks, require_tool
from toolbind.errors import GraphDefinitionError
from toolbind.messages.calls import ToolCall
from toolbind.runtime.approvals import DECISION_TYPES
from toolbind.runtime.scope import get_runtime
from toolbind.tools.toolset import Review, ToolSet


class InterruptOnConfig(TypedDict):
    """`description` may be a function of the call, the state and the runtime."""

    allowed_decisions: Sequence[str]
    description: NotRequired[str | Callable[..., str]]
    args_schema: NotRequired[dict[str, Any]]


class HumanInTheLoopMiddleware(AgentMiddleware):
    """Pauses once for all of a reply's calls to the named tools. Resume with `{"decisions": [{"type": …}, …]}`.

    It has no hook of its own. It tells the guard which tools to ask about, so no other hook can get around it.
    """

    def __init__(
        self,
        interrupt_on: Mapping[str, bool | InterruptOnConfig],
        *,
        description_prefix: str = "Tool execution requires approval",
    ) -> None:
        self.interrupt_on = interrupt_on
        self.description_prefix = description_prefix

    def __hooks__(self, toolset: ToolSet) -> Hooks:
        reviews: dict[str, Review] = {}
        for name, rule in self.interrupt_on.items():
            require_tool(toolset, "interrupt_on", name)
            if rule is not False:
                reviews[name] = partial(self.__describe, _to_settings(name, rule))
        return Hooks(reviews=reviews)

    def __describe(self, settings: InterruptOnConfig, call: ToolCall, state: object) -> dict[str, object]:
        default = f"{self.description_prefix}\n\nTool: {call['name']}\nArgs: {call['args']}"
        description = settings.get("description", default)
        if callable(description):
            description = description(call, state, get_runtime())
        return {"description": description, "allowed_decisions": list(settings["allowed_decisions"])}


def _to_settings(name: str, rule: bool | InterruptOnConfig) -> InterruptOnConfig:
    if rule is True:
        return {"allowed_decisions": DECISION_TYPES}
    if isinstance(rule, Mapping):
        allowed = rule.get("allowed_decisions")
        if allowed and set(allowed) <= set(DECISION_TYPES):
            return rule
    raise GraphDefinitionError(
        f"interrupt_on[{name!r}] must be True, False or have allowed_decisions from {list(DECISION_TYPES)}."
    )
