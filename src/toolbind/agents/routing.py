"""Where a run goes after a reply, and after its results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from toolbind.graph.actions import never_blocks
from toolbind.messages.convert import to_message
from toolbind.messages.types import AIMessage, ToolMessage


def messages_in(state: Any, key: str = "messages") -> Sequence[Any]:
    messages = (
        state
        if isinstance(state, list)
        else state.get(key)
        if isinstance(state, Mapping)
        else getattr(state, key, None)
    )
    if not messages:
        raise ValueError(f"The state has no messages under {key!r}.")
    return messages


@never_blocks
def tools_condition(state: Any, messages_key: str = "messages") -> Literal["tools", "__end__"]:
    """A router: to "tools" if the last message has calls, even invalid ones, since the model must be told."""
    last = to_message(messages_in(state, messages_key)[-1])
    return "tools" if isinstance(last, AIMessage) and (last.tool_calls or last.invalid_tool_calls) else "__end__"


def round_ends_the_run(results: Sequence[ToolMessage], tools: Mapping[str, Any]) -> bool:
    """True after an accepted structured answer, or when every call was to a `return_direct` tool and succeeded."""
    if any(result.response_metadata.get("final_answer") for result in results):
        return True
    return bool(results) and all(
        result.status == "success" and getattr(tools.get(result.name or ""), "return_direct", False)
        for result in results
    )
