"""An operation of either API, and what surrounds its handler: authentication and the limit on streams."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeAlias

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from toolbind.server.auth.caller import Authenticator, Caller
from toolbind.server.errors import ApiError

Handler: TypeAlias = Callable[[Request, Caller], Awaitable[Response]]


@dataclass(frozen=True)
class Operation:
    """The handler's name is the `operationId`. For the run protocol, the OpenAPI document is made from these."""

    method: str
    path: str
    handler: Handler
    takes: type | None = None  # The body's model
    query: type | None = None  # The model of the query's parameters
    gives: object = None  # The type of its JSON. `bytes` stands for events, and `None` for no content
    is_open: bool = False  # It needs no token or user
    waits_for_run: bool = False


class Endpoints:
    def __init__(self, authenticator: Authenticator, max_streams: int) -> None:
        self._authenticator = authenticator
        self._max_streams = max_streams
        self._streams = 0

    def route(self, operation: Operation) -> Route:
        endpoint = _Endpoint(self, operation)
        return Route(operation.path, endpoint, methods=[operation.method], name=operation.handler.__name__)

    async def serve(self, operation: Operation, request: Request, send: Send) -> None:
        caller = Caller() if operation.is_open else await self._authenticator.authenticate(request)
        places = int(operation.waits_for_run)
        if self._streams + places > self._max_streams:
            raise ApiError(429, "too_many_streams", f"At most {self._max_streams:,} requests may follow runs at once.")
        self._streams += places
        try:
            response = await operation.handler(request, caller)
            await response(request.scope, request.receive, send)
        finally:
            self._streams -= places


@dataclass
class _Endpoint:
    """An ASGI application, so that it lasts until the response has been sent."""

    endpoints: Endpoints
    operation: Operation

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self.endpoints.serve(self.operation, Request(scope, receive), send)
