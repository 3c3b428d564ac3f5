"""Reused daemon threads, and one event loop for async functions that sync programs call.

The standard executor does not fit: its bound deadlocks nested graphs, and it keeps the process alive
for a tool that has timed out.
"""

from __future__ import annotations

import contextvars
import os
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")

IDLE_SECONDS = 30

_idle: list[SimpleQueue[Job[Any]]] = []  # The inboxes of the threads that wait for a job
_loops: list[asyncio.AbstractEventLoop] = []

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
    os.register_at_fork(after_in_child=_loops.clear)


class Job(Generic[T]):
    """A function that starts at once on another thread, in a copy of the caller's context."""

    def __init__(
        self,
        function: Callable[[], T],
        context: contextvars.Context | None = None,
        when_done: Callable[[], None] | None = None,
    ) -> None:
        self.done = False
        self._function = function
        self._context = contextvars.copy_context() if context is None else context.copy()
        self._when_done = when_done
        self._value: T
        self._error: BaseException | None = None
        self._running = threading.Lock()
        self._running.acquire()
        try:
            inbox = _idle.pop()
        except IndexError:
            inbox = SimpleQueue()
            threading.Thread(target=_serve, args=(inbox,), name="toolbind-worker", daemon=True).start()
        inbox.put(self)

    def wait(self, seconds: float = -1) -> bool:
        return self.done or self._running.acquire(timeout=seconds)

    def result(self) -> T:
        self.wait()
        if self._error is not None:
            raise self._error
        return self._value

    @staticmethod
    async def awaited(function: Callable[[], T]) -> T:
        import asyncio

        loop = asyncio.get_running_loop()
        finished = loop.create_future()

        def wake() -> None:
            if not finished.done():
                finished.set_result(None)

        def notify() -> None:
            with suppress(RuntimeError):  # The loop may have closed
                loop.call_soon_threadsafe(wake)

        job = Job(function, when_done=notify)
        await finished
        return job.result()

    def perform(self, inbox: SimpleQueue[Job[Any]]) -> None:
        try:
            self._value = self._context.run(self._function)
        except BaseException as error:
            self._error = error
        _idle.append(inbox)  # Before the caller wakes, so that its next job finds this thread
        self.done = True
        self._running.release()
        if self._when_done is not None:
            self._when_done()


def _serve(inbox: SimpleQueue[Job[Any]]) -> None:
    while True:
        try:
            inbox.get(timeout=IDLE_SECONDS).perform(inbox)
        except Empty:
            with suppress(ValueError):  # Somebody has just taken this thread
                _idle.remove(inbox)
                return


_starting = threading.Lock()


def running_loop() -> asyncio.AbstractEventLoop | None:
    """This thread's event loop. Asking does not import asyncio, which sync programs never need."""
    module = sys.modules.get("asyncio")
    if module is None:
        return None
    loop: asyncio.AbstractEventLoop | None = module._get_running_loop()  # noqa: SLF001 (asyncio exports it)
    return loop


def running_task() -> asyncio.Task[object] | None:
    if running_loop() is None:
        return None
    import asyncio

    return asyncio.current_task()


def background_loop() -> asyncio.AbstractEventLoop:
    """A loop that lasts, since clients made by async functions are bound to the loop they first ran on."""
    import asyncio

    with _starting:
        if not _loops:
            _loops.append(asyncio.new_event_loop())
            threading.Thread(target=_loops[0].run_forever, name="toolbind-loop", daemon=True).start()
    return _loops[0]


def on_background_loop(awaitable: Awaitable[T]) -> T:
    import asyncio

    loop = background_loop()
    if running_loop() is loop:  # An async function has called a sync API: waiting here would deadlock
        return Job(lambda: asyncio.run(_await(awaitable))).result()
    return on_loop(loop, awaitable)


@contextmanager
def entered_on_background_loop(manager: AbstractAsyncContextManager[T]) -> Iterator[T]:
    """An async context manager around sync code. One task enters and leaves it, as a task group requires."""
    import asyncio
    from concurrent.futures import Future

    entered: Future[T] = Future()
    left: Future[None] = Future()

    async def hold() -> None:
        try:
            async with manager as value:
                entered.set_result(value)
                await asyncio.wrap_future(left)
        except Exception as error:
            if entered.done():
                raise
            entered.set_exception(error)

    holding = asyncio.run_coroutine_threadsafe(hold(), background_loop())
    value = entered.result()
    try:
        yield value
    finally:
        left.set_result(None)
        holding.result()


def on_loop(loop: asyncio.AbstractEventLoop, awaitable: Awaitable[T]) -> T:
    """Block this thread until another thread's loop has finished the awaitable."""
    import asyncio

    future = asyncio.run_coroutine_threadsafe(_await(awaitable), loop)
    try:
        return future.result()
    finally:
        future.cancel()


async def _await(awaitable: Awaitable[T]) -> T:
    return await awaitable
