"""Ask an agent one question, or resume a thread. The answer goes to standard output, and the rest to standard error."""

from __future__ import annotations

import argparse
import os
import re
import sys

from toolbind.cli import terminal
from toolbind.cli.files import decode, split_name
from toolbind.cli.options import add_conversation_options


def configure(parser: argparse.ArgumentParser) -> None:
    add_conversation_options(parser)
    parser.add_argument("question", nargs="*", default=[], metavar="QUESTION", help="standard input, if - or left out")
    parser.epilog = "Exit status: 0 answered, 1 failed, 2 wrong usage, 3 paused, 130 interrupted."
    add = parser.add_argument_group("resuming a thread, in place of a question").add_argument
    add("--resume", action="store_true", help="go on after a crash, an error or a pause")
    add("--approve", action="append", default=[], metavar="ID", help="run a waiting call")
    add("--reject", action="append", default=[], metavar="ID", help="refuse a waiting call")
    add("--reason", metavar="TEXT", help="tell the model why it was refused")
    add("--edit", action="append", default=[], nargs=2, metavar=("ID", "JSON"), help="run it with these arguments")
    add("--answer", action="append", default=[], nargs=2, metavar=("ID", "TEXT"), help="answer a question")
    parser.set_defaults(usage_error=parser.error)


def main(args: argparse.Namespace) -> int:
    _tell_file_from_question(args)
    has_decisions = any((args.approve, args.reject, args.edit, args.answer))
    is_resuming = has_decisions or args.resume
    if is_resuming and (args.question or not args.thread):
        args.usage_error("To resume, give --thread ID and no question.")
    if args.reason and not args.reject:
        args.usage_error("--reason goes with --reject ID.")
    question = "" if is_resuming else _read_question(args)

    from toolbind.cli import decisions
    from toolbind.cli.conversation import open_conversation

    with open_conversation(args) as conversation:
        if is_resuming:
            conversation.require_its_budget()
        if has_decisions:
            command = decisions.from_options(args, conversation.state().interrupts)
            return conversation.turn(command)
        if is_resuming:
            return conversation.resume()
        input = conversation.input_for(question)
        if conversation.state().interrupts:
            terminal.note("warning: this question rejects what the thread was waiting for.", "yellow")
        return conversation.turn(input)


def _tell_file_from_question(args: argparse.Namespace) -> None:
    """argparse takes the first word for FILE. With `--mcp`, FILE is optional, so the word may start the question."""
    if not args.file:
        return
    path, _ = split_name(args.file)
    if os.path.isfile(path) or re.fullmatch(r"\S+\.(py|json)", path):
        return
    if args.mcp:
        args.question = [args.file, *args.question]
        args.file = None
    elif not args.question and not path.endswith(".py"):
        args.usage_error('FILE comes first, as in: toolbind run tools.py "Add 4817 and 2956"')


def _read_question(args: argparse.Namespace) -> str:
    """Empty where `--input` is the whole input."""
    words = args.question
    if not words and args.input:
        return ""
    if not words and not sys.stdin.isatty():
        words = ["-"]
    try:
        question = " ".join(map(_expand_dash, words)).strip()
    except UnicodeError:
        args.usage_error("Standard input is not UTF-8 text.")
    if not question and args.thread:
        args.usage_error("Give a question, or --resume.")
    if not question:
        args.usage_error("Give a question. To talk, use: toolbind chat FILE")
    return question


def _expand_dash(word: str) -> str:
    if word == "-":
        return decode(sys.stdin.buffer.read())
    return word
