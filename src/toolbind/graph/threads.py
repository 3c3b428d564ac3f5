"""A graph's view of its stored threads: snapshots, history and updates, in subgraphs too."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Mapping
from contextlib import suppress
from typing import Any, TypedDict

from toolbind.concurrency.drivers import Driver
from toolbind.engine.context import RunContext
from toolbind.engine.program import Compiled
from toolbind.engine.snapshots import StateSnapshot, snapshot_of
from toolbind.engine.update import update_state
from toolbind.graph.subgraphs import program_at
from toolbind.journal.journal import check_thread_id
from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.journal.thread import Thread
from toolbind.journal.views import checkpoints_in, metadata_of
from toolbind.runtime.config import RunnableConfig, merge_configs


class HistoryOptions(TypedDict, total=False):
    filter: Mapping[str, object] | None
    before: RunnableConfig | None
    limit: int | None


class Threads:
    def __init__(self, graph: Compiled) -> None:
        if not isinstance(graph.checkpointer, BaseCheckpointSaver):
            raise ValueError("This graph keeps no threads. Compile it with a checkpointer, such as InMemorySaver().")
        self._graph = graph
        self._saver = graph.checkpointer

    async def state(self, driver: Driver, config: RunnableConfig, subgraphs: bool) -> StateSnapshot:
        configurable = merge_configs(self._graph.config, config)["configurable"]
        thread = await self._load(driver, configurable)
        with thread.lock:
            return self._snapshot(thread, configurable, subgraphs)

    async def history(
        self,
        driver: Driver,
        config: RunnableConfig,
        *,
        filter: Mapping[str, object] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncGenerator[StateSnapshot, None]:
        configurable = merge_configs(self._graph.config, config)["configurable"]
        thread = await self._load(driver, configurable)
        checkpoints = checkpoints_in(thread, configurable)
        if before:
            checkpoints = [each for each in checkpoints if each.id < before["configurable"]["checkpoint_id"]]
        if filter:
            checkpoints = [each for each in checkpoints if filter.items() <= metadata_of(each).items()]
        for checkpoint in checkpoints[:limit]:
            with thread.lock:
                snapshot = snapshot_of(program_at(self._graph.program, checkpoint.ns), thread, checkpoint, live=False)
            yield snapshot

    async def update(
        self, driver: Driver, config: RunnableConfig, values: object, as_node: str | None
    ) -> RunnableConfig:
        config = merge_configs(self._graph.config, config)
        ns = config["configurable"].get("checkpoint_ns") or ""
        program = program_at(self._graph.program, ns)
        run = RunContext(program, config, store=self._graph.store, ns=ns)
        return await update_state(driver, run, self._saver, program.as_update(values), as_node)

    async def _load(self, driver: Driver, configurable: Mapping[str, object]) -> Thread:
        return await self._saver.journal.load_with(driver, check_thread_id(configurable.get("thread_id")))

    def _snapshot(self, thread: Thread, configurable: dict[str, Any], subgraphs: bool) -> StateSnapshot:
        ns = configurable.get("checkpoint_ns") or ""
        checkpoint_id = configurable.get("checkpoint_id")
        checkpoint = thread.find(ns, checkpoint_id)
        if checkpoint is None:
            return StateSnapshot({}, (), {"configurable": configurable}, None, None, None, (), ())
        snapshot = snapshot_of(program_at(self._graph.program, ns), thread, checkpoint, live=not checkpoint_id)
        if not subgraphs:
            return snapshot
        tasks = []
        for task in snapshot.tasks:
            if task.state:
                with suppress(LookupError):  # A subgraph that cannot be found keeps its config in place of a snapshot
                    task = task._replace(state=self._snapshot(thread, task.state["configurable"], subgraphs))
            tasks.append(task)
        return snapshot._replace(tasks=tuple(tasks))
