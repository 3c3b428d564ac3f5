"""`@task`: a function whose result is recorded, so that a resumed run does not compute it again.

A task is to its caller what a node is to a graph. It is known by its name and its arguments (`task_roster.py`).
One that had not finished runs again on resume; the tools that it calls are guarded as anywhere.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, nullcontext
from functools import partial, update_wrapper
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload
from weakref import WeakKeyDictionary

from toolbind.concurrency.drivers import ASYNC, SYNC, Driver, Work, run
from toolbind.concurrency.workers import Job, background_loop, running_loop
from toolbind.control import RetryPolicy
from toolbind.engine.subgraph_calls import input_digest
from toolbind.engine.task import Task
from toolbind.graph.actions import injected_arguments
from toolbind.graph.task_roster import TaskRoster
from toolbind.runtime.adapter import adapter, is_langchain_loaded
from toolbind.runtime.children import POLL_SECONDS, Children
from toolbind.runtime.invocations import Invocation
from toolbind.runtime.observe import is_watched
from toolbind.runtime.scope import Scope, current_scope, ensure_config, require_scope
from toolbind.util.functions import parameters_of

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from collections.abc import Awaitable, Generator

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Policies = RetryPolicy | Sequence[RetryPolicy] | None

_gates: WeakKeyDictionary[Children, threading.Semaphore] = WeakKeyDictionary()
_gates_lock = threading.Lock()

if TYPE_CHECKING:

    class TaskFuture(Future[Result], Awaitable[Result]):
        """Call its `result()` in a sync function, and await it in an async one."""


class TaskFunction(Generic[Parameters, Result]):
    """Calling it starts the function beside its caller, and gives a future."""

    def __init__(self, func: Callable[Parameters, Any], name: str | None, retry_policy: Policies) -> None:
        update_wrapper(self, func)
        self.func = func
        self.inject = injected_arguments(func)
        self.name: str = name or getattr(func, "__name__", type(func).__name__)
        self.retry = [retry_policy] if isinstance(retry_policy, RetryPolicy) else list(retry_policy or ())

    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> TaskFuture[Result]:
        caller = require_scope(f"The task {self.name!r}")
        call = _Call(self, partial(self.func, *args, **kwargs), caller)
        future: Any
        loop = running_loop()
        if loop is None or _is_blocked(loop, caller):
            future = _ThreadFuture()
            Job(partial(_settle, future, call))
        else:
            future = loop.create_task(call.result(ASYNC))
            future.add_done_callback(lambda _: call.at_work.close())  # A task that is cancelled may never start
        return future  # type: ignore[no-any-return]


@overload
def task(func: Callable[Parameters, Awaitable[Result]], /) -> TaskFunction[Parameters, Result]: ...
@overload
def task(func: Callable[Parameters, Result], /) -> TaskFunction[Parameters, Result]: ...
@overload
def task(
    *, name: str | None = None, retry_policy: Policies = None
) -> Callable[[Callable[Parameters, Any]], TaskFunction[Parameters, Any]]: ...
def task(func: Callable[..., Any] | None = None, /, *, name: str | None = None, retry_policy: Policies = None) -> Any:
    """Marks a function as a task, for an `entrypoint`, a node or another task to call."""
    if func is None:
        return partial(TaskFunction, name=name, retry_policy=retry_policy)
    return TaskFunction(func, name, retry_policy)


class _ThreadFuture(Future[object]):
    def __await__(self) -> Generator[Any, None, object]:
        import asyncio

        return asyncio.wrap_future(self).__await__()


def _is_blocked(loop: AbstractEventLoop, caller: Scope) -> bool:
    """Whether a sync run holds this loop up, as it does a notebook's."""
    is_sync_run = isinstance(caller.task, Task) and not caller.task.driver.is_async
    return is_sync_run and loop is not background_loop()


def _settle(future: Future[object], call: _Call) -> None:
    if not future.set_running_or_notify_cancel():
        call.at_work.close()
        return
    try:
        future.set_result(run(call.result(SYNC)))
    except BaseException as error:
        future.set_exception(error)


class _Call:
    def __init__(self, task: TaskFunction[Any, Any], body: partial[Any], caller: Scope) -> None:
        self._task = task
        self._body = body
        self._caller = caller
        # Both at once, and not when the thread starts: the order must be the program's, and the caller must wait
        self._roster = TaskRoster.of(task.name, caller)
        self._arguments = input_digest(_as_stored([body.args, body.keywords])) if caller.task.ledger else ""
        self._number = self._roster.claim(self._arguments)
        self._path = self._roster.path_of(self._number)
        self.at_work = ExitStack()
        self.at_work.enter_context(caller.children.at_work())

    async def result(self, driver: Driver) -> object:
        with self.at_work:
            ledger = self._caller.task.ledger
            key = self._caller.key_of(self._path)
            note = ledger.read(key) if ledger else None
            if note:
                return _as_given(note["result"], note["is_langchains"])
            await self._roster.list_call(driver, self._number, self._arguments)
            await self._wait_for_turn(driver)
            with self._caller.children.child():
                return await self._caller.outlasting_a_pause(driver, self._recorded(driver, key))

    async def _recorded(self, driver: Driver, key: str) -> object:
        value = await self._with_retries(driver)
        task = self._caller.task
        stored = _as_stored(value)
        if task.ledger:
            await task.ledger.write(driver, key, {"result": stored, "is_langchains": stored is not value})
        if isinstance(task, Task):
            task.run.broadcast.emit("updates", {self._task.name: stored})
        return value

    async def _wait_for_turn(self, driver: Driver) -> None:
        limit = self._caller.task.config.get("max_concurrency")
        if not limit:
            return
        with _gates_lock:  # One for each caller, so that a task which waits for tasks of its own cannot block them
            gate = _gates.setdefault(self._caller.children, threading.Semaphore(limit))
        while not gate.acquire(blocking=False):
            await driver.sleep(POLL_SECONDS)
        self.at_work.callback(gate.release)

    async def _with_retries(self, driver: Driver) -> object:
        failures = 0
        while True:
            scope = Scope(self._caller.task, self._path, self._caller.config, self._caller)
            token = current_scope.set(scope)
            try:
                value = await scope.as_parent(driver, self._attempt(driver))
                scope.has_returned = True
                return value
            except Exception as error:
                failures += 1
                policy = next((each for each in self._task.retry if each.covers(error)), None)
                if policy is None or failures >= policy.max_attempts:
                    raise
            finally:
                current_scope.reset(token)
            await driver.sleep(policy.delay(failures))

    def _attempt(self, driver: Driver) -> Work[object]:
        if not is_watched(None):
            return self._call(driver)
        input = self._body.args[0] if len(self._body.args) == 1 else self._body.args
        watched = Invocation(name=self._task.name, input=input, config=ensure_config(), is_async=driver.is_async)
        return watched.around(lambda: self._call(driver))

    async def _call(self, driver: Driver) -> object:
        given = {*list(parameters_of(self._task.func))[: len(self._body.args)], *self._body.keywords}
        injected = {name: value for name, value in self._task.inject().items() if name not in given}
        with adapter("context").with_our_signals() if is_langchain_loaded() else nullcontext():
            return await driver.call(self._body, **injected)


def _as_stored(value: object) -> object:
    """The journal holds only toolbind's messages."""
    return adapter("messages").inward(value) if is_langchain_loaded() else value


def _as_given(stored: object, is_langchains: bool) -> object:
    return adapter("messages").outward(stored) if is_langchains else stored
