"""Where requests go and what each of them carries, checked once. It also words errors, so that they show no secret."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple, Protocol, TypeAlias
from urllib.parse import SplitResult, parse_qs

from toolbind import __version__
from toolbind.transport.errors import TransportError
from toolbind.transport.secrets import Secrets, login_of
from toolbind.transport.urls import Url, split_url, to_url

DEFAULT_TIMEOUT = 600.0
CONNECT_TIMEOUT = 10.0

_MAX_KEPT_URLS = 16
_HEADERS = {"content-type": "application/json", "accept-encoding": "identity", "user-agent": f"toolbind/{__version__}"}
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9a-z-]+")


class HttpxTimeout(Protocol):
    """A `Timeout` of httpx or of httpx2."""

    def as_dict(self) -> dict[str, float | None]: ...


# Seconds, or `(connect, read)`
TimeoutLike: TypeAlias = float | tuple[float | None, ...] | HttpxTimeout | None


class Timeouts(NamedTuple):
    """In seconds, and in httpx's order. `None` is no limit."""

    connect: float | None
    read: float | None
    write: float | None
    pool: float | None


class Target:
    def __init__(
        self, base_url: str, headers: Mapping[str, str], query: Mapping[str, object], timeout: TimeoutLike
    ) -> None:
        given, self.base = _parse_url(base_url)
        self.url = str(self.base).partition("?")[0].rstrip("/")  # Safe to show
        self.headers = {**_HEADERS, **_basic_auth(given), **_checked_headers(headers)}
        self.timeouts = _read_timeouts(timeout)
        self.is_timeout_given = timeout is not None
        own_query = {name: values[0] for name, values in parse_qs(given.query, keep_blank_values=True).items()}
        self._query = {**own_query, **query}
        self.secrets = Secrets()
        self.secrets.add_login(given)
        self.secrets.add_named(self._query)
        self.secrets.add_named(self.headers)
        self._urls: dict[str, Url] = {}

    def resolve(self, path: str) -> Url:
        """The whole URL of a path. Parsing one is slow, and a model asks for the same path each turn."""
        url = self._urls.get(path)
        if url is None:
            url = to_url(self.url + path, self._query)
            if len(self._urls) < _MAX_KEPT_URLS:
                self._urls[path] = url
        return url

    def failure(self, cause: str, *, sent: bool, timed_out: bool, proxied: bool = False) -> TransportError:
        """The error for a request that got no whole response."""
        if timed_out:
            cause = "it did not answer in time"
        else:
            cause = self.secrets.scrub(cause)
        if sent:
            what = f"The request to {self.url} failed"
        else:
            what = f"Cannot reach {self.url}"
        if proxied:
            what += " through the proxy"
        message = f"{what}: {cause.rstrip('.')}."
        return TransportError(message, sent=sent, timed_out=timed_out, permanent="CERTIFICATE_VERIFY" in cause)


def _parse_url(text: str) -> tuple[SplitResult, Url]:
    with suppress(ValueError):
        return split_url(str(text).strip()), to_url(str(text).strip())
    without_secrets = re.sub(r"[^/]*@|\?.*", "", str(text))
    raise ValueError(f"{without_secrets!r} is not a URL that starts with http:// or https://.")


def _basic_auth(url: SplitResult) -> dict[str, str]:
    authorization = login_of(url)
    return {"authorization": authorization} if authorization else {}


def _checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    checked = {name.lower(): str(value).strip() for name, value in headers.items()}
    for name, value in checked.items():
        if not _HEADER_NAME.fullmatch(name) or name in ("content-length", "transfer-encoding"):
            raise ValueError(f"{name!r:.80} cannot be set as a header.")
        if not (value.isascii() and value.isprintable()):
            raise ValueError(f"The value for the header {name!r} holds a line break or a character outside ASCII.")
    return checked


def _read_timeouts(timeout: TimeoutLike) -> Timeouts:
    if timeout is None:
        timeout = DEFAULT_TIMEOUT
    if hasattr(timeout, "as_dict"):
        return Timeouts(**timeout.as_dict())
    if isinstance(timeout, tuple):
        connect, read = timeout[:2]
        return Timeouts(connect, read, write=read, pool=None)
    if isinstance(timeout, int | float) and timeout > 0:
        return Timeouts(connect=min(timeout, CONNECT_TIMEOUT), read=timeout, write=timeout, pool=None)
    raise ValueError(f"timeout must be a positive number of seconds, or (connect, read), not {timeout!r}.")
