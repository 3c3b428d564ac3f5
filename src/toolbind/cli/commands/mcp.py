"""Serve a file's tools to MCP clients."""

from __future__ import annotations

import argparse
import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from toolbind.cli import terminal
from toolbind.errors import ToolbindError, require

if TYPE_CHECKING:
    from mcp.server import Server

_HOST = "127.0.0.1"
_DEFAULT_PORT = 8000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a Python file that defines tools")
    parser.add_argument("--http", action="store_true", help="listen on 127.0.0.1 in place of stdio")
    parser.add_argument("--port", type=int, help="the HTTP port: 8000 by default, 0 for any free one; implies --http")


def main(args: argparse.Namespace) -> int:
    require("mcp", "mcp")
    if args.port is not None:
        _serve_http(args.file, args.port)
    elif args.http:
        _serve_http(args.file, _DEFAULT_PORT)
    else:
        _serve_stdio(args.file)
    return 0


def _build_server(file: str) -> Server[object]:
    from toolbind.cli.loading import load_tools
    from toolbind.integrations.mcp.server import build_server

    tools = load_tools(file)
    served = [tool for tool in tools if tool.approval is not True]
    left_out = [tool.name for tool in tools if tool.approval is True]
    if left_out:
        terminal.note(f"Not served, since nobody can be asked for approval: {', '.join(left_out)}")
    if not served:
        raise ToolbindError(f"{file} has no tool that can be served.")
    return build_server(Path(file).stem, served)


def _serve_stdio(file: str) -> None:
    import asyncio

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Or Ctrl-C would wait for the thread that reads stdin
    reader, writer = _reserve_stdio()  # First, since the file may print as it loads
    server = _build_server(file)
    asyncio.run(_run_on_streams(server, reader, writer))


def _reserve_stdio() -> tuple[TextIO, TextIO]:
    """Keep stdin and stdout for the protocol. Tools and their child processes print to stderr and read nothing."""
    reader = os.fdopen(os.dup(0), encoding="utf-8", errors="replace")
    writer = os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n")
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return reader, writer


async def _run_on_streams(server: Server[object], reader: TextIO, writer: TextIO) -> None:
    from anyio import wrap_file
    from mcp.server.stdio import stdio_server

    async with stdio_server(wrap_file(reader), wrap_file(writer)) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def _serve_http(file: str, port: int) -> None:
    import uvicorn

    from toolbind.server.listener import listen

    server = _build_server(file)
    socket = listen(_HOST, port)
    terminal.note(f"Serving on http://{_HOST}:{socket.getsockname()[1]}/mcp")
    app = server.streamable_http_app(host=_HOST)  # For this host the SDK refuses a foreign Host or Origin
    config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)
    uvicorn.Server(config).run([socket])
