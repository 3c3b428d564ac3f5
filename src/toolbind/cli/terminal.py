"""The standard streams and the exit statuses.

Control characters in what is written are spelt out, so that text from a model or a tool cannot drive the terminal.
"""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Literal, TextIO, TypeAlias

FAILED = 1
MISUSED = 2
PAUSED = 3
INTERRUPTED = 130  # As a shell reports SIGINT
PIPE_CLOSED = 141  # As a shell reports SIGPIPE

Style: TypeAlias = Literal["bold", "dim", "red", "green", "yellow", "cyan"]
_ANSI_CODES: dict[Style, int] = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}


class PipeClosed(SystemExit):
    """Nobody reads our output any more."""


def prepare_streams() -> None:
    """Pipes and files get UTF-8 in any locale, and a character that a terminal lacks does not end the run."""
    for name in ("stdin", "stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # The caller closed it
            stream = open(os.devnull, "r+")  # noqa: SIM115
            setattr(sys, name, stream)
        with suppress(AttributeError, io.UnsupportedOperation):
            if stream.isatty() or "PYTHONIOENCODING" in os.environ:
                stream.reconfigure(errors="backslashreplace")
            else:
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def write(text: str, style: Style | None = None, *, to: TextIO | None = None, end: str = "\n") -> None:
    """Write to standard output, or to another stream."""
    from toolbind.util.printable import printable

    stream = to or sys.stdout
    text = printable(text)
    if style and _takes_escapes(stream):
        text = f"\x1b[{_ANSI_CODES[style]}m{text}\x1b[0m"
    try:
        stream.write(text + end)
        stream.flush()
    except BrokenPipeError:  # Not left to the caller, who could not tell it from one that a tool raised
        discard_output(stream)
        raise PipeClosed(PIPE_CLOSED) from None


def note(text: str, style: Style | None = None, *, end: str = "\n") -> None:
    """Write to standard error, which carries everything but the answer."""
    write(text, style, to=sys.stderr, end=end)


def _takes_escapes(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def discard_output(stream: TextIO) -> None:
    """For a stream whose reader has left, so that Python does not complain as it flushes on its way out."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def reserved_stdout() -> Iterator[TextIO]:
    """Give the caller standard output for itself. What others print, child processes too, goes to standard error."""
    sys.stdout.flush()
    with open(os.dup(1), "w", encoding=sys.stdout.encoding, errors="backslashreplace") as reserved:
        os.dup2(2, 1)
        try:
            with redirect_stdout(sys.stderr):
                yield reserved
        finally:
            os.dup2(reserved.fileno(), 1)


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def ask(prompt: str, prefilled: str = "") -> str:
    """A line from the person, who can edit `prefilled`. Call it inside `reserved_stdout`. Ctrl-D raises `EOFError`."""
    with suppress(ImportError):
        import readline

        readline.set_startup_hook(lambda: readline.insert_text(prefilled))
        if _takes_escapes(sys.stderr) and "GNU" in (readline.__doc__ or ""):
            readline.parse_and_bind("set enable-bracketed-paste on")  # Pasted lines are one message, not many
    try:
        with redirect_stdout(sys.__stdout__):  # Line editing works only on the real standard output
            return input(prompt).strip()
    except EOFError:
        note("")
        raise


def confirm(question: str) -> bool:
    typed = ask(f"{question} [y]es, [n]o: ")
    return typed.lower() in ("y", "yes")
