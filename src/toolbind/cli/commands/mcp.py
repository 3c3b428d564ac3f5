"""Serve a file's tools to MCP clients."""

from __future__ import annotations

import argparse
import os
import signal
import sys
from pathlib import Path
from typing import Any, TextIO

from toolbind.cli import terminal
from toolbind.errors import ToolbindError, require


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a Python file that defines tools")
    parser.add_argument("--http", action="store_true", help="listen on 127.0.0.1 in place of stdio")
    parser.add_argument("--port", type=int, help="the HTTP port: 8000 by default, 0 for any free one; implies --http")


def main(args: argparse.Namespace) -> int:
    import asyncio

    require("mcp", "mcp")
    if args.http or args.port is not None:
        _serve_http(_server_for(args.file), 8000 if args.port is None else args.port)
    else:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Or Ctrl-C would wait for the thread that reads stdin
        wire = _take_stdio()  # First, since the file may print as it loads
        asyncio.run(_serve_stdio(_server_for(args.file), *wire))
    return 0


def _server_for(file: str) -> Any:
    from toolbind.cli.loading import load_tools
    from toolbind.integrations.mcp.server import build_server

    tools = load_tools(file)
    if guarded := [each.name for each in tools if each.approval is True]:
        terminal.note(f"Not served, since nobody can be asked for approval: {', '.join(guarded)}")
    if len(guarded) == len(tools):
        raise ToolbindError(f"{file} has no tool that can be served.")
    return build_server(Path(file).stem, [each for each in tools if each.approval is not True])


def _take_stdio() -> tuple[TextIO, TextIO]:
    """Keep stdin and stdout for the protocol. Tools and their child processes print to stderr and read nothing."""
    reader = os.fdopen(os.dup(0), encoding="utf-8", errors="replace")
    writer = os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n")
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return reader, writer


async def _serve_stdio(server: Any, reader: TextIO, writer: TextIO) -> None:
    from anyio import wrap_file
    from mcp.server.stdio import stdio_server

    async with stdio_server(wrap_file(reader), wrap_file(writer)) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def _serve_http(server: Any, port: int) -> None:
    import uvicorn

    from toolbind.server.listener import listen

    listener = listen("127.0.0.1", port)
    terminal.note(f"Serving on http://127.0.0.1:{listener.getsockname()[1]}/mcp")
    app = server.streamable_http_app(host="127.0.0.1")  # For this host the SDK refuses a foreign Host or Origin
    uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)).run([listener])
