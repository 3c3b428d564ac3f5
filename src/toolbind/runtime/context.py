"""`Runtime`: what a run was given, for its nodes and hooks."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Generic, TypeAlias

from typing_extensions import TypeVar

if TYPE_CHECKING:
    from toolbind.runtime.scope import Scope
    from toolbind.store.base import BaseStore

    Store: TypeAlias = BaseStore
else:
    Store = Any  # For pydantic, which reads these hints. A program without a store imports none

Context = TypeVar("Context", default=Any)
StreamWriter: TypeAlias = Callable[[Any], None]


current_scope: ContextVar[Scope | None] = ContextVar("toolbind_scope", default=None)


def discard(chunk: object) -> None:
    """The stream writer of a run that nobody streams."""


@dataclass(frozen=True, kw_only=True)
class ExecutionInfo:
    """Which attempt at which task is running. `checkpoint_id` is empty without a checkpointer."""

    checkpoint_id: str
    checkpoint_ns: str
    task_id: str
    thread_id: str | None = None
    run_id: str | None = None
    node_attempt: int = 1
    node_first_attempt_time: float | None = None


@dataclass(frozen=True, kw_only=True)
class Runtime(Generic[Context]):
    """What a run was given. A node receives it by having a parameter named `runtime`."""

    context: Context = None  # type: ignore[assignment]
    store: Store | None = None
    stream_writer: StreamWriter = field(default=discard, repr=False)

    @property
    def execution_info(self) -> ExecutionInfo | None:
        """Of the task that asks. `None` outside a graph."""
        scope = current_scope.get()
        return scope.task.execution_info if scope else None

    def override(self, **changes: Any) -> Runtime[Context]:
        return replace(self, **changes)
