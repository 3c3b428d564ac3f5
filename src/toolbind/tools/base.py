"""`BaseTool`: a tool that a program can invoke."""

from __future__ import annotations

from typing import Any, TypeGuard

from toolbind.concurrency.drivers import Driver
from toolbind.messages.calls import ToolCall
from toolbind.runtime.config import Config
from toolbind.tools.call import invoke_with_arguments, invoke_with_call
from toolbind.tools.definition import ToolDefinition
from toolbind.util.ignored import warn_of_keywords


class BaseTool(ToolDefinition):
    """Something that a model can call. Use `@tool`, or subclass this and write `_run` or `_arun`.

    Invoked with a whole tool call, it gives a `ToolMessage`. Invoked with plain arguments, it gives the plain value,
    and raises their errors.
    """

    async def __invoke__(self, driver: Driver, input: object, config: Config, **kwargs: object) -> Any:
        if kwargs:
            warn_of_keywords(kwargs, "a tool takes its arguments from the input, and its settings from the config")
        if _is_call(input, self.name):
            return await invoke_with_call(driver, self, input, config)
        return await invoke_with_arguments(driver, self, _as_arguments(self, input), config)

    def run(self, tool_input: object) -> Any:
        return self.invoke(tool_input)

    async def arun(self, tool_input: object) -> Any:
        return await self.ainvoke(tool_input)


def _is_call(input: object, name: str) -> TypeGuard[ToolCall]:
    if not isinstance(input, dict) or "args" not in input:
        return False
    if input.get("type") == "tool_call":
        return True
    return input.keys() == {"name", "args", "id"} and input["name"] == name


def _as_arguments(tool: BaseTool, input: Any) -> dict[str, object]:
    """A lone value is the first argument."""
    if isinstance(input, dict):
        return input
    if hasattr(input, "model_dump"):
        return dict(input)
    return dict.fromkeys(list(tool.args)[:1], input)
