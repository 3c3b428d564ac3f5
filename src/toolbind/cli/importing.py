"""`toolbind threads import`: its options, and what it prints."""

from __future__ import annotations

import argparse
import sys
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from toolbind.cli import terminal
from toolbind.cli.database import IN_MEMORY, is_postgres, open_saver, open_store, resolve_db
from toolbind.cli.diagnostics import without_passwords
from toolbind.errors import StorageError, ToolbindError, did_you_mean

if TYPE_CHECKING:
    from toolbind.engine.program import Program
    from toolbind.journal.saver import BaseCheckpointSaver
    from toolbind.migration.stored.graphs import Settings
    from toolbind.migration.stored.source import Source

SUMMARY = "bring in LangGraph's threads and store, without changing the source"
NEEDS_CARE = terminal.PAUSED

_PROGRESS_EVERY = 1000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="LangGraph's SQLite file or postgresql:// URL")
    parser.add_argument("file", nargs="?", metavar="FILE", help="the migrated program, for its classes and its graph")
    repeatable = [
        ("--thread", "ID", "import only this thread, and no store items"),
        ("--breakpoint", "NODE", "threads that stand before this node wait at a breakpoint"),
        ("--drop", "KEY", "leave this state key out"),
    ]
    for flag, metavar, text in repeatable:
        parser.add_argument(flag, action="append", default=[], metavar=metavar, help=f"{text} (repeatable)")
    parser.add_argument("--in-place", action="store_true", help="add toolbind's tables to SOURCE, beside LangGraph's")


def main(args: argparse.Namespace) -> int:
    db = resolve_db(args.db or (args.source if args.in_place else None))
    is_postgres(db)  # It refuses what is neither a path nor a URL
    with closing(_open_source(args.source)) as source, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* holds LangGraph's")  # It would advise this very command
        source.find_tables()
        _check_target(source, db, in_place=args.in_place)
        thread_ids = _chosen_threads(source, args.thread)
        was_untouched = not source.has_our_tables()
        settings = _load_settings(args)
        if was_untouched and source.has_our_tables() and not args.in_place:
            terminal.note(f"warning: {args.file} opens the source, and so has added toolbind's tables to it.", "yellow")
        with open_saver(db) as target:
            status = _import_threads(source, target, thread_ids, settings)
        if source.has_store and not args.thread and not _import_store(source, db):
            status = terminal.FAILED
    if db == IN_MEMORY:
        terminal.write("That was a trial: nothing was kept.")
    elif status != terminal.FAILED:
        terminal.write(f"Give the program's saver and store this database: {without_passwords(db)}")
    return status


def _open_source(db: str) -> Source:
    from toolbind.migration.stored.postgres import PostgresSource
    from toolbind.migration.stored.sqlite import SqliteSource

    return PostgresSource(db) if is_postgres(db) else SqliteSource(db)


def _check_target(source: Source, db: str, *, in_place: bool) -> None:
    is_same = source.is_also(db)
    if is_same and not in_place:
        raise StorageError(
            "The target is the source's own database. Name another with --db, or use --in-place, "
            "which adds toolbind's tables there and leaves LangGraph's as they are."
        )
    if in_place and not is_same:
        raise StorageError("--in-place writes to the source's own database, but --db names another.")


def _chosen_threads(source: Source, wanted: list[str]) -> list[str]:
    known = source.thread_ids()
    for thread_id in wanted:
        if thread_id not in known:
            raise ToolbindError(f"The source has no thread {thread_id!r}.{did_you_mean(thread_id, known[-1000:])}")
    return list(dict.fromkeys(wanted)) or known


def _load_settings(args: argparse.Namespace) -> Settings:
    from toolbind.cli.files import import_file, split_name
    from toolbind.migration.stored.graphs import Settings

    settings = Settings(breakpoints=args.breakpoint, dropped_keys=args.drop)
    if args.file is None:
        return settings
    path, name = split_name(args.file)
    with redirect_stdout(sys.stderr):  # The file may print as it loads
        script = import_file(Path(path))
    members = vars(script)
    if name is not None and name not in members:
        raise ToolbindError(f"{path} defines no {name!r}.{did_you_mean(name, members)}")
    programs = _programs_among([members[name]] if name else list(members.values()))
    if not programs:
        terminal.note(f"warning: {args.file} has no toolbind graph, so only its classes are used.", "yellow")
    for program in programs:
        program.learn_types()
    return settings._replace(script=script, programs=programs, is_named=bool(name and args.thread))


def _programs_among(values: list[object]) -> list[Program]:
    """Builders count only where nothing is compiled, as in a program that compiles once it has opened its saver."""
    from toolbind.graph.builder import StateGraph
    from toolbind.graph.compiled import CompiledStateGraph

    graphs = [value for value in values if isinstance(value, CompiledStateGraph)]
    graphs = graphs or [value.compile() for value in values if isinstance(value, StateGraph)]
    return list(dict.fromkeys(graph.program for graph in graphs))


def _import_threads(source: Source, target: BaseCheckpointSaver, thread_ids: list[str], settings: Settings) -> int:
    """Returns the exit status."""
    from toolbind.migration.stored.threads import Fate, import_thread

    fates: Counter[Fate] = Counter()
    # Thread ids by what is to be said of them, since one cause often concerns thousands
    failed: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    uncertain: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for done, thread_id in enumerate(thread_ids, 1):
        fate, remarks = import_thread(source, target, thread_id, settings)
        fates[fate] += 1
        if fate is Fate.FAILED:
            failed[tuple(remarks)].append(thread_id)
        elif remarks:
            uncertain[tuple(remarks)].append(thread_id)
        if done % _PROGRESS_EVERY == 0:
            terminal.note(f"{done} of {len(thread_ids)} threads", "dim")

    for remarks, ids in uncertain.items():
        _list(f"Needs care: {', '.join(map(repr, ids))}", remarks, "yellow")
    for remarks, ids in failed.items():
        _list(f"Not imported: {', '.join(map(repr, ids))}", remarks, "red")
    needing_care = sum(map(len, uncertain.values()))
    counts = {"already there": fates[Fate.PRESENT], "not imported": fates[Fate.FAILED]}
    summary = _summary("Threads", fates[Fate.IMPORTED], counts)
    if needing_care:
        summary += f" Care is needed for {needing_care}."
    terminal.write(summary)
    if fates[Fate.FAILED]:
        return terminal.FAILED
    return NEEDS_CARE if needing_care else 0


def _import_store(source: Source, db: str) -> bool:
    """Whether all items came over."""
    from toolbind.migration.stored.items import import_items

    with open_store(db) as store:
        items = import_items(source, store)
    for name, reason in items.faults:
        _list(f"Not imported: the item {name!r}", [reason], "red")
    counts = {"already there": items.present, "expired and left out": items.expired, "not imported": len(items.faults)}
    summary = _summary("Store items", items.imported, counts)
    if items.made_lasting:
        summary += f" The lifetime of {items.made_lasting} is not kept, so they will not expire."
    terminal.write(summary)
    return not items.faults


def _list(heading: str, remarks: Sequence[str], style: terminal.Style) -> None:
    terminal.write(heading, style)
    for remark in remarks:  # Each on one line, so that a stored error cannot pose as another entry
        terminal.write(f"  {without_passwords(' '.join(remark.split()))}")


def _summary(what: str, imported: int, others: dict[str, int]) -> str:
    parts = [f"{imported} imported", *(f"{count} {label}" for label, count in others.items() if count)]
    return f"{what}: {', '.join(parts)}."
