"""Serve an agent over HTTP, with a page to chat, approve calls and read each request to the model."""

from __future__ import annotations

import argparse
import os
import re
import secrets
from ipaddress import ip_address

from toolbind.cli import terminal
from toolbind.cli.options import add_graph_options, add_temporal_options
from toolbind.cli.temporal import runner_for
from toolbind.errors import ToolbindError, require

_LOOPBACK_FOR_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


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
    from toolbind.cli.graphs import open_graph
    from toolbind.server.app import Api
    from toolbind.server.listener import Listener, listen

    users_token = _token_from_environment()
    token = users_token or secrets.token_urlsafe(24)
    with listen(args.host, args.port) as socket, open_graph(args) as graph:
        api = Api(graph, runner_for(graph, args))
        server = Listener(api, token, [args.host, *args.allow_host])
        address, port = socket.getsockname()[:2]
        serving = f"Serving {args.file or graph.name} at {_page_url(args.host, port)}"
        if users_token:  # It is not printed at all
            terminal.write(serving)
            terminal.note("The token is TOOLBIND_TOKEN. Press Ctrl-C to stop.")
        else:  # A browser never sends the fragment, so the token reaches no log
            terminal.write(f"{serving}#token={token}")
            terminal.note("Press Ctrl-C to stop.")
        if not ip_address(address).is_loopback:
            terminal.note("Other machines can connect, over plain HTTP. Put a TLS proxy in front to protect the token.")
        server.run([socket])
    return 0


def _token_from_environment() -> str:
    token = os.environ.get("TOOLBIND_TOKEN", "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise ToolbindError("TOOLBIND_TOKEN must be printable ASCII with no spaces, since it travels in a header.")
    return token


def _page_url(host: str, port: int) -> str:
    host = _LOOPBACK_FOR_WILDCARD.get(host, host)
    if ":" in host:  # IPv6
        host = f"[{host}]"
    return f"http://{host}:{port}/"
