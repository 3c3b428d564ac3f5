"""`update_state`: write to a thread as if a node had."""

from __future__ import annotations

from toolbind.concurrency.drivers import Driver
from toolbind.control import END, START
from toolbind.engine.closing import close_tasks
from toolbind.engine.context import RunContext
from toolbind.engine.options import RECURSION_LIMIT
from toolbind.engine.program import NO_PLAN, Program, Target, node_of
from toolbind.engine.progress import Progress
from toolbind.engine.task import Task
from toolbind.engine.task_ids import PlannedTask, tasks_of
from toolbind.errors import InvalidUpdateError, did_you_mean
from toolbind.journal.journal import check_thread_id
from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.journal.thread import Checkpoint
from toolbind.journal.views import config_of
from toolbind.runtime.config import RunnableConfig
from toolbind.runtime.scope import Scope, current_scope
from toolbind.tools.keys import call_label
from toolbind.util.values import as_list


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
        waiting = _waiting_tasks(progress)
        former_targets = progress.plan.tasks
        if name == END and update is None:
            progress.plan = NO_PLAN
        else:
            await _write_as_node(driver, progress, name, update)
        former_indexes = _match_tasks(run.program, former_targets, progress.plan.tasks, ends=as_node)
        _close(progress, [task for index, task in enumerate(waiting) if index not in former_indexes])
        assert progress.recorder is not None
        await progress.recorder.save_update(driver, progress.values, progress.plan, name, former_indexes)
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


def _waiting_tasks(progress: Progress) -> list[PlannedTask]:
    """An edit of an earlier checkpoint is a fork, whose tasks are all new work."""
    recorder = progress.recorder
    if recorder is None or recorder.checkpoint is None or not recorder.is_at_head:
        return []
    return tasks_of(progress.run.program, recorder.thread, recorder.checkpoint)


def _close(progress: Progress, dropped: list[PlannedTask]) -> None:
    """A call that has not begun stays open, for a later update or for whichever task comes to it next."""
    if dropped and progress.recorder:
        thread = progress.recorder.thread
        progress.values = close_tasks(progress.run.program, thread, dropped, progress.values, rejects_the_rest=False)


def _match_tasks(program: Program, former: list[Target], present: list[Target], ends: str | None) -> list[int | None]:
    """For each present task, the index of the former task that it continues. The task of `ends` has finished."""
    renamed = _renamed_node(program, former, present)
    unmatched: dict[str, list[int]] = {}
    for index, target in enumerate(former):
        if target != ends:
            name = node_of(target)
            unmatched.setdefault(_label_of(renamed.get(name, name), target), []).append(index)
    matches: list[int | None] = []
    for target in present:
        candidates = unmatched.get(_label_of(node_of(target), target))
        matches.append(candidates.pop(0) if candidates else None)
    return matches


def _renamed_node(program: Program, former: list[Target], present: list[Target]) -> dict[str, str]:
    """Old name to new, where one node is gone from the graph and one other takes its place in the plan."""
    former_names = set(map(node_of, former))
    gone = former_names - program.nodes.keys()
    new = set(map(node_of, present)) - former_names
    if len(gone) == len(new) == 1:
        return {gone.pop(): new.pop()}
    return {}


def _label_of(name: str, target: Target) -> str:
    """Where a `Send` carries tool calls, they alone count: the state that goes with them may have been edited."""
    if isinstance(target, str):
        return name
    places = [*target.arg.values(), target.arg] if isinstance(target.arg, dict) else [target.arg]
    items = [item for place in places for item in as_list(place)]
    calls = [item for item in items if isinstance(item, dict) and item.get("type") == "tool_call"]
    labels = [call_label(call["name"], call["args"]) for call in calls]
    return call_label(name, labels or target.arg)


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
