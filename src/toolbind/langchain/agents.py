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
from toolbind.langchain.wrappers import to_langchain
from toolbind.models.providers.presets import names_known_provider
from toolbind.runtime.config import Config
from toolbind.runtime.context import Context
from toolbind.tools import injection
from toolbind.tools.toolset import ToolSet
from toolbind.util.functions import is_async_callable, parameters_of

Function = TypeVar("Function", bound=Callable[..., Any])


class ToolNode(tool_node.ToolNode):
    """Its tools and hooks see LangChain's messages, and so does code that invokes it."""

    if not TYPE_CHECKING:

        @wraps(tool_node.ToolNode.__init__)
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.wrappers = [their_tool_wrapper(wrapper) for wrapper in self.wrappers]
            self.tools_by_name = _their_tools(self)

        def __getattr__(self, name):
            """Private members of LangGraph's class, which packages that are built on it use."""
            if name in ("_handle_tool_errors", "_messages_key"):
                return getattr(self, name.removeprefix("_"))
            if name in ("_inject_tool_args", "inject_tool_args"):  # The node injects when it runs the call
                return lambda call, *_: call
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __toolset__(self) -> ToolSet:
        return ToolSet(self.tools, {each.name: each for each in self.tools}, self.reviews)

    async def __invoke__(self, driver: Driver, input: object, config: Config, **kwargs: object) -> Any:
        return outward(await super().__invoke__(driver, outward(input), config, **kwargs))


def _their_tools(node: tool_node.ToolNode) -> dict[str, Any]:
    return {each.name: each.__original__ or to_langchain(each) for each in node.tools}


def _as_their_agent(agent: Any) -> Any:
    """Programs find an agent's tools through `isinstance(node, ToolNode)` and `tools_by_name`."""
    node = agent.nodes.get("tools")
    if type(node) is tool_node.ToolNode:
        node.__class__ = ToolNode
    if isinstance(node, ToolNode):
        node.tools_by_name = _their_tools(node)
    return with_their_messages(agent)


def _model_for(model: Any) -> Any:
    """LangChain builds the model of a name whose provider toolbind lacks, such as "bedrock_converse:…"."""
    if not isinstance(model, str) or names_known_provider(model):
        return model
    try:
        from langchain.chat_models import init_chat_model
    except ImportError:
        return model  # Our error then lists the providers
    return init_chat_model(model)


# LangChain hides a parameter from the model if it knows the marker's base class


class InjectedState(injection.InjectedState, their_tools.InjectedToolArg):
    pass


class InjectedStore(injection.InjectedStore, their_tools.InjectedToolArg):
    pass


class ToolRuntime(injection.ToolRuntime[Context, injection.State], their_tools._DirectlyInjectedToolArg):  # noqa: SLF001
    """For annotations. What a tool is given is toolbind's own `ToolRuntime`."""

    if not TYPE_CHECKING:

        def __class_getitem__(cls, parameters):
            """pydantic would not find the method below on a generic alias."""
            return cls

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
    return _as_their_agent(create.create_agent(_model_for(model), tools, middleware=converted, **inward(options)))


@_like(react.create_react_agent)
def create_react_agent(model: Any, tools: Any, **options: Any) -> Any:
    for name in ("prompt", "pre_model_hook"):
        options[name] = _with_their_state(options.get(name))
    model = _with_their_state(_model_for(model))
    return _as_their_agent(react.create_react_agent(model, tools, **inward(options)))


def _with_their_state(function: Any) -> Any:
    """For a function of the state that runs inside one of toolbind's own nodes. A runnable converts for itself."""
    if not callable(function) or hasattr(function, "invoke") or not parameters_of(function):
        return function

    def call(state: object, *args: object, **kwargs: object) -> object:
        return inward(function(outward(state), *args, **kwargs))

    async def call_async(state: object, *args: object, **kwargs: object) -> object:
        return inward(await function(outward(state), *args, **kwargs))

    return wraps(function)(call_async if is_async_callable(function) else call)
