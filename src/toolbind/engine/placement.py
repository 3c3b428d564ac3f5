"""Whether a run stands alone, or is a subgraph of the node that it is called from."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from toolbind.engine.context import RunContext
from toolbind.engine.options import RunOptions
from toolbind.engine.program import Compiled
from toolbind.engine.task import Task
from toolbind.engine.task_ids import persistent_ns
from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.runtime.config import RunnableConfig, merge_configs
from toolbind.runtime.scope import Scope, current_scope, ensure_config


class Placement(NamedTuple):
    run: RunContext
    caller: Task | None  # The task whose subgraph this is
    pauses_caller: bool  # True for a subgraph, and for a graph that only lends its saver to a caller that has none


def place(graph: Compiled, options: RunOptions) -> Placement:
    config = ensure_config(merge_configs(graph.config, options.config) if graph.config else options.config)
    scope = current_scope.get()
    if scope is None or not isinstance(scope.task, Task):
        return Placement(_alone(graph, options, config), None, pauses_caller=False)

    # A graph with a saver stands alone if it is given another thread, or if its caller has no saver to share
    caller = scope.task
    configurable = config["configurable"]
    has_saver = isinstance(graph.checkpointer, BaseCheckpointSaver)
    is_same_thread = str(configurable.get("thread_id")) == str(caller.config["configurable"].get("thread_id"))
    pauses_caller = not caller.run.top.is_over and (is_same_thread or not has_saver)
    if pauses_caller and (caller.step.writer is not None or not has_saver):
        return Placement(_as_subgraph(graph, options, config, scope, caller), caller, pauses_caller=True)
    if configurable.get("checkpoint_ns") == caller.ns:  # It came with the caller's config, and means nothing here
        del configurable["checkpoint_ns"]
    return Placement(_alone(graph, options, config), None, pauses_caller)


def _alone(graph: Compiled, options: RunOptions, config: RunnableConfig) -> RunContext:
    context = _as_context(options.context, graph.program.context_schema)
    return RunContext(graph.program, config, context=context, store=graph.store, sink=options.sink)


def _as_subgraph(
    graph: Compiled, options: RunOptions, config: RunnableConfig, scope: Scope, caller: Task
) -> RunContext:
    path = scope.claim("graph")
    identity = scope.key_of(path)
    if graph.checkpointer is True:
        ns = persistent_ns(caller.ns)
    elif path == "/graph#0":  # The node's own first subgraph, which `get_state` finds under the task's namespace
        ns = caller.ns
    else:
        ns = f"{caller.ns}|{identity[:8]}"
    context = caller.runtime.context if options.context is None else options.context
    return RunContext(
        graph.program,
        config,
        context=_as_context(context, graph.program.context_schema),
        store=caller.runtime.store if graph.store is None else graph.store,
        sink=options.sink,
        ns=ns,
        parent=caller.run,
        identity=identity,
        ledger=caller.ledger,
        is_in_tool=caller.run.is_in_tool or bool(scope.path),
    )


def _as_context(given: object, schema: type | None) -> object:
    if isinstance(given, Mapping) and isinstance(schema, type) and not issubclass(schema, dict):
        return schema(**given)
    return given
