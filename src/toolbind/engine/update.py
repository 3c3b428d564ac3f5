"""`update_state`: write to a thread as if a node had."""

from __future__ import annotations

from typing import Any

from toolbind.concurrency.drivers import Driver
from toolbind.control import END, START
from toolbind.engine.program import NO_PLAN
from toolbind.engine.run import RECURSION_LIMIT, Run
from toolbind.engine.start import open_writer, restore
from toolbind.engine.task import Task
from toolbind.errors import InvalidUpdateError, did_you_mean
from toolbind.journal.thread import Checkpoint
from toolbind.journal.views import config_of
from toolbind.runtime.config import RunnableConfig
from toolbind.runtime.scope import Scope, current_scope


async def update_state(driver: Driver, run: Run, checkpointer: Any, update: Any, as_node: str | None) -> RunnableConfig:
    wanted = run.config["configurable"]
    writer = await open_writer(driver, checkpointer, wanted.get("thread_id"))
    try:
        checkpoint = writer.thread.find(run.ns, wanted.get("checkpoint_id"))
        recorder = restore(run, writer, checkpoint)
        run.last_step = run.step + run.config.get("recursion_limit", RECURSION_LIMIT)
        name = as_node or _last_writer(checkpoint)
        if name == END and update is None:
            run.plan = NO_PLAN
        else:
            await _speak_for(driver, run, name, update)
        await recorder.save_branch(driver, run.values, run.plan, {"by": "update", "node": name}, ends=as_node)
        return config_of(writer.thread, writer.thread.heads[run.ns])
    finally:
        await writer.close(driver)


async def _speak_for(driver: Driver, run: Run, name: str, update: Any) -> None:
    if name not in run.program.nodes:
        raise InvalidUpdateError(f"as_node={name!r} is not a node.{did_you_mean(name, run.program.nodes)}")
    task = Task(run, 0, name)
    token = current_scope.set(Scope(task))
    try:
        await task.conclude(driver, update)
    finally:
        current_scope.reset(token)
    run.values = task.values_after or run.program.channels.apply(run.values, task.writes or [])
    run.plan = run.program.plan(run.plan, [(name, task.targets)], ran=False)


def _last_writer(checkpoint: Checkpoint | None) -> str:
    while checkpoint is not None and checkpoint.source != "loop":
        if checkpoint.source == "update" and checkpoint.record["node"] != END:
            return str(checkpoint.record["node"])
        checkpoint = checkpoint.parent
    if checkpoint is None or checkpoint.parent is None:
        return START
    names = sorted({task if isinstance(task, str) else task[0] for task in checkpoint.parent.tasks})
    if len(names) > 1:
        raise InvalidUpdateError(
            f"The last step ran {', '.join(names)}. Say which one this update is from, with as_node."
        )
    return names[0]
