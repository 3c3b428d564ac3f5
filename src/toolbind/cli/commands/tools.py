"""Print a file's tools as the model reads them, and flag missing descriptions and types."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from toolbind.cli import terminal
from toolbind.cli.loading import load_tools
from toolbind.cli.target import add_tool_options, mcp_tools

_TYPE_KEYS = {"type", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"}


def configure(parser: argparse.ArgumentParser) -> None:
    add_tool_options(parser)
    parser.add_argument("--strict", action="store_true", help="exit with 1 if anything is flagged")


def main(args: argparse.Namespace) -> int:
    from toolbind.cli.display import as_text
    from toolbind.tools.convert import to_schemas

    with terminal.reserved_stdout() as out, ExitStack() as stack:
        schemas = to_schemas([*load_tools(args.file, allow_none=bool(args.mcp)), *mcp_tools(args.mcp, stack)])
        terminal.write(as_text(schemas), to=out)
    flags = [f"warning: {name} has {gap}" for name, function in schemas.by_name.items() for gap in _gaps(function)]
    for flag in flags:
        terminal.note(flag, "yellow")
    return terminal.FAILED if flags and args.strict else 0


def _gaps(function: dict[str, Any]) -> Iterator[str]:
    parameters = function["parameters"].get("properties", {}).items()
    schemas = {name: schema if isinstance(schema, dict) else {} for name, schema in parameters}
    if not function.get("description"):
        yield "no description. Give it a docstring that says when to use it."
    if untyped := [name for name, schema in schemas.items() if _TYPE_KEYS.isdisjoint(schema)]:
        yield f"no type for {', '.join(untyped)}. Add type hints."
    if undescribed := [name for name, schema in schemas.items() if not schema.get("description")]:
        yield f"no description for {', '.join(undescribed)}. Add an Args: section to its docstring."
