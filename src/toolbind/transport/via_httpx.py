"""The transport that goes through httpx2, for what a direct connection cannot do: a user's own client, or a proxy."""

from __future__ import annotations

import socket
import threading
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import cast

import httpx2

from toolbind.transport.base import Response, Transport
from toolbind.transport.connections import IDLE_SECONDS, Lease, current_pool
from toolbind.transport.errors import raise_unchained
from toolbind.transport.route import Route
from toolbind.transport.sockets import KEEP_ALIVE
from toolbind.transport.target import Target
from toolbind.transport.urls import Url, split_url

_HTTPX_DEFAULT_TIMEOUT = 5
_BEFORE_SENDING = ("ConnectError", "ConnectTimeout", "ProxyError", "PoolTimeout")


class ClientTransport(Transport):
    """A user's own client, which has its own pool and proxy. One from httpx works too, having the same methods."""

    def __init__(self, target: Target, client: httpx2.Client | httpx2.AsyncClient, is_async: bool) -> None:
        self._target = target
        self._client = client
        self._is_async = is_async
        target.secrets.add_named(client.headers)

    async def send(self, method: str, url: Url, body: bytes, queue: bool) -> Response:
        target = self._target
        client = self._client
        with _own_errors(target, proxied=False):
            request = client.build_request(
                method, str(url), content=body, headers=target.headers, timeout=self._timeout()
            )
            sent = client.send(request, stream=True, follow_redirects=False)
            if self._is_async:
                return _AsyncResponse(target, await cast(Awaitable[httpx2.Response], sent))
            return _BlockingResponse(target, cast(httpx2.Response, sent))

    def _timeout(self) -> httpx2.Timeout | tuple[float | None, float | None, float | None, float | None]:
        # httpx's default is too short for a model, and is rarely meant
        if self._target.is_timeout_given or self._client.timeout.read == _HTTPX_DEFAULT_TIMEOUT:
            return self._target.timeouts
        return self._client.timeout


class ProxyTransport(Transport):
    def __init__(self, target: Target, route: Route, is_async: bool) -> None:
        self._target = target
        self._route = route
        self._is_async = is_async
        target.secrets.add_login(split_url(route.proxy or ""))

    async def send(self, method: str, url: Url, body: bytes, queue: bool) -> Response:
        target = self._target
        extensions = {"timeout": target.timeouts._asdict()}
        request = httpx2.Request(method, _parsed(url), headers=target.headers, content=body, extensions=extensions)
        pool = await current_pool(self._is_async)
        lease = await pool.lease(self._route, lambda: _ProxyConnection(self._route, self._is_async), queue)
        tunnel = lease.connection.tunnel
        try:
            with _own_errors(target, proxied=True):
                if isinstance(tunnel, httpx2.AsyncHTTPTransport):
                    return _AsyncResponse(target, await tunnel.handle_async_request(request), lease)
                return _BlockingResponse(target, tunnel.handle_request(request), lease)
        except BaseException:
            await lease.release()
            raise


@lru_cache(16)
def _parsed(url: Url) -> httpx2.URL:
    """Parsing is slow, and a model asks for the same address each turn."""
    return httpx2.URL(str(url))


class _ProxyConnection:
    """An httpx2 transport as one connection of our pool."""

    is_reusable = True  # httpx2 reconnects when it must

    def __init__(self, route: Route, is_async: bool) -> None:
        kind = httpx2.AsyncHTTPTransport if is_async else httpx2.HTTPTransport
        limits = httpx2.Limits(keepalive_expiry=IDLE_SECONDS)
        self.tunnel = kind(verify=route.tls_context(), proxy=route.proxy, limits=limits, socket_options=KEEP_ALIVE)

    async def aclose(self) -> None:
        if isinstance(self.tunnel, httpx2.AsyncHTTPTransport):
            await self.tunnel.aclose()
        else:
            self.tunnel.close()


class _BlockingResponse(Response):
    def __init__(self, target: Target, raw: httpx2.Response, lease: Lease[_ProxyConnection] | None = None) -> None:
        super().__init__(target, raw.status_code, _headers_of(raw))
        self._raw = raw
        self._lease = lease
        self._pieces = raw.iter_bytes()
        # At the body's end httpx2 would hand the socket to another request, while our timer may still shut it down
        self._release = raw.close
        raw.close = lambda: None  # type: ignore[method-assign]

    async def receive(self) -> bytes:
        with _own_errors(self.target, proxied=self._lease is not None):
            return next(self._pieces, b"")

    async def receive_within(self, seconds: float) -> bytes:
        """httpx2 fixes its timeout when the body begins, so a timer ends the wait by shutting the socket down."""
        own_socket = self._own_socket()
        if own_socket is None:
            return await self.receive()
        timer = threading.Timer(seconds, _shut_down, [own_socket])
        timer.start()
        try:
            return await self.receive()
        finally:
            timer.cancel()
            timer.join()

    async def drain(self) -> None:
        if self._own_socket() is not None:
            await super().drain()

    def _own_socket(self) -> socket.socket | None:
        """HTTP/2 shares its socket with other requests, and a user's own transport may have none."""
        stream = self._raw.extensions.get("network_stream")
        if stream is None or self._raw.http_version == "HTTP/2":
            return None
        return cast(socket.socket | None, stream.get_extra_info("socket"))

    async def close(self) -> None:
        try:
            self._release()
        finally:
            if self._lease:
                await self._lease.release()


class _AsyncResponse(Response):
    def __init__(self, target: Target, raw: httpx2.Response, lease: Lease[_ProxyConnection] | None = None) -> None:
        super().__init__(target, raw.status_code, _headers_of(raw))
        self._raw = raw
        self._lease = lease
        self._pieces = raw.aiter_bytes()

    async def receive(self) -> bytes:
        with _own_errors(self.target, proxied=self._lease is not None):
            return await anext(self._pieces, b"")

    async def receive_within(self, seconds: float) -> bytes:
        import asyncio

        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                return await self.receive()
        return b""

    async def close(self) -> None:
        try:
            await self._pieces.aclose()
            await self._raw.aclose()
        finally:
            if self._lease:
                await self._lease.release()


def _shut_down(connection: socket.socket) -> None:
    with suppress(OSError):  # It has just been closed
        connection.shutdown(socket.SHUT_RDWR)


def _headers_of(raw: httpx2.Response) -> dict[str, str]:
    return {name.lower().decode("latin-1"): value.decode("latin-1") for name, value in raw.headers.raw}


@contextmanager
def _own_errors(target: Target, *, proxied: bool) -> Iterator[None]:
    """Turns a failed request into a `TransportError`. It goes by class names, which httpx and httpx2 share."""
    try:
        yield
    except Exception as error:
        kinds = {kind.__name__ for kind in type(error).__mro__}
        if "RequestError" not in kinds:
            raise
        cause = str(error) or type(error).__name__
        sent = kinds.isdisjoint(_BEFORE_SENDING)
        raise_unchained(target.failure(cause, sent=sent, timed_out="TimeoutException" in kinds, proxied=proxied))
