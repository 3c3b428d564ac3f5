"""Runs Python in pydantic-monty's worker process, which reaches nothing but what this module answers.

The script runs until all of its tasks wait for a call or a sleep. Those are one round: the `Host` performs them all,
and they are settled in the order in which they began. So how long a call takes never changes the script's course.
No exception of the host's enters the sandbox, so a script cannot catch a pause.
"""

from __future__ import annotations

import builtins
import re
from collections.abc import Awaitable, Collection, Mapping, Sequence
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

# A function of the host's would count as called once the script waits for anything. These wait to be awaited themselves
_PRELUDE = """
async def __when_awaited(number):
    return await __perform(number)
"""
_FUNCTION = """
def {name}(*args, **kwargs):
    return __when_awaited(__prepare({name!r}, args, kwargs))
"""
# In a comprehension at the top level, Monty reads `id` in `for id in ids` as the builtin, unless a global has that name
_AS_GLOBAL = """
try:
    {name} = {name}
except NameError:
    pass
"""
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
        self._sleeps: dict[int, float] = {}
        self._slept = 0.0

    @property
    def printed(self) -> str:
        return self._printed.output

    async def run(self, code: str, functions: Collection[str], seed: str) -> object:
        """The value of the script's last expression."""
        try:
            async with AsyncExitStack() as stack:
                session = await self._open_session(stack, seed)
                await _settled(session.feed_run(_prelude_for(code, functions)))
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
            case "__prepare", (str(function), tuple(args), dict(kwargs)):
                try:
                    _refuse_objects([args, kwargs])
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
            await self._sleep(snapshot.args[0])
            return {"return_value": None}
        if name == "asyncio.sleep":
            self._sleeps[snapshot.call_id] = snapshot.args[0]
            return {"future": ...}
        return None

    async def _sleep(self, seconds: float) -> None:
        self._slept += max(seconds, 0)
        if self._slept > self._limits.seconds:
            raise ScriptError(f"A script can sleep for at most {self._limits.seconds:g} s in all.")
        await self._host.sleep(max(seconds, 0))

    async def _finish_round(self) -> dict[int, Settled]:
        results: dict[int, Settled] = {}
        if self._calls:
            values = await self._host.perform(list(self._calls.values()))
            results |= zip(self._calls, map(_as_result, values), strict=True)
        if self._sleeps:
            await self._sleep(max(self._sleeps.values()))
            results |= {each: {"return_value": None} for each in self._sleeps}
        self._calls.clear()
        self._sleeps.clear()
        return dict(sorted(results.items()))


def _prelude_for(code: str, functions: Collection[str]) -> str:
    """Defines the functions that the script names."""
    words = set(re.findall(r"\w+", code))
    parts = [_FUNCTION.format(name=name) for name in functions if name in words or not name.isascii()]
    targets = " ".join(re.findall(r"\bfor\b([\w\s,()*\[\]]{1,200}?)\bin\b", code))
    shadowed = set(re.findall(r"\b[a-z]+\b", targets)) & set(dir(builtins))
    parts += [_AS_GLOBAL.format(name=name) for name in sorted(shadowed)]
    return "".join([_PRELUDE, *parts])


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


def _refuse_objects(value: object) -> None:
    """Anything that JSON cannot hold would otherwise be passed as the text that describes it."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple | set | frozenset):
        for item in value:
            _refuse_objects(item)
    elif isinstance(value, str) and re.fullmatch(r"<(coroutine|function|generator) .*>", value):
        raise TypeError(f"an argument is {value}. Is an await missing?")
    elif isinstance(value, monty.MontyClassProxy | monty.MontyClassTypeProxy | monty.MontyStdTypeProxy | type):
        raise TypeError("pass plain values, lists and dicts, not objects or classes")


def _describe(error: monty.MontyError) -> str:
    if not isinstance(error, monty.MontyRuntimeError | monty.MontySyntaxError):
        return f"The sandbox stopped: {error}"
    frames = [frame for frame in error.traceback() if frame.filename != _PRELUDE_FILE]
    places = [f"Line {frame.line}: {(frame.source_line or '').strip()[:200]}" for frame in frames[-3:]]
    return "\n".join([*places, error.display("type-msg")[:2000]])
