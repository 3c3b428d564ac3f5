"""`CompiledStateGraph`: run a graph, and read or change its threads."""

from __future__ import annotations

import copy
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from toolbind.concurrency.drivers import ASYNC, SYNC, Driver, iterate, run
from toolbind.control import START
from toolbind.engine.events import Sink
from toolbind.engine.program import Program
from toolbind.engine.run import Breakpoints, Run
from toolbind.engine.snapshots import StateSnapshot
from toolbind.engine.start import execute, place
from toolbind.errors import GraphDefinitionError, did_you_mean
from toolbind.graph.outputs import StreamFormat, StreamMode, as_result
from toolbind.graph.threads import Threads, subgraph_in
from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.journal.types import remember_types
from toolbind.messages.reducer import add_messages
from toolbind.messages.types import BaseMessage
from toolbind.runtime.config import Config, RunnableConfig, merge_configs
from toolbind.runtime.runnable import Runnable
from toolbind.runtime.scope import ensure_config

if TYPE_CHECKING:
    from toolbind.graph.drawing.diagram import Drawing

NodeNames: TypeAlias = Sequence[str] | str | None


class CompiledStateGraph(Runnable[Any, Any]):
    """A runnable graph, as `StateGraph.compile` makes it.

    `invoke` and `stream` take new input, `None` to go on, or a `Command`, and the keywords `context`, `stream_mode`,
    `subgraphs`, `interrupt_before`, `interrupt_after` and `version`.
    """

    def __init__(
        self,
        builder: Any,
        program: Program,
        checkpointer: Any,
        store: Any,
        interrupt_before: NodeNames,
        interrupt_after: NodeNames,
        debug: bool,
    ) -> None:
        if not isinstance(checkpointer, BaseCheckpointSaver | bool | None):
            raise GraphDefinitionError(f"checkpointer must be a saver, such as InMemorySaver(), not {checkpointer!r}.")
        self.builder, self._program, self.name = builder, program, program.name
        self.checkpointer, self.store, self.debug = checkpointer, store, debug
        self.config: Config = None
        self._breakpoints = Breakpoints(self._node_names(interrupt_before), self._node_names(interrupt_after))
        self._knows_types = False

    def __class_getitem__(cls, parameters: Any) -> type[Self]:
        return cls

    @property
    def nodes(self) -> dict[str, Any]:
        return {name: node.source for name, node in self._program.nodes.items()}

    def _node_names(self, names: NodeNames) -> frozenset[str]:
        known = self._program.nodes.keys() - {START}
        wanted = frozenset(known if names == "*" else [names] if isinstance(names, str) else names or ())
        for name in wanted - known:
            raise GraphDefinitionError(f"Cannot interrupt at {name!r}, which is not a node.{did_you_mean(name, known)}")
        return wanted

    def copy(self, update: dict[str, Any] | None = None) -> Self:
        """The same graph with other attributes, as in `graph.copy({"checkpointer": saver})`."""
        duplicate = copy.copy(self)
        vars(duplicate).update(update or {})
        return duplicate

    def with_config(self, config: Config = None, **entries: Any) -> Self:
        return self.copy({"config": merge_configs(self.config, merge_configs(config, entries))})

    def _new_run(
        self,
        config: Config,
        sink: Sink | None = None,
        *,
        context: Any = None,
        interrupt_before: NodeNames = None,
        interrupt_after: NodeNames = None,
        durability: str | None = None,  # Every step is recorded before the next, whichever is asked for
        **unknown: Any,
    ) -> Run:
        for name in unknown.keys() - {"checkpoint_during"}:
            raise TypeError(f"A graph's invoke and stream take no argument {name!r}.")
        breakpoints = self._breakpoints
        if interrupt_before or interrupt_after:
            before, after = self._node_names(interrupt_before), self._node_names(interrupt_after)
            breakpoints = Breakpoints(before or breakpoints.before, after or breakpoints.after)
        new = Run(
            self._program, ensure_config(merge_configs(self.config, config) if self.config else config), breakpoints
        )
        place(new, self.checkpointer, self.store, context, sink)
        if self.checkpointer or new.ledger:
            self._learn_types()
        return new

    def _learn_types(self) -> None:
        if not self._knows_types:
            for node in self._program.nodes.values():
                remember_types(node.shape.schema)
            self._knows_types = True

    def _read_input(self, input: Any) -> Any:
        is_chat = self._program.channels.reducers.get("messages") is add_messages
        if is_chat and isinstance(input, str | list | tuple | BaseMessage):
            return {"messages": input if isinstance(input, list) else [input]}
        return input

    async def __invoke__(
        self,
        driver: Driver,
        input: Any,
        config: Config,
        stream_mode: Any = "values",
        version: str = "v1",
        **options: Any,
    ) -> Any:
        if stream_mode != "values":
            events = self.__stream__(driver, input, config, stream_mode=stream_mode, version=version, **options)
            return [event async for event in events]
        options.pop("subgraphs", None)
        sink = Sink(["updates"], False) if options.pop("debug", self.debug) else None
        this = self._new_run(config, sink, **options)
        async for event in execute(driver, this, self.checkpointer, self._read_input(input)):
            _print(event)
        shape = self._program.output
        return as_result(shape, shape.pick(this.values), this.interrupts, version)

    async def __stream__(
        self,
        driver: Driver,
        input: Any,
        config: Config,
        stream_mode: StreamMode = None,
        subgraphs: bool = False,
        version: str = "v1",
        **options: Any,
    ) -> AsyncGenerator[Any, None]:
        wanted = StreamFormat(stream_mode, subgraphs, version)
        debug = options.pop("debug", self.debug)
        this = self._new_run(config, Sink(wanted.modes, subgraphs), **options)
        async with aclosing(execute(driver, this, self.checkpointer, self._read_input(input))) as events:
            async for event in events:
                if debug:
                    _print(event)
                yield wanted.show(event)

    def get_state(self, config: RunnableConfig, *, subgraphs: bool = False) -> StateSnapshot:
        """The thread's latest snapshot, or the one that the config's `checkpoint_id` names."""
        return run(self._threads().state(SYNC, config, subgraphs))

    async def aget_state(self, config: RunnableConfig, *, subgraphs: bool = False) -> StateSnapshot:
        return await self._threads().state(ASYNC, config, subgraphs)

    def get_state_history(self, config: RunnableConfig, **options: Any) -> Iterator[StateSnapshot]:
        """The thread's snapshots, newest first. Narrow them with `filter=` on metadata, `before=` and `limit=`."""
        return iterate(self._threads().history(SYNC, config, **options))

    def aget_state_history(self, config: RunnableConfig, **options: Any) -> AsyncGenerator[StateSnapshot, None]:
        return self._threads().history(ASYNC, config, **options)

    def update_state(self, config: RunnableConfig, values: Any, as_node: str | None = None) -> RunnableConfig:
        """Apply an update as if the node had returned it, by default the last one that ran. Adds a checkpoint."""
        return run(self._threads().update(SYNC, config, values, as_node))

    async def aupdate_state(self, config: RunnableConfig, values: Any, as_node: str | None = None) -> RunnableConfig:
        return await self._threads().update(ASYNC, config, values, as_node)

    def _threads(self) -> Threads:
        return Threads(self)

    def get_subgraphs(self) -> Iterator[tuple[str, CompiledStateGraph]]:
        found = ((name, subgraph_in(source)) for name, source in self.nodes.items())
        return ((name, graph) for name, graph in found if graph is not None and graph is not self)

    def get_graph(self, config: Config = None, *, xray: bool | int = False) -> Drawing:
        """The nodes and edges, to draw. `xray` opens subgraphs, all of them or to that depth."""
        from toolbind.graph.drawing.outline import outline

        return outline(self, xray)

    def _repr_svg_(self) -> str:
        return self.get_graph().draw_svg()

    def __repr__(self) -> str:
        return f"<CompiledStateGraph {self.name!r}: {', '.join(list(self._program.nodes)[1:])}>"


def _print(event: tuple[Any, str, Any]) -> None:
    print(f"[{event[1]}] {event[2]!r}")
