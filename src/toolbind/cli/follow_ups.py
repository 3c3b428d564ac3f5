"""The commands that we print for going on with a thread later."""

from __future__ import annotations

import argparse
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from toolbind.cli import terminal
from toolbind.cli.database import IN_MEMORY, is_postgres
from toolbind.cli.diagnostics import without_passwords
from toolbind.cli.features import given_features
from toolbind.cli.files import split_name
from toolbind.cli.formatting import is_budget_question, short_id
from toolbind.control import Interrupt

FollowUps: TypeAlias = dict[str, str]  # From a purpose, which reads on from "To …", to its command line


def after_pause(args: argparse.Namespace, waiting: Sequence[Interrupt]) -> FollowUps:
    """A command for each way to end the pause."""
    calls = [each for each in waiting if each.kind != "question"]
    questions = [each for each in waiting if each.kind == "question"]
    options: dict[str, list[str]] = {}
    for decision in ("approve", "reject"):
        if calls and all(_allows(call, decision) for call in calls):
            options[decision] = [word for call in calls for word in (f"--{decision}", short_id(call))]
    if len(questions) == 1 and is_budget_question(questions[0]):
        options["allow more"] = ["--answer", short_id(questions[0]), "true"]
        options["end with an answer"] = ["--answer", short_id(questions[0]), "false"]
    elif questions:
        options["answer"] = [word for question in questions for word in ("--answer", short_id(question), "TEXT")]
    if waiting:
        options["decide at a terminal"] = ["--resume"]
    else:
        options["resume"] = ["--resume"]
    return {purpose: command_line("run", args, *words) for purpose, words in options.items()}


def _allows(call: Interrupt, decision: str) -> bool:
    return decision in call.value.get("allowed_decisions", [decision])


def offer(args: argparse.Namespace, commands: FollowUps) -> FollowUps:
    """Print the commands that can work, and return them."""
    if args.db == IN_MEMORY:
        terminal.note("The thread ends with this process, since its database is :memory:.")
        return {}
    for purpose, command in commands.items():
        terminal.note(f"To {purpose}:\n  {command}")
    if args.db and _has_password(args.db) and not _is_from_environment(args.db):
        terminal.note("The database's password is left out. Put it in PGPASSWORD.")
    return commands


def command_line(name: str, args: argparse.Namespace, *more: str) -> str:
    """The command that reaches the same graph and database again, from any folder. It holds no password."""
    words = [*_program(), name]
    if args.file:
        words.append(_absolute_file(args.file))
    words += _option("--model", os.environ.get("TOOLBIND_MODEL"))
    words += _option("--db", _db_to_name(args.db))
    for config_file in args.mcp or ():
        words += _option("--mcp", os.path.abspath(config_file))
    words += _option("--system", args.system)
    words += _option("--tool-mode", args.tool_mode)
    for flag, value in given_features(args).items():
        words += _option(flag, value)
    words += _option("--temporal", args.temporal)
    words += _option("--namespace", args.namespace)
    words += _option("--task-queue", args.task_queue)
    words += _option("--tls", args.tls)
    words += _option("--json", args.json)
    words += _option("--thread", args.thread)
    return shlex.join([*words, *more])


def _program() -> list[str]:
    script = os.path.abspath(sys.argv[0])
    if Path(script).stem != "toolbind":
        return [sys.executable, "-m", "toolbind"]
    if script == shutil.which("toolbind"):
        return ["toolbind"]
    return [script]


def _absolute_file(file: str) -> str:
    path, name = split_name(file)
    if name is None:
        return os.path.abspath(path)
    return f"{os.path.abspath(path)}:{name}"


def _option(flag: str, value: str | bool | None) -> list[str]:
    if not value:
        return []
    if value is True:
        return [flag]
    if value.startswith("-"):  # As a word of its own, it would be read as an option
        return [f"{flag}={value}"]
    return [flag, value]


def _db_to_name(db: str | None) -> str | None:
    if not db:
        return None
    if is_postgres(db):
        if _has_password(db) and _is_from_environment(db):  # The next command finds it there, with its password
            return None
        return without_passwords(db)
    if db.startswith(("file:", IN_MEMORY)):
        return db
    return os.path.abspath(os.path.expanduser(db))


def _has_password(db: str) -> bool:
    return without_passwords(db) != db


def _is_from_environment(db: str) -> bool:
    return db == os.environ.get("TOOLBIND_DB")
