"""`@tool`: a function as a tool."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, Literal, Self, TypedDict, Unpack, overload

from toolbind.errors import ToolDefinitionError
from toolbind.tools.base import BaseTool
from toolbind.tools.docstrings import split_docstring
from toolbind.tools.signature import Signature, read_signature
from toolbind.util.functions import is_async_callable


class ToolOptions(TypedDict, total=False):
    description: str | None
    args_schema: Any
    return_direct: bool
    response_format: Literal["content", "content_and_artifact"]
    approval: bool | Callable[..., Any]
    preview: Callable[..., Any] | None
    idempotent: bool
    timeout: float | None
    max_result_chars: int | None
    extras: dict[str, Any] | None
    parse_docstring: bool
    infer_schema: bool
    error_on_invalid_docstring: bool


class StructuredTool(BaseTool):
    """A tool whose body is `func`, `coroutine` or both."""

    func: Callable[..., Any] | None = None
    coroutine: Callable[..., Any] | None = None

    @classmethod
    def from_function(
        cls,
        func: Callable[..., Any] | None = None,
        coroutine: Callable[..., Any] | None = None,
        name: str | None = None,
        description: str | None = None,
        **fields: Any,
    ) -> Self:
        func = _collecting(func.__func__ if isinstance(func, classmethod | staticmethod) else func)
        function = func or coroutine
        if not callable(function):
            raise ToolDefinitionError(f"A tool is made from a function, not from {function!r:.80}.")
        for always_on in ("parse_docstring", "infer_schema", "error_on_invalid_docstring"):
            fields.pop(always_on, None)
        if coroutine is None and is_async_callable(func):
            func, coroutine = None, func
        named = getattr(function, "func", function)
        name = name or getattr(named, "__name__", type(named).__name__)
        if name == "<lambda>":
            raise ToolDefinitionError('A lambda has no name. Give it one: tool("name")(lambda …).')
        made = cls(name=name, description=description or "", func=func, coroutine=coroutine, **fields)
        try:
            made.description = description or made._signature.description
        except ToolDefinitionError as error:
            if not isinstance(error.__cause__, NameError) and "is not fully defined" not in str(error):
                raise
            # A type further down the module: the schema is built at first use
            made.description = (
                description or split_docstring(function.__doc__, inspect.signature(function).parameters)[0]
            )
        return made

    def _body(self, prefer_async: bool) -> Callable[..., Any]:
        body = (self.coroutine or self.func) if prefer_async else (self.func or self.coroutine)
        if body is None:
            raise ToolDefinitionError(f"The tool {self.name!r} has nothing to run: give it func= or coroutine=.")
        return body

    def _read_signature(self) -> Signature:
        body = self._body(False)
        return read_signature(body, self._given_schema, skip_first=bool(_receiver(body)))

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        """A tool that is a method binds to its instance like any other."""
        receiver = _receiver(self._body(False))
        if receiver == "cls" and not isinstance(instance, type):
            instance = owner
        if instance is None or not receiver:
            return self
        bound = {name: getattr(self, name) for name in ("func", "coroutine")}
        return self.model_copy(update={name: body and body.__get__(instance, owner) for name, body in bound.items()})


def _receiver(function: Any) -> str | None:
    """The first parameter of a method that is not bound yet: "self" or "cls"."""
    owner = function.__qualname__.rpartition(".")[0] if inspect.isfunction(function) else ""
    if not owner or owner.endswith("<locals>"):
        return None
    first = next(iter(inspect.signature(function).parameters.values()), None)
    is_receiver = first and (first.name == "self" or (first.name == "cls" and first.annotation is first.empty))
    return first.name if first and is_receiver else None


def _collecting(function: Any) -> Any:
    """A generator's result is the list of its items, so that all of its work is done inside the call."""

    def collect(*args: Any, **kwargs: Any) -> list[Any]:
        return list(function(*args, **kwargs))

    async def collect_async(*args: Any, **kwargs: Any) -> list[Any]:
        return [item async for item in function(*args, **kwargs)]

    if inspect.isgeneratorfunction(function):
        return wraps(function)(collect)
    return wraps(function)(collect_async) if inspect.isasyncgenfunction(function) else function


@overload
def tool(name_or_callable: Callable[..., Any], **options: Unpack[ToolOptions]) -> StructuredTool: ...
@overload
def tool(name_or_callable: str, runnable: Callable[..., Any], **options: Unpack[ToolOptions]) -> StructuredTool: ...
@overload
def tool(
    name_or_callable: str | None = None, **options: Unpack[ToolOptions]
) -> Callable[[Callable[..., Any]], StructuredTool]: ...
def tool(name_or_callable: Any = None, runnable: Any = None, **options: Any) -> Any:
    """Make a tool of a function: its name, its docstring and a JSON Schema from its type hints.

    Write `@tool`, `@tool("name")` or `@tool(approval=True, timeout=10, …)`.
    """
    name = name_or_callable if isinstance(name_or_callable, str) else options.pop("name", None)
    caller = sys._getframe(1)
    local_names = dict(caller.f_locals) if caller.f_locals is not caller.f_globals else {}

    def decorate(function: Callable[..., Any]) -> StructuredTool:
        if local_names and any(isinstance(hint, str) for hint in getattr(function, "__annotations__", {}).values()):
            with suppress(AttributeError):  # Postponed hints may name types that are local to the caller
                function.__toolbind_locals__ = local_names  # type: ignore[attr-defined]
        return StructuredTool.from_function(function, name=name, **options)

    function = runnable if isinstance(name_or_callable, str | None) else name_or_callable
    return decorate if function is None else decorate(function)
