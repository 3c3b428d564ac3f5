"""The agents, `ToolNode` and a tool's injected parameters, for a program that keeps LangChain's messages and tools."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast

from langchain_core.tools import base as their_tools

from toolbind.agents import create, react, tool_node
from toolbind.concurrency.drivers import Driver
from toolbind.langchain.graphs import with_their_messages
from toolbind.langchain.messages import inward, outward
from toolbind.langchain.middleware import WithTheirMessages, their_tool_wrapper
from toolbind.runtime.config import Config
from toolbind.runtime.context import Context
from toolbind.tools import injection
from toolbind.util.functions import is_async_callable, parameters_of

Function = TypeVar("Function", bound=Callable[..., Any])


class ToolNode(tool_node.ToolNode):
    """Its tools and hooks see LangChain's messages, and so does code that invokes it."""

    if not TYPE_CHECKING:

        @wraps(tool_node.ToolNode.__init__)
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.wrappers = [their_tool_wrapper(wrapper) for wrapper in self.wrappers]

    async def __invoke__(self, driver: Driver, input: object, config: Config, **_: object) -> Any:
        return outward(await super().__invoke__(driver, outward(input), config))


# LangChain hides a parameter from the model if it knows the marker's base class


class InjectedState(injection.InjectedState, their_tools.InjectedToolArg):
    pass


class InjectedStore(injection.InjectedStore, their_tools.InjectedToolArg):
    pass


class ToolRuntime(injection.ToolRuntime[Context, injection.State], their_tools._DirectlyInjectedToolArg):  # noqa: SLF001
    """For annotations. What a tool is given is toolbind's own `ToolRuntime`."""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> Any:
        from pydantic_core import core_schema

        return core_schema.any_schema()


def _like(original: Function) -> Callable[[Callable[..., Any]], Function]:
    """The decorated function has the signature and the docstring of toolbind's own."""
    return lambda function: cast(Function, wraps(original)(function))


@_like(create.create_agent)
def create_agent(model: Any, tools: Any = None, *, middleware: Sequence[Any] = (), **options: Any) -> Any:
    converted = [WithTheirMessages(each) if hasattr(each, "state_schema") else each for each in middleware]
    return with_their_messages(create.create_agent(model, tools, middleware=converted, **inward(options)))


@_like(react.create_react_agent)
def create_react_agent(model: Any, tools: Any, **options: Any) -> Any:
    for name in ("prompt", "pre_model_hook"):
        options[name] = _with_their_state(options.get(name))
    return with_their_messages(react.create_react_agent(_with_their_state(model), tools, **inward(options)))


def _with_their_state(function: Any) -> Any:
    """For a function of the state that runs inside one of toolbind's own nodes. A runnable converts for itself."""
    if not callable(function) or hasattr(function, "invoke") or not parameters_of(function):
        return function

    def call(state: object, *args: object, **kwargs: object) -> object:
        return inward(function(outward(state), *args, **kwargs))

    async def call_async(state: object, *args: object, **kwargs: object) -> object:
        return inward(await function(outward(state), *args, **kwargs))

    return wraps(function)(call_async if is_async_callable(function) else call)
