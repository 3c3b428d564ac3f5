"""Run the graph's threads for Temporal, until SIGTERM or Ctrl-C drains this worker."""

from __future__ import annotations

import argparse
import asyncio
import logging
import signal
from contextlib import suppress
from typing import TYPE_CHECKING

from toolbind.cli.target import add_graph_options, open_graph
from toolbind.cli.temporal import add_temporal_options, temporal_settings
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
    if args.concurrency < 1 or not args.drain_seconds >= 0:
        raise ToolbindError("--concurrency must be at least 1, and --drain-seconds at least 0.")
    from toolbind.integrations.temporal.worker import GraphWorker

    with open_graph(args) as graph:
        if not logging.root.handlers:  # The graph's file may have set up logging of its own
            logging.basicConfig(handlers=[handler := logging.StreamHandler()])
            handler.setFormatter(_Printable("%(asctime)s %(levelname)s %(message)s"))
            logging.getLogger("toolbind").setLevel(logging.INFO)
        asyncio.run(_serve(GraphWorker(graph, args.concurrency), args))
    return 0


async def _serve(worker: GraphWorker, args: argparse.Namespace) -> None:
    allowances = iter([args.drain_seconds])  # A second signal allows no time
    for number in (signal.SIGTERM, signal.SIGINT):
        with suppress(NotImplementedError):  # Windows
            asyncio.get_running_loop().add_signal_handler(number, lambda: worker.drain(next(allowances, 0)))
    await worker.serve(args.temporal, **temporal_settings(args))


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))
