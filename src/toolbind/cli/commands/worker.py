"""Run the graph's threads for Temporal, until SIGTERM or Ctrl-C drains this worker."""

from __future__ import annotations

import argparse
import asyncio
import logging
import signal
from contextlib import suppress
from typing import TYPE_CHECKING

from toolbind.cli.options import add_graph_options, add_temporal_options
from toolbind.cli.temporal import temporal_settings
from toolbind.errors import ToolbindError
from toolbind.util.printable import printable

if TYPE_CHECKING:
    from toolbind.integrations.temporal.worker import GraphWorker


def configure(parser: argparse.ArgumentParser) -> None:
    add_graph_options(parser)
    add = parser.add_argument
    add("--concurrency", type=int, default=100, metavar="N", help="how many runs at once (default: 100)")
    add("--drain-seconds", type=float, default=25, metavar="S", help="how long a step may delay a stop (default: 25)")
    add_temporal_options(parser)


def main(args: argparse.Namespace) -> int:
    if not args.temporal:
        raise ToolbindError("A worker needs --temporal HOST:PORT.")
    if args.concurrency < 1 or not args.drain_seconds >= 0:  # Written so, it refuses NaN too
        raise ToolbindError("--concurrency must be at least 1, and --drain-seconds at least 0.")
    from toolbind.cli.graphs import open_graphs
    from toolbind.integrations.temporal.worker import GraphWorker

    with open_graphs(args) as graphs:
        if not logging.root.handlers:  # The graph's file may have set up logging of its own
            _log_to_stderr()
        # A Python file's one graph takes every run, whatever its client calls it
        by_name = {name if graphs.project else None: source for name, source in graphs.sources.items()}
        worker = GraphWorker(by_name, graphs.saver, args.concurrency)
        asyncio.run(_serve(worker, args))
    return 0


async def _serve(worker: GraphWorker, args: argparse.Namespace) -> None:
    seconds = args.drain_seconds

    def drain() -> None:
        nonlocal seconds
        worker.drain(seconds)
        seconds = 0  # A second signal allows no time

    loop = asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        with suppress(NotImplementedError):  # Windows
            loop.add_signal_handler(number, drain)
    await worker.serve(args.temporal, **temporal_settings(args))


class _PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def _log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_PrintableFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("toolbind").setLevel(logging.INFO)
