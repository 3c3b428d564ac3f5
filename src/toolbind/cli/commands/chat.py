"""Talk to an agent. Each line is a turn of one thread; Ctrl-C stops a reply, and Ctrl-D or /exit leaves."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from toolbind.cli import terminal
from toolbind.cli.target import add_graph_options, command_line, valid_id
from toolbind.cli.temporal import add_temporal_options
from toolbind.errors import ToolbindError

_EXITS = ("/exit", "/quit")
_HELP = "Ctrl-C stops a reply; Ctrl-D or /exit leaves."


def configure(parser: argparse.ArgumentParser) -> None:
    add_graph_options(parser)
    add = parser.add_argument
    add("-t", "--thread", type=valid_id, metavar="ID", help="go on with this thread, or start it (default: a new one)")
    add("--input", type=_object, default={}, metavar="JSON", help="more keys for the graph's input")
    add("--show-requests", action="store_true", help="show each request to the model, as it is sent")
    add("--json", action="store_true", help="print a line of JSON with the answer, the calls and the tokens")
    add("--stream", action="store_true", help="stream into a pipe too, with any text that comes before a call")
    add_temporal_options(parser)


def main(args: argparse.Namespace) -> int:
    from toolbind.cli.conversation import open_conversation

    with open_conversation(args) as conversation:
        if not terminal.can_ask():
            for line in filter(None, (line.strip("\ufeff \t\r\n") for line in sys.stdin)):
                if line in _EXITS:
                    break
                if status := conversation.turn(conversation.input_for(line)):
                    return status
            return 0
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
                terminal.report(error)
        conversation.is_at_prompt = False
        if conversation.state().created_at:
            conversation.advise({"go on later": command_line("chat", args)})
    return 0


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


def _object(text: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := json.loads(text), dict):
            return value
    raise argparse.ArgumentTypeError(f"{text!r:.80} is not a JSON object")
