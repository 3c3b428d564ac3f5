"""A graph's view of its stored threads: snapshots, history and updates, in subgraphs too."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from toolbind.concurrency.drivers import Driver
from toolbind.engine.events import Events
from toolbind.engine.run import Breakpoints, Run
from toolbind.engine.snapshots import StateSnapshot, snapshot
from toolbind.engine.update import update_state
from toolbind.journal.saver import BaseCheckpointSaver, check_thread_id
from toolbind.journal.thread import Thread
from toolbind.journal.views import checkpoints_in, metadata_of
from toolbind.runtime.config import RunnableConfig, merge_configs
from toolbind.runtime.context import Runtime

if TYPE_CHECKING:
    from toolbind.graph.compiled import CompiledStateGraph


class Threads:
    def __init__(self, graph: CompiledStateGraph) -> None:
        if not isinstance(graph.checkpointer, BaseCheckpointSaver):
            raise ValueError("This graph keeps no threads. Compile it with a checkpointer, such as InMemorySaver().")
        self.graph, self.saver = graph, graph.checkpointer

    async def _load(self, driver: Driver, config: RunnableConfig) -> tuple[Thread, dict[str, Any]]:
        wanted = merge_configs(self.graph.config, config)["configurable"]
        return await self.saver._perform(driver, self.saver._load, check_thread_id(wanted.get("thread_id"))), wanted

    def _graph_at(self, ns: str) -> CompiledStateGraph:
        graph = self.graph
        for name in [part.partition(":")[0] for part in ns.split("|") if part]:
            if name in graph._program.nodes:
                graph = subgraph_in(graph._program.nodes[name].source) or _unreachable(name)
        graph._learn_types()
        return graph

    async def state(self, driver: Driver, config: RunnableConfig, subgraphs: bool) -> StateSnapshot:
        thread, wanted = await self._load(driver, config)
        with thread.lock:
            return self._snapshot(thread, wanted, subgraphs)

    def _snapshot(self, thread: Thread, wanted: dict[str, Any], subgraphs: bool) -> StateSnapshot:
        ns, checkpoint_id = wanted.get("checkpoint_ns") or "", wanted.get("checkpoint_id")
        if (checkpoint := thread.find(ns, checkpoint_id)) is None:
            return StateSnapshot({}, (), {"configurable": wanted}, None, None, None, (), ())
        shot = snapshot(self._graph_at(ns)._program, thread, checkpoint, live=not checkpoint_id)
        tasks = list(shot.tasks)
        for index, task in enumerate(tasks):
            if subgraphs and task.state:
                with suppress(LookupError):
                    tasks[index] = task._replace(state=self._snapshot(thread, task.state["configurable"], True))
        return shot._replace(tasks=tuple(tasks))

    async def history(
        self,
        driver: Driver,
        config: RunnableConfig,
        *,
        filter: Mapping[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncGenerator[StateSnapshot, None]:
        thread, wanted = await self._load(driver, config)
        ns, end = wanted.get("checkpoint_ns") or "", before["configurable"]["checkpoint_id"] if before else "~"
        found = checkpoints_in(thread, wanted)
        found = [each for each in found if each.id < end and (filter or {}).items() <= metadata_of(each).items()]
        for checkpoint in found[:limit]:
            with thread.lock:
                shot = snapshot(self._graph_at(ns)._program, thread, checkpoint, live=False)
            yield shot

    async def update(self, driver: Driver, config: RunnableConfig, values: Any, as_node: str | None) -> RunnableConfig:
        config = merge_configs(self.graph.config, config)
        graph = self._graph_at(ns := config["configurable"].get("checkpoint_ns") or "")
        run = Run(graph._program, config, Breakpoints())
        run.ns, run.events, run.runtime = ns, Events([], ns), Runtime(store=self.graph.store)
        return await update_state(driver, run, self.saver, graph._read_input(values), as_node)


def subgraph_in(source: Any) -> CompiledStateGraph | None:
    """The graph that a node is, or that its function refers to."""
    return next((each for each in _referred_to(source) if hasattr(each, "_program")), None)


def _referred_to(source: Any) -> Iterator[Any]:
    yield source
    if code := getattr(source, "__code__", None):
        yield from (source.__globals__.get(name) for name in code.co_names)
        for cell in source.__closure__ or ():
            with suppress(ValueError):  # A variable that has no value yet
                yield cell.cell_contents


def _unreachable(name: str) -> CompiledStateGraph:
    raise LookupError(f"The subgraph that the node {name!r} calls cannot be found. Add it as a node to read its state.")
