"""Rewrite LangChain and LangGraph imports in Python files and notebooks."""

from __future__ import annotations

import argparse
import io
from pathlib import Path
from typing import TYPE_CHECKING

from toolbind.cli import diagnostics, terminal

if TYPE_CHECKING:
    from toolbind.migration.files import SourceFile
    from toolbind.migration.names import Move
    from toolbind.migration.project import Project

_WHOLE = "The whole move, to 'from toolbind import ...'"
_ENGINE = "The engine-only move, to 'from toolbind.langchain import ...'"
_MOST_REASONS = 8


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a Python file, a notebook or a folder")
    parser.add_argument("--write", action="store_true", help="change the files; without it, only show the diff")
    parser.add_argument(
        "--move",
        choices=["auto", "whole", "engine"],
        default="auto",
        help="move everything, or only graphs, agents and storage; auto moves everything if that is safe",
    )


def main(args: argparse.Namespace) -> int:
    """The status is 1 if something is left to do by hand."""
    from toolbind.migration.notes import notes_for
    from toolbind.migration.plan import Plan
    from toolbind.migration.project import Project

    project = Project(args.paths)
    move, explanation = _choose(project, args.move)
    plan = Plan(project, move)
    changed = 0
    to_do = [_left_unchanged(path, error) for path, error in project.unreadable.items()]
    for file in project.files:
        migrated = plan.migrated(file)
        if migrated.text != file.text:
            try:
                if args.write:
                    migrated.write()
            except (OSError, ValueError) as error:
                to_do.append(_left_unchanged(file.path, error))
                continue
            changed += 1
            terminal.write(_diff(file, migrated))
        for line, problem, advice, cell in plan.findings(migrated):
            to_do.append(f"{_place(file.path, line, cell)}: {problem}. {advice}")

    notes = [f"Note: {_place(path)}: {text}" for path, text in notes_for(plan)]
    verb = "Changed" if args.write else "Would change"
    summary = f"{verb} {changed} of {len(project.files) + len(project.unreadable)} file(s)."
    if to_do:
        summary += f" {len(to_do)} thing(s) to do by hand."
    if changed and not args.write:
        summary += " Run again with --write to apply."
    terminal.note("\n".join([*to_do, *notes, *explanation, summary]))
    return terminal.FAILED if to_do else 0


def _choose(project: Project, wanted: str) -> tuple[Move, list[str]]:
    """The move, and the lines that say why."""
    from toolbind.migration.choice import has_moved_engine, reasons_to_keep_langchain
    from toolbind.migration.names import Move

    if wanted == "engine":
        return Move.ENGINE, [f"{_ENGINE}, as asked."]
    reasons = []
    for text, path, line, cell in reasons_to_keep_langchain(project):
        reasons.append(f"  {_place(path, line, cell)}: {text}" if path else f"  {text}")
    if len(reasons) > _MOST_REASONS:
        reasons[_MOST_REASONS:] = [f"  and {len(reasons) - _MOST_REASONS} more"]
    if wanted == "whole" and reasons:
        return Move.WHOLE, [f"{_WHOLE}, as asked, although:", *reasons]
    if reasons:
        return Move.ENGINE, [f"{_ENGINE}. Messages, models, prompts and tools stay LangChain's, because:", *reasons]
    if wanted == "auto" and has_moved_engine(project):
        return Move.ENGINE, [f"{_ENGINE}, as before. Nothing needs LangChain's objects: --move whole moves the rest."]
    return Move.WHOLE, [f"{_WHOLE}: nothing that stays needs LangChain's objects."]


def _left_unchanged(path: Path, error: Exception) -> str:
    return f"{path}: left unchanged: {diagnostics.reason_of(error)}"


def _place(path: Path, line: int | None = None, cell: int | None = None) -> str:
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    if line is None:
        return str(path)
    if cell is None:
        return f"{path}:{line}"
    return f"{path}:cell {cell}:{line}"


def _diff(before: SourceFile, after: SourceFile) -> str:
    from difflib import unified_diff

    name = str(before.path)
    lines = unified_diff(_lines(before.text), _lines(after.text), name, name, n=0, lineterm="")
    return "\n".join(lines)


def _lines(text: str) -> list[str]:
    """As Python counts them. `str.splitlines` would also split at a form feed."""
    return io.StringIO(text, newline=None).read().split("\n")
