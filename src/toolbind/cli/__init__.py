"""The `toolbind` command. Each command is a module with `configure(parser)` and `main(args)`, imported when used."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from toolbind import __version__
from toolbind.cli import terminal
from toolbind.errors import did_you_mean

COMMANDS = {
    "run": "ask one question, or resume a thread",
    "chat": "talk to an agent",
    "tools": "show a file's tools as the model reads them",
    "threads": "list, show, delete or copy stored threads",
    "eval": "measure which tools a model picks for your prompts",
    "serve": "serve an agent over HTTP, with a chat page",
    "worker": "run a graph's threads for Temporal",
    "mcp": "serve a file's tools to MCP clients",
    "migrate": "rewrite LangChain and LangGraph imports",
}
_EXAMPLE = 'example:\n  toolbind run tools.py "Add 4817 and 2956"\n\nFor its options: toolbind COMMAND --help'


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        terminal.error(f"{message}\nFor help: {self.prog} --help")
        raise SystemExit(terminal.MISUSED)


def main(argv: Sequence[str] | None = None) -> int:
    terminal.prepare()
    try:
        status = _dispatch(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        terminal.note("\nInterrupted.")
        return terminal.INTERRUPTED
    except BrokenPipeError:
        return terminal.give_up_on(sys.stdout)
    except Exception as error:
        terminal.report(error)
        return terminal.FAILED


def _dispatch(words: list[str]) -> int:
    from toolbind.cli.loading import load_env

    if len(words) == 2 and words[0] == "help":
        words = [words[1], "--help"]
    if not words or words[0] not in COMMANDS:
        _explain(words)
    command = import_module(f"toolbind.cli.commands.{words[0]}")
    parser = _Parser(prog=f"toolbind {words[0]}", description=command.__doc__, allow_abbrev=False)
    command.configure(parser)
    # Options may stand between FILE and the question, which plain parsing refuses
    args = (parser.parse_args if parser._subparsers else parser.parse_intermixed_args)(words[1:])
    if hasattr(args, "mcp") and not (args.file or args.mcp):
        parser.error("Give FILE, a Python file of tools or with a graph.")
    terminal.tame_logs()
    load_env(getattr(args, "file", None))
    return command.main(args)  # type: ignore[no-any-return]


def _explain(words: list[str]) -> NoReturn:
    listing = "\n".join(f"  {name:<9} {summary}" for name, summary in COMMANDS.items())
    parser = _Parser(
        prog="toolbind",
        usage="toolbind COMMAND [options]",
        description=f"Agents that call tools.\n\ncommands:\n{listing}",
        epilog=_EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("-V", "--version", action="version", version=f"toolbind {__version__}")
    parser.parse_known_args(words[:1])
    if words and words[0] != "help":
        hint = f" Did you mean: toolbind run {words[0]}" if ".py" in words[0] else did_you_mean(words[0], COMMANDS)
        parser.error(f"{words[0]!r} is not a command.{hint}")
    parser.print_help()
    raise SystemExit(0)
