"""Ask an agent one question, or resume a thread. The answer goes to standard output, and the rest to standard error."""

from __future__ import annotations

import argparse
import os
import re
import sys

from toolbind.cli import terminal
from toolbind.cli.commands import chat
from toolbind.cli.loading import decode, split_name


def configure(parser: argparse.ArgumentParser) -> None:
    chat.configure(parser)
    parser.add_argument("question", nargs="*", default=[], metavar="QUESTION", help="standard input, if - or left out")
    parser.epilog = "Exit status: 0 answered, 1 failed, 2 wrong usage, 3 paused, 130 interrupted."
    add = parser.add_argument_group("resuming a thread, in place of a question").add_argument
    add("--resume", action="store_true", help="go on after a crash, an error or a pause")
    add("--approve", action="append", default=[], metavar="ID", help="run a waiting call")
    add("--reject", action="append", default=[], metavar="ID", help="refuse a waiting call")
    add("--reason", metavar="TEXT", help="tell the model why it was refused")
    add("--edit", action="append", default=[], nargs=2, metavar=("ID", "JSON"), help="run it with these arguments")
    add("--answer", action="append", default=[], nargs=2, metavar=("ID", "TEXT"), help="answer a question")
    parser.set_defaults(refuse=parser.error)


def main(args: argparse.Namespace) -> int:
    path = split_name(args.file or "")[0]
    if args.file and not (os.path.isfile(path) or re.fullmatch(r"\S+\.py", path)):  # The first word is no file
        if args.mcp:
            args.file, args.question = None, [args.file, *args.question]
        elif not args.question and not path.endswith(".py"):
            args.refuse('FILE comes first, as in: toolbind run tools.py "Add 4817 and 2956"')
    decides = args.approve or args.reject or args.edit or args.answer
    if (resumes := decides or args.resume) and (args.question or not args.thread):
        args.refuse("To resume, give --thread ID and no question.")
    if args.reason and not args.reject:
        args.refuse("--reason goes with --reject ID.")
    question = "" if resumes or (args.input and not args.question) else _question(args)

    from toolbind.cli.conversation import open_conversation
    from toolbind.cli.decisions import from_options

    with open_conversation(args) as conversation:
        if decides:
            return conversation.turn(from_options(args, conversation.state().interrupts))
        if resumes:
            return conversation.resume()
        input = conversation.input_for(question)
        if conversation.state().interrupts:
            terminal.note("warning: this question rejects what the thread was waiting for.", "yellow")
        return conversation.turn(input)


def _question(args: argparse.Namespace) -> str:
    words = args.question or ([] if sys.stdin.isatty() else ["-"])
    try:
        question = " ".join(decode(sys.stdin.buffer.read()) if word == "-" else word for word in words).strip()
    except UnicodeError:
        args.refuse("Standard input is not UTF-8 text.")
    if not question:
        args.refuse("Give a question" + (", or --resume." if args.thread else ". To talk, use: toolbind chat FILE"))
    return question
