"""A transport and an HTTP client that fill in the current call's `Delivery`. Imported only with the SDK."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, Self

import anyio
import httpx2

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
        delivery.stop_waiting()


def _delivery_of(request: httpx2.Request) -> Delivery | None:
    """A call's context also sends other requests, such as the notice that it was cancelled."""
    delivery = current_delivery.get()
    if delivery is None or request.method != "POST":
        return None
    if json.loads(request.content).get("method") != CALL_METHOD:
        return None
    return delivery
