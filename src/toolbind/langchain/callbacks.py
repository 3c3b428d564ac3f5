"""Tells `config["callbacks"]` of toolbind's invocations, and hands the config on to LangChain's code inside them.

LangChain's own callback managers call the handlers, so these behave as they do there. `reporter.py` is the way back.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from inspect import isawaitable
from typing import Any
from uuid import uuid4

from langchain_core.callbacks import AsyncCallbackManager, BaseCallbackManager, CallbackManager
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, LLMResult
from langchain_core.runnables import RunnableConfig as TheirConfig

from toolbind.control import GraphSignal
from toolbind.langchain.context import set_their_config, their_config
from toolbind.langchain.descriptions import describe_model
from toolbind.langchain.messages import outward
from toolbind.langchain.reporter import ForeignRun, Reporter, Tap
from toolbind.runtime.config import Config, merge_configs
from toolbind.runtime.invocations import FIRST_STEP, Invocation, ModelRun, NodeRun, ToolRun
from toolbind.runtime.observe import Activity, Observer, Pending, enclosing, observers_around
from toolbind.runtime.scope import current_scope, ensure_config

# As `callbacks`, for a call whose caller has told the handlers of it already. It is known by identity
TOLD_ALREADY: list[object] = []


def attach(invocation: Invocation) -> None:
    """One bridge serves an invocation and all that is inside it."""
    if not any(isinstance(observer, _Bridge) for observer in observers_around(invocation)):
        invocation.observers = (_Bridge(),)


def config_for_child(config: Config) -> TheirConfig:
    """For one of LangChain's runnables, which tells the handlers of itself."""
    activity, tag = enclosing.get()
    own = ensure_config(config)
    bridge = _bridge_of(activity)
    if bridge and isinstance(activity, Invocation):
        own["callbacks"] = bridge.inherited(activity, own.get("callbacks"), tag)
    return their_config(own)


def config_for_twin() -> TheirConfig:
    """For the model or the tool of LangChain's that does the work of the current invocation, and stands for it."""
    invocation = enclosing.get().activity
    bridge = _bridge_of(invocation)
    assert isinstance(invocation, Invocation)
    assert bridge is not None
    run_id = uuid4()
    bridge.reporter.invocations[run_id] = invocation
    bridge.twin_ids.setdefault(invocation, []).append(run_id)
    config = merge_configs(invocation.config, {"run_id": run_id})
    if invocation.run_name != invocation.name:
        config["run_name"] = invocation.run_name
    return their_config(config)


def _bridge_of(activity: Activity | None) -> _Bridge | None:
    observers = activity.observers if activity else ()
    return next((observer for observer in observers if isinstance(observer, _Bridge)), None)


class _Bridge(Observer):
    def __init__(self) -> None:
        self.reporter = Reporter(self)
        self.twin_ids: dict[Invocation, list[Any]] = {}
        self._tap = Tap(self.reporter)
        self._runs: dict[Activity, Any] = {}  # LangChain's run manager, for each invocation that is open

    def started(self, activity: Activity) -> Pending:
        if not isinstance(activity, Invocation) or isinstance(activity, ForeignRun):
            return None
        if activity.config.get("callbacks") is TOLD_ALREADY:
            return None
        manager = self._manager_for(activity)
        if getattr(activity.subject, "__reports_itself__", False):
            activity.config["callbacks"] = manager
            return None
        return self._start(activity, manager)

    def streamed(self, activity: Activity, chunk: Any) -> Pending:
        if not isinstance(activity, ModelRun) or activity not in self._runs:
            return None
        generation = ChatGenerationChunk(message=outward(chunk))
        return _pending(self._runs[activity].on_llm_new_token(str(chunk.text), chunk=generation))

    def dispatched(self, activity: Activity, name: str, data: object, is_async: bool) -> Pending:
        run = self._runs.get(activity)
        if run is None or not hasattr(run, "get_child"):
            return None
        kind = AsyncCallbackManager if is_async else CallbackManager
        manager = kind.configure(run.get_child())
        manager.remove_handler(self.reporter)
        return _pending(manager.on_custom_event(name, data, run_id=run.run_id))

    def finished(self, activity: Activity) -> Pending:
        if not isinstance(activity, Invocation) or isinstance(activity, ForeignRun):
            return None
        for run_id in (activity.id, *self.twin_ids.pop(activity, ())):
            self.reporter.invocations.pop(run_id, None)
        run = self._runs.pop(activity, None)
        if run is None:
            return None
        kind = {"chat_model": "llm", "tool": "tool"}.get(activity.kind, "chain")
        if activity.error is not None:
            return _pending(getattr(run, f"on_{kind}_error")(_their_error(activity.error)))
        output = outward(activity.output)
        if isinstance(activity, ModelRun):
            metadata = output.response_metadata
            summary = {"token_usage": metadata.get("token_usage"), "model_name": metadata.get("model_name")}
            output = LLMResult(generations=[[ChatGeneration(message=output)]], llm_output=summary)
        return _pending(getattr(run, f"on_{kind}_end")(output))

    def entered(self, activity: Activity, tag: str | None) -> Callable[[], None] | None:
        if not isinstance(activity, Invocation) or isinstance(activity, ModelRun):
            return None
        return set_their_config({**activity.config, "callbacks": self.inherited(activity, None, tag)})

    def inherited(self, parent: Activity | None, given: Any, tag: str | None = None) -> Any:
        """The callbacks for a child of `parent`, whose config has `given`."""
        if isinstance(given, BaseCallbackManager) and not self._is_of_our_run(given):
            return given  # LangChain's code stands between the two
        while parent is not None and not hasattr(self._runs.get(parent), "get_child"):
            parent = parent.parent
        if parent is None:
            return given
        manager = self._runs[parent].get_child(tag)
        for handler in getattr(given, "inheritable_handlers", given or ()):
            manager.add_handler(handler)
        return manager

    def _is_of_our_run(self, manager: BaseCallbackManager) -> bool:
        return self.reporter.invocations.get(manager.parent_run_id) in self._runs

    def _manager_for(self, invocation: Invocation) -> Any:
        config = invocation.config
        inherited = self.inherited(invocation.parent, config.get("callbacks"))
        caller = self.reporter.invocations.get(getattr(inherited, "parent_run_id", None))
        if isinstance(caller, ForeignRun):
            invocation.parent = caller
        kind = AsyncCallbackManager if invocation.is_async else CallbackManager
        manager = kind.configure(
            inheritable_callbacks=inherited,
            local_callbacks=invocation.own_callbacks,
            inheritable_tags=config.get("tags"),
            local_tags=invocation.own_tags,
            inheritable_metadata=config.get("metadata"),
        )
        manager.add_handler(self.reporter)
        if _is_streamed(invocation):
            manager.add_handler(self._tap)
        if any(hasattr(handler, "tap_output_aiter") and handler is not self._tap for handler in manager.handlers):
            invocation.wants_chunks = True  # For LangChain's own `astream_events`, further out
        return manager

    async def _start(self, invocation: Invocation, manager: Any) -> None:
        self.reporter.invocations[invocation.id] = invocation
        names = {"run_id": invocation.id, "name": invocation.run_name}
        input = outward(invocation.input)
        if isinstance(invocation, ModelRun):
            described = describe_model(invocation)
            manager.add_metadata(described.metadata, inherit=False)
            parameters = described.parameters
            starting = manager.on_chat_model_start(described.serialized, [input], invocation_params=parameters, **names)
            [run] = await _result(starting)
        elif isinstance(invocation, ToolRun):
            tool = {"name": invocation.name, "description": getattr(invocation.subject, "description", "")}
            run = await _result(
                manager.on_tool_start(tool, str(input), inputs=input, tool_call_id=invocation.call_id, **names)
            )
        elif invocation.kind == "chain":
            run = await _result(manager.on_chain_start(None, input, **names))
        else:
            run = await _result(manager.on_chain_start(None, input, run_type=invocation.kind, **names))
        self._runs[invocation] = run
        if not isinstance(invocation, ModelRun):
            invocation.config["callbacks"] = run.get_child(FIRST_STEP if isinstance(invocation, NodeRun) else None)


def _is_streamed(invocation: Invocation) -> bool:
    scope = current_scope.get()
    if scope is not None and scope.task.streams_tokens:
        return True
    return any(observer.hears_langchain for observer in invocation.observers)


def _pending(result: Any) -> Pending:
    """A sync manager has called its handlers already."""
    return result if isawaitable(result) else None


async def _result(result: Any) -> Any:
    return await result if isawaitable(result) else result


def _their_error(error: BaseException) -> BaseException:
    """Handlers know by LangGraph's classes that a pause or a handoff is no failure."""
    errors = sys.modules.get("langgraph.errors")
    if errors is None or not isinstance(error, GraphSignal):
        return error
    kind = getattr(errors, type(error).__name__, errors.GraphBubbleUp)
    signal: BaseException = kind(*error.args[:1])
    return signal
