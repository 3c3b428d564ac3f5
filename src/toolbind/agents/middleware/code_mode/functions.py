"""An agent's tools as a script's functions: which ones it has, their names, their arguments and their results."""

from __future__ import annotations

import builtins
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import get_args

from toolbind.agents.middleware.built_in_tool import BuiltInTool
from toolbind.agents.middleware.code_mode.stubs import Function, parameters_in, python_names, stubs_of
from toolbind.control import Command
from toolbind.messages.types import ToolMessage
from toolbind.tools.definition import ToolDefinition, signature_of
from toolbind.tools.results import IS_SCALAR
from toolbind.tools.schema import Schema, describe, without_other_names
from toolbind.tools.signature import Arguments, return_hint
from toolbind.tools.toolset import ToolSet
from toolbind.util.values import strict_json, to_json

# A script needs these names for other things, so a tool that has one gets an underscore after it
_RESERVED = {*dir(builtins), "asyncio", "json", "math", "random", "re", "time", "datetime", "statistics"}


class ScriptTool(BuiltInTool):
    """`run_code`."""

    exclude: Collection[str] = ()


class ShownTools(list[object]):
    """A request's tools, and by name those that the model may use although it is not shown them."""

    def __init__(self, shown: Iterable[object], hidden: Mapping[str, ToolDefinition]) -> None:
        super().__init__(shown)
        self.hidden = hidden


def functions_in(toolset: ToolSet) -> Functions | None:
    """`None` for an agent without code mode."""
    for tool in toolset.tools:
        if isinstance(tool, ScriptTool):
            return Functions(toolset, tool)
    return None


class Functions:
    def __init__(self, toolset: ToolSet, script_tool: ScriptTool) -> None:
        self._script_tool = script_tool
        self._tools = {
            tool.name: tool
            for tool in toolset.tools
            if not (isinstance(tool, BuiltInTool) or tool.return_direct)
            and tool.name not in script_tool.exclude
            and tool.name not in toolset.watched
        }

    @property
    def tool_names(self) -> Collection[str]:
        return self._tools.keys()

    def has(self, tool_name: str) -> bool:
        return tool_name in self._tools

    def by_function_name(self) -> dict[str, ToolDefinition]:
        return {function: self._tools[name] for function, name in python_names(self._tools, _RESERVED).items()}

    def announce(self, tools: Sequence[ToolDefinition]) -> str:
        """What the model is told of these tools."""
        if not tools:
            return ""
        names = {tool.name: function for function, tool in self.by_function_name().items()}
        functions = [
            Function(names[tool.name], tool.description, signature_of(tool).schema, _result_schema(tool))
            for tool in tools
        ]
        return f"Functions for {self._script_tool.name}:\n\n```python\n{stubs_of(functions)}\n```"


def to_arguments(tool: ToolDefinition, positional: Sequence[object], keywords: Mapping[str, object]) -> Arguments:
    """A function's arguments as a model would have written them. Raises `TypeError`."""
    parameters = parameters_in(signature_of(tool).schema)
    if len(positional) > len(parameters):
        raise TypeError(f"it takes {len(parameters)} arguments, not {len(positional)}")
    args = dict(zip(parameters.values(), positional, strict=False))
    for keyword, value in keywords.items():
        name = parameters.get(keyword, keyword)
        if name in args:
            raise TypeError(f"{keyword!r} is given twice")
        args[name] = value
    try:
        plain: Arguments = strict_json(to_json(args))
    except (ValueError, RecursionError) as error:
        raise TypeError(f"its arguments are not JSON data: {error}") from None
    return plain


def to_value(tool: ToolDefinition, result: ToolMessage) -> object:
    """What a function returns. A result is text, so it is read as JSON where it stands for data."""
    content = result.content
    if not isinstance(content, str):
        return content
    schema = _result_schema(tool)
    kinds = {arm.get("type") for arm in (schema or {}).get("anyOf", [schema or {}]) if isinstance(arm.get("type"), str)}
    may_be_container = not kinds or bool(kinds - {"string", "null"})
    is_container = may_be_container and content.lstrip().startswith(("{", "["))
    is_scalar = result.response_metadata.get(IS_SCALAR) or (kinds and "string" not in kinds)
    if is_container or is_scalar:
        with suppress(ValueError, RecursionError):
            return json.loads(content)  # NaN too
    return content


def _result_schema(tool: ToolDefinition) -> Schema | None:
    if tool.__result_schema__ is None:
        tool.__result_schema__ = _read_result_schema(tool)
    return tool.__result_schema__ or None


def _read_result_schema(tool: ToolDefinition) -> Schema:
    if tool.response_format != "content":
        return {}
    try:
        hint = return_hint(tool.__body__())
        if {Command, ToolMessage} & {getattr(each, "__origin__", each) for each in (hint, *get_args(hint))}:
            return {}
        return without_other_names(describe(hint)[1])
    except Exception:  # Nothing else needs this hint, so it may be anything
        return {}
