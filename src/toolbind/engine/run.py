"""The step machine.

A run is a series of steps. All tasks of a step read the same state and run side by side. When the last has
finished, their writes are applied in a fixed order, the next step is planned, and a checkpoint is recorded.
If one pauses or fails, the step stays open: its finished tasks are on record, and only the others run on resume.
The input is the argument of a first task, START.

`steps` is the only loop. It is an async generator that waits through its driver, so it serves `invoke`, `stream`
and their async forms. Between steps it yields what the stream's consumer is due, and waits to be asked for more.
"""

from __future__ import annotations

import time
from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from toolbind.concurrency.drivers import MAX_CONCURRENCY, Driver, isolated
from toolbind.control import START, GraphInterrupt, GraphSignal, Interrupt
from toolbind.engine.events import Events, Sink, StreamClosed
from toolbind.engine.program import NO_PLAN, Node, Program
from toolbind.engine.recorder import Recorder, metadata_in
from toolbind.engine.snapshots import origin_of, write_order
from toolbind.engine.state import Values
from toolbind.engine.task import Task
from toolbind.errors import GraphDefinitionError, GraphRecursionError, StorageError
from toolbind.runtime.config import RunnableConfig
from toolbind.runtime.context import Runtime
from toolbind.runtime.ledger import Ledger
from toolbind.runtime.observe import GraphRun

RECURSION_LIMIT = 10_007


@dataclass
class Breakpoints:
    before: Collection[str] = ()
    after: Collection[str] = ()


class Run:
    """One call of one graph. `engine.start` sets it up."""

    parent: Task | None = None
    recorder: Recorder | None = None
    ledger: Ledger | None = None
    activity: GraphRun | None = None
    sink: Sink | None = None
    events: Events
    runtime: Runtime[Any]
    ns = ""
    identity = ""  # Tells the tasks of a run without a journal from all others
    is_resuming = is_over = is_in_tool = False
    pauses_caller = False  # True for a subgraph, and for a graph that only lends its saver to a caller that has none

    def __init__(self, program: Program, config: RunnableConfig, breakpoints: Breakpoints) -> None:
        self.program, self.config, self.breakpoints = program, config, breakpoints
        self.metadata = metadata_in(config)
        self.values: Values = program.channels.start()
        self.plan = NO_PLAN
        self.step = -1
        self.last_step = 0
        self.tasks: list[Task] = []
        self.interrupts: list[Interrupt] = []

    def node(self, name: str) -> Node:
        if name not in self.program.nodes:
            raise GraphDefinitionError(f"The thread is waiting to run the node {name!r}, which this graph lacks.")
        return self.program.nodes[name]

    @property
    def origin(self) -> str:
        """What this step's task ids derive from."""
        if self.recorder and self.recorder.checkpoint:
            return origin_of(self.recorder.thread, self.recorder.checkpoint)
        return f"{self.identity}/{self.step}"

    @property
    def root(self) -> Run:
        return self.parent.run.root if self.parent else self

    def is_unwanted(self) -> bool:
        """Whether the caller has gone. A tool's body is never cut short for that, since its outcome would be lost."""
        root = self.root
        return not self.is_in_tool and (root.is_over or (root.sink is not None and root.sink.abandoned))

    def open_step(self) -> None:
        self.tasks, sends = [], 0
        for index, target in enumerate(self.plan.tasks):
            is_send = not isinstance(target, str) and target.node != START
            self.tasks.append(Task(self, index, target, sends if is_send else None))
            sends += is_send

    async def steps(self, driver: Driver) -> AsyncGenerator[Any, None]:
        """Run until the graph ends or pauses. The events of the last step stay in the sink."""
        sink, before, after = self.sink, self.breakpoints.before, self.breakpoints.after
        while self.tasks:
            if before and not self.is_resuming and any(task.node.name in before for task in self.tasks):
                self._pause()
                return
            pending = [task for task in self.tasks if task.writes is None]
            if self.events.modes:
                self._announce(pending)
                while sink and sink.items:
                    yield sink.items.popleft()
            if self.parent and self.is_unwanted():
                raise StreamClosed
            if sink and (sink.is_live or len(pending) > 1) and self.tasks[0].node.name != START:
                async with aclosing(driver.relay(partial(self._step, driver, pending), sink)) as events:
                    async for event in events:
                        yield event
            else:
                await self._step(driver, pending)
            if any(task.writes is None for task in self.tasks):
                self._pause([asked for task in self.tasks for asked in task.interrupts])
                return
            if after and any(task.node.name in after for task in self.tasks):
                self._pause()
                return
            if self.step > self.last_step:
                raise GraphRecursionError(
                    f"The graph used up its recursion_limit of {self.config.get('recursion_limit', RECURSION_LIMIT)} "
                    "steps without ending. Look for a loop with no way out, or raise the limit in the config."
                )
            self.is_resuming = False
            self.open_step()

    def _announce(self, pending: list[Task]) -> None:
        for task in pending:
            self.events.task_started(task)
        for task in self.tasks if len(pending) < len(self.tasks) else ():
            if task.writes is not None:
                self.events.task_ended(task, cached=True)

    async def _step(self, driver: Driver, pending: list[Task]) -> None:
        writer = self.recorder.writer if self.recorder and self.sink and not self.parent else None
        if writer:
            writer.idle_since = None
            writer.check_held()
        try:
            if len(pending) == 1:
                await isolated(self._perform(driver, pending[0]))
            elif pending:
                limit = self.config.get("max_concurrency") or MAX_CONCURRENCY
                await driver.each(partial(self._perform, driver), pending, limit)
            if all(task.writes is not None for task in pending):
                await self._close_step(driver)
        finally:
            if writer:
                writer.idle_since = time.monotonic()

    async def _perform(self, driver: Driver, task: Task) -> None:
        recorder, has_siblings = self.recorder, len(self.tasks) > 1
        try:
            await task.perform(driver)
        except GraphSignal:
            raise
        except Exception as error:
            error.add_note(f"In the node {task.node.name!r} of the graph {self.program.name!r}.")
            if recorder:
                with suppress(StorageError):
                    await recorder.save_error(driver, task, error)
            self.events.task_ended(task, error)
            raise
        if recorder and task.writes is None:
            await recorder.save_pause(driver, task)
        elif recorder and has_siblings:
            await recorder.save_result(driver, task)
        if self.events.modes and (has_siblings or task.writes is None):
            self.events.task_ended(task)

    async def _close_step(self, driver: Driver) -> None:
        tasks, is_lone = self.tasks, len(self.tasks) == 1
        if not is_lone:
            tasks = sorted(tasks, key=lambda task: write_order(task.target))
        self.values = (tasks[0].values_after if is_lone else None) or self._with_writes(tasks)
        self.plan = self.program.plan(self.plan, [(task.node.name, task.targets) for task in tasks])
        self.step += 1
        if self.recorder:
            await self.recorder.save(driver, self.values, self.plan, tasks, {})
            if self.is_resuming and self.parent is None:
                self.recorder.writer.spare_answer.clear()
        if self.events.modes:
            if is_lone:  # Only now, so that an update which has been seen is also on record
                self.events.task_ended(tasks[0])
            if any(task.writes for task in tasks):
                self.events.values(self, self.values)
            self.events.checkpoint(self)

    def _with_writes(self, tasks: list[Task]) -> Values:
        return self.program.channels.apply(self.values, [write for task in tasks for write in task.writes or ()])

    def _pause(self, interrupts: list[Interrupt] | None = None) -> None:
        self.interrupts = interrupts or []
        if self.parent is None or interrupts:
            self.events.paused(self, self.interrupts)
        if self.pauses_caller:
            raise GraphInterrupt(self.interrupts)
        if interrupts is not None and any(task.writes for task in self.tasks):
            self.values = self._with_writes(sorted(self.tasks, key=lambda task: write_order(task.target)))
            self.events.values(self, self.values)
