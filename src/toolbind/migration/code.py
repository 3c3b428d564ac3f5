"""The code of a file or a notebook, read and never run: its imports, its syntax and what its names stand for."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TypeVar

from toolbind.migration.edits import LINE_END
from toolbind.migration.imports import Import, imports_in, mentions_in

Node = TypeVar("Node", bound=ast.AST)
Cell = TypeVar("Cell", bound=int | None)

_MAGIC = re.compile(r"\s*([%!?]|\w+\s*=\s*[%!])")
_MOST_SKIPPED_LINES = 50


class Code:
    def __init__(self, cells: Mapping[Cell, str]) -> None:
        """A Python file is one cell with the number None."""
        self.cells: dict[int | None, str] = {cell: source for cell, source in cells.items()}  # noqa: C416
        self.imports = [each for cell, source in cells.items() for each in imports_in(source, cell)]

    @cached_property
    def mentions(self) -> list[Import]:
        return [each for cell, source in self.cells.items() for each in mentions_in(source, cell)]

    @cached_property
    def trees(self) -> dict[int | None, ast.Module | None]:
        """None for a cell that cannot be parsed."""
        return {cell: _parse(source) for cell, source in self.cells.items()}

    def nodes(self, kind: type[Node]) -> Iterator[tuple[int | None, Node]]:
        """Each with its cell."""
        for cell, node in self._all_nodes:
            if isinstance(node, kind):
                yield cell, node

    def full_name(self, node: ast.expr) -> str | None:
        """The dotted name that an imported name, or an attribute of one, stands for."""
        if isinstance(node, ast.Name):
            return self._imported.get(node.id)
        if isinstance(node, ast.Subscript):  # As in `AgentMiddleware[State]`
            return self.full_name(node.value)
        if isinstance(node, ast.Attribute):
            owner = self.full_name(node.value)
            return owner and f"{owner}.{node.attr}"
        return None

    def value_of(self, node: ast.expr) -> ast.expr:
        """What a variable holds, if the file assigns to it only once. Otherwise the node itself."""
        if isinstance(node, ast.Name):
            values = self.assignments.get(node.id, [])
            if len(values) == 1 and values[0] is not None:
                return values[0]
        return node

    @cached_property
    def assignments(self) -> dict[str, list[ast.expr | None]]:
        """The values that each variable is given, in any scope. None stands for a parameter, a loop and the like."""
        values: dict[ast.expr, ast.expr | None] = {}
        for _, node in self._all_nodes:
            if isinstance(node, ast.Assign):
                values.update(dict.fromkeys(node.targets, node.value))
            elif isinstance(node, ast.AnnAssign):
                values[node.target] = node.value
            elif isinstance(node, ast.withitem) and node.optional_vars:  # Savers and stores enter as themselves
                values[node.optional_vars] = node.context_expr
        by_name: dict[str, list[ast.expr | None]] = {}
        for _, node in self._all_nodes:
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                by_name.setdefault(node.id, []).append(values.get(node))
            elif isinstance(node, ast.arg):
                by_name.setdefault(node.arg, []).append(None)
        return by_name

    @cached_property
    def _all_nodes(self) -> list[tuple[int | None, ast.AST]]:
        return [(cell, node) for cell, tree in self.trees.items() if tree for node in ast.walk(tree)]

    @cached_property
    def _imported(self) -> dict[str, str]:
        names = {}
        for each in self.imports:
            local_name = each.alias or each.name
            if local_name:
                names[local_name] = each.full_name
            else:
                package = each.module.partition(".")[0]
                names[package] = package
        return names


def _parse(source: str) -> ast.Module | None:
    """A line that this Python cannot read, such as a notebook's magic, is passed over."""
    readable = source.removeprefix("\ufeff").encode(errors="replace").decode()
    if readable.startswith("%%") and not readable.startswith(("%%time", "%%capture", "%%writefile")):
        return ast.Module([], [])  # A cell in another language
    lines = LINE_END.split(readable)
    for _ in range(_MOST_SKIPPED_LINES):
        try:
            with warnings.catch_warnings(action="ignore"):  # Such as those for a bad escape
                return ast.parse("\n".join(lines))
        except SyntaxError as error:
            if not error.lineno or error.lineno > len(lines):
                return None
            line = lines[error.lineno - 1]
            if line == _placeholder(line):
                return None
            lines[error.lineno - 1] = _placeholder(line)
        except (ValueError, RecursionError, MemoryError):
            return None
    return None


def _placeholder(line: str) -> str:
    indent = line.removesuffix(line.lstrip())
    if line.rstrip().endswith(":") and not _MAGIC.match(line):
        return f"{indent}if True:"
    return f"{indent}pass"
