"""Where a run goes after a reply, and after its results."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from toolbind.graph.actions import never_blocks
from toolbind.graph.builder import DrawnPaths, StateGraph
from toolbind.messages.convert import to_message
from toolbind.messages.types import AIMessage, ToolMessage
from toolbind.tools.base import BaseTool


class Route(NamedTuple):
    """Where a node leads: to its one end, or where `choose` says. `ends` are the ones worth drawing."""

    ends: list[str]
    choose: Callable[[Any], str] | None = None

    def add_to(self, graph: StateGraph, source: str) -> None:
        if self.choose is None:
            graph.add_edge(source, self.ends[0])
        else:
            graph.add_conditional_edges(source, never_blocks(self.choose), DrawnPaths(self.ends))


def messages_in(state: object, key: str = "messages") -> Sequence[object]:
    messages: Sequence[object] | None
    if isinstance(state, list):
        messages = state
    elif type(state) is dict or isinstance(state, Mapping):
        messages = state.get(key)
    else:
        messages = getattr(state, key, None)
    if not messages:
        raise ValueError(f"The state has no messages under {key!r}.")
    return messages


@never_blocks
def tools_condition(state: object, messages_key: str = "messages") -> Literal["tools", "__end__"]:
    """A router: to "tools" if the last message has calls, even invalid ones, since the model must be told."""
    last = to_message(messages_in(state, messages_key)[-1])
    if isinstance(last, AIMessage) and (last.tool_calls or last.invalid_tool_calls):
        return "tools"
    return "__end__"


def round_ends_the_run(results: Sequence[ToolMessage], tools: Mapping[str, BaseTool]) -> bool:
    """True after an accepted structured answer, or when every call was to a `return_direct` tool and succeeded."""
    all_return_directly = bool(results)
    for result in results:
        if result.response_metadata.get("final_answer"):
            return True
        all_return_directly = all_return_directly and _returns_directly(result, tools)
    return all_return_directly


def _returns_directly(result: ToolMessage, tools: Mapping[str, BaseTool]) -> bool:
    tool = tools.get(result.name or "")
    return result.status == "success" and tool is not None and tool.return_direct
