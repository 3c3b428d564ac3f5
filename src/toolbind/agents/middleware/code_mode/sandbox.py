"""Runs Python in pydantic-monty's worker process, which reaches nothing but what this module answers.

The script runs until all of its tasks wait for a call or a sleep. The calls are one round: the `Host` performs them
all, and they are settled in the order in which they began. So their speed never changes the script's course.
No exception of the host's enters the sandbox, so a script cannot catch a pause.
"""

from __future__ import annotations

from collections.abc import Awaitable, Mapping, Sequence
from contextlib import AsyncExitStack
from datetime import UTC, datetime, tzinfo
from inspect import isawaitable
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

from toolbind.concurrency.drivers import Driver
from toolbind.errors import require

require("pydantic_monty", "code")

import pydantic_monty as monty  # noqa: E402

T = TypeVar("T")
Snapshot: TypeAlias = monty.SyncSnapshot | monty.AsyncSnapshot
FunctionSnapshot: TypeAlias = monty.FunctionSnapshot | monty.AsyncFunctionSnapshot
Settled: TypeAlias = monty.ExternalSettledResult

MAX_PRINTED_BYTES = 1_000_000
MAX_OTHER_REQUESTS = 10_000  # Readings of the clock and sleeps, in all

_PRELUDE_FILE = "<python-input-0>"
_CLOCKS = ("time.time", "datetime.now", "date.today")


class Limits(NamedTuple):
    seconds: float
    memory: int
    calls: int
    output_chars: int


class ScriptError(Exception):
    """The script failed or reached a limit. The message is for the model."""


class Host(Protocol):
    def prepare(self, function: str, args: Sequence[object], kwargs: Mapping[str, object]) -> int:
        """Note a call, and give it a number. A `TypeError` goes to the script."""

    async def perform(self, numbers: list[int]) -> list[object]:
        """Each call's value, or an exception for the script."""

    def read_clock(self) -> float: ...

    async def sleep(self, seconds: float) -> None: ...


class Sandbox:
    """For one script. A worker starts in a few milliseconds, so each script gets a new one and shares nothing."""

    def __init__(self, driver: Driver, host: Host, limits: Limits) -> None:
        self._driver = driver
        self._host = host
        self._limits = limits
        self._printed = monty.CollectString(max_bytes=MAX_PRINTED_BYTES)
        self._calls: dict[int, int] = {}  # The host's number for each call that waits, by the sandbox's
        self._sleeps: dict[int, float] = {}  # When each ends, on the clock of `_slept`
        self._slept = 0.0  # Only sleeps move it on, so they end in the same order in a replay

    @property
    def printed(self) -> str:
        return self._printed.output

    async def run(self, prelude: str, code: str, seed: str) -> object:
        """The value of the script's last expression."""
        try:
            async with AsyncExitStack() as stack:
                session = await self._open_session(stack, seed)
                await _settled(session.feed_run(prelude))
                snapshot: Snapshot = await _settled(session.feed_start(code, print_callback=self._printed))
                while not isinstance(snapshot, monty.MontyComplete):
                    snapshot = await self._answer(snapshot)
                return snapshot.output
        except monty.MontyError as error:
            raise ScriptError(_describe(error)) from None

    async def _open_session(self, stack: AsyncExitStack, seed: str) -> monty.MontySession | monty.AsyncMontySession:
        limits: monty.ResourceLimits = {
            "max_feed_duration_secs": self._limits.seconds,
            "max_memory": self._limits.memory,
            "max_suspensions": 3 * self._limits.calls + MAX_OTHER_REQUESTS,
        }
        policy: monty.OSPolicy = {"datetime": "call_host", "sleep": "call_host", "random_start": {"seed": seed}}
        if self._driver.is_async:
            async_pool = await stack.enter_async_context(monty.AsyncMonty(max_processes=1))
            return await stack.enter_async_context(async_pool.checkout(limits=limits, os_policy=policy))
        pool = stack.enter_context(monty.Monty(max_processes=1))
        return stack.enter_context(pool.checkout(limits=limits, os_policy=policy))

    async def _answer(self, snapshot: Snapshot) -> Snapshot:
        """Let the script go on from one stop to the next."""
        if isinstance(snapshot, monty.FutureSnapshot | monty.AsyncFutureSnapshot):
            return await _settled(snapshot.resume(await self._finish_round()))
        if isinstance(snapshot, monty.NameLookupSnapshot | monty.AsyncNameLookupSnapshot):
            return await _settled(snapshot.resume())  # The name is undefined
        assert not isinstance(snapshot, monty.MontyComplete)
        result = await self._ask_system(snapshot) if snapshot.is_os_function else self._ask_host(snapshot)
        if result is None:
            return await _settled(snapshot.resume_not_handled())
        return await _settled(snapshot.resume(result))

    def _ask_host(self, snapshot: FunctionSnapshot) -> monty.ExternalResult:
        match snapshot.function_name, snapshot.args:
            case "__prepare", (str(function), list(args), dict(kwargs)):
                try:
                    return {"return_value": self._host.prepare(function, args, kwargs)}
                except (TypeError, RecursionError) as error:
                    return {"exception": TypeError(f"{function}() was not called: {error}")}
            case "__perform", (int(number),):
                self._calls[snapshot.call_id] = number
                return {"future": ...}
        return {"exception": NameError(f"name {snapshot.function_name!r} is not defined")}

    async def _ask_system(self, snapshot: FunctionSnapshot) -> monty.ExternalResult | None:
        """Files, the environment and other modules are left unanswered, which is an error in the script."""
        name = snapshot.function_name
        if name in _CLOCKS:
            return {"return_value": _time_as(name, self._host.read_clock(), snapshot.args)}
        if name == "time.sleep":
            await self._sleep_until(self._slept + snapshot.args[0])
            return {"return_value": None}
        if name == "asyncio.sleep":
            self._sleeps[snapshot.call_id] = self._slept + max(snapshot.args[0], 0)
            return {"future": ...}
        return None

    async def _sleep_until(self, end: float) -> None:
        if end > self._limits.seconds:
            raise ScriptError(f"A script can sleep for at most {self._limits.seconds:g} s in all.")
        if end > self._slept:
            await self._host.sleep(end - self._slept)
            self._slept = end

    async def _finish_round(self) -> dict[int, Settled]:
        results: dict[int, Settled] = {}
        if self._calls:
            values = await self._host.perform(list(self._calls.values()))
            results |= zip(self._calls, map(_as_result, values), strict=True)
            self._calls.clear()
        else:
            await self._sleep_until(min(self._sleeps.values(), default=0))
        for number in [number for number, end in self._sleeps.items() if end <= self._slept]:
            del self._sleeps[number]
            results[number] = {"return_value": None}
        return dict(sorted(results.items()))


async def _settled(result: T | Awaitable[T]) -> T:
    """The sync and the async classes of pydantic-monty have the same methods."""
    if isawaitable(result):
        return await result
    return result


def _as_result(value: object) -> Settled:
    if isinstance(value, Exception):
        return {"exception": value}
    return {"return_value": value}


def _time_as(function: str, reading: float, args: tuple[object, ...]) -> object:
    """The sandbox's local time is UTC."""
    if function == "time.time":
        return reading
    now = datetime.fromtimestamp(reading, UTC)
    if function == "date.today":
        return now.date()
    if args and isinstance(args[0], tzinfo):
        return now.astimezone(args[0])
    return now.replace(tzinfo=None)


def _describe(error: monty.MontyError) -> str:
    if not isinstance(error, monty.MontyRuntimeError | monty.MontySyntaxError):
        return f"The sandbox stopped: {error}"
    frames = [frame for frame in error.traceback() if frame.filename != _PRELUDE_FILE]
    places = [f"Line {frame.line}: {(frame.source_line or '').strip()[:200]}" for frame in frames[-3:]]
    message = error.display("type-msg")[:2000]
    if message.startswith("MemoryError") and message.endswith(f"> {MAX_PRINTED_BYTES} bytes"):
        message = f"A script can print at most {MAX_PRINTED_BYTES:,} bytes."
    return "\n".join([*places, message])
