"""Sessions live on the shared background loop. This is how work gets there from any thread or loop."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from typing import TypeVar

from toolbind.concurrency.drivers import Driver
from toolbind.concurrency.workers import background_loop, on_loop, running_loop

T = TypeVar("T")


async def await_in_background(work: Coroutine[object, object, T]) -> T:
    """Do the work on the background loop, from any loop."""
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, background_loop()))


def run_in_background(work: Coroutine[object, object, T]) -> T:
    """Do the work on the background loop, and block this thread until it is done."""
    if running_loop() is background_loop():
        work.close()
        raise RuntimeError("A blocking MCP call inside an async node or tool would never end. Await the async form.")
    return on_loop(background_loop(), work)


async def in_background(driver: Driver, work: Coroutine[object, object, T]) -> T:
    if driver.is_async:
        return await await_in_background(work)
    return run_in_background(work)
