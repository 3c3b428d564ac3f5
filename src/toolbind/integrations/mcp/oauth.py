"""Signing in to a server. Imported only with the SDK.

The SDK discovers the authorization server, registers, listens for the callback, and stores and refreshes the tokens.
This decides where they are kept, whether anybody can sign in, and how that person gets the link.
"""

from __future__ import annotations

import asyncio
import os
import re
import sys
import webbrowser
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path
from urllib.parse import urlsplit

from mcp.client.oauth import (
    AuthContext,
    Challenge,
    Discovery,
    FileOAuthStore,
    InMemoryOAuthStore,
    OAuthApp,
    OAuthError,
    OAuthSteps,
    PendingAuthorization,
    RegisteredClient,
    ServerSettings,
    StepContext,
    UserAuth,
    authorize_in_browser,
)

from toolbind.concurrency.drivers import ASYNC
from toolbind.integrations.mcp.oauth_settings import OAuthSettings
from toolbind.util.printable import printable
from toolbind.util.values import digest, to_json

_CLIENT_NAME = "toolbind"
_USER = "local"
_NOBODY_HERE = (
    "it needs a sign-in, and this process has no terminal. Sign in once from a terminal, as the same user and with "
    "the same settings, for example by `toolbind tools --mcp FILE`. Or set 'browser' in 'oauth', to be given the link"
)

_port_locks: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)  # All on the background loop
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_port_locks.clear)


def oauth_for(server: str, url: str, settings: OAuthSettings) -> UserAuth:
    """Two servers with one URL have tokens of their own, so that they can be two accounts."""
    store = settings.store
    if store is None:
        store = FileOAuthStore(token_folder(server, url), encryption_key=None)
    sign_in = _SignIn(server, settings)
    app = OAuthApp(
        _CLIENT_NAME,
        store=store,
        authorization_handler=sign_in.run,
        server_settings=sign_in.server_settings,
        steps=sign_in,
    )
    return app.auth(url, user_id=_owner_of_tokens(settings), account=server or None)


def _owner_of_tokens(settings: OAuthSettings) -> str:
    """The SDK would go on using a token that was granted to another client, or for other scopes."""
    grant = [settings.client_id, settings.issuer, sorted(set(settings.scopes or ()))]
    if not any(grant):
        return _USER
    return f"{_USER}-{digest(to_json(grant))[:12]}"


def token_folder(server: str, url: str) -> Path:
    """The URL may hold a key, so the name has only its digest."""
    user_state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    name = re.sub(r"[^A-Za-z0-9_]+", "-", server)[:40]
    return user_state / "toolbind" / "oauth" / f"{name}-{digest(to_json([server, url]))[:12]}"


class _SignIn(OAuthSteps):
    """The SDK runs one sign-in at a time for a server, however many requests wait for it."""

    def __init__(self, server: str, settings: OAuthSettings) -> None:
        self._server = server
        self._settings = settings
        self._issuer = settings.issuer
        self._link = ""

    async def run(self, auth: UserAuth, challenge: Challenge | None) -> None:
        if self._settings.browser is None and not _is_somebody_here():
            raise OAuthError(_NOBODY_HERE, reason="nobody_here")
        async with _turn_at_port(self._settings):
            await authorize_in_browser(auth, challenge, open_url=self._show_link, timeout=self._settings.timeout)

    async def start_authorization(
        self,
        ctx: StepContext,
        discovery: Discovery,
        client: RegisteredClient,
        scopes: Sequence[str],
        /,
        **params: str | None,
    ) -> PendingAuthorization:
        """Keeps the link. The one that `_show_link` is given leads there, but only from this machine."""
        pending = await super().start_authorization(ctx, discovery, client, scopes, **params)
        self._link = pending.url
        return pending

    async def _show_link(self, local_link: str) -> None:
        browser = self._settings.browser
        if callable(browser):
            await ASYNC.call(browser, self._link)
            return
        invitation = f"To sign in to the MCP server {self._server!r}, open this within {self._settings.timeout:g} s:"
        print(printable(f"{invitation}\n  {self._link}"), file=sys.stderr, flush=True)
        if browser is not False:  # The local link, so that nothing of a server's choosing goes on a command line
            await ASYNC.call(webbrowser.open, local_link)

    async def server_settings(self, context: AuthContext) -> ServerSettings:
        settings = self._settings
        client = None
        if settings.client_id:
            self._issuer = self._issuer or await self._discover_issuer(context.server_url)
            client = RegisteredClient(
                issuer=self._issuer, client_id=settings.client_id, client_secret=settings.client_secret
            )
        try:
            return ServerSettings(
                client=client,
                issuer=self._issuer,
                scopes=settings.scopes,
                redirect_uri=_redirect_uri(settings),
                allow_fixed_redirect_uri=bool(settings.client_id or settings.redirect_uri),
            )
        except ValueError as error:
            raise OAuthError(f"its 'oauth' setting is faulty: {error}", reason="invalid_settings") from None

    async def _discover_issuer(self, url: str) -> str:
        """The MCP server names its issuer. It could name one of its own, so that is not where a secret goes."""
        discovery = await OAuthApp(_CLIENT_NAME, store=InMemoryOAuthStore()).auth(url, user_id=_USER).discover()
        issuer = discovery.authorization_server.issuer
        if self._settings.client_secret:
            raise OAuthError(
                f"a 'clientSecret' goes only to the 'issuer' that you name. The server names {issuer!r:.200}. "
                "If your client is registered there, add that to 'oauth'",
                reason="invalid_settings",
            )
        return issuer


def _redirect_uri(settings: OAuthSettings) -> str:
    if settings.redirect_uri:
        return settings.redirect_uri
    port = settings.callback_port or 0  # Any free one
    if settings.client_id:  # The address that clients are registered with for Claude Code
        return f"http://localhost:{port}/callback"
    return f"http://127.0.0.1:{port}/{{issuer_hash}}/callback"


def _turn_at_port(settings: OAuthSettings) -> AbstractAsyncContextManager[None]:
    """Servers may share a callback port, but only one sign-in can listen on it."""
    port = urlsplit(_redirect_uri(settings)).port
    if not port:
        return nullcontext()
    return _port_locks[port]


def _is_somebody_here() -> bool:
    """Whether a person would see the link: at a terminal, or in a notebook."""
    return (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
