"""A transport and an HTTP client that keep the current call's `Delivery` and `Clock`. Imported only with the SDK."""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import TYPE_CHECKING, Any, Self

import anyio
import httpx2
from mcp.client.oauth import OAuthError

from toolbind.integrations.mcp.clock import Clock, current_clock
from toolbind.integrations.mcp.delivery import CALL_METHOD, Delivery, current_delivery

if TYPE_CHECKING:
    from mcp.client import Transport
    from mcp.client._transport import TransportStreams, WriteStream
    from mcp.shared.message import SessionMessage


@asynccontextmanager
async def watched(transport: Transport) -> AsyncIterator[TransportStreams]:
    async with transport as (incoming, outgoing):
        yield incoming, _WatchedWriter(outgoing)


class _WatchedWriter:
    def __init__(self, stream: WriteStream[SessionMessage]) -> None:
        self._stream = stream

    async def send(self, item: SessionMessage, /) -> None:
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
        delivery = _delivery_of(request)
        if delivery is None:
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


def _delivery_of(request: httpx2.Request) -> Delivery | None:
    """A call's context also sends other requests, such as the notice that it was cancelled."""
    delivery = current_delivery.get()
    if delivery is None or request.method != "POST":
        return None
    if json.loads(request.content).get("method") != CALL_METHOD:
        return None
    return delivery
