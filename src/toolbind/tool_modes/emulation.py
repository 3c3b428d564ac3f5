"""What a server with tool calling does for a request, and the prompted and ReAct modes must do themselves."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from toolbind.errors import ToolDefinitionError
from toolbind.messages.types import AIMessage
from toolbind.tool_modes.turn import Turn
from toolbind.tools.convert import ToolSchemas


def with_chosen_tools(turn: Turn) -> Turn:
    """The turn with only the tools that `tool_choice` allows."""
    if len(turn.tools) != len(turn.tools.by_name):
        raise ToolDefinitionError("A provider's own tools, such as its web search, need tool_mode='native'.")
    if turn.tool_choice in (None, "auto", "required"):
        return turn
    if turn.tool_choice == "none":
        return replace(turn, tools=ToolSchemas())
    chosen = [tool for tool in turn.tools if tool["function"]["name"] == turn.tool_choice]
    return replace(turn, tools=ToolSchemas(chosen))


def must_call(turn: Turn) -> bool:
    """Whether `tool_choice` demands a call. The turn is one from `with_chosen_tools`."""
    return bool(turn.tools) and turn.tool_choice not in (None, "auto")


def has_answer_schema(turn: Turn) -> bool:
    """Whether the answer must fit a schema. That would rule out any call, so the answer needs a request of its own."""
    return "response_schema" in turn.options or _has_rival_format(turn)


def _has_rival_format(turn: Turn) -> bool:
    """llama.cpp takes either a grammar or a format."""
    return turn.server.grammar and "response_format" in turn.options


def options_for_calls(turn: Turn) -> dict[str, object]:
    """The options of a request whose reply may be a call."""
    options = dict(turn.options)
    options.pop("response_schema", None)
    if _has_rival_format(turn):
        del options["response_format"]
    return options


def with_stops(options: Mapping[str, Any], more: Iterable[str]) -> dict[str, object]:
    stops = options.get("stop") or []
    if isinstance(stops, str):
        stops = [stops]
    return {**options, "stop": [*stops, *more]}


def with_native_finish_reason(reply: AIMessage) -> AIMessage:
    """`reply`, in place, with the finish reason that native tool calling would give."""
    if reply.tool_calls and reply.response_metadata.get("finish_reason") == "stop":
        reply.response_metadata["finish_reason"] = "tool_calls"
    return reply
