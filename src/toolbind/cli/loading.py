"""The user's files: `.env`, and a Python file's tools or graph."""

from __future__ import annotations

import importlib
import io
import json
import os
import re
import sys
from contextlib import redirect_stdout
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from toolbind.cli import terminal
from toolbind.errors import ToolbindError, did_you_mean

if TYPE_CHECKING:
    from toolbind.graph.compiled import CompiledStateGraph
    from toolbind.tools.base import BaseTool


def load_env(file: str | None) -> None:
    """Read `.env` in the current folder, then the one beside FILE. A variable that is already set wins."""
    for path in dict.fromkeys([Path(".env"), Path(split_name(file or ".")[0]).parent / ".env"]):
        if os.path.isfile(path):
            from dotenv import load_dotenv

            try:
                load_dotenv(stream=io.StringIO(os.fsdecode(decode(path.read_bytes()).encode()), newline=None))
            except (OSError, ValueError) as error:
                terminal.note(f"warning: {path} was not read: {getattr(error, 'strerror', None) or error}", "yellow")


def decode(data: bytes) -> str:
    """UTF-8, or the UTF-16 that Windows tools write. JSON's rule for telling them apart suits any text."""
    return data.decode(json.detect_encoding(data))


def split_name(file: str) -> tuple[str, str | None]:
    match = re.fullmatch(r"(.+):(\w+)", file)
    return (match[1], match[2]) if match and not os.path.exists(file) else (file, None)


def load_tools(file: str | None, *, allow_none: bool = False) -> list[BaseTool]:
    """The file's tools, or those that its graph runs."""
    found = load(file)
    tools = found if isinstance(found, list) else _tools_of_graph(found)
    if not (tools or allow_none):
        raise ToolbindError(f"{file} has no tools. Mark a function with @tool (from toolbind import tool).")
    return tools


def load(file: str | None) -> CompiledStateGraph | list[BaseTool]:
    """What FILE means: the value that it names, else its one compiled graph, else its tools."""
    from toolbind.graph.compiled import CompiledStateGraph

    if file is None:
        return []
    path, name = split_name(file)
    with redirect_stdout(sys.stderr):
        members = vars(_import(Path(path)))
        if name is not None:
            if name not in members:
                raise ToolbindError(f"{path} defines no {name!r}.{did_you_mean(name, members)}")
            return _named(members[name], file)
    graphs = {id(value): key for key, value in members.items() if isinstance(value, CompiledStateGraph)}
    graphs = {identity: key for identity, key in graphs.items() if not key.startswith("_")} or graphs
    if len(graphs) > 1:
        choices = ", ".join(f"{path}:{key}" for key in graphs.values())
        raise ToolbindError(f"{path} defines several graphs. Name one: {choices}")
    return members[graphs.popitem()[1]] if graphs else _tools_in(members, path)


def _named(value: Any, file: str) -> CompiledStateGraph | list[BaseTool]:
    from toolbind.graph.builder import StateGraph
    from toolbind.graph.compiled import CompiledStateGraph

    if isinstance(value, StateGraph | CompiledStateGraph):
        return value.compile() if isinstance(value, StateGraph) else value
    if isinstance(value, list | tuple) or _is_tool(value):
        return _as_tools(value if isinstance(value, list | tuple) else [value])
    _refuse_langgraph([value], file)
    raise ToolbindError(f"{file} is a {type(value).__name__}, not a graph, a tool or a list of tools.")


def _tools_in(members: dict[str, Any], path: str) -> list[BaseTool]:
    from toolbind.graph.builder import StateGraph

    if isinstance(members.get("tools"), list | tuple):
        return _as_tools(members["tools"])
    values = [value for key, value in members.items() if not key.startswith("_")]
    values = [each for value in values for each in (value if isinstance(value, list | tuple) else [value])]
    if not (tools := _as_tools([each for each in values if _is_tool(each)])):
        _refuse_langgraph(values, path)
        for key in (key for key, value in members.items() if isinstance(value, StateGraph)):
            raise ToolbindError(f"{path} has no tools and no compiled graph. Did you mean {path}:{key}?")
    return tools


def _refuse_langgraph(values: list[Any], file: str) -> None:
    if any(type(value).__module__.startswith("langgraph.") for value in values):
        raise ToolbindError(f"{file} is written for LangGraph. Convert it: toolbind migrate {split_name(file)[0]}")


def _is_tool(value: Any) -> bool:
    # Ask the class, since a lazy proxy, a mock or a data frame answers to any name
    return any(base.__name__ == "BaseTool" for base in type(value).__mro__)


def _as_tools(values: Any) -> list[BaseTool]:
    from toolbind.tools.convert import refuse_repeated_names, to_tool

    tools = [to_tool(value) for value in {id(value): value for value in values}.values()]
    refuse_repeated_names(each.name for each in tools)
    return tools


def _tools_of_graph(graph: Any) -> list[BaseTool]:
    from toolbind.agents.tool_node import ToolNode

    tools: list[BaseTool] = []
    for node in graph.nodes.values():
        tools += node.tools if isinstance(node, ToolNode) else _tools_of_graph(node) if hasattr(node, "nodes") else []
    return list({each.name: each for each in tools}.values())


def _import(path: Path) -> ModuleType:
    if not path.is_file():
        hint = did_you_mean(path, map(str, path.parent.glob("*.py"))) or " FILE is a Python file of tools or a graph."
        raise ToolbindError(f"There is no file {str(path)!r}.{hint}")
    if path.suffix in (".ipynb", ".json", ".jsonl", ".yaml", ".yml"):
        raise ToolbindError(f"{path} is not a Python file.{' For MCP servers, use --mcp.' * (path.suffix == '.json')}")
    path = Path(os.path.abspath(path))
    root, package = path.parent, list[str]()
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, package = root.parent, [root.name, *package]
    # After the standard library, so that a neighbour named calendar.py or email.py breaks nothing
    at = next((index for index, entry in enumerate(sys.path) if entry.endswith("-packages")), len(sys.path))
    sys.path[at:at] = dict.fromkeys(map(str, (root, path.parent)))
    sys.path.append(os.getcwd())
    name = ".".join([*package, path.stem.replace(".", "_")])
    if package:
        importlib.import_module(".".join(package))
    if getattr(sys.modules.get(name), "__file__", None) == str(path):
        return sys.modules[name]
    if name in sys.modules or name in sys.stdlib_module_names:
        name += "_"
    spec = spec_from_file_location(name, path, loader=SourceFileLoader(name, str(path)))
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    source = path.read_bytes()
    # Compiled here, so that a quick edit never meets stale bytecode
    code = compile(decode(source) if b"\0" in source[:4] else source, str(path), "exec", dont_inherit=True)
    try:
        exec(code, vars(module))
    except SystemExit as stop:
        advice = 'Put code that exits or reads arguments under: if __name__ == "__main__":'
        raise ToolbindError(f"{path.name} exited ({stop.code}) while it was imported. {advice}") from None
    return module
