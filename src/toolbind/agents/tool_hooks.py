"""`wrap_tool_call` hooks: the request that they get, and their place on a call's path."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from toolbind.agents.wrapping import Wrapper, wrapped
from toolbind.concurrency.drivers import Driver
from toolbind.messages.calls import ToolCall
from toolbind.tools.base import BaseTool
from toolbind.tools.convert import to_tool
from toolbind.tools.definition import ToolDefinition
from toolbind.tools.injection import ToolRuntime
from toolbind.tools.results import Outcome
from toolbind.tools.scope import RestOfPath


@dataclass
class ToolCallRequest:
    """What a `wrap_tool_call` hook gets. `tool` is `None` if the model named one that does not exist."""

    tool_call: ToolCall
    tool: BaseTool | None
    state: Any = field(repr=False)
    runtime: ToolRuntime = field(repr=False)

    def override(self, **changes: Any) -> ToolCallRequest:
        return replace(self, **changes)


class ToolHooks:
    """A node's hooks, as `tools.scope.CallHooks`."""

    def __init__(self, wrappers: list[Wrapper]) -> None:
        self.wrappers = wrappers

    async def __call__(
        self, driver: Driver, call: ToolCall, tool: ToolDefinition | None, runtime: ToolRuntime, handler: RestOfPath
    ) -> Outcome:
        async def innermost(driver: Driver, request: ToolCallRequest) -> Outcome:
            return await handler(driver, request.tool_call, _as_tool(request.tool), request.state)

        request = ToolCallRequest(call, _as_tool(tool), runtime.state, runtime)
        outcome: Outcome = await wrapped(innermost, self.wrappers)(driver, request)
        return outcome


def _as_tool(given: object) -> BaseTool | None:
    """A hook may put a plain function, or another library's tool, in the request."""
    if given is None:
        return None
    return to_tool(given)
