"""`Invocation`: one call of a graph, a node, a model, a tool or a step of a chain, as its observers see it.

Callbacks, `astream_events` and OpenTelemetry are all observers of these. An invocation has the observers of the one
around it, and is built only while `is_watched`.
"""

from __future__ import annotations

import warnings
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import AbstractContextManager, aclosing, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar, cast

from toolbind.concurrency.drivers import Driver, Work
from toolbind.messages.chunks import AIMessageChunk
from toolbind.messages.types import BaseMessage
from toolbind.runtime.adapter import adapter, is_langchain_loaded
from toolbind.runtime.config import Config, RunnableConfig
from toolbind.runtime.observe import Activity, Place, enclosing, is_watched, note_end, note_start, observers_around
from toolbind.runtime.scope import ensure_config

if TYPE_CHECKING:
    from uuid import UUID

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Work[Any]])
Kind: TypeAlias = Literal["chain", "chat_model", "llm", "tool", "prompt", "parser", "retriever"]

FIRST_STEP = "seq:step:1"  # LangGraph's tag for whatever a node calls

_NO_LANGCHAIN = "config['callbacks'] has no effect, since its handlers need the package langchain-core."


def _enclosing_tags() -> list[str]:
    tag = enclosing.get().tag
    return [tag] if tag else []


@dataclass(kw_only=True, eq=False, repr=False)
class Invocation(Activity):
    """Await `around` some work, iterate `over` a stream, or call `begin`, `chunk` and `end`.

    After `begin`, `config` is the one for whatever this invocation calls.
    """

    name: str
    config: RunnableConfig
    is_async: bool
    kind: Kind = "chain"
    input: Any = None
    output: Any = None
    subject: object = None  # The model or the tool
    own_tags: list[str] = field(default_factory=_enclosing_tags)  # Unlike the config's, they are not inherited
    own_callbacks: Any = None  # Likewise
    involves_langchain: bool = False  # Whether LangChain's code may run inside it, and needs the config
    wants_chunks: bool = False  # An observer sets it, so that a model streams even under `invoke`

    @cached_property
    def id(self) -> UUID:
        from uuid import UUID, uuid4

        given = self._given_id
        return UUID(str(given)) if given else uuid4()

    @property
    def tags(self) -> list[str]:
        return list(dict.fromkeys([*self.own_tags, *self.config.get("tags", ())]))

    def __post_init__(self) -> None:
        self.config = self.config.copy()
        self.run_name = self.config.pop("run_name", "") or self.name
        self._given_id = self.config.pop("run_id", None)

    async def begin(self) -> None:
        self._add_bridge()
        for observer in note_start(self):
            pending = observer.started(self)
            if pending:
                await pending

    async def chunk(self, chunk: object) -> None:
        for observer in self.observers:
            pending = observer.streamed(self, chunk)
            if pending:
                await pending

    async def end(self, error: BaseException | None = None) -> None:
        note_end(self, error)
        for observer in reversed(self.observers):
            pending = observer.finished(self)
            if pending:
                await pending

    async def around(self, work: Callable[[], Work[T]], child_tag: str | None = None) -> T:
        """Unless the work has set `output`, that is its result."""
        await self.begin()
        try:
            with self.as_parent(child_tag):
                result = await work()
        except BaseException as error:
            await self.end(error)
            raise
        if self.output is None:
            self.output = result
        await self.end()
        return result

    async def over(self, open_stream: Callable[[], AsyncGenerator[T, None]]) -> AsyncGenerator[T, None]:
        """The output is the sum of the chunks."""
        await self.begin()
        try:
            async with aclosing(self.as_parent_of(open_stream())) as stream:
                async for chunk in stream:
                    self.output = joined(self.output, chunk)
                    await self.chunk(chunk)
                    yield chunk
        except BaseException as error:
            await self.end(error)
            raise
        await self.end()

    def as_parent(self, child_tag: str | None = None) -> _AsParent:
        return _AsParent(self, child_tag)

    async def as_parent_of(self, stream: AsyncGenerator[T, None], tag: str | None = None) -> AsyncGenerator[T, None]:
        """A stream's consumer runs between its chunks, and must not be taken for a child."""
        async with aclosing(stream):
            while True:
                with self.as_parent(tag):
                    try:
                        chunk = await anext(stream)
                    except StopAsyncIteration:
                        return
                yield chunk

    def _add_bridge(self) -> None:
        """The observer that calls the config's handlers, and gives LangChain's code its config."""
        has_handlers = bool(self.config.get("callbacks") or self.own_callbacks)
        has_listener = any(observer.hears_langchain for observer in observers_around(self))
        if not (has_handlers or self.involves_langchain or (has_listener and is_langchain_loaded())):
            return
        try:
            adapter("callbacks").attach(self)
        except ImportError:
            warnings.warn(_NO_LANGCHAIN, stacklevel=2)


class _AsParent:
    """While it is entered, what starts is a child of the invocation."""

    def __init__(self, invocation: Invocation, tag: str | None) -> None:
        self._invocation = invocation
        self._tag = tag

    def __enter__(self) -> None:
        invocation = self._invocation
        self._token = enclosing.set(Place(invocation, self._tag))
        self._exits = [observer.entered(invocation, self._tag) for observer in invocation.observers]

    def __exit__(self, *error: object) -> None:
        for leave in reversed(self._exits):
            if leave:
                leave()
        enclosing.reset(self._token)


@dataclass(kw_only=True, eq=False, repr=False)
class GraphRun(Invocation):
    thread_id: str | None
    plain_metadata: dict[str, Any]  # What the config's `metadata` has of plain values, not named like a secret


@dataclass(kw_only=True, eq=False, repr=False)
class NodeRun(Invocation):
    step: int


@dataclass(kw_only=True, eq=False, repr=False)
class ModelRun(Invocation):
    """One turn of a model, which may take several `Exchange`s."""

    kind: Kind = "chat_model"
    options: dict[str, Any]


@dataclass(kw_only=True, eq=False, repr=False)
class ToolRun(Invocation):
    """A tool's body at work. `result` is what it returned, and `output` is what its caller gets."""

    kind: Kind = "tool"
    call_id: str | None
    proposed: object = None  # The model's arguments, if a person has edited them
    result: Any = None


def as_step(number: int) -> AbstractContextManager[None]:
    """Tags what starts inside it with its place in a sequence."""
    sequence = enclosing.get().activity
    if isinstance(sequence, Invocation):
        return sequence.as_parent(f"seq:step:{number}")
    return nullcontext()


def joined(so_far: Any, chunk: object) -> Any:
    """Chunks add up if they can. Otherwise the latest stands for all."""
    is_whole_message = isinstance(so_far, BaseMessage) and not isinstance(so_far, AIMessageChunk)
    if hasattr(so_far, "__add__") and not is_whole_message:
        return so_far + chunk
    return chunk


async def gathered(chunks: AsyncIterator[object]) -> object:
    whole = None
    async for chunk in chunks:
        whole = joined(whole, chunk)
    return whole


def step_of(runnable: Any, driver: Driver, input: object, config: Config, kind: Kind = "chain") -> Invocation:
    name = runnable.get_name()
    return Invocation(name=name, kind=kind, input=input, config=ensure_config(config), is_async=driver.is_async)


def observable(kind: Kind) -> Callable[[Method], Method]:
    """For the `__invoke__` of a chain's step. Unwatched, it adds one check and no coroutine."""

    def decorate(invoke: Method) -> Method:
        @wraps(invoke)
        def watched_invoke(self: object, driver: Driver, input: object, config: Config, **kwargs: object) -> Work[Any]:
            if not is_watched(config):
                return invoke(self, driver, input, config, **kwargs)
            step = step_of(self, driver, input, config, kind)
            return step.around(lambda: invoke(self, driver, input, step.config, **kwargs))

        return cast(Method, watched_invoke)

    return decorate
