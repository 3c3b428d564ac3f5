"""Serve agents over HTTP: for LangGraph's clients, and with a page to chat, approve calls and read each request."""

from __future__ import annotations

import argparse
import gc
import os
import re
import secrets
import shlex
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, cast

from toolbind.cli import terminal
from toolbind.cli.files import is_project_file, split_name
from toolbind.cli.options import add_graph_options, add_temporal_options
from toolbind.cli.temporal import workers_for
from toolbind.errors import ToolbindError, require

if TYPE_CHECKING:
    from starlette.applications import Starlette

    from toolbind.cli.graphs import Graphs
    from toolbind.cli.project import Project
    from toolbind.server.access import Cors
    from toolbind.server.app import App
    from toolbind.server.trials.cases import CasesFile

PORT = 8000
PROJECT_PORT = 2024  # Where LangGraph's clients look
CASES = "cases.jsonl"

_LOOPBACK_FOR_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_SETTINGS = ("when_waiting", "max_runs", "max_queued", "max_streams", "keep_events")


def configure(parser: argparse.ArgumentParser) -> None:
    add_graph_options(parser)
    add = parser.add_argument
    add("--port", type=int, help=f"0 picks a free one (default: {PORT}, or {PROJECT_PORT} for a langgraph.json)")
    add("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    add("--allow-host", metavar="NAME", action="append", default=[], help="also answer requests made to this name")
    add("--allow-origin", metavar="URL", action="append", default=[], help="let the pages of this origin call it")
    add(
        "--when-waiting",
        choices=["replace", "refuse", "queue"],
        help="what new input does to a thread that waits for an answer (default: replace)",
    )
    add = parser.add_argument_group("trying a turn again").add_argument
    add("--try-model", metavar="NAME", action="append", default=[], help="also offer this provider:name on the page")
    add("--cases", type=_cases_path, metavar="FILE", help=f"where the page saves cases (default: {CASES})")
    add = parser.add_argument_group("limits").add_argument
    add("--max-runs", type=int, metavar="N", help="runs at work in this process (default: 500)")
    add("--max-queued", type=int, metavar="N", help="runs that wait, in the whole database (default: 1000)")
    add("--max-streams", type=int, metavar="N", help="requests that follow a run, in this process (default: 1000)")
    add("--keep-events", type=float, metavar="SECONDS", help="how long an ended run can be replayed (default: 3600)")
    add_temporal_options(parser)
    parser.epilog = "The token is TOOLBIND_TOKEN, or else a new one, which the printed link holds. `auth` replaces it."


def main(args: argparse.Namespace) -> int:
    require("starlette", "server")
    require("uvicorn", "server")
    from toolbind.cli.graphs import open_graphs
    from toolbind.server.listener import Listener, listen

    users_token = _token_from_environment()
    if args.port is None:
        args.port = PROJECT_PORT if is_project_file(args.file) else PORT
    _raise_limit_of_open_files()
    with listen(args.host, args.port) as socket, open_graphs(args) as graphs:
        auth = graphs.project.load_auth() if graphs.project else None
        token = None if auth is not None else users_token or secrets.token_urlsafe(24)
        prefix = graphs.project.http.mount_prefix.rstrip("/") if graphs.project else ""
        server = Listener(_build_app(graphs, token, auth, args), prefix)
        address, port = socket.getsockname()[:2]
        serving = f"Serving {args.file or 'the agent'} at {_base_url(args.host, port)}{prefix}/"
        if auth is not None:
            terminal.write(serving)
            terminal.note("The file's auth decides who may call it, and no token does. Press Ctrl-C to stop.")
        elif users_token:  # It is not printed at all
            terminal.write(serving)
            terminal.note("The token is TOOLBIND_TOKEN. Press Ctrl-C to stop.")
        else:  # A browser never sends the fragment, so the token reaches no log
            terminal.write(f"{serving}#token={token}")
            terminal.note("Press Ctrl-C to stop.")
        if not ip_address(address).is_loopback:
            terminal.note("Other machines can connect, over plain HTTP. Put a TLS proxy in front to protect the token.")
        _collect_garbage_less_often()
        server.run([socket])
    return 0 if server.started else terminal.FAILED


def _build_app(graphs: Graphs, token: str | None, auth: object, args: argparse.Namespace) -> App:
    from toolbind.server.app import App, authenticator_for
    from toolbind.server.service.settings import Settings

    given = {name: vars(args)[name] for name in _SETTINGS if vars(args)[name] is not None}
    cors = graphs.project.http.cors.model_dump(exclude_unset=True) if graphs.project else {}
    cors["allow_origins"] = [*cors.get("allow_origins", ()), *args.allow_origin]
    custom = _custom_app(graphs.project) if graphs.project else None
    try:
        return App(
            graphs.sources,
            graphs.saver,
            graphs.store,
            authenticator=authenticator_for(token, auth),
            settings=Settings(**given),
            cors=cast("Cors", cors),
            workers=workers_for(graphs.saver, args),
            origin=os.path.basename(split_name(args.file)[0] if graphs.project else args.file or ""),
            hosts=[args.host, *args.allow_host],
            custom=custom,
            models=args.try_model,
            cases=_cases_file(graphs, args) if auth is None or args.cases else None,
        )
    except ValueError as error:
        raise ToolbindError(str(error)) from None


def _cases_path(text: str) -> str:
    if not text.endswith(".jsonl"):
        raise argparse.ArgumentTypeError("cases are added as JSON Lines, so the name must end in .jsonl")
    return text


def _cases_file(graphs: Graphs, args: argparse.Namespace) -> CasesFile:
    from toolbind.server.trials.cases import CasesFile

    path = args.cases or CASES
    words = ["toolbind", "eval", args.file, path] if graphs.tool_names else ["toolbind", "eval", path]
    if args.model:
        words += ["--model", args.model]
    return CasesFile(Path(path).absolute(), shlex.join(words), graphs.tool_names)


def _custom_app(project: Project) -> Starlette | None:
    from starlette.applications import Starlette

    if project.http.app is None:
        return None
    app = project.load(project.http.app)
    if not isinstance(app, Starlette):
        raise ToolbindError(f"http.app is a {type(app).__name__}, not a FastAPI or Starlette application.")
    if app.user_middleware:
        terminal.note("warning: the middleware of http.app sees only the requests to its own routes.", "yellow")
    return app


def _token_from_environment() -> str:
    token = os.environ.get("TOOLBIND_TOKEN", "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise ToolbindError("TOOLBIND_TOKEN must be printable ASCII with no spaces, since it travels in a header.")
    return token


def _raise_limit_of_open_files() -> None:
    """Each stream and each request to a model takes one, and the usual soft limit is 1,024."""
    with suppress(ImportError, ValueError, OSError):  # Windows has no such limit, and macOS may refuse
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 65536 if hard == resource.RLIM_INFINITY else min(hard, 65536)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _collect_garbage_less_often() -> None:
    """With Python's defaults, a busy server spends a sixth of its time looking through live runs and loaded modules."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(10_000, 3, 3)


def _base_url(host: str, port: int) -> str:
    host = _LOOPBACK_FOR_WILDCARD.get(host, host)
    if ":" in host:  # IPv6
        host = f"[{host}]"
    return f"http://{host}:{port}"
