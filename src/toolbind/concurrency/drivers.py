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
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Sequence
from functools import partial
from inspect import isawaitable
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

from toolbind.concurrency.workers import Job, on_background_loop, on_loop, running_loop
from toolbind.util.functions import is_async_callable

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")
Item = TypeVar("Item")
Function = TypeVar("Function")
Work: TypeAlias = Coroutine[Any, Any, T]

MAX_CONCURRENCY = 32


def run(work: Work[T]) -> T:
    """Finish a coroutine that was given the `SYNC` driver."""
    try:
        work.send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    work.close()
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


def run_from_thread(loop: asyncio.AbstractEventLoop | None, work: Callable[[Driver], Work[T]]) -> T:
    """Finish work for a user's sync function. In an async run it goes to the run's loop, where its clients live."""
    if loop is None or loop is running_loop():  # Waiting for a loop on its own thread would deadlock
        return run(work(SYNC))
    return on_loop(loop, work(ASYNC))


@types.coroutine
def isolated(work: Work[T]) -> Generator[Any, Any, T]:
    """Await a coroutine so that the context variables it sets stay its own, as in a task but at less cost."""
    context = contextvars.copy_context()
    resume: Callable[[Any], object] = work.send
    argument = None
    while True:
        try:
            awaited = context.run(resume, argument)
        except StopIteration as finished:
            result: T = finished.value
            return result
        try:
            argument = yield awaited
            resume = work.send
        except BaseException as error:
            argument = error
            resume = work.throw


class Outbox(Generic[T]):
    """Events on their way to a stream's consumer. `put` works from any thread."""

    def __init__(self) -> None:
        self.items: deque[T] = deque()
        self.wake: Callable[[], None] | None = None  # Set while the consumer waits
        self.abandoned = False

    def put(self, item: T) -> None:
        self.items.append(item)
        wake = self.wake
        if wake is not None:
            self.wake = None
            wake()


class Driver(ABC):
    """How to wait."""

    is_async: bool

    @abstractmethod
    async def call(self, function: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
        """Call a user's function, sync or async, without blocking an event loop."""

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    async def within(self, seconds: float, function: Callable[[], object]) -> tuple[bool, Any]:
        """`call` with a time limit: whether it finished, and its result. A sync function cannot be stopped."""

    @abstractmethod
    async def each(self, function: Callable[[Item], Work[None]], items: Sequence[Item], limit: int) -> None:
        """Work through the items, `limit` at a time. The first error stops the rest and is raised."""

    @abstractmethod
    def relay(self, work: Callable[[], Work[None]], outbox: Outbox[T]) -> AsyncGenerator[T, None]:
        """Do the work in the background, and yield what reaches the outbox until it is done."""

    @property
    def loop(self) -> asyncio.AbstractEventLoop | None:
        """The event loop that this driver waits on."""
        return running_loop() if self.is_async else None

    def choose(self, sync_form: Function, async_form: Function | None) -> Function:
        """Of a user's twin functions, the one that suits this driver, or else the one that exists."""
        if async_form is not None and (self.is_async or sync_form is None):
            return async_form
        return sync_form

    async def map(
        self, function: Callable[[Item], Work[T]], items: Sequence[Item], limit: int | None = None
    ) -> list[T]:
        """Like `each`, with the results in order."""
        if len(items) == 1:
            return [await isolated(function(items[0]))]
        results: list[Any] = [None] * len(items)

        async def store(index: int) -> None:
            results[index] = await function(items[index])

        await self.each(store, range(len(items)), limit or MAX_CONCURRENCY)
        return results

    async def invoke(self, runnable: Any, input: object, config: object = None, **kwargs: object) -> Any:
        """Invoke a runnable through its public methods, which a subclass may have replaced."""
        if self.is_async:
            return await runnable.ainvoke(input, config, **kwargs)
        return runnable.invoke(input, config, **kwargs)


class _SyncDriver(Driver):
    is_async = False

    async def call(self, function: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
        result = function(*args, **kwargs)
        if hasattr(result, "__await__") and isawaitable(result):  # The first test is the cheap one
            return on_background_loop(result)
        return result

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def within(self, seconds: float, function: Callable[[], object]) -> tuple[bool, Any]:
        if is_async_callable(function):
            return on_background_loop(ASYNC.within(seconds, function))
        job = Job(lambda: run(self.call(function)))
        if not job.wait(seconds):
            return False, None
        return True, job.result()

    async def each(self, function: Callable[[Item], Work[None]], items: Sequence[Item], limit: int) -> None:
        waiting = deque(items)
        vacancies = deque(range(limit - 1))  # The caller's own thread is the first worker
        context = contextvars.copy_context()
        helpers: deque[Job[None]] = deque()
        errors: list[BaseException] = []

        def recruit() -> None:
            try:
                vacancies.popleft()
            except IndexError:
                return
            helpers.append(Job(work, context))

        def work() -> None:
            # Each worker recruits one more, so quick items finish on few threads and slow ones fan out.
            is_first_item = True
            while True:
                try:
                    item = waiting.popleft()
                except IndexError:
                    return
                if waiting and is_first_item:
                    recruit()
                is_first_item = False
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
            exits = [error for error in errors if not isinstance(error, Exception)]  # Such as Ctrl-C
            raise (exits or errors)[0]

    async def relay(self, work: Callable[[], Work[None]], outbox: Outbox[T]) -> AsyncGenerator[T, None]:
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

    async def call(self, function: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
        if is_async_callable(function):
            return await function(*args, **kwargs)
        result = await Job.awaited(partial(function, *args, **kwargs))
        if isawaitable(result):
            return await result
        return result

    async def sleep(self, seconds: float) -> None:
        import asyncio

        await asyncio.sleep(seconds)

    async def within(self, seconds: float, function: Callable[[], object]) -> tuple[bool, Any]:
        import asyncio

        try:
            async with asyncio.timeout(seconds) as limit:
                return True, await self.call(function)
        except TimeoutError:
            if not limit.expired():
                raise
            return False, None

    async def each(self, function: Callable[[Item], Work[None]], items: Sequence[Item], limit: int) -> None:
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

    async def relay(self, work: Callable[[], Work[None]], outbox: Outbox[T]) -> AsyncGenerator[T, None]:
        import asyncio

        loop = asyncio.get_running_loop()
        bell = asyncio.Event()

        def ring() -> None:
            if running_loop() is loop:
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


async def _cancel(tasks: Sequence[asyncio.Future[None]]) -> None:
    import asyncio

    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


SYNC: Driver = _SyncDriver()
ASYNC: Driver = _AsyncDriver()
