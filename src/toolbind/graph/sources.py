"""`GraphSource`: a named graph that a server or a worker runs, given whole or as a function that builds it."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack, asynccontextmanager
from functools import cache
from typing import TypeAlias
from uuid import UUID, uuid5

from toolbind.concurrency.drivers import ASYNC
from toolbind.errors import GraphDefinitionError
from toolbind.graph.builder import StateGraph
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.runtime.config import RunnableConfig, merge_configs

Equip: TypeAlias = Callable[[CompiledStateGraph], CompiledStateGraph]

DEFAULT_NAME = "agent"  # Of a graph that was given none. Chat clients ask for it

_ASSISTANTS = UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8")  # LangGraph's server gives a graph the same id


@cache
def assistant_id_of(graph_name: str) -> UUID:
    return uuid5(_ASSISTANTS, graph_name)


class GraphSource:
    """`definition` is a graph, or a factory: a function of nothing or of the config, which is called for each run.

    A factory may be async, and may be a context manager. `equip` gives each graph its checkpointer and its store.
    """

    def __init__(self, name: str, definition: object, equip: Equip, description: str | None = None) -> None:
        self.name = name
        self.assistant_id = assistant_id_of(name)
        self.description = description
        self.definition = definition
        self._equip = equip
        self._factory: Callable[..., object] | None = None
        self.fixed: CompiledStateGraph | None = None
        if callable(definition) and not isinstance(definition, StateGraph | CompiledStateGraph):
            self._factory = definition
            self._takes_config = self._check_parameters(definition)
        else:
            self.fixed = self._equipped(definition)
        self.latest = self.fixed

    @asynccontextmanager
    async def open(self, config: RunnableConfig) -> AsyncIterator[CompiledStateGraph]:
        """The graph for one run."""
        if self._factory is None:
            assert self.fixed is not None
            yield self.fixed
            return
        arguments = [merge_configs(None, config)] if self._takes_config else []
        built = await ASYNC.call(self._factory, *arguments)
        async with AsyncExitStack() as stack:
            if isinstance(built, AbstractAsyncContextManager):
                built = await stack.enter_async_context(built)
            elif isinstance(built, AbstractContextManager):
                built = stack.enter_context(built)
            self.latest = self._equipped(built)
            yield self.latest

    async def sample(self, config: RunnableConfig) -> CompiledStateGraph:
        """A graph to read threads with. Any that the factory has built will do, so they must share their state."""
        if self.latest is not None:
            return self.latest
        try:
            async with self.open(config) as graph:
                return graph
        except Exception as error:
            raise GraphDefinitionError(
                f"The factory of the graph {self.name!r} raised {type(error).__name__}: {error}. It is also called "
                "to read threads and schemas, and must then do without a client's config."
            ) from error

    def _check_parameters(self, factory: Callable[..., object]) -> bool:
        """Whether the factory takes the config."""
        parameters = list(inspect.signature(factory).parameters.values())
        for number, parameter in enumerate(parameters):
            is_required = parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD
            if is_required and (number > 0 or parameter.name == "runtime" or "Runtime" in str(parameter.annotation)):
                raise GraphDefinitionError(
                    f"The function that builds the graph {self.name!r} has the parameter {parameter.name!r}. "
                    "It can be given only the config."
                )
        if not parameters or parameters[0].kind is inspect.Parameter.VAR_KEYWORD:
            return False
        first = parameters[0]
        return first.default is first.empty or "config" in f"{first.name} {first.annotation}".lower()

    def _equipped(self, value: object) -> CompiledStateGraph:
        if isinstance(value, StateGraph):
            value = value.compile()
        if isinstance(value, CompiledStateGraph):
            graph = self._equip(value.__plain__().copy())
            graph.program.learn_types()
            return graph
        if type(value).__module__.startswith("langgraph."):
            raise GraphDefinitionError(
                f"The graph {self.name!r} is LangGraph's. Convert it: toolbind migrate . --write"
            )
        raise GraphDefinitionError(f"The graph {self.name!r} is a {type(value).__name__}, which is no graph.")
