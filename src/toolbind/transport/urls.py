"""A URL as it is sent: its host in ASCII, and its path and query percent-encoded."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import SplitResult, quote, urlencode, urlsplit

_PORTS = {"http": 80, "https": 443}
_SAFE = "%/:@!$&'()*+,;=?[]|"  # What is escaped already stays so
_SAFE_IN_LOGIN = "%/:@"
_LOGIN = re.compile(r"^[^/?#]*//[^/?#]*@")


class Url(NamedTuple):
    scheme: str
    host: str
    port: int
    target: str  # The path and the query

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == _PORTS[self.scheme] else f"{host}:{self.port}"

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}{self.target}"


def split_url(text: str) -> SplitResult:
    """Raises `ValueError`. `urlsplit` alone would drop a line break without a word."""
    if not text.isprintable():
        raise ValueError("a URL cannot hold control characters")
    # It takes a bracket in a password for part of an address, and then quotes the password in its error
    return urlsplit(_LOGIN.sub(lambda login: quote(login[0], _SAFE_IN_LOGIN), text, count=1))


def to_url(text: str, query: Mapping[str, object] | None = None) -> Url:
    """Without its login and its fragment, and with `query` added. Raises `ValueError`."""
    parts = split_url(text)
    if parts.scheme not in _PORTS or not parts.hostname:
        raise ValueError("it is not a web address")
    target = quote(_without_dot_segments(parts.path) or "/", _SAFE)
    added = urlencode({name: _as_query_value(value) for name, value in (query or {}).items()}, doseq=True)
    if parts.query or added:
        target += "?" + "&".join(filter(None, [quote(parts.query, _SAFE), added]))
    return Url(parts.scheme, _ascii_host(parts.hostname), parts.port or _PORTS[parts.scheme], target)


def _without_dot_segments(path: str) -> str:
    if not re.search(r"/\.\.?(/|$)", path):
        return path
    import posixpath

    return posixpath.normpath(path)


def _ascii_host(host: str) -> str:
    if host.isascii():
        return quote(host, "%:")
    import httpx2  # The standard library has only the rules of 2003, which give some names another meaning

    try:
        return httpx2.URL(host=host).raw_host.decode()
    except httpx2.InvalidURL as error:
        raise ValueError(str(error)) from None


def _as_query_value(value: object) -> object:
    if isinstance(value, list | tuple):
        return list(map(_as_query_value, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)
