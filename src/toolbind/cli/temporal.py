"""What the `--temporal` options do: they hand a command's runs to workers."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, TypedDict

from toolbind.errors import ToolbindError

if TYPE_CHECKING:
    from toolbind.graph.compiled import CompiledStateGraph
    from toolbind.integrations.temporal import TemporalClient
    from toolbind.integrations.temporal.remote import Workers
    from toolbind.journal.saver import BaseCheckpointSaver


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
    if not _uses_temporal(args):
        return graph
    from toolbind.integrations.temporal import TemporalClient

    return TemporalClient(graph, args.temporal, **temporal_settings(args))


def workers_for(saver: BaseCheckpointSaver, args: argparse.Namespace) -> Workers | None:
    if not _uses_temporal(args):
        return None
    from toolbind.integrations.temporal.remote import Workers

    return Workers(saver, args.temporal, **temporal_settings(args))


def _uses_temporal(args: argparse.Namespace) -> bool:
    if not args.temporal and temporal_settings(args):
        raise ToolbindError("--namespace, --task-queue and --tls need --temporal HOST:PORT.")
    return bool(args.temporal)
