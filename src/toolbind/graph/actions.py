"""Users' functions and runnables as the engine's actions, and what their type hints say about the graph."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from toolbind.concurrency.drivers import Driver
from toolbind.control import Command
from toolbind.engine.program import Action
from toolbind.engine.state import hints_of
from toolbind.errors import GraphDefinitionError
from toolbind.runtime.runnable import Runnable, to_runnable
from toolbind.runtime.scope import get_config, get_runtime, get_store, get_stream_writer
from toolbind.util.functions import is_async_callable, parameters_of

Function = TypeVar("Function", bound=Callable[..., Any])

_INJECTED: dict[str, Callable[[], Any]] = {
    "config": get_config,
    "runtime": get_runtime,
    "store": get_store,
    "writer": get_stream_writer,
}


def never_blocks(function: Function) -> Function:
    """Marks a function of ours as too quick to be worth a worker thread in an async run."""
    function._never_blocks = True  # type: ignore[attr-defined]
    return function


def to_action(source: Any, who: str) -> Action:
    if isinstance(source, Runnable) and type(source).invoke is Runnable.invoke:
        return lambda driver, state: source.__invoke__(driver, state, None)
    if hasattr(source, "invoke"):
        runnable = to_runnable(source)
        return lambda driver, state: driver.invoke(runnable, state)
    if not callable(source):
        hint = " Compile it first." if hasattr(source, "compile") else ""
        raise GraphDefinitionError(f"{who} must be a function or a runnable, not {type(source).__name__}.{hint}")
    wanted = {name: _INJECTED[name] for name in _injected_names(source)}
    is_async, is_quick = is_async_callable(source), getattr(source, "_never_blocks", False)

    async def act(driver: Driver, state: Any) -> Any:
        extras = {name: get() for name, get in wanted.items()} if wanted else wanted
        if is_async and driver.is_async:
            return await source(state, **extras)
        return source(state, **extras) if is_quick else await driver.call(source, state, **extras)

    return act


def _injected_names(function: Callable[..., Any]) -> list[str]:
    parameters = list(parameters_of(function).values())[1:]
    bound = getattr(function, "keywords", {})
    return [
        each.name
        for each in parameters
        if each.name in _INJECTED and each.name not in bound and each.default in (each.empty, None, {})
    ]


def _hints(source: Any) -> dict[str, Any]:
    if hasattr(source, "invoke") or not callable(source):
        return {}
    try:
        return get_type_hints(source if inspect.isroutine(source) else source.__call__)
    except Exception:
        return {}  # Hints are a courtesy here, and may name types that only a type checker sees


def declared_input(source: Any) -> Any:
    """The schema that a function's first parameter is annotated with, if it is one."""
    hints = _hints(source)
    hint = hints.get(next(iter(parameters_of(source)), "")) if hints else None
    return hint if hints_of(hint) else None


def declared_routes(router: Any) -> list[str] | None:
    returned = _hints(router).get("return")
    return list(get_args(returned)) if get_origin(returned) is Literal else None


def declared_destinations(source: Any) -> list[str]:
    """The names in a return type of `Command[Literal[…]]`."""
    returned = _hints(source).get("return")
    commands = [each for each in (returned, *get_args(returned)) if get_origin(each) is Command]
    literals = [arg for command in commands for arg in get_args(command) if get_origin(arg) is Literal]
    return [name for literal in literals for name in get_args(literal)]
