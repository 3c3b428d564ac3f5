"""Talk to an agent. Each line is a turn of one thread; Ctrl-C stops a reply, and Ctrl-D or /exit leaves."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from toolbind.cli import diagnostics, terminal
from toolbind.cli.options import add_conversation_options
from toolbind.errors import ToolbindError

if TYPE_CHECKING:
    from toolbind.cli.conversation import Conversation

_EXITS = ("/exit", "/quit")
_HELP = "Ctrl-C stops a reply; Ctrl-D or /exit leaves."


def configure(parser: argparse.ArgumentParser) -> None:
    add_conversation_options(parser)


def main(args: argparse.Namespace) -> int:
    from toolbind.cli import follow_ups
    from toolbind.cli.conversation import open_conversation

    with open_conversation(args) as conversation:
        if not terminal.can_ask():
            return _chat_from_pipe(conversation)
        _chat_at_terminal(conversation)
        if conversation.state().created_at:
            follow_ups.offer(args, {"go on later": follow_ups.command_line("chat", args)})
    return 0


def _chat_from_pipe(conversation: Conversation) -> int:
    """The first turn that does not end in an answer ends the chat, and gives the exit status."""
    for raw_line in sys.stdin:
        line = raw_line.strip("\ufeff \t\r\n")  # A file from Windows may start with a byte order mark
        if not line:
            continue
        if line in _EXITS:
            break
        status = conversation.turn(conversation.input_for(line))
        if status != 0:
            return status
    return 0


def _chat_at_terminal(conversation: Conversation) -> None:
    terminal.note(f"Thread {conversation.thread_id}. {_HELP}", "dim")
    conversation.is_at_prompt = True
    if conversation.state().tasks:
        conversation.resume()
    for line in _typed_lines():
        try:
            if line == "/resume":
                conversation.resume()
            else:
                conversation.turn(conversation.input_for(line))
        except ToolbindError as error:
            diagnostics.report(error)


def _typed_lines() -> Iterator[str]:
    while True:
        try:
            line = terminal.ask("> ")
        except KeyboardInterrupt:
            terminal.note("\nTo leave, press Ctrl-D.", "dim")
            continue
        except EOFError:
            return
        if line in _EXITS:
            return
        if line == "/help":
            terminal.note(f"{_HELP} /resume goes on with an unfinished turn.", "dim")
        elif line:
            yield line
