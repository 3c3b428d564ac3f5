"""An HTTP/1.1 connection over a socket, and its blocking form. Every failure is an `OSError`."""

from __future__ import annotations

import select
import socket
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import TYPE_CHECKING

from toolbind.transport.http_parser import ResponseParser

if TYPE_CHECKING:
    import ssl

READ_BYTES = 1 << 16


# A router forgets a connection that is silent for long, as one is while a model thinks. macOS has its own name
_IDLE_OPTION = getattr(socket, "TCP_KEEPIDLE", None) or getattr(socket, "TCP_KEEPALIVE", None)
KEEP_ALIVE = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)]
if _IDLE_OPTION:
    KEEP_ALIVE.append((socket.IPPROTO_TCP, _IDLE_OPTION, 60))


def keep_alive(connected: socket.socket) -> None:
    with suppress(OSError):  # Some sandboxes have no such options, and the connection works without them
        for option in KEEP_ALIVE:
            connected.setsockopt(*option)


class SocketConnection(ABC):
    """It carries one request at a time. A subclass does the I/O."""

    def __init__(self, host: str, port: int, tls: ssl.SSLContext | None) -> None:
        self.host = host
        self.port = port
        self.tls = tls
        self.response: ResponseParser | None = None  # The latest
        self.read_timeout: float | None = None

    @property
    def is_reusable(self) -> bool:
        return self.response is not None and self.response.keeps_alive

    @property
    def is_ready(self) -> bool:
        """Whether a request can go out without `connect`. An idle socket is readable once the server has closed it."""
        return self.is_reusable and not _is_readable(self.fileno())

    async def send(self, request: bytes, read_timeout: float | None) -> ResponseParser:
        """Send a request, and wait for the head of its response."""
        response = ResponseParser()
        self.response = response
        self.read_timeout = read_timeout
        self.write(request)
        while not response.status:
            if response.fault:
                raise ConnectionError(response.fault)
            await self.read_into(response)
        return response

    async def receive(self, response: ResponseParser) -> bytes:
        """All of the body that has arrived since the last call. Empty at its end."""
        while True:
            data = b"".join(response.pieces)
            if data or response.is_whole:
                response.pieces.clear()
                return data
            if response.fault:
                raise ConnectionError(response.fault)
            await self.read_into(response)

    @abstractmethod
    async def connect(self, timeout: float | None) -> None: ...

    @abstractmethod
    def fileno(self) -> int:
        """Negative if the socket is closed."""

    @abstractmethod
    def write(self, data: bytes) -> None: ...

    @abstractmethod
    async def read_into(self, response: ResponseParser) -> None:
        """Wait until more has been fed to the response."""

    @abstractmethod
    async def aclose(self) -> None:
        """Close the socket, if there is one. `connect` may follow."""


class BlockingConnection(SocketConnection):
    _socket: socket.socket | None = None

    async def connect(self, timeout: float | None) -> None:
        self._socket = socket.create_connection((self.host, self.port), timeout)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        keep_alive(self._socket)
        if self.tls:
            self._socket = self.tls.wrap_socket(self._socket, server_hostname=self.host)

    def fileno(self) -> int:
        if self._socket is None:
            return -1
        return self._socket.fileno()

    def write(self, data: bytes) -> None:
        with suppress(OSError):  # A server may refuse a request before it has all of it. Reading shows what happened
            self._timed_socket().sendall(data)

    async def read_into(self, response: ResponseParser) -> None:
        response.feed(self._timed_socket().recv(READ_BYTES))

    def _timed_socket(self) -> socket.socket:
        assert self._socket is not None
        if self._socket.gettimeout() != self.read_timeout:
            self._socket.settimeout(self.read_timeout)
        return self._socket

    async def aclose(self) -> None:
        if self._socket is not None:
            self._socket.close()
        self._socket = None
        self.response = None


def _is_readable(descriptor: int) -> bool:
    if descriptor < 0:
        return True
    if not hasattr(select, "poll"):  # Windows
        readable, _, _ = select.select([descriptor], [], [], 0)
        return bool(readable)
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    return bool(poller.poll(0))
