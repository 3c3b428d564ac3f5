"""The transport that goes straight to a server: a pooled socket, and llhttp to parse what comes back.

A general client costs more CPU than all the rest of an agent's turn. This one does only what a JSON API needs.
"""

from __future__ import annotations

from toolbind.transport.base import Response, Transport
from toolbind.transport.connections import Lease, current_pool
from toolbind.transport.errors import TransportError, raise_unchained
from toolbind.transport.http_parser import ResponseParser
from toolbind.transport.route import Route
from toolbind.transport.sockets import BlockingConnection, SocketConnection
from toolbind.transport.target import Target
from toolbind.transport.urls import Url

_REQUEST = b"%s %s HTTP/1.1\r\n%scontent-length: %d\r\n\r\n%s"


class DirectTransport(Transport):
    def __init__(self, target: Target, route: Route, is_async: bool) -> None:
        self._target = target
        self._route = route
        self._is_async = is_async
        headers = {"host": target.base.authority, **target.headers}
        self._header_lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items()).encode()

    async def send(self, method: str, url: Url, body: bytes, queue: bool) -> Response:
        pool = await current_pool(self._is_async)
        lease = await pool.lease(self._route, self._new_connection, queue)
        connection = lease.connection
        timeouts = self._target.timeouts
        is_connected = False
        try:
            if not connection.is_ready:
                await connection.aclose()
                await connection.connect(timeouts.connect)
            is_connected = True
            request = _REQUEST % (method.encode(), url.target.encode(), self._header_lines, len(body), body)
            parser = await connection.send(request, timeouts.read)
        except BaseException as error:
            await lease.release()
            if isinstance(error, OSError):
                raise_unchained(_failure(self._target, error, sent=is_connected))
            raise
        return DirectResponse(self._target, lease, parser)

    def _new_connection(self) -> SocketConnection:
        route = self._route
        tls = route.tls_context() if route.certificates else None
        if self._is_async:
            from toolbind.transport.loop_sockets import LoopConnection

            return LoopConnection(route.host, route.port, tls)
        return BlockingConnection(route.host, route.port, tls)


class DirectResponse(Response):
    def __init__(self, target: Target, lease: Lease[SocketConnection], parser: ResponseParser) -> None:
        super().__init__(target, parser.status, parser.headers)
        self._lease = lease
        self._parser = parser

    async def receive(self) -> bytes:
        try:
            return await self._lease.connection.receive(self._parser)
        except OSError as error:
            raise_unchained(_failure(self.target, error, sent=True))

    async def receive_within(self, seconds: float) -> bytes:
        self._lease.connection.read_timeout = seconds  # The next request sets its own
        return await self.receive()

    async def close(self) -> None:
        await self._lease.release()


def _failure(target: Target, error: OSError, *, sent: bool) -> TransportError:
    kind = "ReadError" if sent else "ConnectError"  # As httpx2 calls them, for an error that has no text
    return target.failure(str(error) or kind, sent=sent, timed_out=isinstance(error, TimeoutError))
