"""The one HTTP transport, for models and for tools that call a JSON API."""

from __future__ import annotations

import json
import random
import re
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing, suppress
from functools import cached_property
from typing import Any

import httpx2

from toolbind import __version__
from toolbind.concurrency.drivers import Driver
from toolbind.errors import ToolbindError
from toolbind.transport.connections import Pool, Route, blocking_pool, loop_pool
from toolbind.transport.direct import Incoming
from toolbind.transport.framing import MAX_BYTES, dump

DEFAULT_TIMEOUT = 600.0
CONNECT_TIMEOUT = 10.0
MAX_REDIRECTS = 3
LONGEST_WAIT = 120.0

_HEADERS = {"content-type": "application/json", "accept-encoding": "identity", "user-agent": f"toolbind/{__version__}"}
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9a-z-]+")
_SECRET_HEADER = re.compile("auth|key|token|secret|cookie")
_PARTLY_MASKED = re.compile(r"[\w-]{0,40}\*{3,}[\w-]{0,40}|\bsk-[\w-]{8,}")


class TransportError(ToolbindError, ConnectionError):
    """No whole response came. `sent` is false only if the request cannot have reached the server."""

    def __init__(self, message: str, *, sent: bool = True, timed_out: bool = False, lasting: bool = False) -> None:
        super().__init__(message)
        self.sent, self.timed_out, self.lasting = sent, timed_out, lasting


class Endpoint:
    """A server, with the headers and settings for it. Credentials go to its own origin and nowhere else."""

    def __init__(
        self,
        base_url: str,
        headers: Mapping[str, str] | None = None,
        *,
        timeout: Any = None,
        query: Mapping[str, Any] | None = None,
        proxy: str | None = None,
        client: Any = None,
        async_client: Any = None,
    ) -> None:
        given = _parse_url(base_url)
        self.headers = {**_HEADERS, **_basic_auth(given), **_checked(headers or {})}
        self._base = given.copy_with(userinfo=b"", query=None, fragment=None)
        self._query = {**given.params, **(query or {})}
        self.url, self.host = str(self._base).rstrip("/"), given.host
        self._secrets = [given.password, *(v for k, v in self._query.items() if _SECRET_HEADER.search(k.lower()))]
        self._secrets += [value.rpartition(" ")[2] for key, value in self.headers.items() if _SECRET_HEADER.search(key)]
        self._clients = (client, async_client)
        self._timeout = timeout
        self._timeouts = _timeouts(timeout)
        sent = {"host": self._base.netloc.decode(), **self.headers}
        self._header_lines = "".join(f"{name}: {value}\r\n" for name, value in sent.items()).encode()
        self._urls: dict[str, httpx2.URL] = {}
        self._proxy = proxy

    @cached_property
    def _route(self) -> Route:
        """Worked out only if it is used: the environment's proxy is no concern of a user's own client."""
        return Route.to(self._base, self._proxy)

    def scrub(self, text: str) -> str:
        """A server's text without our credentials, which some errors quote in whole or in part."""
        for secret in self._secrets:
            if len(secret) >= 8:
                text = text.replace(secret, "[hidden]")
        return _PARTLY_MASKED.sub("[hidden]", text)

    async def open(self, driver: Driver, method: str, path: str, body: bytes = b"", queue: bool = True) -> Response:
        """Send one request and wait for the response's head. The caller must `read` or `close` the response.

        A caller that holds a response open must not `queue` for a second connection, or all might wait for each other.
        """
        url = self._urls.get(path) or self._resolve(path)
        for left in range(MAX_REDIRECTS, -1, -1):
            response = Response(self, driver.is_async, queue)
            await response._send(method, url, body)
            if not left or response.status not in (307, 308) or (target := self._redirect(url, response)) is None:
                break
            await response.close()
            url = target
        return response

    async def request(
        self, driver: Driver, method: str, path: str, payload: Any = None, *, retries: int = 0, queue: bool = True
    ) -> Response:
        """A whole JSON exchange, whatever its status. Give `retries` only if the request is safe to repeat."""
        body = b"" if payload is None else dump(payload)
        attempt = 0
        while True:
            try:
                response = await self.open(driver, method, path, body, queue)
                await response.read()
                delay = retry_delay(attempt, response.retry_after) if response.worth_retrying else None
                if delay is None or attempt >= retries:
                    return response
            except TransportError as error:
                if error.lasting or attempt >= retries:
                    raise
                delay = retry_delay(attempt, None)
            await driver.sleep(delay or 0)
            attempt += 1

    def _resolve(self, path: str) -> httpx2.URL:
        url = httpx2.URL(self.url + path)
        url = url.copy_merge_params(self._query) if self._query else url
        if len(self._urls) < 16:
            self._urls[path] = url
        return url

    def _redirect(self, url: httpx2.URL, response: Response) -> httpx2.URL | None:
        with suppress(httpx2.InvalidURL, ValueError, KeyError):
            target = url.join(response.headers["location"])
            if (target.scheme, target.netloc) == (url.scheme, url.netloc):
                return target
        return None

    def _failure(self, error: Exception) -> Exception:
        """Goes by class names, since a user's client may come from httpx or from httpx2."""
        kinds = {kind.__name__ for kind in type(error).__mro__}
        if "RequestError" not in kinds:
            return error
        sent = kinds.isdisjoint(("ConnectError", "ConnectTimeout", "ProxyError", "PoolTimeout"))
        timed_out = "TimeoutException" in kinds
        cause = "it did not answer in time" if timed_out else self.scrub(str(error)) or type(error).__name__
        what = f"The request to {self.url} failed" if sent else f"Cannot reach {self.url}"
        is_proxied = "_route" in vars(self) and self._route.proxy
        message = f"{what}{' through the proxy' if is_proxied else ''}: {cause.rstrip('.')}."
        return TransportError(message, sent=sent, timed_out=timed_out, lasting="CERTIFICATE_VERIFY" in cause)


class Response:
    """A response whose head has come. Header names are in lower case."""

    status: int
    headers: dict[str, str]
    content = b""

    def __init__(self, endpoint: Endpoint, is_async: bool, queue: bool) -> None:
        self._endpoint, self._is_async, self._queue = endpoint, is_async, queue
        self._slots: Any = None
        self._raw: Any = None  # httpx2's response, where it was used
        self._incoming: Incoming | None = None
        self._pool: Pool | None = None

    async def _send(self, method: str, url: httpx2.URL, body: bytes) -> None:
        endpoint = self._endpoint
        try:
            if (client := endpoint._clients[self._is_async]) is None:
                pool = await loop_pool() if self._is_async else blocking_pool
                if pool.slots and self._queue:
                    await pool.slots.acquire()
                    self._slots = pool.slots
                    await pool.pace(endpoint._route)
                self._connection, self._pool = await pool.take(endpoint._route), pool
            if client is not None or endpoint._route.proxy:
                return await self._send_with_httpx(client, method, url, body)
            head = (method.encode(), url.raw_path, endpoint._header_lines, len(body), body)
            request = b"%s %s HTTP/1.1\r\n%scontent-length: %d\r\n\r\n%s" % head
            self._incoming = incoming = await self._connection.send(request, endpoint._timeouts)
            self.status, self.headers = incoming.status, incoming.headers
        except BaseException as error:
            await self.close()
            if isinstance(error, Exception):
                raise endpoint._failure(error) from None
            raise

    async def _send_with_httpx(self, client: Any, method: str, url: httpx2.URL, body: bytes) -> None:
        headers, timeouts = self._endpoint.headers, self._endpoint._timeouts
        if client is not None:
            # httpx's default of five seconds is too short for a model, and is rarely meant
            keeps_own = self._endpoint._timeout is None and client.timeout.read != 5
            timeout = client.timeout if keeps_own else tuple(timeouts.values())
            request = client.build_request(method, str(url), content=body, headers=headers, timeout=timeout)
            raw = client.send(request, stream=True, follow_redirects=False)
        else:
            request = httpx2.Request(method, url, headers=headers, content=body, extensions={"timeout": timeouts})
            raw = (self._connection.handle_async_request if self._is_async else self._connection.handle_request)(
                request
            )
        self._raw = await raw if self._is_async else raw
        self.status = self._raw.status_code
        self.headers = {key.lower().decode("latin-1"): value.decode("latin-1") for key, value in self._raw.headers.raw}

    async def chunks(self) -> AsyncGenerator[bytes, None]:
        """The body as it arrives."""
        raw = self._raw
        try:
            if self._incoming is not None:
                while data := await self._connection.receive(self._incoming):
                    yield data
            elif self._is_async:
                async with aclosing(raw.aiter_bytes()) as source:
                    async for data in source:
                        yield data
            else:
                for data in raw.iter_bytes():
                    yield data
        except Exception as error:
            raise self._endpoint._failure(error) from None
        finally:
            await self.close()

    async def read(self) -> bytes:
        pieces, size = [], 0
        async for data in (chunks := self.chunks()):
            pieces.append(data)
            if (size := size + len(data)) > MAX_BYTES:
                await chunks.aclose()
                raise TransportError(f"{self._endpoint.url} sent more than {MAX_BYTES >> 20} MB.", lasting=True)
        self.content = b"".join(pieces)
        return self.content

    async def close(self) -> None:
        raw, pool, slots = self._raw, self._pool, self._slots
        self._raw = self._pool = self._slots = None
        try:
            if raw is not None:
                await raw.aclose() if self._is_async else raw.close()
        finally:
            if slots is not None:
                slots.release()
            if pool is not None:
                await pool.give_back(self._endpoint._route, self._connection)

    @property
    def text(self) -> str:
        """The start of the body that was read, safe to put in an error."""
        return self._endpoint.scrub(self.content[:100_000].decode("utf-8", "replace"))

    def json(self) -> Any:
        """The body that was read, or `None` if it is not JSON."""
        try:
            return json.loads(self.content)
        except (ValueError, RecursionError):
            return None

    @property
    def worth_retrying(self) -> bool:
        usual = self.status in (408, 409, 429) or self.status >= 500
        return self.status >= 400 and {"true": True, "false": False}.get(self.headers.get("x-should-retry", ""), usual)

    @property
    def retry_after(self) -> float | None:
        """The seconds that the server asks us to wait."""
        from email.utils import parsedate_to_datetime

        readers: list[Callable[[], float]] = [
            lambda: float(self.headers["retry-after-ms"]) / 1000,
            lambda: float(self.headers["retry-after"]),
            lambda: parsedate_to_datetime(self.headers["retry-after"]).timestamp() - time.time(),
        ]
        for read in readers:
            with suppress(KeyError, ValueError, OverflowError):
                return max(0.0, read())
        return None


def retry_delay(attempt: int, asked: float | None) -> float | None:
    """The pause after a failed attempt, counted from 0. `None` if the server asks for too long a one."""
    if asked is not None:
        return asked if asked <= LONGEST_WAIT else None
    return min(0.5 * 2.0 ** min(attempt, 8), 8.0) * random.uniform(0.75, 1.0)


def _parse_url(text: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL):
        url = httpx2.URL(str(text).strip())
        if url.scheme in ("http", "https") and url.host:
            return url
    shown = re.sub(r"[^/]*@|\?.*", "", str(text))
    raise ValueError(f"{shown!r} is not a URL that starts with http:// or https://.")


def _basic_auth(url: httpx2.URL) -> dict[str, str]:
    from base64 import b64encode

    pair = f"{url.username}:{url.password}".encode()
    return {"authorization": f"Basic {b64encode(pair).decode()}"} if url.userinfo else {}


def _checked(headers: Mapping[str, str]) -> dict[str, str]:
    checked = {name.lower(): str(value).strip() for name, value in headers.items()}
    for name, value in checked.items():
        if not _HEADER_NAME.fullmatch(name) or name in ("content-length", "transfer-encoding"):
            raise ValueError(f"{name!r:.80} cannot be set as a header.")
        if not (value.isascii() and value.isprintable()):
            raise ValueError(f"The value for the header {name!r} holds a line break or a character outside ASCII.")
    return checked


def _timeouts(timeout: Any) -> dict[str, float | None]:
    if hasattr(timeout, "as_dict"):
        return dict(timeout.as_dict())
    seconds = DEFAULT_TIMEOUT if timeout is None else timeout
    if not (isinstance(seconds, tuple) or (isinstance(seconds, int | float) and seconds > 0)):
        raise ValueError(f"timeout must be a positive number of seconds, or (connect, read), not {timeout!r}.")
    connect, read = seconds[:2] if isinstance(seconds, tuple) else (min(seconds, CONNECT_TIMEOUT), seconds)
    return {"connect": connect, "read": read, "write": read, "pool": None}
