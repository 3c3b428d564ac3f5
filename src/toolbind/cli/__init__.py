"""The `toolbind` command. Each command is a module of `commands`, which is imported only when it is used.

Help must come at once. So whatever a command's module imports at its top is light, and the engine, the models and the
databases are imported inside the functions that need them.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from toolbind import __version__
from toolbind.cli import diagnostics, terminal
from toolbind.errors import did_you_mean

COMMANDS = {
    "run": "ask one question, or resume a thread",
    "chat": "talk to an agent",
    "tools": "show a file's tools as the model reads them",
    "threads": "list, show, delete, copy or import stored threads",
    "check": "try a model with a few small requests",
    "eval": "measure which tools a model picks for your prompts",
    "serve": "serve an agent or a langgraph.json over HTTP, with a chat page",
    "worker": "run a graph's threads for Temporal",
    "mcp": "serve a file's tools to MCP clients",
    "migrate": "rewrite LangChain and LangGraph imports",
}
_WITH_SUBCOMMANDS = {"threads"}
_EXAMPLE = 'example:\n  toolbind run tools.py "Add 4817 and 2956"\n\nFor its options: toolbind COMMAND --help'


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        diagnostics.error(f"{message}\nFor help: {self.prog} --help")
        raise SystemExit(terminal.MISUSED)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    terminal.prepare_streams()
    if argv is None:
        argv = sys.argv[1:]
    try:
        status = _dispatch(list(argv))
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        terminal.note("\nInterrupted.")
        return terminal.INTERRUPTED
    except BrokenPipeError:
        terminal.discard_output(sys.stdout)
        return terminal.PIPE_CLOSED
    except Exception as error:
        diagnostics.report(error)
        return terminal.FAILED


def _dispatch(words: list[str]) -> int:
    if len(words) == 2 and words[0] == "help":
        words = [words[1], "--help"]
    if not words or words[0] not in COMMANDS:
        _exit_without_command(words)
    name, *arguments = words
    command = import_module(f"toolbind.cli.commands.{name}")
    parser = _Parser(prog=f"toolbind {name}", description=command.__doc__, allow_abbrev=False)
    command.configure(parser)
    args = _parse(parser, name, arguments)

    diagnostics.format_logs()
    _load_environment(vars(args).get("file"))
    status: int = command.main(args)
    return status


def _load_environment(file: str | None) -> None:
    from toolbind.cli.files import is_project_file, load_env

    if file and is_project_file(file):  # What it names comes before any other `.env`
        from toolbind.cli.project import Project

        Project(file).load_env()
    load_env(file)


def _parse(parser: _Parser, name: str, arguments: list[str]) -> argparse.Namespace:
    if name in _WITH_SUBCOMMANDS:  # argparse cannot intermix those
        return parser.parse_args(arguments)
    # Options may stand between FILE and the question, which plain parsing refuses
    args = parser.parse_intermixed_args(arguments)
    if "mcp" in args and not args.file and not args.mcp:
        parser.error("Give FILE, a Python file of tools or with a graph.")
    return args


def _exit_without_command(words: list[str]) -> NoReturn:
    """Print the version, the list of commands, or that the first word is none of them."""
    listing = "\n".join(f"  {name:<9} {summary}" for name, summary in COMMANDS.items())
    parser = _Parser(
        prog="toolbind",
        usage="toolbind COMMAND [options]",
        description=f"Agents that call tools.\n\ncommands:\n{listing}",
        epilog=_EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("-V", "--version", action="version", version=f"toolbind {__version__}")
    parser.parse_known_args(words[:1])  # Exits on --help and --version
    if words and words[0] != "help":
        parser.error(f"{words[0]!r} is not a command.{_suggestion(words[0])}")
    parser.print_help()
    raise SystemExit(0)


def _suggestion(word: str) -> str:
    if ".py" in word:
        return f" Did you mean: toolbind run {word}"
    return did_you_mean(word, COMMANDS)
