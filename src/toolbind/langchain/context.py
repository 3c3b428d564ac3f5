"""How LangChain's and LangGraph's code finds the run that it is in, and how its signals get out.

Both read the config from a context variable. LangGraph's `interrupt`, `get_store`, `get_runtime` and
`get_stream_writer` then look in it for entries of their own, which are stood in for here.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from traceback import walk_tb
from typing import Any, cast

from langchain_core.runnables import RunnableConfig as TheirConfig
from langchain_core.runnables import ensure_config
from langchain_core.runnables.config import var_child_runnable_config

from toolbind.control import INTERRUPT, GraphInterrupt, ParentCommand
from toolbind.engine.options import RECURSION_LIMIT
from toolbind.engine.task import Task
from toolbind.errors import GraphDefinitionError
from toolbind.langchain.messages import inward
from toolbind.runtime.config import RunnableConfig
from toolbind.runtime.context import discard
from toolbind.runtime.interrupts import QUESTION, interrupt
from toolbind.runtime.scope import NoTask, Scope, current_scope, require_scope

_TASK_ID = "__pregel_task_id"
_OUR_TASK = "toolbind"

LANGGRAPH_HAS_PAUSED = (
    "A LangGraph graph has paused inside a toolbind run, which cannot resume it. "
    "Build that graph with toolbind too, or ask the question in a node of the outer graph."
)
_TOOLBIND_HAS_PAUSED = (
    "A toolbind graph has paused inside a LangGraph node, which cannot resume it. "
    "Build the outer graph with toolbind too."
)


def their_config(config: RunnableConfig) -> TheirConfig:
    """LangChain would fill in a recursion limit of 25, which a graph of ours below it would then obey."""
    result: Any = {"recursion_limit": RECURSION_LIMIT, **config}
    scope = current_scope.get()
    if scope is None or isinstance(scope.task, NoTask):
        return cast(TheirConfig, result)
    result = scope.tie(result)
    if "langgraph.types" in sys.modules:
        result["configurable"].update(_langgraphs_entries(scope))
    return cast(TheirConfig, result)


def set_their_config(config: RunnableConfig) -> Callable[[], None]:
    """Returns what undoes it."""
    token = var_child_runnable_config.set(their_config(config))
    return partial(var_child_runnable_config.reset, token)


def own_config(config: TheirConfig | None) -> RunnableConfig:
    """A config that LangChain or LangGraph has made, without what only LangGraph's own engine understands."""
    result: Any = dict(config or {})
    configurable = result.get("configurable") or {}
    result["configurable"] = {key: value for key, value in configurable.items() if not key.startswith("__pregel_")}
    if is_in_langgraph(config or {}):  # These name a place in LangGraph's thread
        for key in ("checkpoint_ns", "checkpoint_id", "checkpoint_map"):
            result["configurable"].pop(key, None)
    return cast(RunnableConfig, result)


@contextmanager
def with_our_signals() -> Iterator[None]:
    """Turns LangGraph's pause, and its command for the parent graph, into ours."""
    try:
        yield
    except Exception as error:
        errors = sys.modules.get("langgraph.errors")
        if errors and isinstance(error, errors.GraphInterrupt):
            if _has_left_a_graph(error):
                raise GraphDefinitionError(LANGGRAPH_HAS_PAUSED) from error
            question = error.args[0][0]
            interrupt(question.value, response_schema=getattr(question, "response_schema", None))
        if errors and isinstance(error, errors.ParentCommand):
            raise ParentCommand(replace(inward(error.args[0]), graph=None)) from None
        raise


def is_in_langgraph(config: TheirConfig) -> bool:
    """Whether one of LangGraph's nodes has made this config."""
    task_id: str = (config.get("configurable") or {}).get(_TASK_ID, _OUR_TASK)
    return task_id != _OUR_TASK


def refuse_pause_in_langgraph(output: object, config: TheirConfig | None) -> None:
    if isinstance(output, dict) and INTERRUPT in output and is_in_langgraph(ensure_config(config)):
        raise GraphDefinitionError(_TOOLBIND_HAS_PAUSED)


def _has_left_a_graph(error: Exception) -> bool:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
    return any(module.startswith("langgraph.pregel.") for module in modules)


def _langgraphs_entries(scope: Scope) -> dict[str, object]:
    from langgraph.runtime import Runtime

    ours: Any = scope.task.runtime
    runtime = Runtime(context=ours.context, store=ours.store, stream_writer=ours.stream_writer)
    entries: dict[str, object] = {
        "__pregel_runtime": runtime,
        "__pregel_scratchpad": _Answers(),
        "__pregel_send": discard,
    }
    if isinstance(scope.task, Task) and scope.task.run.program.involves_langchain:
        entries[_TASK_ID] = _OUR_TASK  # A graph of LangGraph's then raises its pause, as a subgraph does
    return entries


class _Answers:
    """LangGraph's `interrupt` asks for the number of its question, and then takes that item of `resume`."""

    def __init__(self) -> None:
        self.resume: list[object] = []

    def interrupt_counter(self) -> int:
        self.resume = []
        try:
            self.resume.append(interrupt(None))
        except GraphInterrupt:  # LangGraph's will follow with the question, and `with_our_signals` asks that one
            require_scope("interrupt()").release(QUESTION)
        return 0

    def get_null_resume(self, consume: bool = False) -> None:
        return None
