"""Everything that the commands write and ask. Text from elsewhere is spelt out, so it cannot drive the terminal."""

from __future__ import annotations

import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import TextIO

from toolbind.errors import ToolbindError

FAILED, MISUSED, PAUSED, INTERRUPTED, PIPE_CLOSED = 1, 2, 3, 130, 141

_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
_PASSWORD = re.compile(r"(://[^:/@\s]*):(?:\S*|[^@/\n]*)(?=@)|([?& ]\w*password=)[^&\s]*", re.IGNORECASE)
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class PipeClosed(SystemExit):
    """Nobody reads our output any more."""


def prepare() -> None:
    """Pipes and files get UTF-8 in any locale, and a character that a terminal lacks does not end the run."""
    for name in ("stdin", "stdout", "stderr"):
        if (stream := getattr(sys, name)) is None:  # The caller closed it
            setattr(sys, name, stream := open(os.devnull, "r+"))  # noqa: SIM115
        with suppress(AttributeError, io.UnsupportedOperation):
            is_chosen = stream.isatty() or "PYTHONIOENCODING" in os.environ
            stream.reconfigure(encoding=None if is_chosen else "utf-8", errors="backslashreplace")


def tame_logs() -> None:
    """Unless the program sets up logging itself, a record is printable, and a library's comes without a traceback."""
    import logging

    from toolbind.util.printable import printable

    class Formatter(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            is_whole = record.name.startswith(("toolbind", "uvicorn")) or os.environ.get("TOOLBIND_DEBUG")
            text = super().format(record) if is_whole else record.getMessage()
            return printable(without_passwords(f"{record.levelname.lower()}: {text}"))

    if logging.lastResort:
        logging.lastResort.setFormatter(Formatter())


def write(text: str, style: str = "", *, to: TextIO | None = None, end: str = "\n") -> None:
    """Write to standard output, or to another stream."""
    from toolbind.util.printable import printable

    stream, text = to or sys.stdout, printable(text)
    if style and _takes_escapes(stream):
        text = f"\x1b[{_STYLES[style]}m{text}\x1b[0m"
    try:
        stream.write(text + end)
        stream.flush()
    except BrokenPipeError:  # Not left to the caller, who could not tell it from one that a tool raised
        raise PipeClosed(give_up_on(stream)) from None


def _takes_escapes(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def give_up_on(stream: TextIO) -> int:
    """The reader has left. Python must not complain as it flushes on its way out."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return PIPE_CLOSED


def note(text: str, style: str = "", *, end: str = "\n") -> None:
    """Write to standard error, which carries everything but the answer."""
    write(text, style, to=sys.stderr, end=end)


def error(text: str) -> None:
    note("error:", "red", end=" ")
    note(without_passwords(text))


def without_passwords(text: str) -> str:
    return _PASSWORD.sub(lambda match: match[1] or match[2], text)


def report(failure: BaseException) -> None:
    """Say what went wrong, with the lines of the user's own code that led there, and none of ours."""
    import sysconfig
    import traceback

    if os.environ.get("TOOLBIND_DEBUG"):
        return error("".join(traceback.format_exception(failure)).rstrip())
    foreign = (_PACKAGE, "<", *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib", "scripts")))
    frames = [each for each in traceback.extract_tb(failure.__traceback__) if not each.filename.startswith(foreign)]
    lines = traceback.StackSummary.from_list(frames).format()
    if isinstance(failure, SyntaxError):
        *place, message = traceback.format_exception_only(failure)
        lines += place
    elif isinstance(failure, ToolbindError):
        message = "\n".join([str(failure), *getattr(failure, "__notes__", ())])
        lines = lines[-1:] if isinstance(failure, ValueError) else []  # Only a faulty definition has a line to blame
    else:
        message = "".join(traceback.format_exception_only(failure))
        lines = lines or ["Set TOOLBIND_DEBUG=1 to see the traceback."]
    return error(f"{message.rstrip()}\n{''.join(lines)}".rstrip())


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


def ask(prompt: str, draft: str = "") -> str:
    """A line from the person, who can edit `draft`. Call it inside `reserved_stdout`. Ctrl-D raises `EOFError`."""
    with suppress(ImportError):
        import readline

        readline.set_startup_hook(lambda: readline.insert_text(draft))
        if _takes_escapes(sys.stderr) and "GNU" in (readline.__doc__ or ""):
            readline.parse_and_bind("set enable-bracketed-paste on")  # Pasted lines are one message, not many
    try:
        with redirect_stdout(sys.__stdout__):  # Line editing works only on the real one
            return input(prompt).strip()
    except EOFError:
        note("")
        raise
