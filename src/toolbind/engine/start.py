"""How a run begins: on its own or inside a node, with new input, an answer, or nothing but "go on"."""

from __future__ import annotations

import operator
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any

from toolbind.concurrency.drivers import Driver
from toolbind.control import END, START, Command, Send
from toolbind.engine.closing import close_step
from toolbind.engine.events import Events, Sink
from toolbind.engine.program import Plan
from toolbind.engine.recorder import Recorder, decode_targets, plan_at
from toolbind.engine.resume import match_answers
from toolbind.engine.run import RECURSION_LIMIT, Run
from toolbind.engine.snapshots import lasting_ns
from toolbind.engine.state import Writes
from toolbind.engine.task import Task, as_targets
from toolbind.engine.tracebacks import without_plumbing
from toolbind.errors import GraphDefinitionError, ResumeError
from toolbind.journal.saver import BaseCheckpointSaver, check_thread_id
from toolbind.journal.thread import Checkpoint
from toolbind.journal.writer import Writer
from toolbind.messages.reducer import add_messages
from toolbind.runtime.context import Runtime, discard
from toolbind.runtime.observe import GraphRun, observed
from toolbind.runtime.scope import current_scope
from toolbind.util.values import digest, new_id


def place(run: Run, checkpointer: Any, store: Any, context: Any, sink: Sink | None) -> None:
    """Connect a run to the node that it is called from, if there is one."""
    scope, sinks = current_scope.get(), [sink] if sink else []
    run.identity = new_id()
    if scope and isinstance(parent := scope.task, Task) and _belongs_to(parent, run, checkpointer):
        path = scope.claim("graph")
        run.parent, run.ledger, run.identity = parent, parent.ledger, digest(parent.id + path)
        run.is_in_tool = parent.run.is_in_tool or bool(scope.path)
        run.ns = parent.ns if path == "/graph#0" else f"{parent.ns}|{run.identity[:8]}"
        run.ns = lasting_ns(parent.ns) if checkpointer is True else run.ns
        sinks += [above for above in parent.run.events.sinks if above.subgraphs]
        context = parent.runtime.context if context is None else context
        store = parent.runtime.store if store is None else store
    schema = run.program.context_schema
    if isinstance(context, Mapping) and isinstance(schema, type) and not issubclass(schema, dict):
        context = schema(**context)
    run.sink, run.events = sink, Events(sinks, run.ns)
    writer = run.events.custom if "custom" in run.events.modes else discard
    run.runtime = Runtime(context=context, store=store, stream_writer=writer)


def _belongs_to(parent: Task, run: Run, checkpointer: Any) -> bool:
    """A graph with a saver stands alone if it is given another thread, or if its caller has no saver to share."""
    wanted, has_saver = run.config["configurable"], isinstance(checkpointer, BaseCheckpointSaver)
    same_thread = str(wanted.get("thread_id")) == str(parent.config["configurable"].get("thread_id"))
    run.pauses_caller = not parent.run.root.is_over and (same_thread or not has_saver)
    belongs = run.pauses_caller and (parent.run.recorder is not None or not has_saver)
    if not belongs and wanted.get("checkpoint_ns") == parent.ns:
        del wanted["checkpoint_ns"]
    return belongs


async def execute(driver: Driver, run: Run, checkpointer: Any, input: Any) -> AsyncGenerator[Any, None]:
    """A whole run, as the events for its sink."""
    writer = failure = None
    thread_id = run.config["configurable"].get("thread_id")
    if observed():
        run.activity = GraphRun(name=run.program.name, thread_id=thread_id and str(thread_id)).start()
    try:
        if run.parent is None and checkpointer:
            writer = await open_writer(driver, checkpointer, thread_id)
            if run.sink:
                writer.read_as_stream()
            await _begin_on_thread(driver, run, writer, input)
        elif run.parent and run.parent.run.recorder and checkpointer is not False:
            await _begin_in_parent(driver, run, run.parent.run.recorder.writer, input)
        else:
            await _begin(driver, run, input)
        async with aclosing(run.steps(driver)) as events:
            async for event in events:
                yield event
    except Exception as error:
        failure = without_plumbing(error)
    finally:
        run.is_over = True
        if writer:
            await writer.close(driver)
        if run.activity:
            run.activity.finish(failure)
    # The thread is free before the last events, so that whoever sees a pause can resume at once
    while run.sink and run.sink.items:
        yield run.sink.items.popleft()
    if failure:
        raise failure


async def open_writer(driver: Driver, checkpointer: Any, thread_id: Any) -> Writer:
    if checkpointer is True:
        raise ValueError("checkpointer=True is for subgraphs. Give a graph that runs on its own a saver.")
    return await Writer.open(driver, checkpointer, check_thread_id(thread_id))


def restore(run: Run, writer: Writer, checkpoint: Checkpoint | None) -> Recorder:
    run.ledger = writer
    run.recorder = Recorder(writer, run.ns, checkpoint, run.metadata)
    run.values = run.program.channels.start(run.recorder.load_values(run.program))
    run.plan = plan_at(writer.thread, checkpoint)
    run.step = checkpoint.step + 1 if checkpoint else -1
    return run.recorder


async def _begin_on_thread(driver: Driver, run: Run, writer: Writer, input: Any) -> None:
    thread, wanted = writer.thread, run.config["configurable"]
    ns, checkpoint_id = wanted.get("checkpoint_ns") or "", wanted.get("checkpoint_id")
    if ns and thread.find(ns, checkpoint_id) is not thread.heads.get(ns):
        raise ValueError("A subgraph goes on only from its latest checkpoint. Replay from one of its parent's instead.")
    checkpoint = thread.find("", None if ns else checkpoint_id)
    recorder = restore(run, writer, checkpoint)
    is_head = checkpoint is thread.heads.get("")
    is_replay = input is None and checkpoint and not (is_head and checkpoint.source in ("update", "fork"))
    edits_the_past = isinstance(input, Command) and not is_head and (input.update or input.goto not in ((), END))
    if checkpoint_id and not ns and (is_replay or edits_the_past):
        await recorder.save_branch(driver, run.values, run.plan, {"by": "fork"})
        run.step += 1
    await _begin(driver, run, input)


async def _begin_in_parent(driver: Driver, run: Run, writer: Writer, input: Any) -> None:
    """Go on where this call of the subgraph stopped, or start it."""
    thread, task = writer.thread, run.parent
    assert task is not None and task.checkpoint is not None
    head = thread.heads.get(run.ns)
    if head is None or head.caller != run.identity:
        if head and head.tasks and head.seq > task.checkpoint.seq:
            raise GraphDefinitionError(
                f"The subgraph in {task.node.name!r} has checkpointer=True, so it cannot run twice at a time."
            )
        restore(run, writer, head)
        return await _begin(driver, run, input)
    first = head.first
    # An edit above it or a retry starts it again. Once it has called a tool, only a retry with other input does
    is_retry = task.failures > 0 and not head.tasks
    if thread.has_called_tools(head):
        starts_again = is_retry and decode_targets(thread, first.tasks) != [Send(START, _as_given(run, input)[0])]
    else:
        starts_again = is_retry or first.seq < task.checkpoint.seq
    restore(run, writer, first.parent if starts_again else head)
    return await _begin(driver, run, input if starts_again else None)


async def _begin(driver: Driver, run: Run, input: Any) -> None:
    limit = run.config.get("recursion_limit", RECURSION_LIMIT)
    if not isinstance(limit, int) or limit < 1:
        raise ValueError(f"recursion_limit must be a whole number of at least 1, not {limit!r}.")
    run.last_step = run.step + limit + 1
    run.events.already_known(run.values)
    if input is None or isinstance(input, Command):
        await _resume(driver, run, input)
    else:
        await _take_input(driver, run, input)


def _as_given(run: Run, input: Any) -> tuple[Any, Writes]:
    """The input as START's argument, and as writes."""
    writes = run.program.channels.writes_in(input, "The input", run.parent is not None, run.program.input.keys)
    return input if run.program.input.is_root else dict(writes), writes


async def _take_input(driver: Driver, run: Run, input: Any) -> None:
    program, (given, writes) = run.program, _as_given(run, input)
    # Faulty input is refused before anything is stored. A user's reducer gets no trial run, as it may work in place
    if all(program.channels.reducers.get(key) in (None, add_messages, operator.add) for key, _ in writes):
        if not program.input.is_dict:
            program.input.view(program.channels.apply(run.values, writes), 0)
        elif run.recorder:
            program.channels.apply(run.values, writes)
    if run.recorder and run.recorder.checkpoint and run.plan.tasks:
        run.values = close_step(program, run.recorder.thread, run.recorder.checkpoint, run.values, given)
    run.plan = Plan([Send(START, given)], run.plan.arrived if run.plan.tasks == [] else {}, [])
    if run.recorder:
        await run.recorder.save_input(driver, run.values, run.plan, run.identity if run.parent else None)
        run.events.checkpoint(run)
    run.step += 1
    run.open_step()


async def _resume(driver: Driver, run: Run, command: Command[Any] | None) -> None:
    recorder = run.recorder
    checkpoint = recorder and recorder.checkpoint
    if command and command.resume is None and not command.update and not command.goto:
        raise ResumeError("The Command is empty. Give it resume=, update= or goto=; None is not an answer.")
    if not checkpoint and (command is None or command.resume is not None):
        reason = f"the thread {recorder.thread.id!r} is empty" if recorder else "the graph has no checkpointer"
        raise ResumeError(f"There is nothing to resume: {reason}. A new run needs an input.")
    if command:
        await _obey(driver, run, command)
    run.is_resuming = True
    run.open_step()
    if recorder and checkpoint and checkpoint is recorder.thread.heads[run.ns]:
        for index, (_, targets) in checkpoint.results.items():
            task = run.tasks[index]
            task.writes = recorder.thread.writes(checkpoint, index, run.program.channels.keys)
            task.targets = decode_targets(recorder.thread, targets)
        for task in run.tasks:
            if task.writes is None and "error" in checkpoint.stops.get(task.index, ()):
                await recorder.save_error(driver, task, None)  # This attempt replaces the one that failed
    run.events.values(run, run.values)
    run.events.checkpoint(run)


async def _obey(driver: Driver, run: Run, command: Command[Any]) -> None:
    recorder, answers, spare = run.recorder, {}, []  # type: ignore[var-annotated]
    if recorder and recorder.checkpoint and command.resume is not None:
        answers, spare = match_answers(run.program, recorder.thread, recorder.checkpoint, command.resume)
    added = [each for each in as_targets(command.goto) if isinstance(each, Send) or each not in (END, *run.plan.tasks)]
    for target in added:
        run.program.check_target(target, "The Command")
    writes = run.program.channels.writes_in(command.update, "The Command's update")
    run.values = run.program.channels.apply(run.values, writes)
    run.plan = run.plan._replace(tasks=[*run.plan.tasks, *added])
    if recorder is None:
        return
    if recorder.checkpoint is None:
        await recorder.save_input(driver, run.values, run.plan)
        run.step += 1
    elif writes or added:
        await recorder.amend(driver, run.values, added)
    if answers:
        await recorder.writer.record_answers(driver, answers)
    recorder.writer.spare_answer = spare
