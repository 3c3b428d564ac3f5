"""An HTTP/1.1 connection straight to a server: a socket, and llhttp to parse what comes back.

A general client costs more CPU than all the rest of an agent's turn. This one does only what a JSON API needs.
Proxies and users' own clients go through httpx2, whose exceptions it raises too.
"""

from __future__ import annotations

import select
import socket
import ssl
import zlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import httptools
import httpx2

MAX_HEAD_BYTES = 1 << 18
_READ_BYTES = 1 << 16

Timeouts = Mapping[str, float | None]


class Incoming:
    """One response as it arrives. It does no I/O; the `on_` methods are the parser's callbacks."""

    def __init__(self) -> None:
        self.status = self.size = 0
        self.headers: dict[str, str] = {}
        self.pieces: list[bytes] = []
        self.is_whole = self.keeps_alive = False
        self.fault: Exception | None = None
        self._inflate: Any = None
        self._parser: Any = httptools.HttpResponseParser(self)

    def feed(self, data: bytes) -> None:
        """Empty data means that the server has closed the connection."""
        self.size += len(data)
        if self._parser is None:
            self.keeps_alive = False
        elif not data:
            is_framed = "content-length" in self.headers or "transfer-encoding" in self.headers
            self.end(None if self.status and not is_framed else "the server closed the connection too early")
        else:
            try:
                self._parser.feed_data(data)
            except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
                self.keeps_alive = False
                self.end(f"the response is not valid HTTP ({error}); an http_client= of your own may be less strict")
            if not self.status and self.size > MAX_HEAD_BYTES:
                self.end("the response's headers are too long")

    def end(self, fault: str | None) -> None:
        if self._parser is not None:
            self._parser = None  # It refers back to this object
            self.is_whole, self.fault = fault is None, httpx2.RemoteProtocolError(fault) if fault else None

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:
            self.headers[name.lower().decode("latin-1")] = value.decode("latin-1").strip()

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) < 200:
            return self.headers.clear()
        self.status = status
        if self.headers.get("content-encoding", "").lower() in ("gzip", "deflate"):  # Some gateways do it unasked
            self._inflate = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress
        return None

    def on_body(self, data: bytes) -> None:
        if self._parser is not None:
            self.pieces.append(self._inflate(data) if self._inflate else data)

    def on_message_complete(self) -> None:
        if self.status:
            self.keeps_alive = self._parser.should_keep_alive()
            self.end(None)


class Connection(ABC):
    """Connects on first use, and again whenever its last response did not leave it fit for another."""

    incoming: Incoming | None = None
    _socket: Any = None

    def __init__(self, host: str, port: int, tls: ssl.SSLContext | None) -> None:
        self.host, self.port, self.tls = host, port, tls

    async def send(self, request: bytes, timeouts: Timeouts) -> Incoming:
        """Send a request, and wait for the head of its response."""
        if not (self._socket and self.is_idle and not _is_readable(self._socket)):  # Readable while idle means closed
            self.close()
            try:
                await self._connect(timeouts["connect"])
            except OSError as error:
                kind = httpx2.ConnectTimeout if isinstance(error, TimeoutError) else httpx2.ConnectError
                raise kind(str(error)) from error
        self.incoming = incoming = Incoming()
        self._timeout = timeouts["read"]
        self._write(request)
        while not incoming.status:
            await self._more(incoming)
        return incoming

    async def receive(self, incoming: Incoming) -> bytes:
        """All of the body that has arrived since the last call. Empty at its end."""
        while not (data := b"".join(incoming.pieces)) and not incoming.is_whole:
            await self._more(incoming)
        incoming.pieces.clear()
        return data

    async def _more(self, incoming: Incoming) -> None:
        if incoming.fault is not None:
            raise incoming.fault
        try:
            await self._read(incoming)
        except OSError as error:
            raise (httpx2.ReadTimeout if isinstance(error, TimeoutError) else httpx2.ReadError)(str(error)) from error

    @property
    def is_idle(self) -> bool:
        return self.incoming is not None and self.incoming.keeps_alive

    @abstractmethod
    async def _connect(self, timeout: float | None) -> None: ...

    @abstractmethod
    def _write(self, data: bytes) -> None: ...

    @abstractmethod
    async def _read(self, incoming: Incoming) -> None:
        """Wait until more has been fed to the response."""

    @abstractmethod
    def close(self) -> None: ...


class BlockingConnection(Connection):
    async def _connect(self, timeout: float | None) -> None:
        self._socket = socket.create_connection((self.host, self.port), timeout)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.tls:
            self._socket = self.tls.wrap_socket(self._socket, server_hostname=self.host)

    def _write(self, data: bytes) -> None:
        if self._socket.gettimeout() != self._timeout:
            self._socket.settimeout(self._timeout)
        with suppress(OSError):  # A server may refuse a request before it has all of it. Reading shows what happened
            self._socket.sendall(data)

    async def _read(self, incoming: Incoming) -> None:
        incoming.feed(self._socket.recv(_READ_BYTES))

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
        self._socket = self.incoming = None


class LoopConnection(Connection):
    _link: _Link | None = None

    async def _connect(self, timeout: float | None) -> None:
        import asyncio

        self._loop = asyncio.get_running_loop()
        race = {"happy_eyeballs_delay": 0.25} if self.tls else {}  # Remote hosts often have a dead IPv6 route
        async with asyncio.timeout(timeout):
            connect: Any = self._loop.create_connection
            transport, self._link = await connect(_Link, self.host, self.port, ssl=self.tls, **race)
        self._socket = transport.get_extra_info("socket")

    def _write(self, data: bytes) -> None:
        assert self._link is not None
        self._link.incoming, self._link.unread = self.incoming, 0
        if self._link.transport.is_closing():
            self._link.connection_lost(None)
        else:
            self._link.transport.resume_reading()
            self._link.transport.write(data)

    async def _read(self, incoming: Incoming) -> None:
        link = self._link
        assert link is not None
        link.waiter, link.unread = self._loop.create_future(), 0
        link.transport.resume_reading()
        alarm = self._loop.call_later(self._timeout, link.wake, False) if self._timeout else None
        try:
            if not await link.waiter:
                raise TimeoutError
        finally:
            if alarm:
                alarm.cancel()

    def close(self) -> None:
        if self._link is not None:
            self._link.transport.abort()
        self._link = self._socket = self.incoming = None


class _Link:
    """The asyncio protocol of one socket. It stops reading while its consumer lags."""

    transport: Any = None
    waiter: Any = None
    incoming: Incoming | None = None
    unread = 0

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.unread += len(data)
        if self.incoming is not None:
            self.incoming.feed(data)
        if self.unread > _READ_BYTES:
            self.transport.pause_reading()
        self.wake(True)

    def connection_lost(self, error: Exception | None) -> None:
        if self.incoming is not None:
            if error is not None:
                self.incoming.end(f"the connection broke ({error})")
            self.incoming.feed(b"")
        self.wake(True)

    def wake(self, in_time: bool) -> None:
        if self.waiter is not None and not self.waiter.done():
            self.waiter.set_result(in_time)

    def eof_received(self) -> None: ...

    def pause_writing(self) -> None: ...

    def resume_writing(self) -> None: ...


def _is_readable(sock: Any) -> bool:
    if sock.fileno() < 0:
        return True
    if not hasattr(select, "poll"):
        return bool(select.select([sock], [], [], 0)[0])
    (poller := select.poll()).register(sock, select.POLLIN)
    return bool(poller.poll(0))
