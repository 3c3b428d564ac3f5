"""A store's async methods call its sync ones on another thread. From there an async embedder goes back to the
caller's event loop, where its client lives.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

from toolbind.concurrency.workers import Job, running_loop

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")

calling_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("toolbind_store_loop", default=None)


async def on_another_thread(work: Callable[[], T]) -> T:
    loop = running_loop()

    def start() -> T:
        calling_loop.set(loop)  # A job has its own copy of the context
        return work()

    return await Job.awaited(start)
