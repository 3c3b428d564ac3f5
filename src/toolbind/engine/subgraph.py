"""Where a subgraph starts: with its input, or from the checkpoint at which an earlier attempt left it.

A node that is resumed starts again from its first line, and calls its subgraph again. The subgraph's checkpoints name
the call that they serve. If that is this call (see `roster.py`), the subgraph ignores the input and goes on from its
newest checkpoint. If it had finished, that just gives its output again.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial

from toolbind.concurrency.drivers import Driver
from toolbind.control import Command
from toolbind.engine.context import RunContext
from toolbind.engine.options import RunOptions
from toolbind.engine.other_job import is_other_job
from toolbind.engine.placement import Caller, context_in_caller
from toolbind.engine.program import Compiled
from toolbind.engine.progress import Progress
from toolbind.engine.roster import Claim, Roster
from toolbind.engine.start import Start, input_as_stored
from toolbind.engine.subgraph_calls import describe_call
from toolbind.engine.task import Task
from toolbind.errors import GraphDefinitionError
from toolbind.journal.thread import Checkpoint
from toolbind.runtime.config import RunnableConfig


class SubgraphBusyError(GraphDefinitionError):
    """A subgraph that keeps its state from call to call is in the middle of another call."""


async def start_subgraph(
    driver: Driver, graph: Compiled, options: RunOptions, config: RunnableConfig, caller: Caller, input: object
) -> tuple[Start, Callable[[], None]]:
    """The start, and what to call if the run fails."""
    task, scope = caller
    if task.ledger is None or (task.node.graph is graph and not scope.path):
        # Nothing is on record, or the graph is the node itself. Either way it cannot be taken for another
        claim = Claim(scope.next_number("graph"))
        run = context_in_caller(graph, options, config, caller, claim.number)
        return _start(graph, run, task, claim, input), lambda: None

    stored_input = input
    if input is not None and not isinstance(input, Command):
        stored_input = input_as_stored(graph.program, input)
    call = describe_call(graph.program, options, task, stored_input)
    roster = Roster.of(task, scope)
    claim = await roster.claim(driver, call, partial(_may_continue, graph, options, task, stored_input))
    start = _start(graph, context_in_caller(graph, options, config, caller, claim.number), task, claim, input)
    if start.input is input:
        await roster.list_run(driver, claim.number, call)
    elif not claim.has_same_input:
        warnings.warn(
            f"The node {task.node.name!r} was resumed, and calls {graph.program.name!r} with other input than before. "
            "That graph goes on with the earlier input. Build the input from the state alone to avoid this.",
            stacklevel=2,
        )
    return start, partial(roster.release, claim.number, call)


def _may_continue(graph: Compiled, options: RunOptions, caller: Task, input: object, head: Checkpoint) -> bool:
    """Whether a call that does not match this run should go on with it all the same."""
    assert caller.step.writer is not None
    thread = caller.step.writer.thread
    if not thread.has_called_tools(head) and not any(map(head.stored_interrupts, head.stops)):
        # Starting afresh repeats no effect. But a person may have seen its result, or have passed its breakpoint
        has_breakpoints = any(graph.program.breakpoints) or options.interrupt_before or options.interrupt_after
        if not (has_breakpoints if head.tasks else caller.was_paused):
            return False
    return not is_other_job(thread, head, input)


def _start(graph: Compiled, run: RunContext, caller: Task, claim: Claim, input: object) -> Start:
    writer = caller.step.writer
    if writer is None or graph.checkpointer is False:
        return Start(Progress(run), input)
    thread = writer.thread
    assert caller.step.checkpoint is not None
    step_began = caller.step.checkpoint.seq

    head = thread.subgraph_heads.get(run.identity)
    if head is None:
        latest = thread.heads.get(run.ns)
        if latest and latest.tasks and latest.seq > step_began:
            raise SubgraphBusyError(
                f"The subgraph in {caller.node.name!r} has checkpointer=True, so it cannot run twice at a time."
            )
        return Start(Progress(run, writer, latest), input)

    is_retry = caller.failures > 0 and not head.tasks  # The subgraph had finished, and its node failed afterwards
    if thread.has_called_tools(head):
        # Starting over could repeat the effects of those calls. Only a retry with other input is new work
        starts_over = is_retry and not claim.has_same_input
    else:
        # Starting over is harmless, and lets the subgraph see what `update_state` has changed in its parent
        starts_over = is_retry or claim.is_retry or head.began_at < step_began
    if starts_over:
        return Start(Progress(run, writer, head.first.parent), input)
    return Start(Progress(run, writer, head), None)
