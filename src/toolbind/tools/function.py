"""`@tool`: a function as a tool."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, Literal, Self, TypeAlias, TypedDict, Unpack, overload

from toolbind.errors import ToolDefinitionError
from toolbind.tools.base import BaseTool
from toolbind.tools.definition import given_schema, signature_of
from toolbind.tools.docstrings import split_docstring
from toolbind.tools.signature import LOCAL_NAMES, Signature, read_signature
from toolbind.util.functions import is_async_callable, parameters_of
from toolbind.util.ignored import warn_ignored

Function: TypeAlias = Callable[..., Any]

_ALWAYS_ON = ("parse_docstring", "infer_schema", "error_on_invalid_docstring")  # Switches in LangChain


class ToolOptions(TypedDict, total=False):
    description: str | None
    args_schema: type | dict[str, Any] | None
    return_direct: bool
    response_format: Literal["content", "content_and_artifact"]
    approval: bool | Callable[..., object]
    preview: Callable[..., object] | None
    idempotent: bool
    timeout: float | None
    max_result_chars: int | None
    extras: dict[str, Any] | None
    parse_docstring: bool
    infer_schema: bool
    error_on_invalid_docstring: bool


class StructuredTool(BaseTool):
    """A tool whose body is `func`, `coroutine` or both."""

    func: Function | None = None
    coroutine: Function | None = None

    @classmethod
    def from_function(
        cls,
        func: Function | None = None,
        coroutine: Function | None = None,
        name: str | None = None,
        description: str | None = None,
        **fields: Any,
    ) -> Self:
        if isinstance(func, classmethod | staticmethod):
            func = func.__func__
        if func is not None:
            func = _collecting(func)
        function = func or coroutine
        if not callable(function):
            raise ToolDefinitionError(f"A tool is made from a function, not from {function!r:.80}.")
        if coroutine is None and is_async_callable(func):
            coroutine = func
            func = None
        if fields.get("infer_schema") is False and fields.get("args_schema") is None:
            warn_ignored("infer_schema=False", "without args_schema, the schema is read from the function's signature")
        for option in _ALWAYS_ON:
            fields.pop(option, None)
        name = name or _name_of(function)
        made = cls(name=name, description=description or "", func=func, coroutine=coroutine, **fields)
        documented = _description_of(made, function)  # Also refuses a faulty signature now, not at the first call
        made.description = description or documented
        return made

    def __body__(self, prefer_async: bool = False) -> Function:
        if self.coroutine and (prefer_async or not self.func):
            return self.coroutine
        if self.func is None:
            raise ToolDefinitionError(f"The tool {self.name!r} has nothing to run: give it func= or coroutine=.")
        return self.func

    def __read_signature__(self) -> Signature:
        body = self.__body__()
        return read_signature(body, given_schema(self), skip_first=bool(_receiver_of(body)))

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        """A tool that is a method binds to its instance like any other."""
        receiver = _receiver_of(self.__body__())
        if receiver == "cls" and not isinstance(instance, type):
            instance = owner
        if instance is None or not receiver:
            return self
        bodies = {"func": self.func, "coroutine": self.coroutine}
        return self.model_copy(update={name: body.__get__(instance, owner) for name, body in bodies.items() if body})


def _name_of(function: Function) -> str:
    named = getattr(function, "func", function)  # Inside a `partial`
    name = getattr(named, "__name__", type(named).__name__)
    if name == "<lambda>":
        raise ToolDefinitionError('A lambda has no name. Give it one: tool("name")(lambda …).')
    return name


def _description_of(made: StructuredTool, function: Function) -> str:
    try:
        return signature_of(made).description
    except ToolDefinitionError as error:
        if not isinstance(error.__cause__, NameError) and "is not fully defined" not in str(error):
            raise
    # A hint names a type further down the module, so the schema is built at first use
    description, _ = split_docstring(function.__doc__, parameters_of(function))
    return description


def _receiver_of(function: Function) -> str | None:
    """The first parameter of a method that is not bound yet: "self" or "cls"."""
    if not inspect.isfunction(function):
        return None
    owner = function.__qualname__.rpartition(".")[0]
    if not owner or owner.endswith("<locals>"):
        return None
    first = next(iter(parameters_of(function).values()), None)
    if first is None:
        return None
    if first.name == "self" or (first.name == "cls" and first.annotation is first.empty):
        return first.name
    return None


def _collecting(function: Function) -> Function:
    """A generator's result is the list of its items, so that all of its work is done inside the call."""

    def collect(*args: object, **kwargs: object) -> list[object]:
        return list(function(*args, **kwargs))

    async def collect_async(*args: object, **kwargs: object) -> list[object]:
        return [item async for item in function(*args, **kwargs)]

    if inspect.isgeneratorfunction(function):
        return wraps(function)(collect)
    if inspect.isasyncgenfunction(function):
        return wraps(function)(collect_async)
    return function


@overload
def tool(name_or_callable: Function, **options: Unpack[ToolOptions]) -> StructuredTool: ...
@overload
def tool(name_or_callable: str, runnable: Function, **options: Unpack[ToolOptions]) -> StructuredTool: ...
@overload
def tool(
    name_or_callable: str | None = None, **options: Unpack[ToolOptions]
) -> Callable[[Function], StructuredTool]: ...
def tool(
    name_or_callable: Function | str | None = None, runnable: Function | None = None, **options: Any
) -> StructuredTool | Callable[[Function], StructuredTool]:
    """Make a tool of a function: its name, its docstring and a JSON Schema from its type hints.

    Write `@tool`, `@tool("name")` or `@tool(approval=True, timeout=10, …)`.
    """
    if isinstance(name_or_callable, str):
        name = name_or_callable
    else:
        name = options.pop("name", None)
    caller = sys._getframe(1)  # noqa: SLF001 (Python documents it)
    local_names = {}
    if caller.f_locals is not caller.f_globals:
        local_names = dict(caller.f_locals)

    def decorate(function: Function) -> StructuredTool:
        parameters = parameters_of(function) if local_names and inspect.isroutine(function) else {}
        if any(isinstance(each.annotation, str) for each in parameters.values()):
            with suppress(AttributeError):  # Postponed hints may name types that are local to the caller
                setattr(function, LOCAL_NAMES, local_names)
        return StructuredTool.from_function(function, name=name, **options)

    if not isinstance(name_or_callable, str | None):
        return decorate(name_or_callable)
    if runnable is not None:
        return decorate(runnable)
    return decorate
