"""The listening socket, and a shutdown that lets runs finish."""

from __future__ import annotations

import asyncio
import math
import socket
import time
from contextlib import suppress
from errno import EACCES, EADDRINUSE
from types import FrameType

import uvicorn
from starlette.routing import Mount, Router
from starlette.types import ASGIApp

from toolbind.errors import ToolbindError
from toolbind.server.app import App
from toolbind.server.service.recorder import log

GRACE_SECONDS = 10

_BACKLOG = 2048


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except (OSError, OverflowError) as error:
        raise ToolbindError(f"Cannot listen on {host}:{port}: {_reason_and_remedy(error)}") from None
    # asyncio sets this only on sockets of its own. Without it, each answer's body waits 40 ms behind its headers
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _reason_and_remedy(error: OSError | OverflowError) -> str:
    if isinstance(error, OverflowError):  # The port is out of range
        reason = str(error)
        option = "--port"
    else:
        reason, _, _ = str(error.strerror).partition(" (while")  # The rest repeats the address
        option = "--port" if error.errno in (EADDRINUSE, EACCES) else "--host"
    return f"{reason.rstrip('.')}. Choose another {option}."


class Listener(uvicorn.Server):
    """At the first signal it starts no more runs, and gives those at work `GRACE_SECONDS` to end."""

    def __init__(self, app: App, prefix: str = "") -> None:
        served: ASGIApp = app
        if prefix:
            served = Router([Mount(prefix, app)], lifespan=app.lifespan_with_custom)
        config = uvicorn.Config(
            served,
            lifespan="on",
            ws="auto" if app.custom else "none",
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=2,
        )
        super().__init__(config)
        self.runs = app.service
        self.deadline = math.inf  # When a shutdown stops waiting for runs

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        with asyncio.Runner() as runner:
            loop = runner.get_loop()
            serving = loop.create_task(self.serve(sockets))
            while not serving.done():
                with suppress(SystemExit):  # A tool's sys.exit() breaks out of the loop, and must fail only its run
                    loop.run_until_complete(serving)
            serving.result()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """A second signal ends the wait. Unlike uvicorn's, it is not raised again, so the caller gets to clean up."""
        if self.should_exit:
            self.deadline = 0
        else:
            self.deadline = time.monotonic() + GRACE_SECONDS
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.runs.is_closing = True
        if self.runs.live and not self.runs.workers:
            await self._wait_for_runs()
        await self.runs.close()
        await super().shutdown(sockets)

    async def _wait_for_runs(self) -> None:
        log.warning("Waiting up to %d s for %d run(s). Ctrl-C stops them now.", GRACE_SECONDS, len(self.runs.live))
        while self.runs.live and time.monotonic() < self.deadline:
            await asyncio.sleep(0.05)
