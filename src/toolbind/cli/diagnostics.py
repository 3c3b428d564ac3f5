"""Errors and log records as the commands show them: with no password, and with none of toolbind's own frames."""

from __future__ import annotations

import os
import re

from toolbind.cli import terminal
from toolbind.errors import ToolbindError

# A password before the host of a URL, or in a parameter. Each group is the text before it, which stays
_PASSWORD = r"(?i)(://[^:/@\s]*):(?:\S*|[^@/\n]*)(?=@)|([?& ]\w*password=)[^&\s]*"
_PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


def without_passwords(text: str) -> str:
    return re.sub(_PASSWORD, lambda match: match[1] or match[2], text)


def error(text: str) -> None:
    terminal.note("error:", "red", end=" ")
    terminal.note(without_passwords(text))


def reason_of(failure: Exception) -> str:
    """The message, for a sentence that already names the file. An `OSError` would name it again."""
    if isinstance(failure, OSError) and failure.strerror:
        return failure.strerror
    return str(failure)


def report(failure: BaseException) -> None:
    """Say what went wrong, with the lines of the user's own code that led there."""
    import traceback

    if _is_debugging():
        error("".join(traceback.format_exception(failure)).rstrip())
        return
    frames = _user_frames(failure)
    if isinstance(failure, SyntaxError):
        *place, message = traceback.format_exception_only(failure)
        frames += place
    elif isinstance(failure, ToolbindError):
        message = "\n".join([str(failure), *getattr(failure, "__notes__", ())])
        # Only a faulty definition has a line to blame
        frames = frames[-1:] if isinstance(failure, ValueError) else []
    else:
        message = "".join(traceback.format_exception_only(failure))
        if not frames:
            frames = ["Set TOOLBIND_DEBUG=1 to see the traceback."]
    error(f"{message.rstrip()}\n{''.join(frames)}".rstrip())


def _user_frames(failure: BaseException) -> list[str]:
    """The traceback's entries, without those in toolbind, Python or an installed package."""
    import sysconfig
    import traceback

    installed = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib", "scripts")]
    hidden = (_PACKAGE_FOLDER, "<", *installed)  # "<" starts the name of generated and frozen code
    frames = [frame for frame in traceback.extract_tb(failure.__traceback__) if not frame.filename.startswith(hidden)]
    return traceback.StackSummary.from_list(frames).format()


def format_logs() -> None:
    """Unless the program sets up logging itself, a record is printable, and a library's comes without a traceback."""
    import logging

    from toolbind.util.printable import printable

    class Formatter(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            if record.name.startswith(("toolbind", "uvicorn")) or _is_debugging():
                text = super().format(record)
            else:
                text = record.getMessage()
            return printable(without_passwords(f"{record.levelname.lower()}: {text}"))

    if logging.lastResort:
        logging.lastResort.setFormatter(Formatter())


def _is_debugging() -> bool:
    return bool(os.environ.get("TOOLBIND_DEBUG"))
