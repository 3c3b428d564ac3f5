"""What every request passes first: the checks of Host, Origin and token, and the headers that confine the page."""

from __future__ import annotations

import hmac
import re
from collections.abc import Iterable

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from toolbind.server.errors import ApiError

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_HOST = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::\d{1,5})?", re.ASCII)
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types drawing"
)
_SECURITY_HEADERS = {
    "content-security-policy": _CONTENT_SECURITY_POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


class AccessControl:
    """ASGI middleware around the whole application, so that even a response to a crash has the headers."""

    def __init__(self, app: ASGIApp, token: str, hosts: Iterable[str]) -> None:
        self._app = app
        self._token = token.encode()
        self._hosts = {_host_name(host) or host for host in hosts}
        self._hosts.update(_LOOPBACK)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        # Routes match the path as it was sent, so that an escaped slash stays inside its thread id
        scope = {**scope, "path": scope["raw_path"].decode("latin-1")}
        refusal = self._refusal(scope)
        if refusal is None:
            await self._app(scope, receive, send_with_headers)
        else:
            response = refusal.response()
            await response(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> ApiError | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        name = _host_name(host)
        # A name can be pointed at this machine by a stranger; the address that was dialled cannot
        dialled_address = scope["server"][0]
        if name not in self._hosts and name != dialled_address:
            return ApiError(403, "foreign_host", f"The Host {host!r:.100} is not allowed. Add it with --allow-host.")
        origin = headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return ApiError(403, "foreign_origin", f"A page from {origin!r:.100} may not use this server.")
        if scope["path"].startswith("/api") and not self._has_token(headers):
            return ApiError(401, "unauthorized", "Send the server's token, as the header Authorization: Bearer TOKEN.")
        return None

    def _has_token(self, headers: Headers) -> bool:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return False
        return hmac.compare_digest(given.strip().encode("latin-1"), self._token)


def _host_name(host: str) -> str | None:
    """The name in a Host header, without its port or brackets."""
    match = _HOST.fullmatch(host.lower())
    if match is None:
        return None
    return match["ipv6"] or match["name"]
