"""Puts a user's wrap hook, sync or async, around a handler, under either driver."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from toolbind.concurrency.drivers import ASYNC, Driver, Work, run_from_thread
from toolbind.util.functions import is_async_callable

Handler: TypeAlias = Callable[[Driver, Any], Work[Any]]  # From a request to its response
Wrapper: TypeAlias = Callable[[Handler, Driver, Any], Work[Any]]  # A handler that is given the handler inside it
Hook: TypeAlias = Callable[..., object]


def to_wrapper(sync_hook: Hook | None, async_hook: Hook | None) -> Wrapper | None:
    """A hook takes `(request, handler)`. It gets a handler of its own kind, whichever way the graph runs."""
    if is_async_callable(sync_hook):
        async_hook = async_hook or sync_hook
        sync_hook = None
    either = sync_hook or async_hook
    if either is None:
        return None

    async def wrapper(inner: Handler, driver: Driver, request: object) -> object:
        hook = driver.choose(either, async_hook)
        if hook is async_hook:
            return await driver.call(hook, request, partial(inner, ASYNC))
        loop = driver.loop

        def handler(changed: object) -> object:
            return run_from_thread(loop, lambda inner_driver: inner(inner_driver, changed))

        return await driver.call(hook, request, handler)

    return wrapper


def wrapped(handler: Handler, wrappers: Sequence[Wrapper]) -> Handler:
    """The first wrapper is the outermost."""
    for wrapper in reversed(wrappers):
        handler = partial(wrapper, handler)
    return handler
