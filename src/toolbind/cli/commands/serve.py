"""Serve an agent over HTTP, with a page to chat, approve calls and read each request to the model."""

from __future__ import annotations

import argparse
import os
import re
import secrets
from ipaddress import ip_address

from toolbind.cli import terminal
from toolbind.cli.target import add_graph_options, open_graph
from toolbind.cli.temporal import add_temporal_options, remote_graph
from toolbind.errors import ToolbindError, require

_EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def configure(parser: argparse.ArgumentParser) -> None:
    add_graph_options(parser)
    add = parser.add_argument
    add("--port", type=int, default=8000, help="the port to listen on; 0 picks a free one (default: 8000)")
    add("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    add("--allow-host", metavar="NAME", action="append", default=[], help="also answer requests made to this name")
    add_temporal_options(parser)
    parser.epilog = "The API's bearer token is TOOLBIND_TOKEN, or else a new one, which the printed link holds."


def main(args: argparse.Namespace) -> int:
    require("starlette", "server")
    require("uvicorn", "server")
    from toolbind.server.app import Api
    from toolbind.server.listener import Listener, listen

    own_token = os.environ.get("TOOLBIND_TOKEN", "").strip()
    if not re.fullmatch(r"[!-~]*", own_token):
        raise ToolbindError("TOOLBIND_TOKEN must be printable ASCII with no spaces, since it travels in a header.")
    token = own_token or secrets.token_urlsafe(24)
    with listen(args.host, args.port) as socket, open_graph(args) as graph:
        server = Listener(Api(graph, remote_graph(graph, args)), token, [args.host, *args.allow_host])
        host = _EVERY_ADDRESS.get(args.host, args.host)
        url = f"http://{f'[{host}]' if ':' in host else host}:{socket.getsockname()[1]}/"
        # A browser never sends the fragment, so the token reaches no log. The user's own is not printed at all
        terminal.write(f"Serving {args.file or graph.name} at {url}{'' if own_token else f'#token={token}'}")
        terminal.note(f"{'The token is TOOLBIND_TOKEN. ' if own_token else ''}Press Ctrl-C to stop.")
        if not ip_address(socket.getsockname()[0]).is_loopback:
            terminal.note("Other machines can connect, over plain HTTP. Put a TLS proxy in front to protect the token.")
        server.run([socket])
    return 0
