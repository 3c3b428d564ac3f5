"""Finds the graph or the tools that FILE and `--mcp` stand for."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

import toolbind
from toolbind.cli import terminal
from toolbind.cli.files import import_file, split_name
from toolbind.engine.program import Program
from toolbind.errors import ToolbindError, did_you_mean
from toolbind.graph.builder import StateGraph
from toolbind.graph.compiled import CompiledStateGraph

if TYPE_CHECKING:
    from toolbind.tools.base import BaseTool


def load(file: str | None) -> CompiledStateGraph | list[BaseTool]:
    """What FILE means: the value that it names, else its one compiled graph, else its tools."""
    if file is None:
        return []
    path, name = split_name(file)
    with redirect_stdout(sys.stderr):  # The file may print as it loads
        members = vars(import_file(Path(path)))
        if name is not None:
            if name not in members:
                raise ToolbindError(f"{path} defines no {name!r}.{did_you_mean(name, members)}")
            return _as_graph_or_tools(members[name], file)
    graph = _only_graph(members, path)
    if graph is not None:
        return graph
    return _tools_among(members, path)


def load_tools(file: str | None, *, allow_none: bool = False) -> list[BaseTool]:
    """The file's tools, or those that its graph runs."""
    found = load(file)
    tools = found if isinstance(found, list) else tools_run_by(found.program)
    if not tools and not allow_none:
        raise ToolbindError(f"{file} has no tools. Mark a function with @tool (from toolbind import tool).")
    return tools


def load_mcp_tools(config_files: list[str] | None, stack: ExitStack) -> list[BaseTool]:
    """The tools of the servers in these files. The servers stay connected until `stack` closes."""
    tools: list[BaseTool] = []
    for file in config_files or ():
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            client = toolbind.MultiServerMCPClient.from_file(file)
            stack.enter_context(closing(client))
            tools += client.get_tools_sync()
    return tools


def _show_warning(message: Warning | str, *place: object, **more: object) -> None:
    """Without the line of toolbind's source that Python would add."""
    terminal.note(f"warning: {message}", "yellow")


def _as_graph_or_tools(value: object, file: str) -> CompiledStateGraph | list[BaseTool]:
    if isinstance(value, StateGraph):
        return value.compile()
    if isinstance(value, CompiledStateGraph):
        return value
    if isinstance(value, list | tuple):
        return _as_tools(value)
    if _is_tool(value):
        return _as_tools([value])
    _refuse_langgraph([value], file)
    raise ToolbindError(f"{file} is a {type(value).__name__}, not a graph, a tool or a list of tools.")


def _only_graph(members: Mapping[str, object], path: str) -> CompiledStateGraph | None:
    """A graph with several names counts once. One with a private name counts only if there is no other."""
    graphs = {name: value for name, value in members.items() if isinstance(value, CompiledStateGraph)}
    names_by_identity = {id(graph): name for name, graph in graphs.items()}
    names = list(names_by_identity.values())
    public_names = [name for name in names if not name.startswith("_")]
    candidates = public_names or names
    if not candidates:
        return None
    if len(candidates) > 1:
        choices = ", ".join(f"{path}:{name}" for name in candidates)
        raise ToolbindError(f"{path} defines several graphs. Name one: {choices}")
    return graphs[candidates[0]]


def _tools_among(members: Mapping[str, object], path: str) -> list[BaseTool]:
    """The list named `tools`, or else every tool that has a public name or is in a list with one."""
    listed = members.get("tools")
    if isinstance(listed, list | tuple):
        return _as_tools(listed)
    values = _public_values(members)
    tools = _as_tools(filter(_is_tool, values))
    if tools:
        return tools
    _refuse_langgraph(values, path)
    builders = [name for name, value in members.items() if isinstance(value, StateGraph)]
    if builders:
        raise ToolbindError(f"{path} has no tools and no compiled graph. Did you mean {path}:{builders[0]}?")
    return []


def _public_values(members: Mapping[str, object]) -> list[object]:
    values: list[object] = []
    for name, value in members.items():
        if name.startswith("_"):
            continue
        if isinstance(value, list | tuple):
            values.extend(value)
        else:
            values.append(value)
    return values


def _refuse_langgraph(values: Sequence[object], file: str) -> None:
    if any(type(value).__module__.startswith("langgraph.") for value in values):
        path, _ = split_name(file)
        raise ToolbindError(f"{file} is written for LangGraph. Convert it: toolbind migrate {path}")


def _is_tool(value: object) -> bool:
    """Ours or LangChain's. The class is asked, since a lazy proxy, a mock or a data frame answers to any name."""
    return any(base.__name__ == "BaseTool" for base in type(value).__mro__)


def _as_tools(values: Iterable[object]) -> list[BaseTool]:
    from toolbind.tools.convert import refuse_repeated_names, to_tool

    by_identity = {id(value): value for value in values}
    tools = [to_tool(value) for value in by_identity.values()]
    refuse_repeated_names(tool.name for tool in tools)
    return tools


def tools_run_by(program: Program) -> list[BaseTool]:
    """Those of subgraphs too. Of tools that share a name, the last is kept."""
    tools: list[BaseTool] = []
    for node in program.nodes.values():
        if node.toolset is not None:
            tools += _as_tools(node.toolset.tools)
        elif node.graph is not None:
            tools += tools_run_by(node.graph.program)
    by_name = {tool.name: tool for tool in tools}
    return list(by_name.values())
