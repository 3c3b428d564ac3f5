"""The options that several commands share, and the checks of their values."""

from __future__ import annotations

import argparse
import os

from toolbind.cli.features import add_feature_options

DEFAULT_DB = os.path.join(".toolbind", "threads.db")


def add_tool_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "file",
        nargs="?",
        metavar="FILE",
        help="a Python file of tools or with one graph, a langgraph.json, or FILE:name",
    )
    add("--mcp", metavar="JSON", action="append", help="add the tools of an editor's MCP file; FILE is then optional")


def add_graph_options(parser: argparse.ArgumentParser) -> None:
    add_tool_options(parser)
    add = parser.add_argument
    add("-m", "--model", help="provider:name (default: TOOLBIND_MODEL, or the embedded model)")
    add("-s", "--system", metavar="TEXT", help="a system prompt, sent exactly as given")
    add_tool_mode_option(parser)
    add_db_option(parser)
    add_feature_options(parser)


def add_tool_mode_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tool-mode", choices=["auto", "native", "prompted", "stepwise", "react"], help="how tools reach the model"
    )


def add_conversation_options(parser: argparse.ArgumentParser) -> None:
    add_graph_options(parser)
    add = parser.add_argument
    add("-t", "--thread", type=valid_id, metavar="ID", help="go on with this thread, or start it (default: a new one)")
    add("--input", type=_json_object, default={}, metavar="JSON", help="more keys for the graph's input")
    add("--show-requests", action="store_true", help="show each request to the model, as it is sent")
    add("--json", action="store_true", help="print a line of JSON with the answer, the calls and the tokens")
    add("--stream", action="store_true", help="stream into a pipe too, with any text that comes before a call")
    add_temporal_options(parser)


def add_db_option(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    about = f"where threads are kept: a SQLite file or a postgresql:// URL (default: TOOLBIND_DB, or {DEFAULT_DB})"
    parser.add_argument("--db", default=default, help=about)


def add_temporal_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "Temporal",
        "The API key is read from TEMPORAL_API_KEY, and certificates from TEMPORAL_TLS_SERVER_CA_CERT_PATH, "
        "TEMPORAL_TLS_CLIENT_CERT_PATH and TEMPORAL_TLS_CLIENT_KEY_PATH.",
    )
    group.add_argument("--temporal", metavar="HOST:PORT", help="the Temporal server that hands runs to workers")
    group.add_argument("--namespace", metavar="NAME", help="its namespace (default: TEMPORAL_NAMESPACE, or default)")
    group.add_argument("--task-queue", metavar="NAME", help="the queue of this graph's workers (default: toolbind)")
    group.add_argument("--tls", action="store_true", default=None, help="connect with TLS, as an API key also does")


def valid_id(text: str) -> str:
    if not 0 < len(text) <= 500 or not text.isprintable():
        raise argparse.ArgumentTypeError("a thread's id has 1 to 500 printable characters")
    return text


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def _json_object(text: str) -> dict[str, object]:
    import json

    try:
        value = json.loads(text)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise argparse.ArgumentTypeError(f"{text!r:.80} is not a JSON object")
    return value
