"""From FILE and the options to graphs that keep their threads."""

from __future__ import annotations

import argparse
import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, NamedTuple

import toolbind
from toolbind.cli import terminal
from toolbind.cli.database import open_saver, open_store, resolve_db
from toolbind.cli.features import given_features, middleware_for, prices_in
from toolbind.cli.files import is_project_file
from toolbind.cli.loading import load, load_mcp_tools, tools_run_by
from toolbind.concurrency.workers import entered_on_background_loop
from toolbind.errors import ToolbindError
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.graph.sources import DEFAULT_NAME, GraphSource
from toolbind.journal.saver import BaseCheckpointSaver

if TYPE_CHECKING:
    from toolbind.cli.project import Project
    from toolbind.store.base import BaseStore
    from toolbind.tools.base import BaseTool


class Graphs(NamedTuple):
    sources: dict[str, GraphSource]
    saver: BaseCheckpointSaver
    store: BaseStore | None
    project: Project | None  # If FILE is a langgraph.json
    tool_names: Collection[str] = ()  # Of those that `toolbind eval` finds in FILE


@contextmanager
def open_graphs(args: argparse.Namespace) -> Iterator[Graphs]:
    """The graphs of a langgraph.json, or a Python file's one graph, or an agent with that file's tools.

    A Python file's graph keeps its own checkpointer if that is durable and `--db` is absent. Otherwise a graph gets a
    checkpointer and, if it has none, a store. `args.db` is then set to their database, for the commands that we print.
    """
    if args.model:
        os.environ["TOOLBIND_MODEL"] = args.model  # For init_chat_model(), in a graph file too
    with ExitStack() as stack:
        if is_project_file(args.file):
            yield _open_project(args, stack)
        else:
            yield _open_python_file(args, stack)


@contextmanager
def open_graph(args: argparse.Namespace) -> Iterator[CompiledStateGraph]:
    """The one graph of a conversation. A factory builds it once."""
    with open_graphs(args) as graphs:
        name, source = next(iter(graphs.sources.items()))
        if graphs.project is None:
            assert source.fixed is not None
            yield source.fixed
            return
        if len(graphs.sources) > 1:
            choices = ", ".join(f"{args.file}:{each}" for each in graphs.sources)
            raise ToolbindError(f"{args.file} has several graphs. Name one: {choices}")
        with entered_on_background_loop(
            source.open({"configurable": {"thread_id": args.thread, "graph_id": name}})
        ) as graph:
            yield graph.with_config(graph_id=name)  # By that, a worker and a server know the thread's graph


def _open_python_file(args: argparse.Namespace, stack: ExitStack) -> Graphs:
    found = load(args.file)
    if isinstance(found, list):
        graph = _create_agent(found + load_mcp_tools(args.mcp, stack), args)
    else:
        _refuse_agent_options(args)
        graph = found
    saver = _durable_saver_of(graph)
    store = graph.store
    if args.db or saver is None:
        args.db = resolve_db(args.db)
        saver = stack.enter_context(open_saver(args.db))
        if store is None:
            store = stack.enter_context(open_store(args.db))
    source = GraphSource(DEFAULT_NAME, graph, lambda each: _equip(each, saver, store, args))
    tools = found if isinstance(found, list) else tools_run_by(found.program)
    return Graphs({DEFAULT_NAME: source}, saver, store, None, {tool.name for tool in tools})


def _open_project(args: argparse.Namespace, stack: ExitStack) -> Graphs:
    from toolbind.cli.project import Project

    _refuse_agent_options(args)
    project = Project(args.file)
    definitions = {name: project.load(entry.path) for name, entry in project.graphs.items()}
    index = project.load_index()
    args.db = resolve_db(args.db)
    saver = stack.enter_context(open_saver(args.db))
    store = stack.enter_context(open_store(args.db, index))

    def equip(graph: CompiledStateGraph) -> CompiledStateGraph:
        return _equip(graph, saver, store, args)

    sources = {}
    for name, definition in definitions.items():
        if isinstance(definition, CompiledStateGraph) and _durable_saver_of(definition):
            terminal.note(f"warning: {name!r} keeps its threads in --db, and not with its own checkpointer.", "yellow")
        sources[name] = GraphSource(name, definition, equip, project.graphs[name].description)
    return Graphs(sources, saver, store, project)


def _equip(
    graph: CompiledStateGraph, saver: BaseCheckpointSaver, store: BaseStore | None, args: argparse.Namespace
) -> CompiledStateGraph:
    if args.cost or args.price:
        graph = toolbind.track_usage(graph, prices_in(args))
    graph.checkpointer = saver
    if graph.store is None:
        graph.store = store
    return graph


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


def _durable_saver_of(graph: CompiledStateGraph) -> BaseCheckpointSaver | None:
    saver = graph.checkpointer
    if isinstance(saver, BaseCheckpointSaver) and not isinstance(saver, toolbind.InMemorySaver):
        return saver
    return None
