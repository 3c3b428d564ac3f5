"""A middleware's hooks as an agent runs them: before- and after-hooks are nodes, and wrap hooks are wrappers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from toolbind.agents.middleware.base import AgentMiddleware, Hooks, NodeHook, Update
from toolbind.agents.middleware.decorators import declared_jumps, hook_config
from toolbind.agents.routing import Route
from toolbind.agents.wrapping import Hook, to_wrapper
from toolbind.concurrency.drivers import Driver
from toolbind.errors import InvalidUpdateError
from toolbind.runtime.config import Config
from toolbind.runtime.context import Runtime
from toolbind.runtime.runnable import Runnable
from toolbind.runtime.scope import get_runtime, require_scope
from toolbind.tools.toolset import ToolSet
from toolbind.util.functions import parameters_of

_JUMPS = ("model", "tools", "end")


def hooks_of(middleware: AgentMiddleware, toolset: ToolSet) -> Hooks:
    """The public hooks that it overrides, and for the rest those that it is made with."""
    ready_made = middleware.__hooks__(toolset)
    return ready_made._replace(
        before_agent=_to_node_hook(*_overridden(middleware, "before_agent")) or ready_made.before_agent,
        before_model=_to_node_hook(*_overridden(middleware, "before_model")) or ready_made.before_model,
        after_model=_to_node_hook(*_overridden(middleware, "after_model")) or ready_made.after_model,
        after_agent=_to_node_hook(*_overridden(middleware, "after_agent")) or ready_made.after_agent,
        wrap_model_call=to_wrapper(*_overridden(middleware, "wrap_model_call")) or ready_made.wrap_model_call,
        wrap_tool_call=to_wrapper(*_overridden(middleware, "wrap_tool_call")) or ready_made.wrap_tool_call,
    )


def _overridden(middleware: AgentMiddleware, name: str) -> tuple[Hook | None, Hook | None]:
    """The sync and the async form of a hook, where the middleware has them."""
    sync_hook = getattr(middleware, name)
    if getattr(sync_hook, "__func__", None) is getattr(AgentMiddleware, name):
        sync_hook = None
    return sync_hook, getattr(middleware, f"a{name}", None)


def _to_node_hook(sync_hook: Hook | None, async_hook: Hook | None) -> NodeHook | None:
    either = sync_hook or async_hook
    if either is None:
        return None

    @hook_config(can_jump_to=declared_jumps(either))
    async def node_hook(driver: Driver, state: object, runtime: Runtime) -> Update:
        hook = driver.choose(either, async_hook)
        arguments = [state, runtime] if len(parameters_of(hook)) > 1 else [state]
        update: Update = await driver.call(hook, *arguments)
        return update

    return node_hook


class HookNode(Runnable[Any, Update]):
    """A hook's jump is no part of the state. It goes to the router after the node, which runs in the same scope."""

    def __init__(self, name: str, hook: NodeHook) -> None:
        self.name = name
        self.hook = hook

    async def __invoke__(self, driver: Driver, input: object, config: Config, **_: object) -> Update:
        update = await self.hook(driver, input, get_runtime())
        if not isinstance(update, dict) or "jump_to" not in update:
            return update
        if update["jump_to"] not in (*_JUMPS, None):
            raise InvalidUpdateError(f"{self.name} jumps to {update['jump_to']!r}. It can jump to {', '.join(_JUMPS)}.")
        require_scope("A hook").jump = update["jump_to"]
        return {key: value for key, value in update.items() if key != "jump_to"}

    def with_jumps(self, usual: Route, places: Mapping[str, str]) -> Route:
        """The route after this node. `places` has the node that each jump leads to."""

        def choose(state: object) -> str:
            jump = require_scope("A hook").jump
            if jump:
                return places[jump]
            if usual.choose:
                return usual.choose(state)
            return usual.ends[0]

        declared = [places[jump] for jump in declared_jumps(self.hook) if jump in places]
        return Route([*usual.ends, *declared], choose)
