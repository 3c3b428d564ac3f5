"""`HumanInTheLoopMiddleware`: approvals for tools that do not ask for them themselves, in LangChain's shape."""

from __future__ import annotations

import warnings
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NotRequired, TypedDict

from toolbind.agents.middleware.base import AgentMiddleware, Hooks, require_tool
from toolbind.agents.tool_hooks import ToolCallRequest
from toolbind.concurrency.drivers import Driver
from toolbind.errors import GraphDefinitionError, did_you_mean
from toolbind.messages.calls import ToolCall
from toolbind.runtime.approvals import DECISION_TYPES, PER_CALL
from toolbind.runtime.scope import get_runtime
from toolbind.tools.injection import ToolRuntime
from toolbind.tools.toolset import Review, ToolSet


class InterruptOnConfig(TypedDict):
    """`description` may be a function of the call, the state and the runtime. `when` says which calls to ask about."""

    allowed_decisions: Sequence[str]
    description: NotRequired[str | Callable[..., str]]
    args_schema: NotRequired[dict[str, Any]]
    when: NotRequired[Callable[[ToolCallRequest], bool | Awaitable[bool]]]


class HumanInTheLoopMiddleware(AgentMiddleware):
    """Pauses once for all of a reply's calls to the named tools. Resume with `{"decisions": [{"type": …}, …]}`.

    With `interrupt_mode="per_call"`, each call is a question of its own, to answer by its id with one decision.
    It has no hook of its own. It tells the guard which tools to ask about, so no other hook can get around it.
    """

    def __init__(
        self,
        interrupt_on: Mapping[str, bool | InterruptOnConfig],
        *,
        description_prefix: str = "Tool execution requires approval",
        interrupt_mode: Literal["batched", "per_call"] = "batched",
    ) -> None:
        if interrupt_mode not in ("batched", "per_call"):
            raise ValueError(f"interrupt_mode must be 'batched' or 'per_call', not {interrupt_mode!r}.")
        self.interrupt_mode = interrupt_mode
        self.interrupt_on = interrupt_on
        self.description_prefix = description_prefix

    def __hooks__(self, toolset: ToolSet) -> Hooks:
        reviews: dict[str, Review] = {}
        for name, rule in self.interrupt_on.items():
            require_tool(toolset, "interrupt_on", name)
            if rule is not False:
                settings = _to_settings(name, rule)
                when = partial(_is_wanted, settings["when"]) if settings.get("when") else None
                reviews[name] = Review(partial(self.__describe, settings), when)
        return Hooks(reviews=reviews)

    def __describe(self, settings: InterruptOnConfig, call: ToolCall, state: object) -> dict[str, object]:
        default = f"{self.description_prefix}\n\nTool: {call['name']}\nArgs: {call['args']}"
        description = settings.get("description", default)
        if callable(description):
            description = description(call, state, get_runtime())
        details: dict[str, object] = {
            "description": description,
            "allowed_decisions": list(settings["allowed_decisions"]),
        }
        if "args_schema" in settings:
            details["args_schema"] = settings["args_schema"]
        if self.interrupt_mode == "per_call":
            return {**details, "type": PER_CALL, "name": call["name"]}
        return details


async def _is_wanted(
    when: Callable[..., object], driver: Driver, call: ToolCall, tool: Any, runtime: ToolRuntime
) -> bool:
    return bool(await driver.call(when, ToolCallRequest(call, tool, runtime.state, runtime)))


def _to_settings(name: str, rule: bool | InterruptOnConfig) -> InterruptOnConfig:
    if rule is True:
        return {"allowed_decisions": DECISION_TYPES}
    if isinstance(rule, Mapping):
        known = InterruptOnConfig.__annotations__
        for key in rule.keys() - known.keys():
            warnings.warn(f"interrupt_on[{name!r}] has no setting {key!r}.{did_you_mean(key, known)}", stacklevel=2)
        allowed = rule.get("allowed_decisions")
        if allowed and set(allowed) <= set(DECISION_TYPES):
            return rule
    raise GraphDefinitionError(
        f"interrupt_on[{name!r}] must be True, False or have allowed_decisions from {list(DECISION_TYPES)}."
    )
