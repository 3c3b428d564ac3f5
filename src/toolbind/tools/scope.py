"""What a call carries with it down the path: where it stands, and what its `ToolNode` wants of every call."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeAlias

from toolbind.concurrency.drivers import Driver, Work
from toolbind.messages.calls import ToolCall
from toolbind.runtime.config import Config
from toolbind.runtime.scope import Scope
from toolbind.tools.definition import ToolDefinition
from toolbind.tools.injection import ToolRuntime
from toolbind.tools.results import Outcome
from toolbind.tools.toolset import ToolSet

# The rest of the path, given the call, the tool and the state as the hooks have left them
RestOfPath: TypeAlias = Callable[[Driver, ToolCall, ToolDefinition | None, object], Work[Outcome]]


class CallHooks(Protocol):
    """All of a node's `wrap_tool_call` hooks, as one."""

    async def __call__(
        self, driver: Driver, call: ToolCall, tool: ToolDefinition | None, runtime: ToolRuntime, handler: RestOfPath
    ) -> Outcome: ...


class Pipeline(NamedTuple):
    """What applies to each call of one `ToolNode`, and to the calls that those make in turn."""

    toolset: ToolSet
    hooks: CallHooks | None
    explain: Callable[[Exception], str | None]  # What to tell the model of an exception. `None` ends the run


class CallScope(Scope):
    """The scope of a call under a `ToolNode`, or of the body that runs for that call."""

    __slots__ = ("depth", "handed_to", "last_outcome", "pipeline", "state", "unfinished")

    def __init__(
        self,
        outer: Scope,
        path: str,
        config: Config,
        pipeline: Pipeline,
        state: object,
        depth: int = 0,
        handed_to: ToolDefinition | None = None,
    ) -> None:
        super().__init__(outer.task, path, config, outer)
        self.pipeline = pipeline
        self.state = state
        self.depth = depth  # How many `call_tool`s lie between the model's call and this one
        self.handed_to = handed_to  # The tool that serves this call, as opposed to one that a hook or a body invokes
        self.unfinished = 0  # How many executions the hooks have begun, and not seen to their end
        self.last_outcome: Outcome | None = None  # Of the latest execution, as the hooks were given it

    def handing_to(self, tool: ToolDefinition, state: object) -> CallScope:
        """The same place in the task, once the hooks have settled the tool and the state."""
        scope = CallScope(self, self.path, self.config, self.pipeline, state, self.depth, tool)
        scope.counts = self.counts  # Shared, so that a hook which runs the tool twice gets two keys
        return scope

    def for_nested_call(self, path: str) -> CallScope:
        return CallScope(self, path, self.config, self.pipeline, self.state, self.depth + 1)


def scope_of_body(outer: Scope, path: str, config: Config) -> Scope:
    """Under a `ToolNode`, a body keeps its call's pipeline and state, for the tools that it calls in turn."""
    if isinstance(outer, CallScope):
        return CallScope(outer, path, config, outer.pipeline, outer.state, outer.depth)
    return Scope(outer.task, path, config, outer)
