"""What every request passes first: the checks of Host and Origin, and the headers that confine the page."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TypedDict

from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from toolbind.server.errors import ApiError

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_HOST = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::\d{1,5})?", re.ASCII)
_ORIGIN = re.compile(rf"[a-z][a-z0-9+.-]*://{_HOST.pattern}", re.ASCII)
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types drawing"
)
_SECURITY_HEADERS = {
    "content-security-policy": _CONTENT_SECURITY_POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}
_READ_BY_CLIENTS = ["content-location", "location", "x-pagination-total", "x-pagination-next", "retry-after"]


class Cors(TypedDict, total=False):
    allow_origins: Sequence[str]
    allow_methods: Sequence[str]
    allow_headers: Sequence[str]
    allow_credentials: bool
    expose_headers: Sequence[str]
    max_age: int


class AccessControl:
    """ASGI middleware. With `hosts=None`, any Host passes."""

    def __init__(self, app: ASGIApp, hosts: Iterable[str] | None, cors: Cors) -> None:
        self._hosts = None if hosts is None else {*_LOOPBACK, *(_host_name(host) or host for host in hosts)}
        self._origins = [_checked_origin(origin) for origin in cors.get("allow_origins", ())]
        self._app = app
        if self._origins:
            settings: Cors = {"allow_methods": ["*"], "allow_headers": ["*"], **cors, "allow_origins": self._origins}
            settings["expose_headers"] = [*_READ_BY_CLIENTS, *cors.get("expose_headers", ())]
            self._app = CORSMiddleware(app, **settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope)
        if refusal is None:
            await self._app(scope, receive, send)
        else:
            await refusal.response()(scope, receive, with_security_headers(send))

    def _refusal(self, scope: Scope) -> ApiError | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        if not self._allows_host(_host_name(host), scope):
            return ApiError(403, "foreign_host", f"The Host {host!r:.100} is not allowed. Add it with --allow-host.")
        origin = headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}", *self._origins):
            message = (
                f"A page from {origin!r:.100} may not use this server. Name it in --allow-origin, or allow_origins."
            )
            return ApiError(403, "foreign_origin", message)
        return None

    def _allows_host(self, name: str | None, scope: Scope) -> bool:
        """A name can be pointed at this machine by a stranger. The address that was dialled cannot."""
        if self._hosts is None or name in self._hosts:
            return True
        dialled = scope.get("server")
        return dialled is not None and name == dialled[0]


def with_security_headers(send: Send) -> Send:
    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).update(_SECURITY_HEADERS)
        await send(message)

    return send_with_headers


def _checked_origin(origin: str) -> str:
    name = origin.lower().removesuffix("/")
    if not _ORIGIN.fullmatch(name):
        raise ValueError(
            f"allow_origins has {origin!r}. Origins are allowed only by name, as in 'http://localhost:3000'."
        )
    return name


def _host_name(host: str) -> str | None:
    """The name in a Host header, without its port or brackets."""
    match = _HOST.fullmatch(host.lower())
    if match is None:
        return None
    return match["ipv6"] or match["name"]
