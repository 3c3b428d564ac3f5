"""`Run`: one call of one graph. `invoke`, `stream` and the workers all run a graph through this, and only this."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from toolbind.concurrency.drivers import Driver
from toolbind.control import Command, GraphInterrupt, GraphSignal, Interrupt
from toolbind.engine import events
from toolbind.engine.context import RunContext
from toolbind.engine.failures import record_failure
from toolbind.engine.options import RunOptions
from toolbind.engine.placement import Caller, context_alone, place
from toolbind.engine.program import Compiled
from toolbind.engine.progress import Progress
from toolbind.engine.start import Start, start_on_thread, take_input
from toolbind.engine.state import Values
from toolbind.engine.steps import Ending, StepMachine
from toolbind.engine.stream import Event
from toolbind.engine.tracebacks import without_plumbing
from toolbind.journal.journal import check_thread_id
from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.journal.writer import Writer
from toolbind.runtime.adapter import is_langchain_loaded
from toolbind.runtime.config import merge_configs
from toolbind.runtime.invocations import GraphRun
from toolbind.runtime.observe import is_watched


class Run:
    """Iterate `execute` to its end, and then read `output`, `interrupts` and `was_stopped`."""

    def __init__(self, graph: Compiled, options: RunOptions) -> None:
        program = graph.program
        self.breakpoints = program.breakpoints
        if options.interrupt_before or options.interrupt_after:
            self.breakpoints = self.breakpoints.overridden(
                program.nodes, options.interrupt_before, options.interrupt_after
            )
        self.interrupts: list[Interrupt] = []
        self.was_stopped = False
        self.activity: GraphRun | None = None  # Set while anybody observes the run
        self._values: Values = {}
        self._graph = graph
        self._options = options
        self._config, self._caller, self._pauses_caller = place(graph, options)
        if graph.checkpointer or (self._caller and self._caller.task.ledger):
            program.learn_types()

    @property
    def output(self) -> Any:
        return self._graph.program.output.pick(self._values)

    def execute(self, driver: Driver, input: object) -> AsyncGenerator[Event, None]:
        """Run on new input, on a `Command`, or with `None` from where the thread stands. Yields the sink's events."""
        if self._caller:
            return self._execute_as_child(driver, self._caller, input)
        return self._execute(driver, context_alone(self._graph, self._options, self._config), input)

    async def _execute_as_child(self, driver: Driver, caller: Caller, input: object) -> AsyncGenerator[Event, None]:
        """Under the rules of `runtime/children.py`."""
        from toolbind.engine.subgraph import start_subgraph  # A program without subgraphs starts sooner without it

        siblings = caller.scope.children
        with siblings.child():
            start, release = await start_subgraph(driver, self._graph, self._options, self._config, caller, input)
            try:
                async with aclosing(self._execute(driver, start.progress.run, input, start)) as run_events:
                    async for event in run_events:
                        with siblings.at_work(-1):  # Nobody must wait for a stream that may never be read again
                            yield event
            except BaseException as error:
                if not isinstance(error, GraphSignal | GeneratorExit):
                    release()
                raise

    def _execute(
        self, driver: Driver, context: RunContext, input: object, start: Start | None = None
    ) -> AsyncGenerator[Event, None]:
        """A subgraph comes with its `start`, and writes through its caller's writer."""
        if _involves_langchain(context) or is_watched(context.config):
            return self._watched_steps(driver, context, input, start)
        return self._steps(driver, context, input, start)

    async def _watched_steps(
        self, driver: Driver, context: RunContext, input: object, start: Start | None
    ) -> AsyncGenerator[Event, None]:
        program = context.program
        thread_id = context.config["configurable"].get("thread_id")
        activity = GraphRun(
            name=program.name,
            thread_id=thread_id and str(thread_id),
            plain_metadata={key: context.metadata[key] for key in context.metadata.keys() & context.config["metadata"]},
            input=input,
            config=merge_configs({"run_name": program.run_name, "metadata": context.metadata}, context.config),
            is_async=driver.is_async,
            involves_langchain=_involves_langchain(context),
        )
        await activity.begin()
        self.activity = activity
        context.activity = activity
        context.config = {**activity.config, "metadata": context.config["metadata"]}
        try:
            async with aclosing(self._steps(driver, context, input, start)) as step_events:
                async for event in step_events:
                    yield event
        except BaseException as error:
            await activity.end(error)
            raise
        activity.output = self.output
        await activity.end()

    async def _steps(
        self, driver: Driver, context: RunContext, input: object, start: Start | None
    ) -> AsyncGenerator[Event, None]:
        writer = None
        meter = None
        failure = None
        is_under_way = False  # Until then, an error is a refusal, which leaves the thread as it was
        try:
            if start is None and self._graph.checkpointer:
                writer = await self._open_writer(driver)
                start = await start_on_thread(driver, context, writer, input)
            progress, input = start or Start(Progress(context), input)
            reader = writer.register_stream_reader() if writer and context.sink else None
            machine = StepMachine(progress, self.breakpoints, self._options.should_stop, reader)
            await self._open_first_step(driver, machine, progress, input)
            if context.program.new_meter:
                meter = context.program.new_meter(progress)
                context.meter = meter
            is_under_way = True
            async with aclosing(machine.run(driver)) as step_events:
                async for event in step_events:
                    yield event
            self._conclude(machine, progress)
        except Exception as error:
            failure = without_plumbing(error)
            if writer and is_under_way:
                await record_failure(driver, writer, error)
        finally:
            context.is_over = True
            if meter:
                meter.close()
            if writer:
                await writer.close(driver)
        # The thread is free before the last events, so that whoever sees a pause can resume at once
        while context.sink and context.sink.items:
            yield context.sink.items.popleft()
        if failure:
            raise failure

    async def _open_writer(self, driver: Driver) -> Writer:
        saver = self._graph.checkpointer
        if not isinstance(saver, BaseCheckpointSaver):
            raise ValueError("checkpointer=True is for subgraphs. Give a graph that runs on its own a saver.")
        if self._options.lease:
            return await saver.journal.borrow_writer(driver, self._options.lease, self._options.run_id)
        thread_id = check_thread_id(self._config["configurable"].get("thread_id"))
        return await saver.journal.open_writer(driver, thread_id, saver.lock_timeout)

    async def _open_first_step(self, driver: Driver, machine: StepMachine, progress: Progress, input: object) -> None:
        events.ignore_known_messages(progress.run, progress.values)
        if input is None or isinstance(input, Command):
            from toolbind.engine.resume import apply_command  # Most runs never resume, and start sooner without it

            await apply_command(driver, progress, input)
            await machine.reopen_step(driver)
            events.show_values(progress.run, progress.values)
        else:
            await take_input(driver, progress, input)
            machine.open_step()
        events.show_checkpoint(progress)

    def _conclude(self, machine: StepMachine, progress: Progress) -> None:
        self._values = progress.values
        self.was_stopped = machine.ending is Ending.STOPPED
        if machine.ending in (Ending.FINISHED, Ending.STOPPED):
            return
        self.interrupts = machine.interrupts
        if self._caller is None or self.interrupts:  # A subgraph's breakpoint is shown once, by the top graph
            events.show_pause(progress.run, progress.values, self.interrupts)
        if self._pauses_caller:
            raise GraphInterrupt(self.interrupts)
        if machine.ending is Ending.QUESTIONS:
            values = machine.values_so_far()
            if values is not None:
                self._values = values
                events.show_values(progress.run, values)


def _involves_langchain(context: RunContext) -> bool:
    """A node may call a model of LangChain's, whose tokens belong in the stream."""
    return context.program.involves_langchain or ("messages" in context.broadcast.modes and is_langchain_loaded())
