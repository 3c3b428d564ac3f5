"""Whether a run stands alone, or is a subgraph of the node that it is called from."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from toolbind.engine.context import RunContext
from toolbind.engine.options import RunOptions
from toolbind.engine.program import Compiled
from toolbind.engine.task import Task
from toolbind.engine.task_ids import persistent_ns, subgraph_path
from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.runtime.config import RunnableConfig, merge_configs
from toolbind.runtime.scope import Scope, ensure_config, find_scope
from toolbind.util.values import digest


class Caller(NamedTuple):
    task: Task
    scope: Scope


class Placement(NamedTuple):
    config: RunnableConfig
    caller: Caller | None  # Where it is a subgraph
    pauses_caller: bool  # True for a subgraph, and for a graph that only lends its saver to a caller that has none


def place(graph: Compiled, options: RunOptions) -> Placement:
    config = ensure_config(merge_configs(graph.config, options.config) if graph.config else options.config)
    scope = find_scope(options.config)
    if scope is None or not isinstance(scope.task, Task):
        return Placement(config, None, pauses_caller=False)

    # A graph with a saver stands alone if it is given another thread, or if its caller has no saver to share
    task = scope.task
    configurable = config["configurable"]
    has_saver = isinstance(graph.checkpointer, BaseCheckpointSaver)
    is_same_thread = str(configurable.get("thread_id")) == str(task.config["configurable"].get("thread_id"))
    pauses_caller = (is_same_thread or not has_saver) and not _has_outlived(graph, task, scope)
    if pauses_caller and (task.step.writer is not None or not has_saver):
        return Placement(config, Caller(task, scope), pauses_caller=True)
    if configurable.get("checkpoint_ns") == task.ns:  # It came with the caller's config, and means nothing here
        del configurable["checkpoint_ns"]
    return Placement(config, None, pauses_caller)


def _has_outlived(graph: Compiled, task: Task, scope: Scope) -> bool:
    """Whether this is background work of a run that is over. Not if the node will start it again when it is resumed."""
    top = task.run.top
    if not top.is_over:
        return False
    resumes_the_run = bool(graph.checkpointer) and graph.program.nodes.keys() == top.program.nodes.keys()
    return resumes_the_run or task.step.writer is None or scope.is_in_background


def context_alone(graph: Compiled, options: RunOptions, config: RunnableConfig) -> RunContext:
    context = _as_context(options.context, graph.program.context_schema)
    return RunContext(graph.program, config, context=context, store=graph.store, sink=options.sink)


def context_in_caller(
    graph: Compiled, options: RunOptions, config: RunnableConfig, caller: Caller, number: int
) -> RunContext:
    """For the caller's subgraph run with this number."""
    task, scope = caller
    identity = scope.key_of(subgraph_path(scope.path, number))
    if graph.checkpointer is True:
        ns = persistent_ns(task.ns)
        if graph.__tool_name__:
            ns += "|" + digest(graph.__tool_name__)[:8]
    elif number == 0 and not scope.path:  # The node's own first subgraph, which `get_state` finds under its namespace
        ns = task.ns
    else:
        ns = f"{task.ns}|{identity[:8]}"
    context = task.run.given_context if options.context is None else options.context
    return RunContext(
        graph.program,
        config,
        context=_as_context(context, graph.program.context_schema),
        store=task.runtime.store if graph.store is None else graph.store,
        sink=options.sink,
        ns=ns,
        parent=task.run,
        caller=scope,
        identity=identity,
        ledger=task.ledger,
        is_in_tool=task.run.is_in_tool or bool(scope.path),
    )


def _as_context(given: object, schema: type | None) -> object:
    if isinstance(given, Mapping) and isinstance(schema, type) and not issubclass(schema, dict):
        return schema(**given)
    return given
