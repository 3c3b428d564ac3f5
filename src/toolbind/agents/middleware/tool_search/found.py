"""What a search tells the model: as much of each tool as the request itself will not show."""

from __future__ import annotations

from toolbind.agents.middleware.code_mode.functions import Functions
from toolbind.agents.middleware.tool_search.dispatch import DISPATCHER_NAME
from toolbind.tools.base import BaseTool
from toolbind.tools.convert import convert_to_openai_function
from toolbind.util.values import to_json

NOTHING_FOUND = "No tool matches. Try other words, or another language."

_LONGEST_SUMMARY = 200


def describe_found(tools: list[BaseTool], loading: str | None, functions: Functions | None) -> str:
    if not tools:
        return NOTHING_FOUND
    if loading == "bind":
        return _summaries(tools)
    if loading == "dispatch":
        return f"Call these with {DISPATCHER_NAME}:\n{_schemas(tools)}"
    if functions is None:
        return _schemas(tools)
    in_scripts = [tool for tool in tools if functions.has(tool.name)]
    others = [tool for tool in tools if not functions.has(tool.name)]
    return "\n\n".join(filter(None, [functions.announce(in_scripts), _summaries(others)]))


def _summaries(tools: list[BaseTool]) -> str:
    if not tools:
        return ""
    lines = [f"- {tool.name}: {' '.join(tool.description.split())[:_LONGEST_SUMMARY]}" for tool in tools]
    return "\n".join(["You can now call these:", *lines])


def _schemas(tools: list[BaseTool]) -> str:
    return "\n".join(to_json(convert_to_openai_function(tool)) for tool in tools)
