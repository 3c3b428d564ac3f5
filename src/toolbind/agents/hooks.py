"""Middleware's before- and after-hooks as nodes, and the routes between an agent's nodes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from toolbind.agents.middleware.base import AgentMiddleware
from toolbind.concurrency.drivers import Driver
from toolbind.errors import InvalidUpdateError
from toolbind.graph.actions import never_blocks
from toolbind.graph.builder import DrawnPaths, StateGraph
from toolbind.runtime.config import Config
from toolbind.runtime.runnable import Runnable
from toolbind.runtime.scope import get_runtime, require_scope
from toolbind.util.functions import parameters_of

_JUMPS = ("model", "tools", "end")


@dataclass
class Route:
    """Where a node leads: to its one end, or where `choose` says. `ends` are the ones worth drawing."""

    ends: list[str]
    choose: Callable[[Any], str] | None = None

    def add_to(self, graph: StateGraph, source: str) -> None:
        if self.choose is None:
            graph.add_edge(source, self.ends[0])
        else:
            graph.add_conditional_edges(source, never_blocks(self.choose), DrawnPaths(self.ends))


class HookNode(Runnable[Any, Any]):
    def __init__(self, middleware: AgentMiddleware, stage: str) -> None:
        self.name, self.stage = f"{middleware.name}.{stage}", stage
        self.sync_hook, self.async_hook = middleware._hooks(stage)
        self.built_in = getattr(middleware, f"_{stage}", None)  # `(driver, state, runtime)`, once for both drivers
        self.exists = self.sync_hook or self.async_hook or self.built_in

    async def __invoke__(self, driver: Driver, input: Any, config: Config, **_: Any) -> Any:
        hook = (self.async_hook or self.sync_hook) if driver.is_async else (self.sync_hook or self.async_hook)
        if hook is None and self.built_in:
            update = await self.built_in(driver, input, get_runtime())
        else:
            assert hook is not None
            update = await driver.call(hook, *(input, get_runtime())[: max(len(parameters_of(hook)), 1)])
        if not isinstance(update, dict) or "jump_to" not in update:
            return update
        if update["jump_to"] not in (*_JUMPS, None):
            raise InvalidUpdateError(f"{self.name} jumps to {update['jump_to']!r}. It can jump to {', '.join(_JUMPS)}.")
        require_scope("A hook").jump = update["jump_to"]  # No part of the state: its router runs in the same scope
        return {key: value for key, value in update.items() if key != "jump_to"}

    def with_jumps(self, usual: Route, places: dict[str, str]) -> Route:
        def choose(state: Any) -> str:
            if jump := require_scope("A hook").jump:
                return places[jump]
            return usual.choose(state) if usual.choose else usual.ends[0]

        declared = getattr(self.exists, "__can_jump_to__", ())
        return Route([*usual.ends, *(places[jump] for jump in declared if jump in places)], choose)
