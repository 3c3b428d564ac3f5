"""Where in a run the current code stands, and what it can reach from there: the config, the store and the stream."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol, TypeVar, cast

from toolbind.concurrency.drivers import Driver, Work
from toolbind.errors import ToolTimeoutError
from toolbind.messages.types import AIMessage, BaseMessage
from toolbind.runtime.children import Children, shielded_if
from toolbind.runtime.config import Config, RunnableConfig, merge_configs
from toolbind.runtime.context import Context, ExecutionInfo, Runtime, Store, StreamWriter, discard, scope_variable
from toolbind.runtime.ledger import Ledger
from toolbind.runtime.observe import Activity
from toolbind.util.values import digest, new_id

T = TypeVar("T")

current_scope: ContextVar[Scope | None] = scope_variable


class Meter(Protocol):
    """Counts what the model requests in a run use, those of its sub-agents too."""

    async def count(self, driver: Driver, request: MeteredRequest) -> None: ...

    def close(self) -> None:
        """The run has ended, paused or failed."""


class MeteredRequest(NamedTuple):
    model: str
    url: str
    messages: Sequence[BaseMessage]
    tools: Sequence[Mapping[str, object]]
    reply: AIMessage


class RunningTask(Protocol):
    """One node at work, as the layers below the engine see it."""

    @property
    def id(self) -> str:
        """Stays the same when the task is resumed, also after `update_state`, and differs for every other."""

    @property
    def ns(self) -> str:
        """Its namespace: a `node:id` for each graph around it, joined by "|"."""

    @property
    def config(self) -> RunnableConfig: ...

    @property
    def runtime(self) -> Runtime: ...

    @property
    def ledger(self) -> Ledger | None: ...

    @property
    def state(self) -> Any: ...

    @property
    def meter(self) -> Meter | None: ...

    @property
    def streams_tokens(self) -> bool: ...

    @property
    def execution_info(self) -> ExecutionInfo | None: ...

    def message_stream(self, config: RunnableConfig) -> Callable[[BaseMessage], None]: ...


def node_names_in(ns: str) -> list[str]:
    """A namespace without its task ids."""
    return [part.partition(":")[0] for part in ns.split("|")]


class Scope:
    """A place in a task: its node, or one tool call in it.

    A node that is resumed starts again from its first line, and must find its earlier questions, calls and subgraphs
    in the journal. So each claims a path in its scope: a label, and how many with that label came before.
    Each call has a scope of its own, so calls that run side by side cannot swap numbers.
    """

    __slots__ = (
        "_children",
        "_has_own_config",
        "activity",
        "config",
        "counts",
        "has_returned",
        "jump",
        "outer",
        "path",
        "task",
    )

    def __init__(self, task: RunningTask, path: str = "", config: Config = None, outer: Scope | None = None) -> None:
        self.task = task
        self.outer = outer  # The scope that this one runs inside, in the same graph or the one above
        self.has_returned = False
        self.path = path
        self.config = config  # Where it differs from the task's
        self.activity: Activity | None = None  # While it is watched
        self.counts: dict[str, int] = {}
        self.jump: str | None = None  # From a middleware hook to the router after it
        self._children: Children | None = None
        self._has_own_config = False

    @property
    def children(self) -> Children:
        with _lock:
            if self._children is None:
                self._children = Children(are_recorded=self.task.ledger is not None)
            return self._children

    @property
    def is_in_background(self) -> bool:
        """Whether code that runs here has outlived a node or a tool that returned. Nothing will start it again."""
        for scope in self._with_outer():
            if scope.has_returned:
                return True
            if scope._children and scope._children.is_closed:  # noqa: SLF001
                break
        return False

    def _with_outer(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.outer

    def _children_around(self) -> list[Children]:
        return [scope._children for scope in self._with_outer() if scope._children]  # noqa: SLF001

    # The rules of `children.py`

    async def as_parent(self, driver: Driver, work: Work[T]) -> T:
        """Await a node, a tool's body or a call's hooks."""
        try:
            value = await work
        except BaseException as error:
            if isinstance(error, Exception) and not isinstance(error, ToolTimeoutError):
                await self.children.parent_raised(driver, error)
            self.children.close()  # A cancel, Ctrl-C or a time limit waits for nothing
            raise
        if self._children:
            await self._children.parent_returned(driver)
        return value

    async def as_child(self, work: Callable[[], Work[T]]) -> T:
        """Do work that the program may have started beside other work."""
        if self.task.ledger is None:
            return await work()
        with self.children.child():
            return await work()

    def outlasting_a_pause(self, driver: Driver, work: Work[T]) -> Work[T]:
        """For a tool call, which a `TaskGroup` would cancel when a task beside it pauses."""
        if not driver.is_async or self.task.ledger is None or not self._children_around():
            return work
        return shielded_if(lambda: any(each.is_pause_on_its_way for each in self._children_around()), work)

    # Paths

    def next_number(self, label: str) -> int:
        with _lock:
            number = self.counts.get(label, 0)
            self.counts[label] = number + 1
        return number

    def claim(self, label: str) -> str:
        """The path of the next thing with this label. Paths are part of the stored format."""
        return f"{self.path}/{label}#{self.next_number(label)}"

    def release(self, label: str) -> None:
        """Give the last claim back, so that a retry gets the same path."""
        self.counts[label] -= 1

    def key_of(self, path: str) -> str:
        """What the journal knows a claimed path by."""
        return digest(self.task.id + path)

    # The config

    def config_for_program(self) -> RunnableConfig:
        """The config as a node or a tool gets it."""
        if not self._has_own_config:
            self.config = self.tie(self.config or self.task.config)
            self._has_own_config = True
        return cast(RunnableConfig, self.config)

    def hand_on(self, activity: Activity, watched: RunnableConfig) -> None:
        """Give the config of a watched invocation to the code in this scope, which may hold its config already."""
        self.activity = activity
        config = self.config_for_program()
        config.pop("run_name", None)
        config.pop("run_id", None)
        if "callbacks" in watched:
            config["callbacks"] = watched["callbacks"]

    def tie(self, config: RunnableConfig) -> RunnableConfig:
        """A copy of the config that leads back to this scope, also on a thread that did not inherit `current_scope`."""
        if not self.task.ns:
            return config.copy()
        namespace = _TiedNamespace(self.task.ns)
        namespace.scope = self
        return {**config, "configurable": {**config["configurable"], "checkpoint_ns": namespace}}


class _TiedNamespace(str):
    """A config's `checkpoint_ns`. Programs copy, compare, log and store configs, so the link hides in a string."""

    scope: Scope

    def __deepcopy__(self, memo: object) -> _TiedNamespace:
        return self

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def _scope_in(config: Config) -> Scope | None:
    namespace = config and (config.get("configurable") or {}).get("checkpoint_ns")
    return namespace.scope if isinstance(namespace, _TiedNamespace) else None


_lock = threading.Lock()  # The threads that a node or a tool starts share its scope


class NoTask:
    """Stands in for the task where a tool, a `ToolNode` or a lambda is invoked outside any graph."""

    ns = ""
    ledger = None
    state = None
    meter = None
    streams_tokens = False
    execution_info = None
    runtime: Runtime = Runtime()

    def __init__(self, config: RunnableConfig) -> None:
        self.id = new_id()
        self.config = config

    def message_stream(self, config: RunnableConfig) -> Callable[[BaseMessage], None]:
        return discard


def find_scope(config: Config) -> Scope | None:
    """The scope that this code runs in, or else the one that its config came from."""
    return current_scope.get() or _scope_in(config)


def scope_for(config: Config) -> Scope:
    """`find_scope`, or outside any graph a scope of its own."""
    return find_scope(config) or Scope(NoTask(merge_configs(None, config)))


def require_scope(caller: str) -> Scope:
    scope = current_scope.get()
    if scope is None:
        raise RuntimeError(f"{caller} works only inside a graph's node or tool, while the graph runs.")
    return scope


def ensure_config(config: Config = None) -> RunnableConfig:
    """The given config on top of that of the surrounding run."""
    scope = current_scope.get()
    if scope is None:
        return merge_configs(None, config)
    return merge_configs(scope.config or scope.task.config, config)


def get_config() -> RunnableConfig:
    return require_scope("get_config()").config_for_program()


def get_runtime(context_schema: type[Context] | None = None) -> Runtime[Context]:
    """The run's `Runtime`. `context_schema` only tells a type checker what its context is."""
    return require_scope("get_runtime()").task.runtime


def get_store() -> Store:
    """The run's store. In a graph that was compiled without one, it is `None`."""
    return cast(Store, require_scope("get_store()").task.runtime.store)


def get_stream_writer() -> StreamWriter:
    """A function that sends a value to the `custom` stream."""
    return require_scope("get_stream_writer()").task.runtime.stream_writer
