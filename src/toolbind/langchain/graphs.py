"""Graphs whose nodes, routers, reducers and callers all see LangChain's messages. Inside, they are ordinary graphs."""

from __future__ import annotations

import copy
import operator
from collections.abc import AsyncGenerator, Callable, Container, Iterator
from contextlib import aclosing
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Unpack

from toolbind.concurrency.drivers import Driver, Work
from toolbind.engine.program import Action, Node, Program
from toolbind.engine.snapshots import StateSnapshot
from toolbind.engine.state import Channels, Reducer, Shape, Values, Writes
from toolbind.engine.task import current_task
from toolbind.graph import builder, compiled
from toolbind.graph import entrypoint as functions
from toolbind.graph.actions import to_action
from toolbind.graph.signatures import Input, Output, State
from toolbind.graph.threads import HistoryOptions
from toolbind.langchain.context import own_config, refuse_pause_in_langgraph, with_our_signals
from toolbind.langchain.messages import inward, outward
from toolbind.messages import reducer
from toolbind.runtime import runnable
from toolbind.runtime.config import Config, RunnableConfig
from toolbind.runtime.context import Context
from toolbind.runtime.runnable import Runnable, Stream
from toolbind.util.ignored import warn_ignored, warn_of_keywords

if TYPE_CHECKING:
    from toolbind.runtime.events import StreamEvent


def add_messages(left: object, right: object) -> list[Any]:
    """toolbind's `add_messages`, for lists of LangChain's messages."""
    return outward(reducer.add_messages(inward(left), inward(right)))


add_messages.__reducer__ = reducer.add_messages  # type: ignore[attr-defined]  # What a graph uses in its place


class StateGraph(builder.StateGraph[State, Context, Input, Output]):
    """A `StateGraph` for a program that keeps LangChain's messages, models and tools."""

    if not TYPE_CHECKING:

        def compile(self, *args, **kwargs):
            return with_their_messages(super().compile(*args, **kwargs))


class CompiledStateGraph(compiled.CompiledStateGraph[State, Context, Input, Output]):
    async def __invoke__(self, driver: Driver, input: object, config: Config, *args: Any, **keywords: Any) -> object:
        output = await super().__invoke__(driver, inward(input), _own(config), *args, **keywords)
        if not self.checkpointer:  # With one, the program can resume it
            refuse_pause_in_langgraph(output, None)
        return outward(output)

    async def __stream__(self, driver: Driver, input: object, config: Config, *args: Any, **keywords: Any) -> Stream:
        async with aclosing(super().__stream__(driver, inward(input), _own(config), *args, **keywords)) as chunks:
            async for chunk in chunks:
                yield outward(chunk)

    async def astream_events(
        self, input: object, config: Config = None, *, version: Literal["v2"] = "v2", **kwargs: Any
    ) -> AsyncGenerator[StreamEvent, None]:
        async with aclosing(super().astream_events(input, config, version=version, **kwargs)) as events:
            async for event in events:
                event["data"] = outward(event["data"])
                yield event

    def get_state(self, config: RunnableConfig, *, subgraphs: bool = False) -> StateSnapshot:
        return outward(super().get_state(config, subgraphs=subgraphs))

    async def aget_state(self, config: RunnableConfig, *, subgraphs: bool = False) -> StateSnapshot:
        return outward(await super().aget_state(config, subgraphs=subgraphs))

    def get_state_history(self, config: RunnableConfig, **options: Unpack[HistoryOptions]) -> Iterator[StateSnapshot]:
        return map(outward, super().get_state_history(config, **options))

    async def aget_state_history(
        self, config: RunnableConfig, **options: Unpack[HistoryOptions]
    ) -> AsyncGenerator[StateSnapshot, None]:
        async for snapshot in super().aget_state_history(config, **options):
            yield outward(snapshot)

    def __plain__(self) -> compiled.CompiledStateGraph[Any]:
        plain: compiled.CompiledStateGraph[Any] = _as_class(self, compiled.CompiledStateGraph)
        return plain


class entrypoint(functions.entrypoint):
    def __call__(self, func: Callable[..., Any]) -> Any:
        return with_their_messages(super().__call__(func))


class RunnableLambda(runnable.RunnableLambda[Any, Any]):
    async def __invoke__(self, driver: Driver, input: object, config: Config, **kwargs: Any) -> object:
        with with_our_signals():
            return await super().__invoke__(driver, outward(input), config, **kwargs)


class RunnableCallable(Runnable[Any, Any]):
    """A node with a sync and an async function, each of which may ask for `config`, `store` and the like."""

    def __init__(self, func: Any, afunc: Any = None, *, name: str | None = None, trace: bool = False) -> None:
        if trace:
            warn_ignored("trace=True", "only the node is traced")
        self.func = func
        self.afunc = afunc
        self.name = name or getattr(func or afunc, "__name__", None)

    async def __invoke__(self, driver: Driver, input: object, config: Config, **kwargs: object) -> object:
        warn_of_keywords(kwargs, "the function is given only its input")
        function = (self.afunc or self.func) if driver.is_async else (self.func or self.afunc)
        with with_our_signals():
            return inward(await to_action(function, "RunnableCallable")(driver, outward(input)))


def with_their_messages(graph: compiled.CompiledStateGraph[Any, Any, Any, Any]) -> Any:
    program: Program = graph.program
    result = _as_class(graph, CompiledStateGraph)
    result.program = replace(
        program,
        nodes={name: _their_node(node) for name, node in program.nodes.items()},
        channels=_TheirChannels.like(program.channels),
        input=_as_class(program.input, _TheirShape),
        output=_as_class(program.output, _TheirShape),
        involves_langchain=True,
    )
    return result


def _as_class(value: object, kind: type) -> Any:
    """A copy of the value, as an instance of its subclass or its base."""
    duplicate = copy.copy(value)
    duplicate.__class__ = kind
    return duplicate


def _own(config: Any) -> Config:
    return own_config(config) if config else None


class _TheirShape(Shape):
    def pick(self, values: Values) -> Any:
        return outward(super().pick(values))


class _TheirChannels(Channels):
    @classmethod
    def like(cls, channels: Channels) -> Channels:
        result: Channels = _as_class(channels, cls)
        result.reducers = {key: _their_reducer(each) for key, each in channels.reducers.items()}
        return result

    def writes_in(self, update: object, who: str, quiet: bool = False, only: Container[str] | None = None) -> Writes:
        """A second look, for an update that is a dataclass or a pydantic model."""
        return [(key, inward(value)) for key, value in super().writes_in(inward(update), who, quiet, only)]


def _their_reducer(combine: Reducer) -> Reducer:
    if combine is operator.add or combine is reducer.add_messages:
        return combine
    if getattr(combine, "__module__", "") == "langgraph.graph.message":  # In the state of a package that is kept
        return reducer.add_messages
    return lambda current, update: inward(combine(outward(current), outward(update)))


def _their_node(node: Node) -> Node:
    """toolbind's own nodes keep our messages, unless they hand the state to the program's tools."""
    is_own = isinstance(node.source, Runnable | None) and node.toolset is None
    is_own = is_own and not isinstance(node.source, runnable.RunnableLambda)
    branches = [
        replace(branch, router=_their_action(branch.router), shape=_as_class(branch.shape, _TheirShape))
        if branch.name or not branch.shape.is_dict
        else branch
        for branch in node.branches
    ]
    handler = node.error_handler and _their_error_handler(node.error_handler)
    if is_own and node.shape.is_dict:
        return replace(node, branches=branches, error_handler=handler)
    return replace(
        node,
        error_handler=handler,
        action=_their_action(node.action),
        shape=_as_class(node.shape, _TheirShape),
        branches=branches,
    )


def _their_error_handler(handler: Callable[..., Work[Any]]) -> Callable[..., Work[Any]]:
    async def handle(driver: Driver, state: object, error: object) -> object:
        with with_our_signals():
            return inward(await handler(driver, outward(state), error))

    return handle


def _their_action(action: Action) -> Action:
    async def act(driver: Driver, state: object) -> object:
        task = current_task()
        if not isinstance(task.target, str):  # A `Send` has brought it, and no shape has converted it
            state = outward(state)
        with with_our_signals():
            output = await action(driver, state)
        task.node.shape.pick(task.step.values)  # Takes over what the node has changed in place
        return inward(output)

    return act
