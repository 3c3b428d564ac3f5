"""Where a run starts on its thread: with new input, or from a checkpoint."""

from __future__ import annotations

import operator
from typing import NamedTuple

from toolbind.concurrency.drivers import Driver
from toolbind.control import END, START, Command, Send
from toolbind.engine.closing import close_tasks
from toolbind.engine.context import RunContext
from toolbind.engine.program import Plan, Program
from toolbind.engine.progress import Progress
from toolbind.engine.state import Writes
from toolbind.engine.task_ids import tasks_of
from toolbind.journal.thread import Checkpoint, Thread
from toolbind.journal.writer import Writer
from toolbind.messages.reducer import add_messages


class Start(NamedTuple):
    progress: Progress
    input: object  # `None` to go on from where `progress` stands


async def start_on_thread(driver: Driver, run: RunContext, writer: Writer, input: object) -> Start:
    """At the thread's newest checkpoint, or at the one that the config names."""
    thread = writer.thread
    ns = run.config["configurable"].get("checkpoint_ns") or ""
    checkpoint_id = run.config["configurable"].get("checkpoint_id")
    if ns:  # The config is a subgraph's. The top graph goes on, and takes the run down to that subgraph
        if checkpoint_id:
            await _prepare_subgraph(driver, writer, thread.find(ns, checkpoint_id), input)
        checkpoint_id = None
    checkpoint = thread.find("", checkpoint_id)
    progress = Progress(run, writer, checkpoint)
    if checkpoint_id and checkpoint and progress.recorder and _needs_fork(thread, checkpoint, input):
        await progress.recorder.save_fork(driver, progress.values, progress.plan)
        progress.step += 1
    return Start(progress, input)


async def _prepare_subgraph(driver: Driver, writer: Writer, checkpoint: Checkpoint | None, input: object) -> None:
    from toolbind.engine import replay

    assert checkpoint is not None
    if input is None and not replay.is_waited_for(writer.thread, checkpoint):
        await replay.fork_down_to(driver, writer, checkpoint)
    elif checkpoint is not writer.thread.heads[checkpoint.ns]:
        raise ValueError("An earlier checkpoint of a subgraph takes no input. Replay it with None, and answer then.")


def _needs_fork(thread: Thread, checkpoint: Checkpoint, input: object) -> bool:
    """A replay, or an edit of the past, gets a checkpoint of its own, so that the history shows where it branched."""
    is_head = checkpoint is thread.heads[""]
    if input is None:
        return not (is_head and checkpoint.source in ("update", "fork"))
    return isinstance(input, Command) and not is_head and bool(input.update or input.goto not in ((), END))


async def take_input(driver: Driver, progress: Progress, input: object) -> None:
    """Drop whatever step was waiting, and plan the task that writes the input to the state."""
    run = progress.run
    recorder = progress.recorder
    is_subgraph = run.parent is not None  # It is given its parent's state, which may have more keys than its own
    writes = _writes_in(run.program, input, quiet=is_subgraph)
    _check_input(progress, writes)
    first_task = Send(START, input if run.program.input.is_root else dict(writes))
    arrived = progress.plan.arrived
    if progress.plan.tasks and recorder and recorder.checkpoint:
        dropped = tasks_of(run.program, recorder.thread, recorder.checkpoint)
        progress.values = close_tasks(
            run.program, recorder.thread, dropped, progress.values, given=first_task.arg, rejects_the_rest=True
        )
        arrived = {}
    progress.plan = Plan([first_task], arrived, [])
    if recorder:
        caller = run.identity if run.parent else None
        has_context = run.given_context is not None
        await recorder.save_input(driver, progress.values, progress.plan, caller, has_context=has_context)
    progress.step += 1


def input_as_stored(program: Program, input: object) -> object:
    """The argument that a subgraph's first task gets for this input."""
    if program.input.is_root:
        return input
    return dict(_writes_in(program, input, quiet=True))


def _writes_in(program: Program, input: object, *, quiet: bool) -> Writes:
    return program.channels.writes_in(input, "The input", quiet=quiet, only=program.input.keys)


def _check_input(progress: Progress, writes: Writes) -> None:
    """Refuse faulty input before anything is stored. A user's reducer gets no trial run, as it may work in place."""
    program = progress.run.program
    if any(program.channels.reducers.get(key) not in (None, add_messages, operator.add) for key, _ in writes):
        return
    if not program.input.is_dict:
        program.input.view(program.channels.apply(progress.values, writes), 0)  # The schema's class validates it
    elif progress.recorder:
        program.channels.apply(progress.values, writes)
