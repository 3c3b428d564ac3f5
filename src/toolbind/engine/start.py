"""Where a run starts: on its own thread or inside its caller's, and with new input or from a checkpoint."""

from __future__ import annotations

import operator
from typing import NamedTuple

from toolbind.concurrency.drivers import Driver
from toolbind.control import END, START, Command, Send
from toolbind.engine.closing import close_step
from toolbind.engine.context import RunContext
from toolbind.engine.program import Plan
from toolbind.engine.progress import Progress
from toolbind.engine.recorder import decode_targets
from toolbind.engine.state import Writes
from toolbind.engine.task import Task
from toolbind.errors import GraphDefinitionError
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
    if ns:  # The config is a paused subgraph's. The top graph goes on, and takes the run down to that subgraph
        if thread.find(ns, checkpoint_id) is not thread.heads.get(ns):
            raise ValueError(
                "A subgraph goes on only from its latest checkpoint. Replay from one of its parent's instead."
            )
        checkpoint_id = None
    checkpoint = thread.find("", checkpoint_id)
    progress = Progress(run, writer, checkpoint)
    if checkpoint_id and checkpoint and progress.recorder and _needs_fork(thread, checkpoint, input):
        await progress.recorder.save_fork(driver, progress.values, progress.plan)
        progress.step += 1
    return Start(progress, input)


def _needs_fork(thread: Thread, checkpoint: Checkpoint, input: object) -> bool:
    """A replay, or an edit of the past, gets a checkpoint of its own, so that the history shows where it branched."""
    is_head = checkpoint is thread.heads[""]
    if input is None:
        return not (is_head and checkpoint.source in ("update", "fork"))
    return isinstance(input, Command) and not is_head and bool(input.update or input.goto not in ((), END))


def start_in_caller(run: RunContext, caller: Task, writer: Writer, input: object) -> Start:
    """Start a subgraph, or resume it.

    A node that is resumed starts again from its first line, and calls its subgraph with the same input as before.
    The subgraph's checkpoints name the call that they serve. If that is this call, the subgraph ignores the input and
    goes on from its newest checkpoint. If it had finished, that just gives its output again.
    """
    head = writer.thread.heads.get(run.ns)
    assert caller.step.checkpoint is not None
    step_began = caller.step.checkpoint.seq
    if head is None or head.caller != run.identity:
        if head and head.tasks and head.seq > step_began:
            raise GraphDefinitionError(
                f"The subgraph in {caller.node.name!r} has checkpointer=True, so it cannot run twice at a time."
            )
        return Start(Progress(run, writer, head), input)

    is_retry = caller.failures > 0 and not head.tasks  # The subgraph had finished, and its node failed afterwards
    if writer.thread.has_called_tools(head):
        # Starting over could repeat the effects of those calls. Only a retry with other input is new work
        starts_over = is_retry and not _began_with(run, writer.thread, head, input)
    else:
        # Starting over is harmless, and lets the subgraph see what `update_state` has changed in its parent
        starts_over = is_retry or head.first.seq < step_began
    if starts_over:
        return Start(Progress(run, writer, head.first.parent), input)
    return Start(Progress(run, writer, head), None)


def _began_with(run: RunContext, thread: Thread, checkpoint: Checkpoint, input: object) -> bool:
    return decode_targets(thread, checkpoint.first.tasks) == [_as_first_task(run, _writes_in(run, input), input)]


async def take_input(driver: Driver, progress: Progress, input: object) -> None:
    """Drop whatever step was waiting, and plan the task that writes the input to the state."""
    run = progress.run
    recorder = progress.recorder
    writes = _writes_in(run, input)
    _check_input(progress, writes)
    first_task = _as_first_task(run, writes, input)
    arrived = progress.plan.arrived
    if progress.plan.tasks and recorder and recorder.checkpoint:
        progress.values = close_step(run.program, recorder.thread, recorder.checkpoint, progress.values, first_task.arg)
        arrived = {}
    progress.plan = Plan([first_task], arrived, [])
    if recorder:
        await recorder.save_input(driver, progress.values, progress.plan, run.identity if run.parent else None)
    progress.step += 1


def _writes_in(run: RunContext, input: object) -> Writes:
    is_subgraph = run.parent is not None  # It is given its parent's state, which may have more keys than its own
    return run.program.channels.writes_in(input, "The input", quiet=is_subgraph, only=run.program.input.keys)


def _as_first_task(run: RunContext, writes: Writes, input: object) -> Send:
    return Send(START, input if run.program.input.is_root else dict(writes))


def _check_input(progress: Progress, writes: Writes) -> None:
    """Refuse faulty input before anything is stored. A user's reducer gets no trial run, as it may work in place."""
    program = progress.run.program
    if any(program.channels.reducers.get(key) not in (None, add_messages, operator.add) for key, _ in writes):
        return
    if not program.input.is_dict:
        program.input.view(program.channels.apply(progress.values, writes), 0)  # The schema's class validates it
    elif progress.recorder:
        program.channels.apply(progress.values, writes)
