"""Puts a user's wrap hook, sync or async, around a step, under either driver."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from toolbind.concurrency.drivers import ASYNC, SYNC, Driver, Work, run
from toolbind.concurrency.workers import on_loop
from toolbind.util.functions import is_async_callable

Step: TypeAlias = Callable[[Driver, Any], Work[Any]]
Wrapper: TypeAlias = Callable[[Step, Driver, Any], Work[Any]]
Hook: TypeAlias = Callable[..., Any]


def to_wrapper(sync_hook: Hook | None, async_hook: Hook | None) -> Wrapper | None:
    """A hook takes `(request, handler)`. It gets a handler of its own kind, whichever way the graph runs."""
    if is_async_callable(sync_hook):
        sync_hook, async_hook = None, async_hook or sync_hook
    if sync_hook is None and async_hook is None:
        return None

    async def wrapper(inner: Step, driver: Driver, request: Any) -> Any:
        if async_hook is not None and (driver.is_async or sync_hook is None):
            return await driver.call(async_hook, request, partial(inner, ASYNC))
        assert sync_hook is not None
        if not driver.is_async:
            return sync_hook(request, lambda changed: run(inner(SYNC, changed)))
        import asyncio

        loop = asyncio.get_running_loop()
        return await driver.call(sync_hook, request, lambda changed: on_loop(loop, inner(ASYNC, changed)))

    return wrapper


def wrapped(step: Step, wrappers: list[Wrapper]) -> Step:
    """The first wrapper is the outermost."""
    for wrapper in reversed(wrappers):
        step = partial(wrapper, step)
    return step
