"""The SDK's transport for a connection: a child process, streamable HTTP, or the older SSE."""

from __future__ import annotations

import os
import re
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, TextIO

from toolbind.integrations.mcp.askers import Askers
from toolbind.integrations.mcp.config import Connection
from toolbind.integrations.mcp.oauth_settings import SIGN_IN_SECONDS
from toolbind.util.printable import printable

if TYPE_CHECKING:
    import httpx2
    from mcp.client import Transport

START_SECONDS = 60
MAX_EVENT_BYTES = 32 * 2**20

_MAX_LOG_LINE = 65536
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


async def open_transport(
    connection: Connection,
    stack: AsyncExitStack,
    on_response: Callable[[httpx2.Response], Awaitable[None]],
    askers: Askers,
) -> Transport:
    """`stack` closes what the transport needs. `on_response` sees each HTTP response, and `askers` each message."""
    import httpx2
    from mcp import StdioServerParameters, stdio_client
    from mcp.client.sse import sse_client
    from mcp.client.streamable_http import streamable_http_client

    from toolbind.integrations.mcp.watched import UntimedAuth, WatchedClient, WatchedSSEClient, watched

    if connection.transport == "stdio":
        process = StdioServerParameters(
            command=connection.command, args=connection.args, env=connection.env, cwd=connection.cwd
        )
        return watched(stdio_client(process, stack.enter_context(_relayed_stderr())), askers)
    client_class = WatchedSSEClient if connection.transport == "sse" else WatchedClient
    http_client = client_class(
        headers=connection.headers,
        auth=connection.auth,
        timeout=httpx2.Timeout(connection.connect_timeout or START_SECONDS, read=None),  # Each call has its own limit
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),  # A paused call may hold one
        event_hooks={"response": [on_response]},
    )
    if http_client.auth is not None:
        sign_in_seconds = connection.oauth.timeout if connection.oauth else SIGN_IN_SECONDS
        http_client.auth = UntimedAuth(http_client.auth, sign_in_seconds + START_SECONDS)
    if connection.transport == "sse":  # This transport opens and closes the client itself
        transport = sse_client(
            connection.url, httpx_client_factory=lambda *_, **__: http_client, max_sse_event_size=MAX_EVENT_BYTES
        )
    else:
        await stack.enter_async_context(http_client)
        transport = streamable_http_client(
            connection.url, http_client=http_client, max_sse_event_size=MAX_EVENT_BYTES, keep_open_on_network_error=True
        )
    return watched(transport, askers)


@contextmanager
def _relayed_stderr() -> Iterator[TextIO]:
    """A pipe to our stderr. A server may log what the model sent it, which must not drive the terminal."""
    reader, writer = os.pipe()
    thread = threading.Thread(target=_relay_log, args=(reader,), name="toolbind-mcp-log", daemon=True)
    thread.start()
    try:
        with open(writer, "w") as pipe:
            yield pipe
    finally:
        thread.join(0.2)  # So that what a failed server logged last is shown


def _relay_log(reader: int) -> None:
    with open(reader, encoding="utf-8", errors="replace") as log:
        while line := log.readline(_MAX_LOG_LINE):
            with suppress(Exception):  # The log must be read to the end, or the server would block
                print(printable(_COLOUR.sub("", line)), end="", file=sys.stderr, flush=True)
