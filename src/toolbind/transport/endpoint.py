"""`Endpoint`: a server to send requests to. It chooses the transport, and adds redirects and retries."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urljoin

from toolbind.concurrency.drivers import Driver
from toolbind.transport.base import Response, Transport
from toolbind.transport.direct import DirectTransport
from toolbind.transport.errors import TransportError
from toolbind.transport.framing import dump
from toolbind.transport.retries import is_worth_retrying, retry_after, retry_delay
from toolbind.transport.route import Route, route_to
from toolbind.transport.target import Target, TimeoutLike
from toolbind.transport.urls import Url, to_url

if TYPE_CHECKING:
    import httpx2

MAX_REDIRECTS = 3


class Endpoint:
    """A server, with the headers and settings for it. Credentials go to its own origin and nowhere else."""

    def __init__(
        self,
        base_url: str,
        headers: Mapping[str, str] | None = None,
        *,
        timeout: TimeoutLike = None,
        query: Mapping[str, object] | None = None,
        proxy: str | None = None,
        client: httpx2.Client | None = None,
        async_client: httpx2.AsyncClient | None = None,
    ) -> None:
        self._target = Target(base_url, headers or {}, query or {}, timeout)
        self.url = self._target.url  # Without credentials
        self.host = self._target.base.host
        self._proxy = proxy
        self._client = client
        self._async_client = async_client

    async def request(
        self, driver: Driver, method: str, path: str, payload: object = None, *, retries: int = 0, queue: bool = True
    ) -> Response:
        """A whole JSON exchange, whatever its status. Give `retries` only if the request is safe to repeat."""
        body = b"" if payload is None else dump(payload)
        attempts = 0
        while True:
            attempts += 1
            try:
                response = await self.open(driver, method, path, body, queue)
                await response.read()
            except TransportError as error:
                if error.permanent or attempts > retries:
                    raise
                delay = retry_delay(attempts, None)
            else:
                if attempts > retries or not is_worth_retrying(response):
                    return response
                delay = retry_delay(attempts, retry_after(response))
                if delay is None:
                    return response
            await driver.sleep(delay or 0)

    async def open(self, driver: Driver, method: str, path: str, body: bytes = b"", queue: bool = True) -> Response:
        """Send one request and wait for the response's head. The caller must `read` or `close` the response.

        A caller that holds a response open must not `queue` for a second connection, or all might wait for each other.
        """
        url = self._target.resolve(path)
        transport = self._async_transport if driver.is_async else self._sync_transport
        response = await transport.send(method, url, body, queue)
        for _ in range(MAX_REDIRECTS):
            moved = _redirect_within_origin(url, response)
            if moved is None:
                break
            await response.close()
            url = moved
            response = await transport.send(method, url, body, queue)
        return response

    def scrub(self, text: str) -> str:
        """The start of a server's text, without our credentials. Shorten it only afterwards."""
        return self._target.secrets.scrub(text)

    @cached_property
    def _sync_transport(self) -> Transport:
        return self._choose_transport(self._client, is_async=False)

    @cached_property
    def _async_transport(self) -> Transport:
        return self._choose_transport(self._async_client, is_async=True)

    @cached_property
    def _route(self) -> Route:
        """Worked out only if it is used: the environment's proxy is no concern of a user's own client."""
        return route_to(self._target.base, self._proxy)

    def _choose_transport(self, client: httpx2.Client | httpx2.AsyncClient | None, is_async: bool) -> Transport:
        if client is None and not self._route.proxy:
            return DirectTransport(self._target, self._route, is_async)
        from toolbind.transport.via_httpx import ClientTransport, ProxyTransport

        if client is None:
            return ProxyTransport(self._target, self._route, is_async)
        return ClientTransport(self._target, client, is_async)


def _redirect_within_origin(url: Url, response: Response) -> Url | None:
    """Where to send the same request again. Other redirects would drop its body, or take its credentials elsewhere."""
    if response.status not in (307, 308):
        return None
    with suppress(ValueError, KeyError):
        moved = to_url(urljoin(str(url), response.headers["location"]))
        if moved.scheme == url.scheme and moved.authority == url.authority:
            return moved
    return None
