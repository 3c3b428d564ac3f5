"""Seeing what happens: `capture()` for model requests, and observers for runs, nodes and tools too.

With no observer, nothing is recorded and nothing is paid.
"""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Self

from toolbind.messages.types import AIMessage, UsageMetadata

_local: ContextVar[tuple[Observer, ...]] = ContextVar("toolbind_observers", default=())
_enclosing: ContextVar[Activity | None] = ContextVar("toolbind_activity", default=None)
process_observers: list[Observer] = []


class Observer:
    """Is told when an activity starts and finishes, on the thread that performs it."""

    def started(self, activity: Activity) -> None: ...

    def finished(self, activity: Activity) -> None: ...


def observed() -> bool:
    """Whether it is worth building an `Activity`."""
    return bool(_local.get() or process_observers)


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
    """Something that takes time. `with` suits a plain block; code that yields calls `start` and `finish`."""

    parent: Activity | None = field(default_factory=_enclosing.get, repr=False)
    started_at: float = field(default=0.0, repr=False)
    duration: float = 0.0
    error: BaseException | None = None

    def start(self) -> Self:
        self.__observers = (*process_observers, *_local.get())
        self.started_at = time.time()
        self.__clock = time.perf_counter()
        for observer in self.__observers:
            observer.started(self)
        return self

    def finish(self, error: BaseException | None = None) -> None:
        self.duration = time.perf_counter() - self.__clock
        self.error = error
        for observer in reversed(self.__observers):
            observer.finished(self)

    def __enter__(self) -> Self:
        self.__token = _enclosing.set(self)
        return self.start()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        _enclosing.reset(self.__token)
        self.finish(error)


@dataclass(kw_only=True, eq=False, repr=False)
class GraphRun(Activity):
    name: str
    thread_id: str | None


@dataclass(kw_only=True, eq=False, repr=False)
class NodeRun(Activity):
    name: str
    step: int


@dataclass(kw_only=True, eq=False, repr=False)
class ToolRun(Activity):
    """A tool's body at work. `result` is what it returned, or the `ToolMessage` made from that."""

    name: str
    args: dict[str, Any]
    call_id: str | None
    result: Any = None


@dataclass(kw_only=True, eq=False)
class Exchange(Activity):
    """One request to a model. It holds no headers, and so no credentials.

    `body` is the bytes that were sent. `response` is the parsed body, or the list of a stream's events.
    `message` is the reply; once the turn is over it is the one that the program got, with any repairs noted.
    """

    provider: str
    model: str
    body: bytes = field(repr=False)
    url: str | None = None
    status: int | None = None
    response: Any = field(default=None, repr=False)
    message: AIMessage | None = field(default=None, repr=False)
    usage: UsageMetadata | None = None

    @property
    def request(self) -> Any:
        """The JSON body exactly as it was sent."""
        return json.loads(self.body)


def finish_exchange(exchange: Exchange | None, reply: AIMessage | None, error: BaseException | None = None) -> None:
    """End a request with what came of it. There is no exchange when nobody observes."""
    if exchange is None:
        return
    if reply is not None and error is None:
        exchange.message = reply
        exchange.usage = reply.usage_metadata
    exchange.finish(error)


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
