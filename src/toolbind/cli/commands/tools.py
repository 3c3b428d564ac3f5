"""Print a file's tools as the model reads them, and flag missing descriptions and types."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

from toolbind.cli import terminal
from toolbind.cli.options import add_tool_options

if TYPE_CHECKING:
    from toolbind.tools.schema import Schema

_TYPE_KEYS = {"type", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"}


def configure(parser: argparse.ArgumentParser) -> None:
    add_tool_options(parser)
    parser.add_argument("--strict", action="store_true", help="exit with 1 if anything is flagged")


def main(args: argparse.Namespace) -> int:
    from toolbind.cli.formatting import as_text
    from toolbind.cli.loading import load_mcp_tools, load_tools
    from toolbind.tools.convert import to_schemas

    with terminal.reserved_stdout() as out, ExitStack() as stack:
        tools = load_tools(args.file, allow_none=bool(args.mcp))
        schemas = to_schemas(tools + load_mcp_tools(args.mcp, stack))
        terminal.write(as_text(schemas), to=out)
    is_flagged = False
    for name, function in schemas.by_name.items():
        for omission in _omissions(function):
            terminal.note(f"warning: {name} has {omission}", "yellow")
            is_flagged = True
    if is_flagged and args.strict:
        return terminal.FAILED
    return 0


def _omissions(function: Schema) -> Iterator[str]:
    untyped = []
    undescribed = []
    for name, schema in function["parameters"].get("properties", {}).items():
        if not isinstance(schema, dict):  # `true` is a schema too
            schema = {}
        if _TYPE_KEYS.isdisjoint(schema):
            untyped.append(name)
        if not schema.get("description"):
            undescribed.append(name)
    if not function.get("description"):
        yield "no description. Give it a docstring that says when to use it."
    if untyped:
        yield f"no type for {', '.join(untyped)}. Add type hints."
    if undescribed:
        yield f"no description for {', '.join(undescribed)}. Add an Args: section to its docstring."
