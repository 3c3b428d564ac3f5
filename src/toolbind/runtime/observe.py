"""Seeing what happens: `capture()` for model requests, and observers for runs, nodes and tools too.

With no observer, nothing is recorded and nothing is paid.
"""

from __future__ import annotations

import json
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self, TypeAlias, cast

from toolbind.messages.types import AIMessage, ToolMessage, UsageMetadata
from toolbind.runtime.config import Config

Pending: TypeAlias = Awaitable[None] | None


class Place(NamedTuple):
    """Where in the tree of activities the current code stands."""

    activity: Activity | None = None
    tag: str | None = None  # For the activities that start here


enclosing: ContextVar[Place] = ContextVar("toolbind_place", default=Place())  # noqa: B039
process_observers: list[Observer] = []
_local: ContextVar[tuple[Observer, ...]] = ContextVar("toolbind_observers", default=())


class Observer:
    """Is told of an activity on the thread that performs it. For an `Invocation`, it may return work to await."""

    hears_langchain = False  # Whether it wants to be told of what LangChain's objects do inside a run

    def started(self, activity: Activity) -> Pending: ...

    def streamed(self, activity: Activity, chunk: object) -> Pending: ...

    def dispatched(self, activity: Activity, name: str, data: object, is_async: bool) -> Pending:
        """Code inside the activity has sent an event of its own."""

    def retrying(self, exchange: Exchange) -> None:
        """An attempt has failed, and the same request will be sent again after a wait."""

    def finished(self, activity: Activity) -> Pending: ...

    def entered(self, activity: Activity, tag: str | None) -> Callable[[], None] | None:
        """The activity's own code is about to run. What this returns is called when it stops, in the same context."""


def observed() -> bool:
    """Whether it is worth building an `Exchange`."""
    return bool(_local.get() or process_observers)


def is_watched(config: Config) -> bool:
    """Whether it is worth building an `Invocation`."""
    return bool(_local.get() or process_observers or enclosing.get().activity or (config and config.get("callbacks")))


@contextmanager
def observing(observer: Observer) -> Iterator[None]:
    """Tell the observer of all that happens inside the block."""
    token = _local.set((*_local.get(), observer))
    try:
        yield
    finally:
        _local.reset(token)


@dataclass(kw_only=True, eq=False)
class Activity:
    """Something that takes time. `invocations.py` has the kinds that are not in this file."""

    parent: Activity | None = field(default_factory=lambda: enclosing.get().activity, repr=False)
    started_at: float = field(default=0.0, repr=False)
    duration: float = 0.0
    error: BaseException | None = None

    observers = cast("tuple[Observer, ...]", ())
    __clock__ = 0.0

    def start(self) -> Self:
        for observer in note_start(self):
            observer.started(self)
        return self

    def finish(self, error: BaseException | None = None) -> None:
        note_end(self, error)
        for observer in reversed(self.observers):
            observer.finished(self)


def note_start(activity: Activity) -> tuple[Observer, ...]:
    """Start the clock, and settle who is told."""
    activity.observers = tuple(dict.fromkeys([*observers_around(activity), *activity.observers]))
    activity.started_at = time.time()
    activity.__clock__ = time.perf_counter()
    return activity.observers


def note_end(activity: Activity, error: BaseException | None) -> None:
    activity.duration = time.perf_counter() - activity.__clock__
    activity.error = error


def observers_around(activity: Activity) -> tuple[Observer, ...]:
    inherited = activity.parent.observers if activity.parent else ()
    return (*process_observers, *_local.get(), *inherited)


class Retry(NamedTuple):
    """An attempt that failed. `failed_after` counts the seconds since the first attempt began."""

    status: int | None
    error: Exception
    failed_after: float
    wait: float


@dataclass(kw_only=True, eq=False)
class Exchange(Activity):
    """One request to a model. It holds no headers, and so no credentials.

    `body` is the bytes that were sent. `response` is the parsed body, or the list of a stream's events.
    `message` is the reply; once the turn is over it is the one that the program got, with any repairs noted.
    `retries` has the attempts before the last one, all of which sent these bytes.
    """

    provider: str
    model: str
    body: bytes = field(repr=False)
    url: str | None = None
    status: int | None = None
    response: Any = field(default=None, repr=False)
    message: AIMessage | None = field(default=None, repr=False)
    usage: UsageMetadata | None = None
    retries: list[Retry] = field(default_factory=list, repr=False)

    @property
    def request(self) -> Any:
        """The JSON body exactly as it was sent."""
        return json.loads(self.body)


def note_retry(exchange: Exchange, error: Exception, wait: float) -> None:
    exchange.retries.append(Retry(exchange.status, error, time.perf_counter() - exchange.__clock__, wait))
    exchange.status = None  # The next attempt may get no response at all
    for observer in exchange.observers:
        observer.retrying(exchange)


def finish_exchange(exchange: Exchange | None, reply: AIMessage | None, error: BaseException | None = None) -> None:
    """End a request with what came of it. There is no exchange when nobody observes."""
    if exchange is None:
        return
    if reply is not None and error is None:
        exchange.message = reply
        exchange.usage = reply.usage_metadata
    exchange.finish(error)


@dataclass(kw_only=True, eq=False)
class SkippedCall(Activity):
    """A tool call whose body did not run, since the call was faulty or a person declined it."""

    name: str
    input: object
    call_id: str | None
    result: ToolMessage

    @property
    def outcome(self) -> Literal["refused", "rejected", "answered"]:
        match self.result.response_metadata.get("declined"):
            case "reject":
                return "rejected"
            case "respond":
                return "answered"
        return "refused"


class _Collector(Observer):
    def __init__(self) -> None:
        self.exchanges: list[Exchange] = []

    def started(self, activity: Activity) -> None:
        if isinstance(activity, Exchange):
            self.exchanges.append(activity)


@contextmanager
def capture() -> Iterator[list[Exchange]]:
    """Collect every model request made inside the block, in the order they start."""
    collector = _Collector()
    with observing(collector):
        yield collector.exchanges
