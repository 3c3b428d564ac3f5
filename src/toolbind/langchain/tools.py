"""The bodies of a LangChain tool that has no plain function, and so is called through its own `invoke`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from toolbind.engine.state import hints_of
from toolbind.langchain.callbacks import config_for_twin
from toolbind.langchain.messages import outward
from toolbind.tools.injection import ToolRuntime, injector_for
from toolbind.util.values import new_call_id


def invokers_of(tool: Any) -> tuple[Callable[..., object], Callable[..., object]]:
    """A sync and an async one."""
    hints = hints_of(tool.get_input_schema())
    if tool.args_schema is None:  # The hints are those of `_run`, whose `config` LangChain fills in itself
        hints.pop("config", None)
    injectors = {name: injector_for(hint) for name, hint in hints.items()}
    has_artifact = tool.response_format != "content"

    def to_input(runtime: ToolRuntime, args: dict[str, object]) -> dict[str, object]:
        for name, injector in injectors.items():
            value = injector.value(runtime) if injector else None
            if value is not None:
                args[name] = outward(value)
        if runtime.tool_call_id is None and not has_artifact:  # Only a whole call gets its artifact back
            return args
        return {"type": "tool_call", "name": tool.name, "args": args, "id": runtime.tool_call_id or new_call_id()}

    def from_output(runtime: ToolRuntime, output: Any) -> object:
        if runtime.tool_call_id is None and has_artifact:
            return output.content, output.artifact
        return output

    def call(toolbind_runtime: ToolRuntime, **args: object) -> object:
        output = tool.invoke(to_input(toolbind_runtime, args), config_for_twin())
        return from_output(toolbind_runtime, output)

    async def call_async(toolbind_runtime: ToolRuntime, **args: object) -> object:
        output = await tool.ainvoke(to_input(toolbind_runtime, args), config_for_twin())
        return from_output(toolbind_runtime, output)

    return call, call_async
