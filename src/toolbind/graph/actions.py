"""Users' functions and runnables as the engine's actions, and what their type hints say about the graph."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, Literal, TypeAlias, TypeVar, get_args, get_origin, get_type_hints

from toolbind.concurrency.drivers import Driver, Work
from toolbind.control import Command, NodeError
from toolbind.engine.program import Action
from toolbind.engine.state import hints_of
from toolbind.errors import GraphDefinitionError
from toolbind.runtime.runnable import Invocable, Runnable, overrides_invoke, to_runnable
from toolbind.runtime.scope import get_config, get_runtime, get_store, get_stream_writer
from toolbind.util.functions import is_async_callable, parameters_of

Function = TypeVar("Function", bound=Callable[..., object])
NodeLike: TypeAlias = Invocable | Callable[..., object]

_NEVER_BLOCKS = "__never_blocks__"
_INJECTED: dict[str, Callable[[], object]] = {
    "config": get_config,
    "runtime": get_runtime,
    "store": get_store,
    "writer": get_stream_writer,
}


def never_blocks(function: Function) -> Function:
    """Marks a function of ours as too quick to be worth a worker thread in an async run."""
    setattr(function, _NEVER_BLOCKS, True)
    return function


def to_action(source: object, who: str) -> Action:
    if isinstance(source, Runnable) and not overrides_invoke(source):
        return lambda driver, state: source.__invoke__(driver, state, None)
    if hasattr(source, "invoke"):
        runnable = to_runnable(source)
        return lambda driver, state: driver.invoke(runnable, state)
    if callable(source):
        return _function_as_action(source)
    hint = " Compile it first." if hasattr(source, "compile") else ""
    raise GraphDefinitionError(f"{who} must be a function or a runnable, not {type(source).__name__}.{hint}")


def _function_as_action(function: Callable[..., Any]) -> Action:
    inject = injected_arguments(function)
    is_async = is_async_callable(function)
    is_quick = getattr(function, _NEVER_BLOCKS, False)

    async def act(driver: Driver, state: object) -> object:
        extras = inject()
        if is_async and driver.is_async:
            return await function(state, **extras)
        if is_quick:
            return function(state, **extras)
        return await driver.call(function, state, **extras)

    return act


def to_error_handler(function: Callable[..., Any]) -> Callable[[Driver, Any, NodeError], Work[Any]]:
    inject = injected_arguments(function)
    hints = _hints(function)
    names = [name for name in list(parameters_of(function))[1:] if name == "error" or _is_node_error(hints.get(name))]
    return lambda driver, state, error: driver.call(function, state, **inject(), **dict.fromkeys(names, error))


def _is_node_error(hint: object) -> bool:
    return getattr(hint, "__name__", None) == NodeError.__name__  # LangGraph's too


def injected_arguments(function: Callable[..., object]) -> Callable[[], dict[str, object]]:
    """What gives the function its `config`, `runtime`, `store` and `writer`, once it runs."""
    names = _injected_names(function)
    if not names:
        return dict
    return lambda: {name: _INJECTED[name]() for name in names}


def _injected_names(function: Callable[..., object]) -> list[str]:
    """A parameter that a `partial` has bound, or that has a real default, is the program's own."""
    parameters = list(parameters_of(function).values())[1:]
    bound = getattr(function, "keywords", {})
    return [
        each.name
        for each in parameters
        if each.name in _INJECTED and each.name not in bound and each.default in (each.empty, None, {})
    ]


def _hints(source: object) -> dict[str, object]:
    if hasattr(source, "invoke") or not callable(source):
        return {}
    try:
        return get_type_hints(source if inspect.isroutine(source) else source.__call__)
    except Exception:
        return {}  # Hints are a courtesy here, and may name types that only a type checker sees


def declared_input(source: object) -> object:
    """The schema that a function's first parameter is annotated with, if it is one."""
    hints = _hints(source)
    if not hints or not callable(source):
        return None
    hint = hints.get(next(iter(parameters_of(source)), ""))
    return hint if hints_of(hint) else None


def declared_routes(router: object) -> list[str] | None:
    """The names in a return type of `Literal[…]`."""
    returned = _hints(router).get("return")
    if get_origin(returned) is not Literal:
        return None
    return list(get_args(returned))


def declared_destinations(source: object) -> list[str]:
    """The names in a return type of `Command[Literal[…]]`."""
    returned = _hints(source).get("return")
    commands = [each for each in (returned, *get_args(returned)) if get_origin(each) is Command]
    literals = [arg for command in commands for arg in get_args(command) if get_origin(arg) is Literal]
    return [name for literal in literals for name in get_args(literal)]


def router_name(router: object) -> str | None:
    """What observers call a router. A runnable speaks for itself."""
    if hasattr(router, "invoke"):
        return None
    name = getattr(router, "__name__", "<lambda>")
    return "Unnamed" if name == "<lambda>" else name
