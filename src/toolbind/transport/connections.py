"""Open connections, kept for reuse.

A connection is a direct one or, through a proxy, an httpx2 transport of its own. Idle ones wait on a stack. So a
request costs the same however many are in flight, where httpx2's shared pool scans every connection each time. The
stacks belong to the process, one for blocking code and one for each event loop, so a model object holds no sockets
and works anywhere.
"""

from __future__ import annotations

import atexit
import os
import ssl
import time
from collections import defaultdict, deque
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple
from urllib.request import getproxies, proxy_bypass

import httpx2

from toolbind.concurrency.drivers import run
from toolbind.transport.direct import BlockingConnection, LoopConnection

IDLE_SECONDS = 30.0
MAX_IDLE = 512
OPENED_AT_ONCE = 32


class Route(NamedTuple):
    """All that makes two connections interchangeable."""

    host: str
    port: int
    proxy: str | None
    certificates: tuple[str | None, str | None] | None  # `None` for plain HTTP

    @classmethod
    def to(cls, url: httpx2.URL, proxy: str | None) -> Route:
        certificates = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
        is_secure = url.scheme == "https"
        port = url.port or (443 if is_secure else 80)
        if (proxy := proxy or _proxy_for(url)) and "://" not in proxy:
            proxy = f"http://{proxy}"
        if proxy and (scheme := proxy.partition(":")[0].lower()) not in ("http", "https", "socks5", "socks5h"):
            raise ValueError(f"A proxy's URL starts with http://, https:// or socks5://, not with {scheme}://.")
        return cls(url.raw_host.decode(), port, proxy, certificates if is_secure else None)

    def connect(self, is_async: bool) -> Any:
        if self.proxy is None:
            tls = self.certificates and _tls_context(self.certificates)
            return (LoopConnection if is_async else BlockingConnection)(self.host, self.port, tls)
        kind = httpx2.AsyncHTTPTransport if is_async else httpx2.HTTPTransport
        limits = httpx2.Limits(keepalive_expiry=IDLE_SECONDS)
        return kind(verify=_tls_context(self.certificates), proxy=self.proxy, limits=limits)


class Pool:
    """Idle connections by route, newest on top. Deque operations are atomic, so threads need no lock."""

    def __init__(self, slots: Any = None, opening: Any = None) -> None:
        self.idle: defaultdict[Route, deque[tuple[float, Any]]] = defaultdict(deque)
        self.slots = slots  # An event loop's semaphore. Blocking code is limited by its threads.
        self.opening = opening
        self.next_sweep = 0.0

    async def pace(self, route: Route) -> None:
        """Let a burst connect a few at a time, so that the loop stays responsive and can reuse what comes free.

        Otherwise one pass of the loop over thousands of new requests can outlast their connect timeouts.
        """
        if self.opening and not self.idle[route]:
            import asyncio

            async with self.opening:
                await asyncio.sleep(0)

    async def take(self, route: Route) -> Any:
        if (now := time.monotonic()) > self.next_sweep:  # A router may have dropped an old connection without a word
            self.next_sweep = now + 1
            await self.sweep(now - IDLE_SECONDS)
        try:
            return self.idle[route].pop()[1]
        except IndexError:
            return route.connect(is_async=bool(self.slots))

    async def give_back(self, route: Route, connection: Any) -> None:
        idle = self.idle[route]
        if len(idle) < MAX_IDLE and getattr(connection, "is_idle", True):
            idle.append((time.monotonic(), connection))
        else:
            await self._close(connection)

    async def sweep(self, before: float = float("inf")) -> None:
        for idle in list(self.idle.values()):
            with suppress(IndexError):
                while idle[0][0] < before:
                    connection = idle.popleft()[1]
                    await self._close(connection)

    async def _close(self, connection: Any) -> None:
        await connection.aclose() if hasattr(connection, "aclose") else connection.close()


blocking_pool = Pool()
_loop_pools: dict[Any, tuple[Pool, Any]] = {}
_inherited: list[Any] = []


async def loop_pool() -> Pool:
    import asyncio

    loop = asyncio.get_running_loop()
    if loop not in _loop_pools:
        for other in list(_loop_pools):
            if other.is_closed():
                _loop_pools.pop(other, None)
        pool = Pool(asyncio.Semaphore(_socket_allowance()), asyncio.Semaphore(OPENED_AT_ONCE))
        _loop_pools[loop] = pool, (keeper := _close_with_loop(pool))
        await anext(keeper)
    return _loop_pools[loop][0]


async def _close_with_loop(pool: Pool) -> AsyncGenerator[None, None]:
    """asyncio has no shutdown hook, but it closes unfinished async generators while the loop still runs."""
    try:
        yield
    finally:
        await pool.sweep()


def _socket_allowance() -> int:
    """Three quarters of the files that the process may open, so that a burst queues and does not fail."""
    limit = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    return limit * 3 // 4 if limit > 0 else 10_000


def _forget_connections() -> None:
    """A forked child must neither use its parent's sockets nor finalise them."""
    _inherited.append((dict(blocking_pool.idle), dict(_loop_pools)))
    blocking_pool.idle.clear()
    _loop_pools.clear()


atexit.register(lambda: run(blocking_pool.sweep()))
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_connections)


@cache
def _tls_context(certificates: object) -> ssl.SSLContext:
    """Loading certificates takes tens of milliseconds, so plain HTTP gets a context with none."""
    try:
        return httpx2.create_ssl_context() if certificates else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    except OSError as error:
        raise ValueError(f"The certificates in SSL_CERT_FILE or SSL_CERT_DIR cannot be loaded: {error}") from None


def _proxy_for(url: httpx2.URL) -> str | None:
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    return None if not proxy or proxy_bypass(url.netloc.decode()) or proxy_bypass(url.host) else proxy
