"""Whatever people pass as a tool, as a `BaseTool` or as the schema that a request carries."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias, TypeVar, cast

from toolbind.errors import ToolDefinitionError
from toolbind.messages.cache import Cache
from toolbind.runtime.runnable import Invocable
from toolbind.tools.base import BaseTool
from toolbind.tools.definition import signature_of
from toolbind.tools.dialects import standardised
from toolbind.tools.foreign import adopt, is_foreign_tool
from toolbind.tools.function import Function, StructuredTool
from toolbind.tools.schema import Schema
from toolbind.tools.signature import read_signature
from toolbind.util.values import clone

T = TypeVar("T")

# Something to run: a tool of ours or of another library, or a function
ToolLike: TypeAlias = Invocable | Callable[..., object]
# Something to show a model: also a schema with nothing to run, or one of a provider's own tools
ToolOrSchema: TypeAlias = ToolLike | Mapping[str, object]

_SCHEMA_KEYS = {"parameters", "input_schema", "inputSchema", "properties", "title"}
# Fields of a function that only some providers know. A dict has them at its top, and a tool in its `extras`
PROVIDER_FIELDS = ("cache_control", "defer_loading", "allowed_callers", "input_examples", "eager_input_streaming")


class ToolSchemas(list[Schema]):
    """The tools of a bound model, in the Chat Completions shape."""

    def __init__(self, schemas: Iterable[Schema] = ()) -> None:
        super().__init__(schemas)
        self.cache = Cache()
        self.by_name = {each["function"]["name"]: each["function"] for each in self if "function" in each}
        self.hosted = {_hosted_name(each): each for each in self if "function" not in each}  # The provider's own


def _hosted_name(tool: Schema) -> str:
    """Anthropic's tools have a name, OpenAI's a type or a label, and Gemini's only a key."""
    return str(tool.get("name") or tool.get("server_label") or tool.get("type") or next(iter(tool), ""))


def to_tool(value: object) -> BaseTool:
    if isinstance(value, BaseTool):
        return value
    if is_foreign_tool(value):
        return adopt(value)
    if isinstance(value, Mapping):
        raise ToolDefinitionError(
            f"{value!r:.80} is a schema with nothing to run. Give it a body: tool(name, args_schema=schema)(function)."
        )
    return StructuredTool.from_function(cast(Function, value))  # It refuses anything else


def check_tool_list(tools: Iterable[T]) -> list[T]:
    if isinstance(tools, str | Mapping | BaseTool) or not isinstance(tools, Iterable):
        raise ToolDefinitionError(f"Pass the tools as a list, such as [my_tool], not as {type(tools).__name__}.")
    return list(tools)


def refuse_repeated_names(names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise ToolDefinitionError(f"Two tools are named {name!r}. Rename one, as in @tool('other_name').")
        seen.add(name)


def to_schemas(tools: Iterable[Any], strict: bool | None = None) -> ToolSchemas:
    given = check_tool_list(tools)
    schemas = ToolSchemas(_with_extras(convert_to_openai_tool(each, strict=strict), each) for each in given)
    refuse_repeated_names(each["function"]["name"] for each in schemas if "function" in each)
    return schemas


def _with_extras(schema: Schema, tool: object) -> Schema:
    extras = getattr(tool, "extras", None)
    if isinstance(extras, Mapping) and "function" in schema:
        schema["function"].update({key: clone(extras[key]) for key in PROVIDER_FIELDS if key in extras})
    return schema


def convert_to_openai_tool(tool: ToolOrSchema, *, strict: bool | None = None) -> Schema:
    """`{"type": "function", "function": …}`. A provider's own tool, such as its web search, passes unchanged."""
    if isinstance(tool, Mapping) and _is_providers_own(tool):
        return dict(tool)
    return {"type": "function", "function": convert_to_openai_function(tool, strict=strict)}


def convert_to_openai_function(function: ToolOrSchema, *, strict: bool | None = None) -> Schema:
    """`{"name", "description", "parameters"}` for a tool, a function, a class or a schema dict."""
    if isinstance(function, Mapping):
        fields = cast(Schema, function.get("function", function))
        result = _from_dict(clone(dict(fields)))
    elif isinstance(function, type):
        signature = read_signature(None, function)
        result = {"name": function.__name__, "description": signature.description, "parameters": signature.schema}
    else:
        tool = to_tool(function)
        description = tool.description or signature_of(tool).description
        result = {"name": tool.name, "description": description, "parameters": dict(tool.tool_call_schema)}
    if strict is not None:
        result["strict"] = strict
    return result


def _is_providers_own(tool: Mapping[str, object]) -> bool:
    if "function" in tool or tool.keys() & _SCHEMA_KEYS:
        return False
    return tool.get("type", "function") != "function" or "name" not in tool


def _from_dict(fields: Schema) -> Schema:
    """From OpenAI's, Anthropic's or MCP's shape, or from a JSON Schema with a title."""
    if "name" in fields:
        kept = {key: fields[key] for key in ("name", "description", "strict", *PROVIDER_FIELDS) if key in fields}
        parameters = fields.get("parameters") or fields.get("input_schema") or fields.get("inputSchema")
        return {**kept, "parameters": standardised(parameters or {"type": "object", "properties": {}})}
    if "title" in fields:
        named = {"name": fields.pop("title"), "description": fields.pop("description", "")}
        return {**named, "parameters": standardised(fields)}
    raise ToolDefinitionError(f"A tool's schema needs a 'name' or a 'title', but has only {list(fields)}.")
