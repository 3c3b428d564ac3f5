"""List, show, delete or copy the threads in a database, or import LangGraph's."""

from __future__ import annotations

import argparse
import json
import os
import time
from typing import TYPE_CHECKING, TypedDict

from toolbind.cli import importing, terminal
from toolbind.cli.database import IN_MEMORY, is_postgres, open_saver, resolve_db
from toolbind.cli.options import DEFAULT_DB, add_db_option, positive, valid_id
from toolbind.errors import StorageError, ToolbindError, did_you_mean

if TYPE_CHECKING:
    from toolbind.journal.backend import ThreadInfo
    from toolbind.journal.saver import BaseCheckpointSaver
    from toolbind.journal.views import ThreadView
    from toolbind.messages.types import BaseMessage

_ROOT = "__root__"  # The key of a state that is not a record. Reading threads does not load the engine, which names it
_MAX_TITLE = 60


class _Row(TypedDict):
    thread_id: str
    updated_at: float
    status: str
    title: str


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION")
    listing = actions.add_parser("list", help="the threads, the latest first (the default)")
    show = actions.add_parser("show", help="a thread's messages, its state and what it waits for")
    delete = actions.add_parser("delete", help="remove threads for good")
    copy = actions.add_parser("copy", help="copy threads, whole, to another database")
    import_ = actions.add_parser("import", help=importing.SUMMARY, description=importing.SUMMARY)

    # An option counts before the action and after it. So an action has no default that could overwrite it
    for each in (parser, listing, show, delete, import_):
        add_db_option(each, default=argparse.SUPPRESS)
    for each in (parser, listing, show):
        each.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print JSON")
    for each in (parser, listing):
        each.add_argument("-n", "--limit", type=positive, default=argparse.SUPPRESS, metavar="N", help="the latest N")
    parser.set_defaults(action=_list, db=None, json=False, limit=None)

    listing.set_defaults(action=_list)
    show.add_argument("thread", type=valid_id, metavar="THREAD")
    show.set_defaults(action=_show)
    delete.add_argument("threads", nargs="+", metavar="THREAD")
    delete.set_defaults(action=_delete)
    copy.add_argument("source", metavar="SOURCE", help="a SQLite file or a postgresql:// URL")
    copy.add_argument("destination", metavar="DEST")
    copy.add_argument("threads", nargs="*", default=[], metavar="THREAD", help="(default: all)")
    copy.set_defaults(action=_copy)
    importing.configure(import_)
    import_.set_defaults(action=importing.main)


def main(args: argparse.Namespace) -> int:
    if args.action == importing.main:
        return importing.main(args)
    db = resolve_db(args.source if args.action is _copy else args.db)
    if _is_missing_file(db):
        if db != DEFAULT_DB or args.action is not _list:
            raise StorageError(f"There is no database {db}. Name the right one with --db.")
        db = IN_MEMORY  # Looking must not create a database
    with open_saver(db) as saver:
        args.action(saver, args)
    return 0


def _is_missing_file(db: str) -> bool:
    if is_postgres(db) or db.startswith("file:"):
        return False
    return not os.path.exists(os.path.expanduser(db))


def _list(saver: BaseCheckpointSaver, args: argparse.Namespace) -> None:
    rows = [_row(saver, info) for info in saver.list_threads(limit=args.limit)]
    if args.json:
        terminal.write(json.dumps(rows, indent=2))
        return
    if not rows:
        terminal.note("No threads yet.")
        return
    width = max(len(row["thread_id"]) for row in rows)
    for row in rows:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(row["updated_at"]))
        line = f"{row['thread_id']:<{width}}  {when}  {row['status']:<10}  {row['title']}"
        terminal.write(line.rstrip())


def _row(saver: BaseCheckpointSaver, info: ThreadInfo) -> _Row:
    try:
        view = saver.read_thread(info.thread_id)
        status = _status(view)
        title = _first_question(view)
    except StorageError as error:  # One damaged thread must not hide the others
        status = "unreadable"
        title = str(error)
    if info.running:
        status = "running"
    title = " ".join(title[:200].split())
    return _Row(thread_id=info.thread_id, updated_at=info.updated_at, status=status, title=title[:_MAX_TITLE])


def _status(view: ThreadView | None) -> str:
    if view is not None and view.interrupts:
        return "paused"
    if view is None or view.next:
        return "unfinished"
    return "done"


def _first_question(view: ThreadView | None) -> str:
    if view is None:
        return ""
    questions = (message.text for message in _messages(view) if message.type == "human")
    return next(questions, "")


def _messages(view: ThreadView) -> list[BaseMessage]:
    from toolbind.messages.types import BaseMessage

    found = view.values.get("messages") or view.values.get(_ROOT)
    if not isinstance(found, list):
        return []
    return [each for each in found if isinstance(each, BaseMessage)]


def _show(saver: BaseCheckpointSaver, args: argparse.Namespace) -> None:
    view = saver.read_thread(args.thread)
    if view is None:
        known = [info.thread_id for info in saver.list_threads(limit=1000)]
        raise ToolbindError(f"There is no thread {args.thread!r}.{did_you_mean(args.thread, known)}")
    if args.json:
        _show_as_json(args.thread, view)
    else:
        _show_as_text(view)


def _public_values(view: ThreadView) -> dict[str, object]:
    """Without the keys that middleware keeps for itself."""
    return {key: value for key, value in view.values.items() if key == _ROOT or not key.startswith("_")}


def _show_as_json(thread_id: str, view: ThreadView) -> None:
    from toolbind.cli.formatting import interrupts_as_json
    from toolbind.util.values import to_plain

    report = {
        "thread_id": thread_id,
        "status": _status(view),
        "values": _public_values(view),
        "next": view.next,
        "interrupts": interrupts_as_json(view.interrupts),
    }
    terminal.write(json.dumps(report, indent=2, default=to_plain))


def _show_as_text(view: ThreadView) -> None:
    from toolbind.cli.formatting import as_text, describe_pause, hanging_indent, message_entries

    messages = _messages(view)
    entries = [entry for message in messages for entry in message_entries(message)]
    for key, value in _public_values(view).items():
        if value != messages:
            entries.append((f"{key} = {as_text(value)}", "dim"))
    for text, style in entries:
        terminal.write(hanging_indent(text), style)  # Indented, so that no line can pose as another message
    if view.next:
        terminal.write(describe_pause(view.interrupts, view.next), "yellow")


def _delete(saver: BaseCheckpointSaver, args: argparse.Namespace) -> None:
    known = [info.thread_id for info in saver.list_threads()]
    for thread_id in args.threads:
        if thread_id not in known:
            hint = did_you_mean(thread_id, known)
            raise ToolbindError(f"There is no thread {thread_id!r}, so nothing was deleted.{hint}")
    for thread_id in dict.fromkeys(args.threads):
        saver.delete_thread(thread_id)
        terminal.note(f"Deleted {thread_id}.")


def _copy(source: BaseCheckpointSaver, args: argparse.Namespace) -> None:
    from toolbind.journal.copy import copy_threads
    from toolbind.server.storage.copy import copy_server_rows

    count = 0
    with open_saver(args.destination) as destination:
        for thread_id in copy_threads(source, destination, args.threads or None):
            copy_server_rows(source, destination, thread_id)
            terminal.write(thread_id)
            count += 1
    terminal.note(f"Copied {count} thread(s).")
