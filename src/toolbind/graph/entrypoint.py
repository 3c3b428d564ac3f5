"""`@entrypoint`: a plain function as a graph of one node, with its threads, pauses and streams."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from inspect import Parameter, isasyncgenfunction, isgeneratorfunction
from typing import Any, Generic, TypedDict, TypeVar

from toolbind.concurrency.drivers import Driver
from toolbind.control import START
from toolbind.engine.program import Checkpointer
from toolbind.engine.state import ROOT, record_type
from toolbind.errors import GraphDefinitionError
from toolbind.graph.actions import injected_arguments
from toolbind.graph.builder import StateGraph
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.graph.tasks import Policies
from toolbind.runtime.context import Store
from toolbind.runtime.scope import require_scope
from toolbind.util.functions import parameters_of

Value = TypeVar("Value")
Saved = TypeVar("Saved")


class _Given(TypedDict, total=False):
    input: Any
    previous: Any


# A program sees only the root key, which holds the function's result
_State = record_type("State", {ROOT: Any, "input": Any, "previous": Any})


class entrypoint:
    """Makes a graph of a function of one input. It may also name `previous`, `config`, `runtime`, `store` or `writer`.

    `previous` is what the function last returned on this thread. On resume, it starts again from its first line,
    and its finished tasks give their recorded results.
    """

    @dataclass(frozen=True, kw_only=True)
    class final(Generic[Value, Saved]):
        """A result that gives `value` to the caller, and keeps `save` as the next run's `previous`."""

        value: Value
        save: Saved

    def __init__(
        self,
        checkpointer: Checkpointer = None,
        store: Store | None = None,
        context_schema: type | None = None,
        retry_policy: Policies = None,
    ) -> None:
        if callable(checkpointer):
            raise GraphDefinitionError("Write @entrypoint(), with the parentheses.")
        self.checkpointer = checkpointer
        self.store = store
        self.context_schema = context_schema
        self.retry_policy = retry_policy

    def __call__(self, func: Callable[..., Any]) -> CompiledStateGraph[Any]:
        if isgeneratorfunction(func) or isasyncgenfunction(func) or not parameters_of(func):
            raise GraphDefinitionError(
                "An entrypoint takes one input, and returns its result. To stream, use `writer`."
            )
        name = func.__name__
        builder: StateGraph[Any] = StateGraph(_State, self.context_schema)
        builder.add_node(name, func, input_schema=_Given, retry_policy=self.retry_policy)
        builder.nodes[name] = replace(builder.nodes[name], action=_as_action(func), destinations={})
        graph = builder.add_edge(START, name).compile(self.checkpointer, store=self.store)
        graph.program.is_function = True
        graph.program.channels.has_root_beside_others = True
        return graph


def _as_action(func: Callable[..., Any]) -> Callable[[Driver, _Given], Any]:
    inject = injected_arguments(func)
    takes_previous = "previous" in parameters_of(func)

    async def act(driver: Driver, given: _Given) -> dict[str, object]:
        arguments = inject()
        if takes_previous and ("previous" in given or parameters_of(func)["previous"].default is Parameter.empty):
            arguments["previous"] = given.get("previous")
        result = await driver.call(func, given["input"], **arguments)
        await require_scope("An entrypoint").children.wait_until_idle(driver)  # For tasks that nobody has waited for
        if isinstance(result, entrypoint.final):
            return {ROOT: result.value, "previous": result.save}
        return {ROOT: result, "previous": result}

    return act
