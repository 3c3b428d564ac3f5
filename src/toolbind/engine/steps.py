"""The step machine.

A run is a series of steps. All tasks of a step read the same state and run side by side. When the last has
finished, their writes are applied in a fixed order, the next step is planned, and a checkpoint is recorded.
If one pauses or fails, the step stays open: its finished tasks are on record, and only the others run on resume.
The input is the argument of a first task, START.

`run` is the only loop. It is an async generator that waits through its driver, so it serves `invoke`, `stream`
and their async forms. Between steps it yields what the stream's consumer is due, and waits to be asked for more.
"""

from __future__ import annotations

import time
from collections.abc import AsyncGenerator, Callable, Collection
from contextlib import aclosing, nullcontext, suppress
from enum import Enum, auto
from functools import partial
from operator import attrgetter

from toolbind.concurrency.drivers import MAX_CONCURRENCY, Driver, isolated
from toolbind.control import START, GraphSignal, Interrupt, ParentCommand
from toolbind.engine import events
from toolbind.engine.options import RECURSION_LIMIT
from toolbind.engine.program import Breakpoints
from toolbind.engine.progress import Progress
from toolbind.engine.snapshots import write_order
from toolbind.engine.state import Values, Writes
from toolbind.engine.stream import Event, StreamClosed
from toolbind.engine.task import Task
from toolbind.engine.task_ids import send_numbers
from toolbind.errors import GraphRecursionError, StorageError
from toolbind.journal.leases import StreamReader

_writes_of = attrgetter("writes")


class Ending(Enum):
    FINISHED = auto()
    BREAKPOINT = auto()
    QUESTIONS = auto()  # A task has paused, and its step stays open
    STOPPED = auto()  # `should_stop` said so


class StepMachine:
    def __init__(
        self,
        progress: Progress,
        breakpoints: Breakpoints,
        should_stop: Callable[[], bool] | None,
        reader: StreamReader | None,
    ) -> None:
        self.ending = Ending.FINISHED
        self._progress = progress
        self._run = progress.run
        self._breakpoints = breakpoints
        self._should_stop = should_stop
        self._reader = reader
        self._limit = self._run.config.get("recursion_limit", RECURSION_LIMIT)
        if not isinstance(self._limit, int) or self._limit < 1:
            raise ValueError(f"recursion_limit must be a whole number of at least 1, not {self._limit!r}.")
        self._last_step = progress.step + self._limit + 1  # Taking in the input is a step that does not count
        self._tasks: list[Task] = []
        self._handoffs: dict[int, ParentCommand] = {}  # By the task's index
        self._is_step_open = False
        self._is_resuming = False  # True in the step that a resumed run had stopped at

    @property
    def interrupts(self) -> list[Interrupt]:
        return [question for task in self._tasks for question in task.interrupts]

    def values_so_far(self) -> Values | None:
        """The state with the writes of an open step's finished tasks, if there are any."""
        if not any(task.writes for task in self._tasks):
            return None
        return self._with_writes(self._in_write_order())

    def open_step(self) -> None:
        step = self._progress.next_step(self._last_step)
        targets = self._progress.plan.tasks
        self._is_step_open = True
        self._tasks = []
        for index, number in enumerate(send_numbers(targets)):
            self._tasks.append(Task(self._run, step, index, targets[index], number))

    async def reopen_step(self, driver: Driver) -> None:
        """Open the step that the thread stopped at. Its finished tasks get their recorded results."""
        self._is_resuming = True
        self.open_step()
        recorder = self._progress.recorder
        if recorder is None or recorder.checkpoint is None or not recorder.is_at_head:
            return
        checkpoint = recorder.checkpoint
        for index, result in checkpoint.results.items():
            writes = recorder.thread.writes(checkpoint, index, self._run.program.channels.keys)
            self._tasks[index].finish_as_recorded(writes, recorder.load_targets(result.targets))
        for task in self._tasks:
            if checkpoint.error_of(task.index) is None:
                task.was_paused = task.index in checkpoint.stops
            else:
                await recorder.save_error(driver, task.index, None)  # This attempt replaces the one that failed

    async def run(self, driver: Driver) -> AsyncGenerator[Event, None]:
        """Run until the graph ends or pauses, and set `ending`. The events of the last step stay in the sink."""
        sink = self._run.sink
        before, after = self._breakpoints
        while self._tasks:
            if not self._is_resuming:
                if self._should_stop and self._should_stop():
                    self.ending = Ending.STOPPED
                    return
                if before and self._has_task_of(before):
                    self.ending = Ending.BREAKPOINT
                    return

            pending = [task for task in self._tasks if task.writes is None]
            if self._run.broadcast.modes:
                self._announce(pending)
                while sink and sink.items:
                    yield sink.items.popleft()
            if self._run.caller:
                if self._run.is_unwanted():
                    raise StreamClosed
                if not self._is_resuming:  # A call that has just been approved does not wait for its siblings' answers
                    self._run.caller.children.check_open()

            has_news_midway = len(pending) > 1 or self._run.program.is_function
            if sink and (sink.is_live or has_news_midway) and self._tasks[0].node.name != START:
                async with aclosing(driver.relay(partial(self._relayed_step, driver, pending), sink)) as live_events:
                    async for event in live_events:
                        yield event
            else:
                await self._step(driver, pending)

            if self._is_step_open:
                self.ending = Ending.QUESTIONS
                return
            if after and self._has_task_of(after):
                self.ending = Ending.BREAKPOINT
                return
            if self._progress.step > self._last_step:
                raise GraphRecursionError(
                    f"The graph used up its recursion_limit of {self._limit} "
                    "steps without ending. Look for a loop with no way out, or raise the limit in the config."
                )
            self._is_resuming = False
            self.open_step()

    def _has_task_of(self, names: Collection[str]) -> bool:
        return any(task.node.name in names for task in self._tasks)

    def _announce(self, pending: list[Task]) -> None:
        for task in pending:
            events.show_task_start(task)
        for task in self._tasks:
            if task.writes is not None:
                events.show_task_end(task, cached=True)

    async def _relayed_step(self, driver: Driver, pending: list[Task]) -> None:
        """It goes on while its stream waits to be read, so a subgraph's caller must wait for it all the same."""
        caller = self._run.caller
        with caller.children.at_work() if caller else nullcontext():
            await self._step(driver, pending)

    async def _step(self, driver: Driver, pending: list[Task]) -> None:
        recorder = self._progress.recorder
        if self._reader and recorder:
            self._reader.idle_since = None
            recorder.writer.check_held()  # The reader may have used the thread for something else meanwhile
        try:
            if len(pending) == 1:
                await isolated(self._perform(driver, pending[0]))
            elif pending:
                limit = self._run.config.get("max_concurrency") or MAX_CONCURRENCY
                await driver.each(partial(self._perform, driver), pending, limit)
            if self._handoffs:
                raise ParentCommand.joining([self._handoffs[index] for index in sorted(self._handoffs)])
            if None not in map(_writes_of, pending):
                await self._close_step(driver)
        finally:
            if self._reader:
                self._reader.idle_since = time.monotonic()

    async def _perform(self, driver: Driver, task: Task) -> None:
        recorder = self._progress.recorder
        try:
            await task.perform(driver)
        except ParentCommand as handoff:  # It leaves with the step, since the tasks beside it may have handoffs too
            self._handoffs[task.index] = handoff
            return
        except GraphSignal:
            raise
        except Exception as error:
            error.add_note(f"In the node {task.node.name!r} of the graph {self._run.program.name!r}.")
            if recorder:
                with suppress(StorageError):
                    await recorder.save_error(driver, task.index, error)
            events.show_task_end(task, error)
            raise
        if task.writes is None:
            if recorder:
                await recorder.save_pause(driver, task.index, task.interrupts)
        elif len(self._tasks) == 1:
            return  # A lone task is recorded and shown with the checkpoint that it leads to
        elif recorder:
            await recorder.save_result(driver, task.index, task.writes, task.targets)
        if self._run.broadcast.modes:
            events.show_task_end(task)

    async def _close_step(self, driver: Driver) -> None:
        progress = self._progress
        is_lone = len(self._tasks) == 1
        if is_lone:
            tasks = self._tasks
            progress.values = tasks[0].values_after or self._with_writes(tasks)
        else:
            tasks = self._in_write_order()
            progress.values = self._with_writes(tasks)
        progress.plan = self._run.program.plan(progress.plan, [(task.node.name, task.targets) for task in tasks])
        progress.step += 1
        self._is_step_open = False

        recorder = progress.recorder
        if recorder:
            await recorder.save_step(driver, progress.values, progress.plan, [task.writes or [] for task in tasks])
            if self._is_resuming and self._run.parent is None:
                recorder.writer.spare_answers.clear()

        if self._run.broadcast.modes:
            if is_lone:  # Only now, so that an update which has been seen is also on record
                events.show_task_end(tasks[0])
            if any(task.writes for task in tasks):
                events.show_values(self._run, progress.values)
            events.show_checkpoint(progress)

    def _in_write_order(self) -> list[Task]:
        return sorted(self._tasks, key=lambda task: write_order(task.target))

    def _with_writes(self, tasks: list[Task]) -> Values:
        writes: Writes = []
        for task in tasks:
            writes += task.writes or ()
        return self._run.program.channels.apply(self._progress.values, writes)
