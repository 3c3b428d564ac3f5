"""The interface of a transport: it sends one request, and gives a response whose body is still to come.

The methods are coroutines for sync callers too. A transport that was made for them blocks, and never suspends.
"""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from contextlib import suppress

from toolbind.transport.errors import TransportError
from toolbind.transport.framing import MAX_BYTES, Json, load
from toolbind.transport.target import Target
from toolbind.transport.urls import Url

DRAIN_SECONDS = 0.25  # A longer wait would cost more than a new connection does


class Transport(ABC):
    """Sends requests to one `Target`, either for sync callers or for async ones."""

    @abstractmethod
    async def send(self, method: str, url: Url, body: bytes, queue: bool) -> Response:
        """Wait for the response's head, or raise `TransportError`. It follows no redirect and tries only once.

        With `queue`, the request waits its turn while the event loop has all the sockets that it may have.
        """


class Response(ABC):
    """A response whose head has come. It holds a connection until `read` or `close`."""

    def __init__(self, target: Target, status: int, headers: dict[str, str]) -> None:
        self.target = target
        self.status = status
        self.headers = headers  # Names are in lower case
        self.content = b""  # Set by `read`

    @abstractmethod
    async def receive(self) -> bytes:
        """Wait for more of the body, or raise `TransportError`. It is empty at the body's end."""

    @abstractmethod
    async def receive_within(self, seconds: float) -> bytes:
        """`receive` with a time limit of its own. When that runs out it raises or is empty, and the body is lost."""

    @abstractmethod
    async def close(self) -> None:
        """Give up the connection. A second call does nothing."""

    async def receive_until(self, deadline: float) -> bytes:
        """More of a body that is of use without it. Empty if none comes in time, for whatever reason."""
        seconds = deadline - time.monotonic()
        if seconds > 0:
            with suppress(TransportError):
                return await self.receive_within(seconds)
        return b""

    async def drain(self) -> None:
        """Drop the rest of the body. If the server ends it promptly, the connection can be used again."""
        if "transfer-encoding" not in self.headers and "content-length" not in self.headers:
            return  # Either the body ends with its connection, or this is HTTP/2, which needs no draining
        deadline = time.monotonic() + DRAIN_SECONDS
        while await self.receive_until(deadline):
            pass

    async def read(self) -> bytes:
        """Receive the whole body, and close."""
        pieces = []
        size = 0
        try:
            while data := await self.receive():
                pieces.append(data)
                size += len(data)
                if size > MAX_BYTES:
                    raise TransportError(f"{self.target.url} sent more than {MAX_BYTES >> 20} MB.", permanent=True)
        finally:
            await self.close()
        self.content = b"".join(pieces)
        return self.content

    @property
    def text(self) -> str:
        """The start of the body that was read, safe to put in an error."""
        return self.target.secrets.scrub(self.content.decode("utf-8", "replace"))

    def json(self) -> Json:
        """The body that was read, or `None` if it is not JSON."""
        return load(self.content)

    def json_object(self) -> dict[str, Json]:
        """The body that was read, or an empty dict if it is not a JSON object."""
        body = self.json()
        if isinstance(body, dict):
            return body
        return {}
