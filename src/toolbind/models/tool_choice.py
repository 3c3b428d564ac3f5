"""The many spellings of `tool_choice`, as one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

from toolbind.errors import ToolDefinitionError, did_you_mean
from toolbind.tools.convert import ToolSchemas

ToolChoice: TypeAlias = str | bool | Mapping[str, Any] | None

_KEYWORDS = ("auto", "none", "required")


def read_tool_choice(choice: ToolChoice, tools: ToolSchemas) -> str | None:
    """One of the keywords or the name of one of the tools, or `None` to leave it to the server."""
    if isinstance(choice, Mapping):  # OpenAI's or Anthropic's shape
        choice = choice.get("function", choice).get("name") or choice.get("server_label") or choice.get("type")
    if choice is None or choice is False:
        return None
    if choice is True or choice == "any":
        return "required"
    if choice not in _KEYWORDS and choice not in tools.by_name and choice not in tools.hosted:
        hint = did_you_mean(choice, [*_KEYWORDS, *tools.by_name, *tools.hosted])
        raise ToolDefinitionError(f"tool_choice {choice!r} is not one of the bound tools.{hint}")
    return str(choice)


def cannot_force(vendor: str, hosted_tool: str) -> ToolDefinitionError:
    return ToolDefinitionError(f"{vendor} cannot be made to use {hosted_tool!r}. Leave tool_choice out.")
