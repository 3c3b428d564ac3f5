"""Whatever people pass as a tool, as a `BaseTool` or as the schema that a request carries."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from typing import Any

from toolbind.errors import ToolDefinitionError, ToolException
from toolbind.messages.cache import Cache
from toolbind.tools.base import BaseTool
from toolbind.tools.function import StructuredTool
from toolbind.tools.schema import tidy
from toolbind.tools.signature import read_signature
from toolbind.util.functions import is_async_callable, parameters_of
from toolbind.util.values import clone, new_call_id


class ToolSchemas(list[dict[str, Any]]):
    """The tools of a bound model, in the Chat Completions shape. Encoders keep what they derive in `cache`."""

    def __init__(self, schemas: Iterable[dict[str, Any]] = ()) -> None:
        super().__init__(schemas)
        self.cache = Cache()
        self.by_name = {each["function"]["name"]: each["function"] for each in self if "function" in each}


def to_tool(value: Any) -> BaseTool:
    if isinstance(value, BaseTool):
        return value
    if _is_foreign_tool(value):
        return _adopt(value)
    if isinstance(value, Mapping):
        raise ToolDefinitionError(
            f"{value!r:.80} is a schema with nothing to run. Give it a body: tool(name, args_schema=schema)(function)."
        )
    return StructuredTool.from_function(value)


def check_tool_list(tools: Any) -> list[Any]:
    if isinstance(tools, str | Mapping | BaseTool) or not isinstance(tools, Iterable):
        raise ToolDefinitionError(f"Pass the tools as a list, such as [my_tool], not as {type(tools).__name__}.")
    return list(tools)


def refuse_repeated_names(names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise ToolDefinitionError(f"Two tools are named {name!r}. Rename one, as in @tool('other_name').")
        seen.add(name)


def to_schemas(tools: Any, strict: bool | None = None) -> ToolSchemas:
    schemas = ToolSchemas(convert_to_openai_tool(each, strict=strict) for each in check_tool_list(tools))
    refuse_repeated_names(each["function"]["name"] for each in schemas if "function" in each)
    return schemas


def convert_to_openai_tool(tool: Any, *, strict: bool | None = None) -> dict[str, Any]:
    """`{"type": "function", "function": …}`. A provider's own tool, such as its web search, passes unchanged."""
    if isinstance(tool, Mapping) and "function" not in tool:
        is_schema = tool.keys() & {"parameters", "input_schema", "inputSchema", "properties", "title"}
        if not is_schema and (tool.get("type", "function") != "function" or "name" not in tool):
            return dict(tool)
    return {"type": "function", "function": convert_to_openai_function(tool, strict=strict)}


def convert_to_openai_function(function: Any, *, strict: bool | None = None) -> dict[str, Any]:
    """`{"name", "description", "parameters"}` for a tool, a function, a class or a schema dict."""
    if isinstance(function, Mapping):
        result = _from_dict(clone(dict(function.get("function", function))))
    elif isinstance(function, type):
        signature = read_signature(None, function)
        result = {"name": function.__name__, "description": signature.description, "parameters": signature.schema}
    else:
        made = to_tool(function)
        description = made.description or made._signature.description
        result = {"name": made.name, "description": description, "parameters": dict(made.tool_call_schema)}
    return result if strict is None else {**result, "strict": strict}


def _from_dict(fields: dict[str, Any]) -> dict[str, Any]:
    if "name" not in fields:
        if "title" not in fields:
            raise ToolDefinitionError(f"A tool's schema needs a 'name' or a 'title', but has only {list(fields)}.")
        return {"name": fields.pop("title"), "description": fields.pop("description", ""), "parameters": fields}
    parameters = fields.get("parameters") or fields.get("input_schema") or fields.get("inputSchema")
    kept: dict[str, Any] = {
        key: fields[key] for key in ("name", "description", "strict", "cache_control") if key in fields
    }
    return {**kept, "parameters": parameters or {"type": "object", "properties": {}}}


def _is_foreign_tool(value: Any) -> bool:
    return not isinstance(value, type) and all(hasattr(value, name) for name in ("name", "description", "invoke"))


def _adopt(foreign: Any) -> BaseTool:
    """A LangChain tool, or anything shaped like one."""
    schema = getattr(foreign, "args_schema", None)
    func, coroutine = getattr(foreign, "func", None), getattr(foreign, "coroutine", None)
    # With its function and its class at hand, validation and injection are as for our own tools
    body = func or coroutine
    if not (body and hasattr(schema, "model_fields")) or "callbacks" in parameters_of(body):
        schema, (func, coroutine) = _foreign_schema(foreign), _invokers(foreign)
    shared = ("return_direct", "response_format", "handle_tool_error", "handle_validation_error")
    return StructuredTool(
        name=foreign.name,
        description=foreign.description,
        args_schema=schema,
        func=func and _with_own_exception(func),
        coroutine=coroutine and _with_own_exception(coroutine),
        **{name: getattr(foreign, name) for name in shared if hasattr(foreign, name)},
    )


def _foreign_schema(foreign: Any) -> dict[str, Any]:
    schema: Any = getattr(foreign, "args_schema", None)
    if schema is not None or not hasattr(foreign, "func"):  # Or else it is the old kind, which takes one string
        schema = getattr(foreign, "tool_call_schema", None) or schema
    if hasattr(schema, "model_json_schema"):
        schema = tidy(schema.model_json_schema())
    schema = schema or {"properties": getattr(foreign, "args", {})}
    return {key: value for key, value in schema.items() if key != "description"}


def _invokers(foreign: Any) -> tuple[Any, Any]:
    with_artifact = getattr(foreign, "response_format", "content") != "content"

    def given(args: dict[str, Any]) -> dict[str, Any]:
        return {"type": "tool_call", "name": foreign.name, "args": args, "id": new_call_id()} if with_artifact else args

    def call(**args: Any) -> Any:
        value = foreign.invoke(given(args))
        return (value.content, value.artifact) if with_artifact else value

    async def call_async(**args: Any) -> Any:
        value = await foreign.ainvoke(given(args))
        return (value.content, value.artifact) if with_artifact else value

    if not hasattr(foreign, "ainvoke"):
        return call, None
    return None if getattr(foreign, "func", True) is None else call, call_async


def _with_own_exception(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        with _translating():
            return function(*args, **kwargs)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with _translating():
            return await function(*args, **kwargs)

    return wraps(function)(call_async if is_async_callable(function) else call)


@contextmanager
def _translating() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not isinstance(error, ToolException) and any(b.__name__ == "ToolException" for b in type(error).__mro__):
            raise ToolException(str(error)) from error
        raise
