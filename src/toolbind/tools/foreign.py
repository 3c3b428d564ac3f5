"""A LangChain tool, or anything shaped like one, as a tool of ours."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import wraps
from typing import Any

from toolbind.errors import ToolException
from toolbind.runtime.adapter import adapter, is_langchains
from toolbind.tools.function import Function, StructuredTool
from toolbind.tools.schema import Schema, tidy
from toolbind.tools.signature import Arguments
from toolbind.util.functions import is_async_callable, parameters_of
from toolbind.util.values import new_call_id

_SHARED_OPTIONS = (
    "return_direct",
    "response_format",
    "handle_tool_error",
    "handle_validation_error",
    "tags",
    "metadata",
    "extras",
)


def is_foreign_tool(value: object) -> bool:
    return not isinstance(value, type) and all(hasattr(value, name) for name in ("name", "description", "invoke"))


def adopt(foreign: Any) -> StructuredTool:
    """With its function and its pydantic class at hand, we call the function. Otherwise we call its `invoke`."""
    schema = getattr(foreign, "args_schema", None)
    func = getattr(foreign, "func", None)
    coroutine = getattr(foreign, "coroutine", None)
    if hasattr(func, "__toolbind__"):  # `to_langchain` has wrapped one of ours, with its approval and its guard
        own: StructuredTool = func.__toolbind__  # type: ignore[union-attr]
        shown = {"name": foreign.name, "description": foreign.description}
        return own if shown == {"name": own.name, "description": own.description} else own.model_copy(update=shown)
    body = func or coroutine
    is_invoked = not (body and hasattr(schema, "model_fields")) or "callbacks" in parameters_of(body)
    is_of_langchain = is_langchains(foreign)
    is_invoked = is_invoked or (is_of_langchain and _does_more_than_call(foreign))
    if is_invoked:
        schema = _schema_of(foreign)
        func, coroutine = adapter("tools").invokers_of(foreign) if is_of_langchain else _invokers_of(foreign)
        if getattr(foreign, "func", True) is None:
            func = None
    tool = StructuredTool(
        name=foreign.name,
        description=foreign.description,
        args_schema=schema,
        func=_with_our_exceptions(func, is_of_langchain),
        coroutine=_with_our_exceptions(coroutine, is_of_langchain),
        **{name: getattr(foreign, name) for name in _SHARED_OPTIONS if hasattr(foreign, name)},
    )
    tool.__original__ = foreign
    tool.__is_adopted__ = is_of_langchain
    tool.__reports_itself__ = is_of_langchain and is_invoked
    return tool


def _does_more_than_call(foreign: Any) -> bool:
    """A subclass or a handler may guard the function."""
    return bool(getattr(foreign, "callbacks", None)) or not type(foreign).__module__.startswith("langchain_core.")


def _schema_of(foreign: object) -> Schema:
    schema: Any = getattr(foreign, "args_schema", None)
    takes_one_string = schema is None and hasattr(foreign, "func")  # LangChain's oldest kind of tool
    if not takes_one_string:
        schema = getattr(foreign, "tool_call_schema", None) or schema
    if hasattr(schema, "model_json_schema"):
        schema = tidy(schema.model_json_schema())
    if not schema:
        schema = {"properties": getattr(foreign, "args", {})}
    return {key: value for key, value in schema.items() if key != "description"}


def _invokers_of(foreign: Any) -> tuple[Function | None, Function | None]:
    """A sync and an async body, where the tool has each."""
    has_artifact = getattr(foreign, "response_format", "content") != "content"

    def to_input(args: Arguments) -> Arguments:
        if has_artifact:  # Only a whole call gets its artifact back
            return {"type": "tool_call", "name": foreign.name, "args": args, "id": new_call_id()}
        return args

    def from_output(output: Any) -> object:
        if has_artifact:
            return output.content, output.artifact
        return output

    def call(**args: object) -> object:
        return from_output(foreign.invoke(to_input(args)))

    async def call_async(**args: object) -> object:
        return from_output(await foreign.ainvoke(to_input(args)))

    if not hasattr(foreign, "ainvoke"):
        return call, None
    return call, call_async


def _with_our_exceptions(function: Function | None, is_of_langchain: bool) -> Function | None:
    if function is None:
        return None
    with_our_signals = adapter("context").with_our_signals if is_of_langchain else nullcontext

    def call(*args: object, **kwargs: object) -> object:
        with _translating_tool_exception(), with_our_signals():
            return function(*args, **kwargs)

    async def call_async(*args: object, **kwargs: object) -> object:
        with _translating_tool_exception(), with_our_signals():
            return await function(*args, **kwargs)

    return wraps(function)(call_async if is_async_callable(function) else call)


@contextmanager
def _translating_tool_exception() -> Iterator[None]:
    """LangChain's `ToolException` is known by name, since importing it would make LangChain a dependency."""
    try:
        yield
    except ToolException:
        raise
    except Exception as error:
        if any(base.__name__ == "ToolException" for base in type(error).__mro__):
            raise ToolException(str(error)) from error
        raise
