"""Whether this graph, with what this run was given, can go on with a thread. A refusal uses up no answer."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Iterator, Mapping

from toolbind.concurrency.drivers import Driver
from toolbind.control import Command
from toolbind.engine.closing import notes_of
from toolbind.engine.context import RunContext
from toolbind.engine.program import Program, toolsets_in
from toolbind.engine.task_ids import tasks_of
from toolbind.errors import MissingNodeError, ResumeError
from toolbind.journal.thread import Checkpoint, Thread
from toolbind.journal.writer import Writer


async def check_can_go_on(
    driver: Driver, run: RunContext, writer: Writer, checkpoint: Checkpoint, command: Command | None
) -> None:
    try:
        waiting = list(_waiting_graphs(run.program, writer.thread, checkpoint))
        _check_nodes(waiting)
        is_answering = command is not None and command.resume is not None
        will_run = checkpoint.tasks and (is_answering or not writer.thread.unanswered(checkpoint))
        if will_run and checkpoint.first.record.get("context"):
            _check_context(run, writer.thread, checkpoint, [program.context_schema for program, _ in waiting])
    except ResumeError:
        await _take_answers_back(driver, writer, checkpoint)
        raise


def _check_nodes(waiting: list[tuple[Program, Checkpoint]]) -> None:
    for program, head in waiting:
        missing = [name for name in head.task_names if name not in program.nodes]
        if missing:
            raise MissingNodeError(
                f"The thread is waiting to run the node {missing[0]!r}, which this graph lacks. If the node has a new "
                "name, route there with update_state(config, None, as_node=<the node before it>)."
            )


def _waiting_graphs(program: Program, thread: Thread, checkpoint: Checkpoint) -> Iterator[tuple[Program, Checkpoint]]:
    """This graph, and those of its nodes that are graphs and have begun."""
    yield program, checkpoint
    for task in tasks_of(program, thread, checkpoint):
        graph = program.nodes[task.name].graph if task.name in program.nodes else None
        if graph and task.ns in thread.heads:
            yield from _waiting_graphs(graph.program, thread, thread.heads[task.ns])


async def _take_answers_back(driver: Driver, writer: Writer, checkpoint: Checkpoint) -> None:
    """A subgraph that a function calls is met only after the top graph has recorded the answers."""
    for index in checkpoint.stops:
        for question in writer.thread.interrupts(checkpoint, index):
            for asked in (question, *question.parts):
                if asked.id in writer.answered_in_this_run:
                    await writer.retract(driver, asked.id)


def _check_context(run: RunContext, thread: Thread, checkpoint: Checkpoint, schemas: list[type | None]) -> None:
    context = run.given_context
    if context is not None and not isinstance(context, Mapping):
        return
    for schema in filter(None, schemas):
        missing = [name for name in _required_fields(schema) if name not in (context or {})]
        # A node that fails for want of a context can run again. A tool that fails has used up its one attempt
        if missing and (any(toolsets_in(run.program)) or notes_of(thread, tasks_of(run.program, thread, checkpoint))):
            raise ResumeError(
                "This run began with a context, which its tools may need. A context is not stored, so resume with "
                f"context={schema.__name__}({missing[0]}=…) too."
            )
    if context is None and run.parent is None:
        warnings.warn("This run began with a context, and is resumed without one. Pass context= again.", stacklevel=2)


def _required_fields(schema: type) -> list[str]:
    if hasattr(schema, "__pydantic_fields__"):
        return [name for name, field in schema.__pydantic_fields__.items() if field.is_required()]
    if dataclasses.is_dataclass(schema):
        no_default = dataclasses.MISSING
        fields = dataclasses.fields(schema)
        return [each.name for each in fields if each.default is no_default and each.default_factory is no_default]
    return sorted(getattr(schema, "__required_keys__", ()))
