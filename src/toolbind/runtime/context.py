"""What code inside a run can reach: the config, the context, the store, the stream, and `interrupt`."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeAlias, TypedDict, TypeVar

from toolbind.control import GraphInterrupt, Interrupt
from toolbind.util.values import digest, new_id

if TYPE_CHECKING:
    from toolbind.concurrency.drivers import Driver
    from toolbind.messages.types import BaseMessage

Context = TypeVar("Context")
StreamWriter: TypeAlias = Callable[[Any], None]


class RunnableConfig(TypedDict, total=False):
    configurable: dict[str, Any]
    metadata: dict[str, Any]
    tags: list[str]
    recursion_limit: int
    max_concurrency: int | None
    run_name: str
    run_id: Any
    callbacks: Any


def discard(chunk: Any) -> None:
    """The stream writer of a run that nobody streams."""


@dataclass(frozen=True, kw_only=True)
class Runtime(Generic[Context]):
    """What a run was given. A node receives it by having a parameter named `runtime`."""

    context: Context = None  # type: ignore[assignment]
    store: Any = None
    stream_writer: StreamWriter = field(default=discard, repr=False)

    def override(self, **changes: Any) -> Runtime[Context]:
        return replace(self, **changes)


class Ledger(Protocol):
    """A task's memory of its tool calls and of the answers to its questions, kept across crashes."""

    durable: bool
    failed_in_this_run: set[str]

    def is_answered(self, interrupt_id: str, *, may_use_spare: bool = False) -> bool: ...

    def answer(self, interrupt_id: str) -> Any: ...

    def read(self, key: str) -> dict[str, Any] | None: ...

    async def write(self, driver: Driver, key: str, note: dict[str, Any], *, flush: bool = False) -> None: ...

    async def retract(self, driver: Driver, interrupt_id: str) -> None: ...


class RunningTask(Protocol):
    """One node at work, as the layers below the engine see it."""

    @property
    def id(self) -> str:
        """Stays the same when the task is resumed, also after `update_state`, and differs for every other."""

    @property
    def ns(self) -> str:
        """Its place: a `node:id` for each graph around it, joined by "|"."""

    @property
    def config(self) -> RunnableConfig: ...

    @property
    def runtime(self) -> Runtime[Any]: ...

    @property
    def ledger(self) -> Ledger | None: ...

    @property
    def state(self) -> Any: ...

    @property
    def streams_tokens(self) -> bool: ...

    def message_stream(self, config: RunnableConfig) -> Callable[[BaseMessage], None]: ...


class Scope:
    """A place in a task: its node, or one tool call in it.

    Questions, calls and subgraphs are numbered within their scope, so parallel calls cannot swap numbers.
    """

    __slots__ = ("config", "counts", "jump", "path", "task")

    def __init__(self, task: RunningTask, path: str = "", config: RunnableConfig | None = None) -> None:
        self.task = task
        self.path = path
        self.config = config
        self.counts: dict[str, int] = {}
        self.jump: str | None = None  # From a middleware hook to the router after it

    def claim(self, label: str) -> str:
        """The path of the next thing with this label."""
        count = self.counts[label] = self.counts.get(label, -1) + 1
        return f"{self.path}/{label}#{count}"

    def release(self, label: str) -> None:
        """Give the last claim back, so that a retry gets the same path."""
        self.counts[label] -= 1


current_scope: ContextVar[Scope | None] = ContextVar("toolbind_scope", default=None)


class _NoTask:
    """Stands in where a `ToolNode` or a lambda is invoked outside any graph."""

    ledger = state = None
    ns = ""
    streams_tokens = False
    runtime: Runtime[Any] = Runtime()

    def __init__(self, config: RunnableConfig) -> None:
        self.id = new_id()
        self.config = config

    def message_stream(self, config: RunnableConfig) -> Callable[[BaseMessage], None]:
        return discard


def detached_scope(config: RunnableConfig | None) -> Scope:
    return Scope(_NoTask(merge_configs(None, config)))


def require_scope(caller: str) -> Scope:
    if (scope := current_scope.get()) is None:
        raise RuntimeError(f"{caller} works only inside a graph's node or tool, while the graph runs.")
    return scope


def merge_configs(base: RunnableConfig | None, extra: RunnableConfig | None) -> RunnableConfig:
    merged: dict[str, Any] = {"tags": [], "metadata": {}, "configurable": {}}
    for config in (base, extra):
        for key, value in (config or {}).items():
            if value is None:
                continue
            if key == "tags":
                merged[key] = list(dict.fromkeys([*merged[key], *value]))  # type: ignore[misc]
            elif key in ("metadata", "configurable"):
                merged[key].update(value)
            elif key in RunnableConfig.__optional_keys__:
                merged[key] = value
            else:
                merged["configurable"][key] = value
    return merged  # type: ignore[return-value]


def ensure_config(config: RunnableConfig | None = None) -> RunnableConfig:
    """The given config on top of that of the surrounding run."""
    scope = current_scope.get()
    return merge_configs((scope.config or scope.task.config) if scope else None, config)


def get_config() -> RunnableConfig:
    scope = require_scope("get_config()")
    return scope.config or scope.task.config


def get_runtime(context_schema: type[Context] | None = None) -> Runtime[Context]:
    return require_scope("get_runtime()").task.runtime


def get_store() -> Any:
    return require_scope("get_store()").task.runtime.store


def get_stream_writer() -> StreamWriter:
    """A function that sends a value to the `custom` stream."""
    return require_scope("get_stream_writer()").task.runtime.stream_writer


def interrupt(value: Any, *, response_schema: Any = None) -> Any:
    """Pause the run with a question, and return the answer once it is resumed.

    On resume the node or tool starts again from its first line, and its questions get their answers in order.
    """
    scope = require_scope("interrupt()")
    if isinstance(scope.task, _NoTask):
        raise RuntimeError("interrupt() needs a graph to pause.")
    interrupt_id = digest(scope.task.id + scope.claim("?"))
    ledger = scope.task.ledger
    if ledger is not None and ledger.is_answered(interrupt_id, may_use_spare=not scope.path):
        answer = ledger.answer(interrupt_id)
        return answer if response_schema is None else _conform(answer, response_schema)
    if response_schema is not None and not isinstance(response_schema, dict):
        from pydantic import TypeAdapter

        response_schema = TypeAdapter(response_schema).json_schema()
    raise GraphInterrupt([Interrupt(value, interrupt_id, response_schema)])


def _conform(answer: Any, schema: Any) -> Any:
    from pydantic import TypeAdapter

    return answer if isinstance(schema, dict) else TypeAdapter(schema).validate_python(answer)
