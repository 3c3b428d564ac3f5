"""What the `--temporal` options do: they hand a command's runs to workers."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, TypedDict

from toolbind.errors import ToolbindError

if TYPE_CHECKING:
    from toolbind.graph.compiled import CompiledStateGraph
    from toolbind.integrations.temporal import TemporalClient


class TemporalSettings(TypedDict, total=False):
    namespace: str
    task_queue: str
    tls: bool


def temporal_settings(args: argparse.Namespace) -> TemporalSettings:
    """The options that were given, as keywords for a client or a worker."""
    settings: TemporalSettings = {}
    if args.namespace is not None:
        settings["namespace"] = args.namespace
    if args.task_queue is not None:
        settings["task_queue"] = args.task_queue
    if args.tls is not None:
        settings["tls"] = args.tls
    return settings


def runner_for(graph: CompiledStateGraph, args: argparse.Namespace) -> CompiledStateGraph | TemporalClient:
    """The graph itself, or with `--temporal` a client that is used like it."""
    settings = temporal_settings(args)
    if args.temporal:
        from toolbind.integrations.temporal import TemporalClient

        return TemporalClient(graph, args.temporal, **settings)
    if settings:
        raise ToolbindError("--namespace, --task-queue and --tls need --temporal HOST:PORT.")
    return graph
