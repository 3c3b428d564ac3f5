"""Parameters that the program fills in. The model never sees them, and they are known by type, not by name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from types import UnionType
from typing import Annotated, Any, Generic, TypeAlias, Union, get_args, get_origin

from typing_extensions import TypeVar

from toolbind.runtime.config import RunnableConfig
from toolbind.runtime.context import Runtime, StreamWriter, discard

Context = TypeVar("Context", default=Any)
State = TypeVar("State", default=Any)


@dataclass(kw_only=True)
class ToolRuntime(Generic[Context, State]):
    """Annotate a tool's parameter with this to reach the run.

    `idempotency_key` is the same each time one call is tried, across crashes too, and differs for any other call.
    `attempt` is 1 unless an earlier try of this very call had started, and so may have had its effect.
    """

    state: State
    context: Context
    config: RunnableConfig
    stream_writer: StreamWriter = discard
    tool_call_id: str | None = None
    store: Any = None
    tools: Sequence[Any] = field(default=(), repr=False)
    idempotency_key: str = ""
    attempt: int = 1


class InjectedToolArg:
    """`Annotated[T, InjectedToolArg]`: hidden from the model; your code adds it to the call's arguments."""

    def value(self, runtime: ToolRuntime) -> Any:
        return None


class InjectedToolCallId(InjectedToolArg):
    def value(self, runtime: ToolRuntime) -> Any:
        return runtime.tool_call_id


class InjectedStore(InjectedToolArg):
    def value(self, runtime: ToolRuntime) -> Any:
        return runtime.store


class InjectedState(InjectedToolArg):
    """The graph's state, or one field of it."""

    def __init__(self, field: str | None = None) -> None:
        self.field = field

    def value(self, runtime: ToolRuntime) -> Any:
        if self.field is None or runtime.state is None:
            return runtime.state
        state = runtime.state
        return state.get(self.field) if isinstance(state, dict) else getattr(state, self.field, None)


Injector: TypeAlias = Callable[[ToolRuntime], Any]


def _counterpart(kind: Any) -> Any:
    """Ours for one of LangChain's, so that its tools and half-migrated files work."""
    if not getattr(kind, "__module__", "").startswith(("langchain", "langgraph")):
        return None
    ours = (InjectedToolArg, InjectedToolCallId, InjectedStore, InjectedState, ToolRuntime, RunnableConfig)
    return next((own for own in ours if own.__name__ == getattr(kind, "__name__", None)), None)


def injector_for(hint: Any) -> Injector | None:
    origin = get_origin(hint) or hint
    if origin is Annotated:
        for marker in hint.__metadata__:
            if own := _counterpart(marker if isinstance(marker, type) else type(marker)):
                marker = own(getattr(marker, "field", None)) if own is InjectedState else own
            if isinstance(marker, type) and issubclass(marker, InjectedToolArg):
                marker = marker()
            if isinstance(marker, InjectedToolArg):
                return marker.value
        return injector_for(get_args(hint)[0])
    if origin in (Union, UnionType):
        return next(filter(None, map(injector_for, get_args(hint))), None)
    origin = _counterpart(origin) or origin
    if origin is ToolRuntime:
        return lambda runtime: runtime
    if origin is Runtime:
        return lambda runtime: Runtime(
            context=runtime.context, store=runtime.store, stream_writer=runtime.stream_writer
        )
    return attrgetter("config") if origin is RunnableConfig else None
