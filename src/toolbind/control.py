"""Values that steer a graph."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Self

from typing_extensions import TypeVar

from toolbind.errors import ModelConnectionError, ModelError, RateLimitError, ToolbindError, ToolException

START = "__start__"
END = "__end__"
INTERRUPT = "__interrupt__"

Destination = TypeVar("Destination", default=Any)


@dataclass(frozen=True, slots=True)
class Send:
    """Run `node` in the next step, with `arg` in place of the state."""

    node: str
    arg: Any


@dataclass(frozen=True, kw_only=True)
class Command(Generic[Destination]):
    """From a node or a tool: update the state and go somewhere. As a graph's input: resume it."""

    PARENT: ClassVar[Literal["__parent__"]] = "__parent__"

    graph: str | None = None
    update: Any = None
    resume: Any = None
    goto: str | Send | Sequence[str | Send] = ()

    def __repr__(self) -> str:
        given = [f"{key}={value!r}" for key, value in vars(self).items() if value]
        return f"Command({', '.join(given)})"


@dataclass(frozen=True, slots=True)
class Overwrite:
    """Set a state key to `value`, bypassing its reducer."""

    value: Any


@dataclass(frozen=True, slots=True)
class Interrupt:
    """A question that paused a run. Answer it with `Command(resume={interrupt.id: answer})`.

    `kind` is "approval" for a guarded tool call, and "review" for several of them, which `parts` then lists.
    """

    value: Any
    id: str = ""
    response_schema: Any = None
    kind: Literal["question", "approval", "review"] = field(default="question", repr=False, compare=False)
    parts: tuple[Interrupt, ...] = field(default=(), repr=False, compare=False)


@dataclass(frozen=True)
class NodeError:
    """What a node's `error_handler` gets in a parameter that has this type, or the name `error`."""

    node: str
    error: BaseException


class GraphSignal(Exception):
    """Unwinds a node on its way to the engine. Code that catches exceptions must let it pass."""

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        """Code that is written for LangGraph lets only its `GraphBubbleUp` pass, so beside it this is one too."""
        theirs = getattr(sys.modules.get("langgraph.errors"), "GraphBubbleUp", None)
        return super().__new__(_with_base(cls, theirs) if theirs else cls, *args)  # type: ignore[arg-type]


@cache
def _with_base(signal: type, base: type) -> Any:
    if issubclass(signal, base):
        return signal
    return type(signal.__name__, (signal, base), {"__module__": signal.__module__})


class GraphInterrupt(GraphSignal):
    """Pauses the run."""

    def __init__(self, interrupts: Sequence[Interrupt] = ()) -> None:
        super().__init__(tuple(interrupts))
        self.interrupts = tuple(interrupts)


class ParentCommand(GraphSignal):
    """Carries a `Command(graph=Command.PARENT)` out of a subgraph, with any that were given in the same step."""

    def __init__(self, command: Command[Any], *more: Command[Any]) -> None:
        super().__init__(command, *more)
        self.command = command
        self.commands = [command, *more]

    @classmethod
    def joining(cls, signals: Sequence[ParentCommand]) -> ParentCommand:
        return cls(*(command for signal in signals for command in signal.commands))


_BUGS = (ValueError, TypeError, ArithmeticError, ImportError, LookupError, NameError, SyntaxError, RuntimeError)


def is_transient(error: Exception) -> bool:
    """Whether trying again could help: yes for network and server trouble, no for what looks like a bug."""
    if isinstance(error, ConnectionError | ModelConnectionError | RateLimitError):
        return True
    if isinstance(error, ModelError):
        return (error.status or 0) >= 500
    status = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(status, int):
        return status >= 500
    return not isinstance(error, (*_BUGS, ToolbindError, OSError, ReferenceError, StopIteration, StopAsyncIteration))


class RetryPolicy(NamedTuple):
    """When to run a failed node again. Intervals are in seconds."""

    initial_interval: float = 0.5
    backoff_factor: float = 2.0
    max_interval: float = 128.0
    max_attempts: int = 3
    jitter: bool = True
    retry_on: type[Exception] | Sequence[type[Exception]] | Callable[[Exception], bool] = is_transient

    def covers(self, error: Exception) -> bool:
        if isinstance(error, GraphSignal):
            return False
        # Another try could repeat an effect. Only a tool's own `timeout`, which the program set, is left to the policy
        if isinstance(error, ToolException) and error.outcome_unknown and not isinstance(error, TimeoutError):
            return False
        if isinstance(self.retry_on, type):
            return isinstance(error, self.retry_on)
        if isinstance(self.retry_on, Sequence):
            return isinstance(error, tuple(self.retry_on))
        return self.retry_on(error)

    def delay(self, failures: int) -> float:
        """How long to wait after this many failures in a row."""
        try:
            interval = min(self.max_interval, self.initial_interval * self.backoff_factor ** (failures - 1))
        except OverflowError:
            interval = self.max_interval
        if not self.jitter:
            return interval
        from random import uniform

        return interval * uniform(1, 1.5)
