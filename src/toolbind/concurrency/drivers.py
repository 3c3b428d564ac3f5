"""One body of logic for sync and async programs.

Logic is written once, as a coroutine or an async generator that takes a `Driver` and waits only through it.
`ASYNC` waits on the event loop. `SYNC` blocks instead, so under it a coroutine never suspends, and `run` finishes
it with a single `send`. That needs no event loop, and so it also works inside one, as in a notebook.
"""

from __future__ import annotations

import contextvars
import time
import types
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator, Sequence
from functools import partial
from inspect import isawaitable, iscoroutinefunction
from queue import SimpleQueue
from typing import Any, TypeVar

from toolbind.concurrency.workers import Job, on_background_loop

T = TypeVar("T")
Item = TypeVar("Item")
Work = Callable[[], Coroutine[Any, Any, T]]

MAX_CONCURRENCY = 32
_DONE = object()


def run(coroutine: Any) -> Any:
    """Finish a coroutine that was given the `SYNC` driver."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return finished.value
    coroutine.close()
    raise RuntimeError("Code under the sync driver waited on an event loop. Use ainvoke or astream.")


def iterate(stream: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    """Iterate an async generator that was given the `SYNC` driver."""
    try:
        while True:
            try:
                yield run(stream.__anext__())
            except StopAsyncIteration:
                return
    finally:
        run(stream.aclose())


@types.coroutine
def isolated(work: Any) -> Generator[Any, Any, Any]:
    """Await a coroutine so that the context variables it sets stay its own, as in a task but at less cost."""
    context, step, sent = contextvars.copy_context(), work.send, None
    while True:
        try:
            awaited = context.run(step, sent)
        except StopIteration as finished:
            return finished.value
        try:
            step, sent = work.send, (yield awaited)
        except BaseException as error:
            step, sent = work.throw, error


def is_async_callable(function: Any) -> bool:
    return iscoroutinefunction(function) or iscoroutinefunction(type(function).__call__)


class Outbox:
    """Events on their way to a stream's consumer. `put` works from any thread."""

    def __init__(self) -> None:
        self.items: deque[Any] = deque()
        self.wake: Callable[[], None] | None = None
        self.abandoned = False

    def put(self, item: Any) -> None:
        self.items.append(item)
        if (wake := self.wake) is not None:
            self.wake = None
            wake()


class Driver(ABC):
    """How to wait."""

    is_async: bool

    @abstractmethod
    async def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a user's function, sync or async, without blocking an event loop."""

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    async def within(self, seconds: float, function: Callable[[], Any]) -> tuple[bool, Any]:
        """`call` with a time limit: whether it finished, and its result. A sync function cannot be stopped."""

    @abstractmethod
    async def each(self, function: Callable[[Item], Awaitable[None]], items: Sequence[Item], limit: int) -> None:
        """Work through the items, `limit` at a time. The first error stops the rest and is raised."""

    @abstractmethod
    def relay(self, work: Work[None], outbox: Outbox) -> AsyncGenerator[Any, None]:
        """Do the work in the background, and yield what reaches the outbox until it is done."""

    async def map(
        self, function: Callable[[Item], Awaitable[T]], items: Sequence[Item], limit: int | None = None
    ) -> list[T]:
        """Like `each`, with the results in order."""
        if len(items) == 1:
            return [await isolated(function(items[0]))]
        results: list[Any] = [None] * len(items)

        async def store(index: int) -> None:
            results[index] = await function(items[index])

        await self.each(store, range(len(items)), limit or MAX_CONCURRENCY)
        return results

    async def invoke(self, runnable: Any, input: Any, config: Any = None, **kwargs: Any) -> Any:
        """Invoke a runnable through its public methods, which a subclass may have replaced."""
        if self.is_async:
            return await runnable.ainvoke(input, config, **kwargs)
        return runnable.invoke(input, config, **kwargs)


class _SyncDriver(Driver):
    is_async = False

    async def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        return on_background_loop(result) if hasattr(result, "__await__") and isawaitable(result) else result

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def within(self, seconds: float, function: Callable[[], Any]) -> tuple[bool, Any]:
        if is_async_callable(function):
            outcome: tuple[bool, Any] = on_background_loop(ASYNC.within(seconds, function))
            return outcome
        job = Job(lambda: run(self.call(function)))
        return (True, job.result()) if job.wait(seconds) else (False, None)

    async def each(self, function: Callable[[Item], Awaitable[None]], items: Sequence[Item], limit: int) -> None:
        waiting = deque(items)
        spare = deque(range(limit - 1))
        context = contextvars.copy_context()
        helpers: deque[Job] = deque()
        errors: list[BaseException] = []

        def work() -> None:
            # Each worker recruits one more, so quick items finish on few threads and slow ones fan out.
            recruited = False
            while (item := _take(waiting)) is not _DONE:
                if waiting and not recruited and _take(spare) is not _DONE:
                    helpers.append(Job(work, context))
                recruited = True
                try:
                    context.copy().run(run, function(item))
                except BaseException as error:
                    waiting.clear()
                    errors.append(error)

        work()
        try:
            while helpers and not any(isinstance(error, KeyboardInterrupt) for error in errors):
                helpers.popleft().wait()
        finally:
            waiting.clear()
        if errors:
            raise next((error for error in errors if not isinstance(error, Exception)), errors[0])

    async def relay(self, work: Work[None], outbox: Outbox) -> AsyncGenerator[Any, None]:
        bell: SimpleQueue[None] = SimpleQueue()
        ring = partial(bell.put, None)
        job = Job(lambda: run(work()), when_done=ring)
        try:
            while True:
                finished = job.done
                while outbox.items:
                    yield outbox.items.popleft()
                if finished:
                    break
                outbox.wake = ring
                if not outbox.items:
                    bell.get()
        except BaseException as error:
            outbox.abandoned = True
            if isinstance(error, GeneratorExit):  # A thread cannot be cancelled; only Ctrl-C leaves it behind
                job.wait()
            raise
        job.result()


class _AsyncDriver(Driver):
    is_async = True

    async def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if is_async_callable(function):
            return await function(*args, **kwargs)
        result = await Job.awaited(partial(function, *args, **kwargs))
        return await result if isawaitable(result) else result

    async def sleep(self, seconds: float) -> None:
        import asyncio

        await asyncio.sleep(seconds)

    async def within(self, seconds: float, function: Callable[[], Any]) -> tuple[bool, Any]:
        import asyncio

        try:
            async with asyncio.timeout(seconds) as limit:
                return True, await self.call(function)
        except TimeoutError:
            if not limit.expired():
                raise
            return False, None

    async def each(self, function: Callable[[Item], Awaitable[None]], items: Sequence[Item], limit: int) -> None:
        import asyncio

        waiting = deque(items)

        async def work() -> None:
            while waiting:
                await isolated(function(waiting.popleft()))

        workers = [asyncio.ensure_future(work()) for _ in range(min(limit, len(items)))]
        try:
            await asyncio.gather(*workers)
        except BaseException:
            waiting.clear()
            await _cancel(workers)
            raise

    async def relay(self, work: Work[None], outbox: Outbox) -> AsyncGenerator[Any, None]:
        import asyncio

        loop = asyncio.get_running_loop()
        bell = asyncio.Event()

        def ring() -> None:
            if asyncio._get_running_loop() is loop:
                bell.set()
            elif not loop.is_closed():
                loop.call_soon_threadsafe(bell.set)

        task = loop.create_task(work())
        task.add_done_callback(lambda _: bell.set())
        try:
            while outbox.items or not task.done():
                bell.clear()
                while outbox.items:
                    yield outbox.items.popleft()
                outbox.wake = ring
                if not outbox.items and not task.done():
                    await bell.wait()
        except BaseException:
            outbox.abandoned = True
            await _cancel([task])
            raise
        task.result()


def _take(items: deque[Any]) -> Any:
    try:
        return items.popleft()
    except IndexError:
        return _DONE


async def _cancel(tasks: Sequence[Any]) -> None:
    import asyncio

    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


SYNC: Driver = _SyncDriver()
ASYNC: Driver = _AsyncDriver()
