"""The form of `SocketConnection` for an event loop. It has a file of its own so that sync programs skip asyncio."""

from __future__ import annotations

import asyncio
from typing import cast

from toolbind.transport.http_parser import ResponseParser
from toolbind.transport.sockets import READ_BYTES, SocketConnection, keep_alive


class LoopConnection(SocketConnection):
    _receiver: _Receiver | None = None

    async def connect(self, timeout: float | None) -> None:
        self._loop = asyncio.get_running_loop()
        stagger = 0.25 if self.tls else None  # Remote hosts often have a dead IPv6 route
        async with asyncio.timeout(timeout):
            transport, self._receiver = await self._loop.create_connection(
                _Receiver, self.host, self.port, ssl=self.tls, happy_eyeballs_delay=stagger
            )
        self._socket = transport.get_extra_info("socket")
        if self._socket is not None:
            keep_alive(self._socket)

    def fileno(self) -> int:
        if self._receiver is None or self._socket is None:
            return -1
        return int(self._socket.fileno())

    def write(self, data: bytes) -> None:
        receiver = self._receiver
        assert receiver is not None
        receiver.response = self.response
        if receiver.transport.is_closing():
            receiver.connection_lost(None)
        else:
            receiver.resume()
            receiver.transport.write(data)

    async def read_into(self, response: ResponseParser) -> None:
        receiver = self._receiver
        assert receiver is not None
        receiver.waiter = self._loop.create_future()
        receiver.resume()
        alarm = None
        if self.read_timeout:
            alarm = self._loop.call_later(self.read_timeout, receiver.wake, False)
        try:
            is_in_time = await receiver.waiter
        finally:
            if alarm:
                alarm.cancel()
        if not is_in_time:
            raise TimeoutError

    async def aclose(self) -> None:
        if self._receiver is not None:
            self._receiver.transport.abort()
        self._receiver = None
        self.response = None


class _Receiver(asyncio.Protocol):
    """Feeds a socket's bytes to the current response. It stops reading while the response's consumer lags."""

    transport: asyncio.Transport
    response: ResponseParser | None = None
    waiter: asyncio.Future[bool] | None = None
    _unread_bytes = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._unread_bytes += len(data)
        if self.response is not None:
            self.response.feed(data)
        if self._unread_bytes > READ_BYTES:
            self.transport.pause_reading()
        self.wake(True)

    def connection_lost(self, error: Exception | None) -> None:
        if self.response is not None:
            if error is not None:
                self.response.end(f"the connection broke ({error})")
            self.response.feed(b"")
        self.wake(True)

    def resume(self) -> None:
        """The consumer has caught up."""
        self._unread_bytes = 0
        self.transport.resume_reading()

    def wake(self, is_in_time: bool) -> None:
        if self.waiter is not None and not self.waiter.done():
            self.waiter.set_result(is_in_time)
