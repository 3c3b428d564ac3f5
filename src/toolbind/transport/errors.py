"""What the transport raises. Models and tools turn these into errors of their own."""

from __future__ import annotations

from typing import NoReturn

from toolbind.errors import ToolbindError


class TransportError(ToolbindError, ConnectionError):
    """No whole response came."""

    def __init__(self, message: str, *, sent: bool = True, timed_out: bool = False, permanent: bool = False) -> None:
        super().__init__(message)
        self.sent = sent  # False only if the request cannot have reached the server
        self.timed_out = timed_out
        self.permanent = permanent  # Another attempt would fail in the same way


class DamagedEventError(ToolbindError):
    """An event of a stream is not whole JSON."""


class EventTooLargeError(ToolbindError):
    """A line of a stream is longer than `MAX_BYTES`."""


def raise_unchained(error: Exception) -> NoReturn:
    """Raise with no link to the error that is being handled, which may hold a request's headers or a server's raw text.

    `from None` alone only keeps that one out of the printed traceback.
    """
    try:
        raise error from None
    finally:
        error.__context__ = None
