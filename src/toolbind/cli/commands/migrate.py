"""Rewrite LangChain and LangGraph imports in Python files and notebooks."""

from __future__ import annotations

import argparse
import io
from pathlib import Path
from typing import TYPE_CHECKING

from toolbind.cli import diagnostics, terminal
from toolbind.errors import ToolbindError

if TYPE_CHECKING:
    from toolbind.migration.files import Migration


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a Python file, a notebook or a folder")
    parser.add_argument("--write", action="store_true", help="change the files; without it, only show the diff")


def main(args: argparse.Namespace) -> int:
    """The status is 1 if something is left to do by hand."""
    from toolbind.migration.files import plan

    files = _files_in(args.paths)
    changed = 0
    to_do = []
    for file in files:
        try:
            migration = plan(file)
            if migration.after != migration.before:
                if args.write:
                    migration.write()
                changed += 1
                terminal.write(_diff(migration))
        except (OSError, ValueError) as error:
            to_do.append(f"{file}: left unchanged: {diagnostics.reason_of(error)}")
        else:
            to_do += _describe_findings(file, migration)

    verb = "Changed" if args.write else "Would change"
    summary = f"{verb} {changed} of {len(files)} file(s)."
    if to_do:
        summary += f" {len(to_do)} thing(s) to do by hand."
    if changed and not args.write:
        summary += " Run again with --write to apply."
    terminal.note("\n".join([*to_do, summary]))
    return terminal.FAILED if to_do else 0


def _files_in(paths: list[Path]) -> list[Path]:
    """Each file once, however many of the paths lead to it."""
    from toolbind.migration.files import find_files

    for path in paths:
        if not path.exists():
            raise ToolbindError(f"There is no file or folder {path}.")
    by_real_path = {file.resolve(): file for path in paths for file in find_files(path)}
    return list(by_real_path.values())


def _describe_findings(file: Path, migration: Migration) -> list[str]:
    descriptions = []
    for line, name, advice, cell in migration.findings:
        place = f"cell {cell}:{line}" if cell else str(line)
        descriptions.append(f"{file}:{place}: {name} was not migrated. {advice}")
    return descriptions


def _diff(migration: Migration) -> str:
    from difflib import unified_diff

    name = str(migration.path)
    lines = unified_diff(_lines(migration.before), _lines(migration.after), name, name, n=0, lineterm="")
    return "\n".join(lines)


def _lines(text: str) -> list[str]:
    """As Python counts them. `str.splitlines` would also split at a form feed."""
    return io.StringIO(text, newline=None).read().split("\n")
