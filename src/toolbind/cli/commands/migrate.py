"""Rewrite LangChain and LangGraph imports in Python files and notebooks."""

from __future__ import annotations

import argparse
import io
from pathlib import Path
from typing import TYPE_CHECKING

from toolbind.cli import terminal
from toolbind.errors import ToolbindError

if TYPE_CHECKING:
    from toolbind.migration.files import Migration


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a Python file, a notebook or a folder")
    parser.add_argument("--write", action="store_true", help="change the files; without it, only show the diff")


def main(args: argparse.Namespace) -> int:
    """The status is 1 if something is left to do by hand."""
    from toolbind.migration.files import find_files, plan

    if missing := [path for path in args.paths if not path.exists()]:
        raise ToolbindError(f"There is no file or folder {missing[0]}.")
    files = {file.resolve(): file for path in args.paths for file in find_files(path)}
    changed, notes = 0, []
    for file in files.values():
        try:
            migration = plan(file)
            if migration.after != migration.before:
                if args.write:
                    migration.write()
                changed += 1
                terminal.write(_diff(migration))
        except (OSError, ValueError) as error:
            notes.append(f"{file}: left unchanged: {getattr(error, 'strerror', None) or error}")
            continue
        for line, name, advice, cell in migration.findings:
            notes.append(f"{file}:{f'cell {cell}:' if cell else ''}{line}: {name} was not migrated. {advice}")
    summary = f"{'Changed' if args.write else 'Would change'} {changed} of {len(files)} file(s)."
    summary += f" {len(notes)} thing(s) to do by hand." if notes else ""
    summary += " Run again with --write to apply." if changed and not args.write else ""
    terminal.note("\n".join([*notes, summary]))
    return 1 if notes else 0


def _diff(migration: Migration) -> str:
    from difflib import unified_diff

    before, after = (io.StringIO(text, None).read().split("\n") for text in (migration.before, migration.after))
    return "\n".join(unified_diff(before, after, str(migration.path), str(migration.path), n=0, lineterm=""))
