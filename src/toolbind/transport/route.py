"""The way to a server: its host and port, and the proxy and certificates that the environment names."""

from __future__ import annotations

import os
import sys
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from toolbind.transport.urls import Url

if TYPE_CHECKING:
    import ssl


class Route(NamedTuple):
    """All that makes two connections interchangeable."""

    host: str
    port: int
    proxy: str | None
    certificates: tuple[str | None, str | None] | None  # `None` for plain HTTP

    def tls_context(self) -> ssl.SSLContext:
        return _tls_context(self.certificates)


def route_to(url: Url, proxy: str | None) -> Route:
    proxy = proxy or _proxy_in_environment(url)
    if proxy:
        proxy = _checked_proxy(proxy)
    host = url.host.replace("%25", "%")  # Before an IPv6 address's zone
    if url.scheme != "https":
        return Route(host, url.port, proxy, None)
    certificates = (os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
    return Route(host, url.port, proxy, certificates)


def _proxy_in_environment(url: Url) -> str | None:
    # Elsewhere the system has settings of its own. The module is slow to import
    if sys.platform == "linux" and not any(name.lower().endswith("_proxy") for name in os.environ):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(url.authority) or proxy_bypass(url.host):
        return None
    return proxy


def _checked_proxy(proxy: str) -> str:
    if "://" not in proxy:
        return f"http://{proxy}"
    scheme = proxy.partition(":")[0].lower()
    if scheme not in ("http", "https", "socks5", "socks5h"):
        raise ValueError(f"A proxy's URL starts with http://, https:// or socks5://, not with {scheme}://.")
    return proxy


@cache
def _tls_context(certificates: object) -> ssl.SSLContext:
    """Loading certificates takes tens of milliseconds, so plain HTTP gets a context with none."""
    import ssl

    if not certificates:
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    import httpx2

    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        raise ValueError(f"The certificates in SSL_CERT_FILE or SSL_CERT_DIR cannot be loaded: {error}") from None
