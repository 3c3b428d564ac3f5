"""`ToolSet`: which tools a `ToolNode` has, and which of them a person must review."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from toolbind.concurrency.drivers import Driver, Work
from toolbind.errors import did_you_mean
from toolbind.messages.calls import ToolCall
from toolbind.tools.definition import ToolDefinition
from toolbind.tools.injection import ToolRuntime


class Review(NamedTuple):
    """Middleware's wish that a person decides on a tool's calls."""

    describe: Callable[[ToolCall, object], Mapping[str, object]]  # From the call and the state, more for the question
    when: Callable[[Driver, ToolCall, ToolDefinition, ToolRuntime], Work[bool]] | None = None  # Else for every call


class ToolSet(NamedTuple):
    tools: Sequence[ToolDefinition]
    by_name: Mapping[str, ToolDefinition]
    reviews: Mapping[str, Review]
    watched: Collection[str] = ()  # Middleware looks for their calls in the model's replies

    def may_need_approval(self, name: str | None) -> bool:
        tool = self.by_name.get(name or "")
        return tool is not None and (tool.approval is not False or name in self.reviews)

    def for_direct_use(self) -> Sequence[ToolDefinition]:
        """`runtime.tools`. A reviewed tool needs approval by itself, even on a thread that has no scope."""
        if not self.reviews:
            return self.tools
        return [
            tool.model_copy(update={"approval": True}) if tool.name in self.reviews else tool for tool in self.tools
        ]

    def why_not_found(self, name: str) -> str:
        hint = did_you_mean(name, self.by_name) or f" The tools are: {', '.join(self.by_name) or 'none'}."
        return f"there is no tool named {name!r}.{hint}"


class ToolRunner:
    """A node that sends each of its calls down the one path. So a call that it has no record of has not started."""

    @abstractmethod
    def __toolset__(self) -> ToolSet: ...
