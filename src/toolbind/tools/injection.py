"""Parameters that the program fills in. The model never sees them, and they are known by type, not by name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, Generic, Protocol, Union, get_args, get_origin

from typing_extensions import TypeVar

from toolbind.concurrency.drivers import ASYNC, Driver
from toolbind.messages.types import ToolMessage
from toolbind.runtime.config import RunnableConfig
from toolbind.runtime.context import Context, ExecutionInfo, Runtime, Store, StreamWriter, discard

State = TypeVar("State", default=Any)

NO_TOOLS_TO_CALL = (
    "call_tool works only while a wrap_tool_call hook or a tool's body runs under an agent or a ToolNode, "
    "and on the very runtime that it was given, not on a copy."
)


class ToolCaller(Protocol):
    def call(self, name: str, args: Mapping[str, object]) -> ToolMessage: ...

    async def call_with(self, driver: Driver, name: str, args: Mapping[str, object]) -> ToolMessage: ...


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
    store: Store | None = None
    tools: Sequence[Any] = field(default=(), repr=False)
    idempotency_key: str = ""
    attempt: int = 1

    # `__caller__` is set while the body runs. It is no field, so comparisons and copies leave it out
    if TYPE_CHECKING:
        __caller__: ToolCaller = field(init=False)
    else:
        __slots__ = ("__caller__", "__dict__", "__weakref__")

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__

    @property
    def execution_info(self) -> ExecutionInfo | None:
        return Runtime().execution_info

    def call_tool(self, name: str, args: Mapping[str, object]) -> ToolMessage:
        """Call another of the agent's tools as the model would: through hooks, validation, approval and the journal.

        If that call needs approval, the run pauses. On resume this tool starts again from its first line, and each
        call that it had finished gives its recorded result.
        """
        return _caller_of(self).call(name, args)

    async def acall_tool(self, name: str, args: Mapping[str, object]) -> ToolMessage:
        return await _caller_of(self).call_with(ASYNC, name, args)


def _caller_of(runtime: ToolRuntime) -> ToolCaller:
    try:
        return runtime.__caller__
    except AttributeError:
        raise RuntimeError(NO_TOOLS_TO_CALL) from None


class InjectedToolArg:
    """`Annotated[T, InjectedToolArg]`: hidden from the model; your code adds it to the call's arguments."""

    def value(self, runtime: ToolRuntime) -> object:
        return None


class InjectedToolCallId(InjectedToolArg):
    def value(self, runtime: ToolRuntime) -> object:
        return runtime.tool_call_id


class InjectedStore(InjectedToolArg):
    def value(self, runtime: ToolRuntime) -> object:
        return runtime.store


class InjectedState(InjectedToolArg):
    """The graph's state, or one field of it."""

    def __init__(self, field: str | None = None) -> None:
        self.field = field

    def value(self, runtime: ToolRuntime) -> object:
        state = runtime.state
        if self.field is None or state is None:
            return state
        if isinstance(state, dict):
            return state.get(self.field)
        return getattr(state, self.field, None)


class _InjectedToolRuntime(InjectedToolArg):
    def value(self, runtime: ToolRuntime) -> object:
        return runtime


class _InjectedRuntime(InjectedToolArg):
    def value(self, runtime: ToolRuntime) -> object:
        return Runtime(context=runtime.context, store=runtime.store, stream_writer=runtime.stream_writer)


class _InjectedConfig(InjectedToolArg):
    def value(self, runtime: ToolRuntime) -> object:
        return runtime.config


_SHARED_WITH_LANGCHAIN = (
    InjectedToolArg,
    InjectedToolCallId,
    InjectedStore,
    InjectedState,
    ToolRuntime,
    RunnableConfig,
)
INJECTED_TYPES: dict[str, type] = {each.__name__: each for each in (*_SHARED_WITH_LANGCHAIN, Runtime)}


def injector_for(hint: object) -> InjectedToolArg | None:
    """What fills in a parameter with this type hint, or `None` if the model does."""
    origin = get_origin(hint) or hint
    if origin is Annotated:
        inner, *markers = get_args(hint)
        marked = next(filter(None, map(_as_injector, markers)), None)
        if (
            marked is None or type(marked) is InjectedToolArg
        ):  # The bare marker only hides it, and the type may say more
            return injector_for(inner) or marked
        return marked
    if origin in (Union, UnionType):
        return next(filter(None, map(injector_for, get_args(hint))), None)
    origin = _our_counterpart(origin) or origin
    if isinstance(origin, type) and ToolRuntime in origin.__mro__:
        return _InjectedToolRuntime()
    if origin is Runtime:
        return _InjectedRuntime()
    if origin is RunnableConfig:
        return _InjectedConfig()
    return None


def _as_injector(marker: object) -> InjectedToolArg | None:
    """A marker in `Annotated` is a class or an instance, ours or LangChain's."""
    ours = _our_counterpart(marker if isinstance(marker, type) else type(marker))
    if ours is InjectedState:
        return InjectedState(getattr(marker, "field", None))
    marker = ours or marker
    if isinstance(marker, type) and issubclass(marker, InjectedToolArg):
        return marker()
    if isinstance(marker, InjectedToolArg):
        return marker
    return None


def _our_counterpart(kind: object) -> type | None:
    """Our class for one of LangChain's, so that its tools and half-migrated files work."""
    if not getattr(kind, "__module__", "").startswith(("langchain", "langgraph")):
        return None
    name = getattr(kind, "__name__", None)
    return next((ours for ours in _SHARED_WITH_LANGCHAIN if ours.__name__ == name), None)
