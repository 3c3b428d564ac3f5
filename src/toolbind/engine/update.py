"""`update_state`: write to a thread as if a node had."""

from __future__ import annotations

from toolbind.concurrency.drivers import Driver
from toolbind.control import END, START
from toolbind.engine.context import RunContext
from toolbind.engine.options import RECURSION_LIMIT
from toolbind.engine.program import NO_PLAN
from toolbind.engine.progress import Progress
from toolbind.engine.task import Task
from toolbind.errors import InvalidUpdateError, did_you_mean
from toolbind.journal.journal import check_thread_id
from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.journal.thread import Checkpoint
from toolbind.journal.views import config_of
from toolbind.runtime.config import RunnableConfig
from toolbind.runtime.scope import Scope, current_scope


async def update_state(
    driver: Driver, run: RunContext, saver: BaseCheckpointSaver, update: object, as_node: str | None
) -> RunnableConfig:
    """Add a checkpoint with the update, and return its config."""
    configurable = run.config["configurable"]
    thread_id = check_thread_id(configurable.get("thread_id"))
    writer = await saver.journal.open_writer(driver, thread_id, saver.lock_timeout)
    try:
        checkpoint = writer.thread.find(run.ns, configurable.get("checkpoint_id"))
        progress = Progress(run, writer, checkpoint)
        name = as_node or _last_writer(checkpoint)
        if name == END and update is None:
            progress.plan = NO_PLAN
        else:
            await _write_as_node(driver, progress, name, update)
        assert progress.recorder is not None
        await progress.recorder.save_update(driver, progress.values, progress.plan, name, ends=as_node)
        return config_of(writer.thread, writer.thread.heads[run.ns])
    finally:
        await writer.close(driver)


async def _write_as_node(driver: Driver, progress: Progress, name: str, update: object) -> None:
    """The node does not run, but its edges and routers decide what comes next."""
    run = progress.run
    if name not in run.program.nodes:
        raise InvalidUpdateError(f"as_node={name!r} is not a node.{did_you_mean(name, run.program.nodes)}")
    step = progress.next_step(progress.step + run.config.get("recursion_limit", RECURSION_LIMIT))
    task = Task(run, step, 0, name)
    token = current_scope.set(Scope(task))
    try:
        await task.finish_with(driver, update)
    finally:
        current_scope.reset(token)
    progress.values = task.values_after or run.program.channels.apply(progress.values, task.writes or [])
    progress.plan = run.program.plan(progress.plan, [(name, task.targets)], ran=False)


def _last_writer(checkpoint: Checkpoint | None) -> str:
    while checkpoint is not None and checkpoint.source != "loop":
        if checkpoint.source == "update" and checkpoint.record["node"] != END:
            return checkpoint.record["node"]
        checkpoint = checkpoint.parent
    if checkpoint is None or checkpoint.parent is None:
        return START
    names = sorted(set(checkpoint.parent.task_names))
    if len(names) > 1:
        raise InvalidUpdateError(
            f"The last step ran {', '.join(names)}. Say which one this update is from, with as_node."
        )
    return names[0]
