"""A request's time limit. It measures the server, so it stops while a person signs in or answers a question."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar


class Clock:
    """Does nothing except inside `limit`."""

    def __init__(self) -> None:
        self._timeout: asyncio.Timeout | None = None
        self._stops = 0
        self._seconds_left = 0.0  # While it is stopped
        self._longest_stop = 0.0

    @asynccontextmanager
    async def limit(self, seconds: float) -> AsyncIterator[None]:
        """Raises `TimeoutError`."""
        if self._stops:  # It was stopped before it began
            self._seconds_left = seconds
            seconds += self._longest_stop
        token = current_clock.set(self)
        try:
            async with asyncio.timeout(seconds) as self._timeout:
                yield
        finally:
            self._timeout = None
            current_clock.reset(token)

    @contextmanager
    def stopped(self, at_most: float) -> Iterator[None]:
        """The clock runs again when the last of these blocks ends, or else after `at_most` seconds."""
        if not self._stops:
            self._seconds_left = self._until_deadline()
        self._stops += 1
        self._longest_stop = max(self._longest_stop, at_most)
        self._end_in(max(self._until_deadline(), self._seconds_left + at_most))
        try:
            yield
        finally:
            self._stops -= 1
            if not self._stops:
                self._end_in(self._seconds_left)

    def expire(self) -> None:
        self._end_in(0)
        self._timeout = None

    def lift(self) -> None:
        """The rest of the block has no limit."""
        if self._timeout is not None:
            self._timeout.reschedule(None)
        self._timeout = None

    def _until_deadline(self) -> float:
        if self._timeout is None:
            return 0
        return (self._timeout.when() or 0) - asyncio.get_running_loop().time()

    def _end_in(self, seconds: float) -> None:
        if self._timeout is not None and not self._timeout.expired():
            self._timeout.reschedule(asyncio.get_running_loop().time() + seconds)


# The SDK carries it into the task that sends the request, which is where a sign-in happens
current_clock: ContextVar[Clock | None] = ContextVar("toolbind_mcp_clock", default=None)
