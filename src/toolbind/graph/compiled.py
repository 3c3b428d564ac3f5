"""`CompiledStateGraph`: run a graph, and read or change its threads."""

from __future__ import annotations

import copy
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, Self, Unpack

from toolbind.concurrency.drivers import ASYNC, SYNC, Driver, iterate, run
from toolbind.engine.options import RunOptions
from toolbind.engine.program import Checkpointer, Compiled, NodeNames, Program
from toolbind.engine.run import Run
from toolbind.engine.snapshots import StateSnapshot
from toolbind.engine.stream import Event, Sink
from toolbind.errors import GraphDefinitionError
from toolbind.graph.outputs import StreamFormat, StreamMode, as_result
from toolbind.graph.signatures import GraphSignatures, Input, Output, State
from toolbind.graph.subgraphs import subgraph_in
from toolbind.graph.threads import HistoryOptions, Threads
from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.runtime.adapter import is_langchains
from toolbind.runtime.config import Config, RunnableConfig, merge_configs
from toolbind.runtime.context import Context, Store
from toolbind.runtime.runnable import Stream

if TYPE_CHECKING:
    from toolbind.graph.as_tool import SubAgentOptions
    from toolbind.graph.drawing.diagram import Drawing
    from toolbind.tools.base import BaseTool


class CompiledStateGraph(GraphSignatures[State, Context, Input, Output], Compiled):
    """A runnable graph, as `StateGraph.compile` makes it.

    `invoke` and `stream` take new input, `None` to go on, or a `Command`, and the keywords `context`, `stream_mode`,
    `subgraphs`, `interrupt_before`, `interrupt_after` and `version`.
    """

    def __init__(
        self, builder: Any, program: Program, checkpointer: Checkpointer, store: Store | None, debug: bool
    ) -> None:
        if not isinstance(checkpointer, BaseCheckpointSaver | bool | None):
            raise GraphDefinitionError(_not_a_saver(checkpointer))
        super().__init__(program, checkpointer, store)
        self.builder = builder
        self.name = program.name
        self.debug = debug

    @property
    def nodes(self) -> dict[str, Any]:
        return {name: node.source for name, node in self.program.nodes.items()}

    def copy(self, update: Mapping[str, object] | None = None) -> Self:
        """The same graph with other attributes, as in `graph.copy({"checkpointer": saver})`."""
        duplicate = copy.copy(self)
        vars(duplicate).update(update or {})
        return duplicate

    def with_config(self, config: Config = None, **entries: object) -> Self:
        return self.copy({"config": merge_configs(self.config, merge_configs(config, entries))})

    async def __invoke__(
        self,
        driver: Driver,
        input: object,
        config: Config,
        stream_mode: StreamMode = "values",
        subgraphs: bool = False,
        version: str = "v1",
        **keywords: Any,
    ) -> object:
        if stream_mode != "values":
            stream = self.__stream__(driver, input, config, stream_mode, subgraphs, version, **keywords)
            return [item async for item in stream]
        sink = Sink(["updates"], subgraphs=False) if keywords.pop("debug", self.debug) else None
        this_run = Run(self, _run_options(config, sink, **keywords))
        async for event in this_run.execute(driver, self.program.as_update(input)):
            _print_event(event)
        return as_result(self.program.output, this_run.output, this_run.interrupts, version)

    async def __stream__(
        self,
        driver: Driver,
        input: object,
        config: Config,
        stream_mode: StreamMode = None,
        subgraphs: bool = False,
        version: str = "v1",
        **keywords: Any,
    ) -> Stream:
        wanted = StreamFormat(stream_mode, subgraphs, version)
        debug = keywords.pop("debug", self.debug)
        this_run = Run(self, _run_options(config, Sink(wanted.modes, subgraphs), **keywords))
        async with aclosing(this_run.execute(driver, self.program.as_update(input))) as events:
            async for event in events:
                if debug:
                    _print_event(event)
                chunk = wanted.show(event)
                if this_run.activity:
                    await this_run.activity.chunk(chunk)
                yield chunk

    def get_state(self, config: RunnableConfig, *, subgraphs: bool = False) -> StateSnapshot:
        """The thread's latest snapshot, or the one that the config's `checkpoint_id` names."""
        return run(Threads(self).state(SYNC, config, subgraphs))

    async def aget_state(self, config: RunnableConfig, *, subgraphs: bool = False) -> StateSnapshot:
        return await Threads(self).state(ASYNC, config, subgraphs)

    def get_state_history(self, config: RunnableConfig, **options: Unpack[HistoryOptions]) -> Iterator[StateSnapshot]:
        """The thread's snapshots, newest first. Narrow them with `filter=` on metadata, `before=` and `limit=`."""
        return iterate(Threads(self).history(SYNC, config, **options))

    def aget_state_history(
        self, config: RunnableConfig, **options: Unpack[HistoryOptions]
    ) -> AsyncGenerator[StateSnapshot, None]:
        return Threads(self).history(ASYNC, config, **options)

    def update_state(self, config: RunnableConfig, values: object, as_node: str | None = None) -> RunnableConfig:
        """Apply an update as if the node had returned it, by default the last one that ran. Adds a checkpoint."""
        return run(Threads(self).update(SYNC, config, values, as_node))

    async def aupdate_state(self, config: RunnableConfig, values: object, as_node: str | None = None) -> RunnableConfig:
        return await Threads(self).update(ASYNC, config, values, as_node)

    def as_tool(
        self,
        args_schema: type | dict[str, Any] | None = None,
        *,
        name: str | None = None,
        description: str | None = None,
        **options: Unpack[SubAgentOptions],
    ) -> BaseTool:
        """A tool that gives this agent a task, and returns its answer. Its approvals reach the caller's user."""
        from toolbind.graph.as_tool import as_tool

        return as_tool(self.__plain__(), args_schema, name or self.program.name, description, options)

    def get_subgraphs(self) -> Iterator[tuple[str, CompiledStateGraph]]:
        for name, node in self.program.nodes.items():
            subgraph = subgraph_in(node)
            if isinstance(subgraph, CompiledStateGraph) and subgraph is not self:
                yield name, subgraph

    def get_graph(self, config: Config = None, *, xray: bool | int = False) -> Drawing:
        """The nodes and edges, to draw. `xray` opens subgraphs, all of them or to that depth."""
        from toolbind.graph.drawing.outline import outline

        return outline(self.program, xray)

    def __plain__(self) -> CompiledStateGraph[Any]:
        """The same graph, taking and giving toolbind's messages. One from `toolbind.langchain` gives LangChain's."""
        return self

    def _repr_svg_(self) -> str:
        return self.get_graph().draw_svg()

    def __repr__(self) -> str:
        return f"<CompiledStateGraph {self.name!r}: {', '.join(list(self.program.nodes)[1:])}>"


def _not_a_saver(given: object) -> str:
    if is_langchains(given):
        return (
            f"{type(given).__name__} is LangGraph's, and threads are kept in toolbind's own format. Use toolbind's "
            "InMemorySaver, SqliteSaver or PostgresSaver. `toolbind threads import` brings stored threads over."
        )
    return f"checkpointer must be a saver, such as InMemorySaver(), not {given!r}."


def _run_options(
    config: Config,
    sink: Sink | None,
    *,
    context: object = None,
    interrupt_before: NodeNames = None,
    interrupt_after: NodeNames = None,
    durability: str | None = None,  # Every step is recorded before the next, whichever is asked for
    checkpoint_during: bool | None = None,  # Its older form
    **unknown: object,
) -> RunOptions:
    if unknown:
        raise TypeError(f"A graph's invoke and stream take no argument {next(iter(unknown))!r}.")
    return RunOptions(config, context, interrupt_before, interrupt_after, sink)


def _print_event(event: Event) -> None:
    _ns, mode, data = event
    print(f"[{mode}] {data!r}")
