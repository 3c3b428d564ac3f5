"""Open connections, kept for reuse.

A connection is a direct one or, through a proxy, an httpx2 transport of its own. Idle ones wait on a stack. So a
request costs the same however many are in flight, where httpx2's shared pool scans every connection each time. The
stacks belong to the process, one for blocking code and one for each event loop, so a model object holds no sockets
and works anywhere.
"""

from __future__ import annotations

import atexit
import contextvars
import math
import os
import sys
import time
from collections import defaultdict, deque
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar, cast
from weakref import WeakValueDictionary

from toolbind.concurrency.drivers import run
from toolbind.transport.route import Route

if TYPE_CHECKING:
    import asyncio

IDLE_SECONDS = 30.0
MAX_IDLE = 512
OPENED_AT_ONCE = 32


class Connection(Protocol):
    """What a pool needs of a connection."""

    @property
    def is_reusable(self) -> bool: ...

    async def aclose(self) -> None: ...


AnyConnection = TypeVar("AnyConnection", bound=Connection)


class Pool:
    """Idle connections by route, newest on top. Deque operations are atomic, so threads need no lock."""

    def __init__(self) -> None:
        self.idle: defaultdict[Route, deque[tuple[float, Connection]]] = defaultdict(deque)  # Each with its last use
        self._next_sweep = 0.0

    async def lease(self, route: Route, create: Callable[[], AnyConnection], queue: bool) -> Lease[AnyConnection]:
        """An idle connection, or else a new one. Blocking code never queues, since its threads are its limit."""
        now = time.monotonic()
        if now > self._next_sweep:  # A router may have dropped an old connection without a word
            self._next_sweep = now + 1
            await self.close_idle(used_before=now - IDLE_SECONDS)
        try:
            _, connection = self.idle[route].pop()
        except IndexError:
            connection = create()
        return Lease(self, route, cast(AnyConnection, connection))  # The connections of one route are of one class

    async def give_back(self, route: Route, connection: Connection) -> None:
        idle = self.idle[route]
        if len(idle) < MAX_IDLE and connection.is_reusable:
            idle.append((time.monotonic(), connection))
        else:
            await connection.aclose()

    async def close_idle(self, used_before: float = float("inf")) -> None:
        for idle in list(self.idle.values()):
            with suppress(IndexError):  # Another thread may take the last one at any time
                while idle[0][0] < used_before:
                    _, connection = idle.popleft()
                    await connection.aclose()


class Lease(Generic[AnyConnection]):
    """One request's hold on a connection."""

    __slots__ = ("_pool", "_route", "connection", "slot")

    def __init__(self, pool: Pool, route: Route, connection: AnyConnection) -> None:
        self._pool: Pool | None = pool
        self._route = route
        self.connection = connection
        self.slot: asyncio.Semaphore | None = None  # Its place among an event loop's sockets, if it queued for one

    async def release(self) -> None:
        """A second call does nothing."""
        pool = self._pool
        if pool is None:
            return
        self._pool = None
        if self.slot is not None:
            self.slot.release()
        await pool.give_back(self._route, self.connection)


class LoopPool(Pool):
    """An event loop's pool. A loop can start any number of requests, so this one limits the sockets in use."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        import asyncio

        super().__init__()
        self._loop = loop  # So that no other loop gets its id while the pool exists
        self._slots = asyncio.Semaphore(_socket_allowance())
        self._opening = asyncio.Semaphore(OPENED_AT_ONCE)
        self._closer = self._close_at_shutdown()

    async def lease(self, route: Route, create: Callable[[], AnyConnection], queue: bool) -> Lease[AnyConnection]:
        if not queue:
            return await super().lease(route, create, queue)
        await self._slots.acquire()
        try:
            if not self.idle[route]:
                await self._pace()
            lease = await super().lease(route, create, queue)
        except BaseException:
            self._slots.release()
            raise
        lease.slot = self._slots
        return lease

    async def _pace(self) -> None:
        """Let a burst connect a few at a time, so that the loop stays responsive and can reuse what comes free.

        Otherwise one pass of the loop over thousands of new requests can outlast their connect timeouts.
        """
        import asyncio

        async with self._opening:
            await asyncio.sleep(0)

    async def live_with_loop(self) -> None:
        """Only the loop keeps its pool alive, through a timer that never fires.

        Connections refer to their loop. So any other owner would keep a loop that the program has dropped, and its
        sockets, for ever. The empty context keeps the timer from holding on to the first request's variables.
        """
        self._loop.call_later(math.inf, lambda: self, context=contextvars.Context())
        # A generator takes the hooks at its first step. Asyncio's finaliser would give work to a loop that is garbage
        hooks = sys.get_asyncgen_hooks()
        sys.set_asyncgen_hooks(finalizer=lambda generator: None)
        first_step = anext(self._closer)
        sys.set_asyncgen_hooks(*hooks)
        await first_step

    async def _close_at_shutdown(self) -> AsyncGenerator[None, None]:
        """asyncio has no shutdown hook, but it closes unfinished async generators while the loop still runs."""
        try:
            yield
        finally:
            await self.close_idle()


_blocking_pool = Pool()
_loop_pools: WeakValueDictionary[int, LoopPool] = WeakValueDictionary()  # By the loop's id
_inherited: list[object] = []


async def current_pool(is_async: bool) -> Pool:
    if not is_async:
        return _blocking_pool
    import asyncio

    loop = asyncio.get_running_loop()
    pool = _loop_pools.get(id(loop))
    if pool is None:
        pool = LoopPool(loop)
        _loop_pools[id(loop)] = pool
        await pool.live_with_loop()
    return pool


def _socket_allowance() -> int:
    """Three quarters of the files that the process may open, so that a burst queues and does not fail."""
    if hasattr(os, "sysconf"):
        limit = os.sysconf("SC_OPEN_MAX")
        if limit > 0:
            return limit * 3 // 4
    return 10_000


def _forget_connections() -> None:
    """A forked child must neither use its parent's sockets nor finalise them."""
    _inherited.append((dict(_blocking_pool.idle), dict(_loop_pools)))
    _blocking_pool.idle.clear()
    _loop_pools.clear()


atexit.register(lambda: run(_blocking_pool.close_idle()))
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_connections)
