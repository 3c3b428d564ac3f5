"""List, show, delete or copy the threads in a database."""

from __future__ import annotations

import argparse
import json
import os
import time
from typing import TYPE_CHECKING, Any

from toolbind.cli import terminal
from toolbind.cli.target import DEFAULT_DB, add_db_option, database, is_postgres, open_saver, positive, valid_id
from toolbind.errors import StorageError, ToolbindError, did_you_mean

if TYPE_CHECKING:
    from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.journal.views import ThreadView


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION")
    listing = actions.add_parser("list", help="the threads, the latest first (the default)")
    show = actions.add_parser("show", help="a thread's messages, its state and what it waits for")
    delete = actions.add_parser("delete", help="remove threads for good")
    copy = actions.add_parser("copy", help="copy threads, whole, to another database")
    for each in (parser, listing, show, delete):
        add_db_option(each, argparse.SUPPRESS)  # So that it counts before the action and after it
    for each in (parser, listing, show):
        each.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print JSON")
    for each in (parser, listing):
        each.add_argument("-n", "--limit", type=positive, default=argparse.SUPPRESS, metavar="N", help="the latest N")
    show.add_argument("thread", type=valid_id, metavar="THREAD")
    delete.add_argument("threads", nargs="+", metavar="THREAD")
    copy.add_argument("source", metavar="SOURCE", help="a SQLite file or a postgresql:// URL")
    copy.add_argument("destination", metavar="DEST")
    copy.add_argument("threads", nargs="*", default=[], metavar="THREAD", help="(default: all)")
    for each, action in ((listing, _list), (show, _show), (delete, _delete), (copy, _copy)):
        each.set_defaults(action=action)
    parser.set_defaults(action=_list, db=None, json=False, limit=None)


def main(args: argparse.Namespace) -> int:
    db = database(getattr(args, "source", args.db))
    if not (is_postgres(db) or db.startswith("file:") or os.path.exists(os.path.expanduser(db))):
        if db != DEFAULT_DB or args.action is not _list:
            raise StorageError(f"There is no database {db}. Name the right one with --db.")
        db = ":memory:"  # Looking must not create one
    with open_saver(db) as saver:
        args.action(saver, args)
    return 0


def _list(saver: BaseCheckpointSaver, args: argparse.Namespace) -> None:
    rows = []
    for thread_id, updated_at, running in saver.list_threads(limit=args.limit):
        try:
            view = saver.read_thread(thread_id)
            status, title = _status(view), next((m.text for m in _messages(view) if m.type == "human"), "")
        except StorageError as error:  # One damaged thread must not hide the others
            status, title = "unreadable", str(error)
        status, title = "running" if running else status, " ".join(title[:200].split())[:60]
        rows.append({"thread_id": thread_id, "updated_at": updated_at, "status": status, "title": title})
    if args.json:
        return terminal.write(json.dumps(rows, indent=2))
    width = max((len(str(row["thread_id"])) for row in rows), default=0)
    for thread_id, updated_at, status, title in (row.values() for row in rows):  # type: ignore[assignment]
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(updated_at))
        terminal.write(f"{thread_id:<{width}}  {when}  {status:<10}  {title}".rstrip())
    return None if rows else terminal.note("No threads yet.")


def _show(saver: BaseCheckpointSaver, args: argparse.Namespace) -> None:
    from toolbind.cli.decisions import describe, waiting
    from toolbind.cli.display import as_text, call_line, result_line
    from toolbind.messages.types import all_calls
    from toolbind.util.values import to_plain

    view = _read(saver, args.thread)
    values = {key: value for key, value in view.values.items() if key == "__root__" or not key.startswith("_")}
    if args.json:
        asked = [{"id": each.id, "kind": each.kind, "value": each.value} for each in waiting(view.interrupts)]
        report = {"thread_id": args.thread, "status": _status(view), "values": values, "next": view.next}
        return terminal.write(json.dumps({**report, "interrupts": asked}, indent=2, default=to_plain))
    for message in (messages := _messages(view)):
        if message.type == "tool":
            _entry(result_line(message), "red" if message.status == "error" else "green")
        elif message.text:
            _entry(f"{message.type}: {message.text}", "bold" if message.type == "human" else "")
        for call in all_calls(message) if message.type == "ai" else ():
            _entry(call_line(call), "cyan")
    for key in (key for key, value in values.items() if value != messages):
        _entry(f"{key} = {as_text(values[key])}", "dim")
    pending = "\n".join(map(describe, waiting(view.interrupts))) or f"Next: {', '.join(view.next)}"
    return terminal.write(pending, "yellow") if view.next else None


def _delete(saver: BaseCheckpointSaver, args: argparse.Namespace) -> None:
    known = [each.thread_id for each in saver.list_threads()]
    for missing in (each for each in args.threads if each not in known):
        raise ToolbindError(f"There is no thread {missing!r}, so nothing was deleted.{did_you_mean(missing, known)}")
    for thread_id in dict.fromkeys(args.threads):
        saver.delete_thread(thread_id)
        terminal.note(f"Deleted {thread_id}.")


def _copy(source: BaseCheckpointSaver, args: argparse.Namespace) -> None:
    from toolbind.journal.copy import copy_threads

    count = 0
    with open_saver(args.destination) as destination:
        for thread_id in copy_threads(source, destination, args.threads or None):
            terminal.write(thread_id)
            count += 1
    terminal.note(f"Copied {count} thread(s).")


def _read(saver: BaseCheckpointSaver, thread_id: str) -> ThreadView:
    if (view := saver.read_thread(thread_id)) is None:
        hint = did_you_mean(thread_id, (each.thread_id for each in saver.list_threads(limit=1000)))
        raise ToolbindError(f"There is no thread {thread_id!r}.{hint}")
    return view


def _status(view: ThreadView | None) -> str:
    return "paused" if view and view.interrupts else "unfinished" if view is None or view.next else "done"


def _messages(view: ThreadView | None) -> list[Any]:
    from toolbind.messages.types import BaseMessage

    found = view and (view.values.get("messages") or view.values.get("__root__"))
    return [each for each in found if isinstance(each, BaseMessage)] if isinstance(found, list) else []


def _entry(text: str, style: str) -> None:
    terminal.write(text.replace("\n", "\n    "), style)  # Indented, so that no line can pose as another message
