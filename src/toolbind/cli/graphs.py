"""From FILE and the options to a graph that keeps its threads."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import toolbind
from toolbind.cli.database import open_saver, open_store, resolve_db
from toolbind.cli.features import given_features, middleware_for, prices_in
from toolbind.cli.loading import load, load_mcp_tools
from toolbind.errors import ToolbindError
from toolbind.graph.compiled import CompiledStateGraph

if TYPE_CHECKING:
    from toolbind.tools.base import BaseTool


@contextmanager
def open_graph(args: argparse.Namespace) -> Iterator[CompiledStateGraph]:
    """The file's graph, or an agent with the file's tools.

    A graph keeps its own checkpointer if that is durable and `--db` is absent. Otherwise it gets a checkpointer and,
    if it has none, a store. `args.db` is then set to their database, so that the commands we print can name it.
    """
    if args.model:
        os.environ["TOOLBIND_MODEL"] = args.model  # For init_chat_model(), in a graph file too
    found = load(args.file)
    with ExitStack() as stack:
        if isinstance(found, list):
            graph = _create_agent(found + load_mcp_tools(args.mcp, stack), args)
        else:
            _refuse_agent_options(args)
            graph = found.__plain__().copy()
        if args.cost or args.price:
            graph = toolbind.track_usage(graph, prices_in(args))
        if args.db or not _has_durable_saver(graph):
            args.db = resolve_db(args.db)
            graph.checkpointer = stack.enter_context(open_saver(args.db))
            if graph.store is None:
                graph.store = stack.enter_context(open_store(args.db))
        yield graph


def _create_agent(tools: list[BaseTool], args: argparse.Namespace) -> CompiledStateGraph:
    if not tools and args.file:
        raise ToolbindError(f"{args.file} has no tools and no graph. Mark a function with toolbind's @tool.")
    if not tools:
        raise ToolbindError("The MCP servers offer no tools.")
    fields = {"tool_mode": args.tool_mode} if args.tool_mode else {}
    try:
        model = toolbind.init_chat_model(**fields)
    except ValueError as error:
        raise ToolbindError(str(error)) from None
    return toolbind.create_agent(model, tools, system_prompt=args.system, middleware=middleware_for(args))


def _refuse_agent_options(args: argparse.Namespace) -> None:
    options = {"--system": args.system, "--tool-mode": args.tool_mode, "--mcp": args.mcp, **given_features(args)}
    options.pop("--cost", None)
    options.pop("--price", None)
    for flag, value in options.items():
        if value:
            raise ToolbindError(f"{flag} is for a file of tools. {args.file} builds its own graph: set it there.")


def _has_durable_saver(graph: CompiledStateGraph) -> bool:
    saver = graph.checkpointer
    return bool(saver) and not isinstance(saver, bool | toolbind.InMemorySaver)
