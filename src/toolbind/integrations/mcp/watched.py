"""A transport and an HTTP client that keep the current call's `Delivery` and `Clock`. Imported only with the SDK."""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from contextvars import Context
from typing import TYPE_CHECKING, Any, Self

import anyio
import httpx2
from mcp.client.oauth import OAuthError

from toolbind.integrations.mcp.askers import Askers
from toolbind.integrations.mcp.clock import Clock, current_clock
from toolbind.integrations.mcp.delivery import CALL_METHOD, Delivery, current_delivery, on_refused_answer

if TYPE_CHECKING:
    from mcp.client import Transport
    from mcp.client._transport import ReadStream, TransportStreams, WriteStream
    from mcp.shared.message import SessionMessage


@asynccontextmanager
async def watched(transport: Transport, askers: Askers) -> AsyncIterator[TransportStreams]:
    async with transport as (incoming, outgoing):
        yield _WatchedReader(incoming, askers), _WatchedWriter(outgoing, askers)


class _WatchedReader:
    def __init__(self, stream: ReadStream[SessionMessage | Exception], askers: Askers) -> None:
        self._stream = stream
        self._askers = askers

    @property
    def last_context(self) -> Context | None:
        """The SDK handles a message in its sender's context, which is what links a question to its call."""
        return getattr(self._stream, "last_context", None)

    async def receive(self) -> SessionMessage | Exception:
        item = await self._stream.receive()
        if not isinstance(item, Exception):
            self._askers.note_received(item.message)
        return item

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionMessage | Exception:
        try:
            return await self.receive()
        except anyio.EndOfStream:
            raise StopAsyncIteration from None

    async def aclose(self) -> None:
        await self._stream.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()


class _WatchedWriter:
    def __init__(self, stream: WriteStream[SessionMessage], askers: Askers) -> None:
        self._stream = stream
        self._askers = askers

    async def send(self, item: SessionMessage, /) -> None:
        self._askers.note_sent(item.message)
        delivery = current_delivery.get()
        if delivery is None or getattr(item.message, "method", None) != CALL_METHOD:
            await self._stream.send(item)
            return
        delivery.sent += 1  # First, since a write that is cancelled may have gone through
        try:
            await self._stream.send(item)
        except (anyio.BrokenResourceError, anyio.ClosedResourceError):
            delivery.sent -= 1
            raise

    async def aclose(self) -> None:
        await self._stream.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()


class WatchedClient(httpx2.AsyncClient):
    """The HTTP client of the streamable transport."""

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        delivery = current_delivery.get()
        on_refusal = on_refused_answer.get()
        if on_refusal is not None and _is_post_of(request, method=None):
            return await self._send_answer(request, on_refusal, **options)
        # A call's context also sends other requests, such as the notice that it was cancelled
        if delivery is None or not _is_post_of(request, CALL_METHOD):
            return await super().send(request, **options)
        try:
            response = await super().send(request, **options)
        except OAuthError:
            delivery.note_failed_sign_in()
            raise
        except httpx2.RequestError as error:
            delivery.note_network_error(error)
            self.after_failure(delivery)
            raise
        if response.is_error:
            delivery.note_status(response.status_code)
            self.after_failure(delivery)
        return response

    async def _send_answer(
        self, request: httpx2.Request, on_refusal: Callable[[str], None], **options: Any
    ) -> httpx2.Response:
        try:
            response = await super().send(request, **options)
        except (OAuthError, httpx2.RequestError) as error:
            on_refusal(type(error).__name__)
            raise
        if response.is_error:
            on_refusal(f"HTTP {response.status_code}")
        return response

    def after_failure(self, delivery: Delivery) -> None:
        """This transport fails the call by itself."""


class WatchedSSEClient(WatchedClient):
    def after_failure(self, delivery: Delivery) -> None:
        """The SSE transport only logs a request that failed, and would leave the call to wait for its timeout."""
        delivery.clock.expire()


class UntimedAuth(httpx2.Auth):
    """Stops a request's clock while its `auth` is at work, for that may be waiting for a person to sign in."""

    def __init__(self, auth: httpx2.Auth, at_most: float) -> None:
        self._auth = auth
        self._at_most = at_most

    async def async_auth_flow(self, request: httpx2.Request) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        clock = current_clock.get() or Clock()
        async with aclosing(self._auth.async_auth_flow(request)) as flow:
            next_step = anext(flow)
            while True:
                try:
                    with clock.stopped(self._at_most):
                        request = await next_step
                except StopAsyncIteration:
                    return
                response = yield request
                next_step = flow.asend(response)


def _is_post_of(request: httpx2.Request, method: str | None) -> bool:
    """An answer to the server has no method."""
    return request.method == "POST" and json.loads(request.content).get("method") == method
