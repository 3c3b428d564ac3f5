"""`astream_events`: all that happens inside a runnable, as LangChain's events of version 2."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from typing import Any, Literal, Required, TypedDict

from toolbind.concurrency.drivers import ASYNC, Outbox, run
from toolbind.runtime.config import Config
from toolbind.runtime.invocations import Invocation, NodeRun
from toolbind.runtime.observe import Activity, Observer, enclosing, observing
from toolbind.runtime.scope import find_scope


class StreamEvent(TypedDict, total=False):
    event: Required[str]
    name: Required[str]
    run_id: Required[str]
    parent_ids: Required[list[str]]  # From the outermost in
    tags: Required[list[str]]
    metadata: Required[dict[str, Any]]
    data: Required[Any]


class Filters(TypedDict, total=False):
    """An event passes if any `include_…` that is given takes it, and no `exclude_…` does."""

    include_names: Sequence[str] | None
    include_types: Sequence[str] | None
    include_tags: Sequence[str] | None
    exclude_names: Sequence[str] | None
    exclude_types: Sequence[str] | None
    exclude_tags: Sequence[str] | None


async def stream_events(
    open_stream: Callable[[], AsyncGenerator[object, None]], version: Literal["v2"], filters: Filters
) -> AsyncGenerator[StreamEvent, None]:
    if version != "v2":
        raise ValueError(f"astream_events has only version='v2', not {version!r}.")
    listener = _Listener(filters)

    async def drain() -> None:
        with observing(listener):
            async with aclosing(open_stream()) as stream:
                async for _ in stream:
                    pass

    async with aclosing(ASYNC.relay(drain, listener.outbox)) as events:
        async for event in events:
            yield event


def dispatch_custom_event(name: str, data: object, *, config: Config = None) -> None:
    """Send an event of your own to `astream_events` and to the callbacks, from inside a node, a tool or a chain.

    In a thread that you started, pass the `config` that the node was given.
    """
    run(_dispatch(name, data, config, is_async=False))


async def adispatch_custom_event(name: str, data: object, *, config: Config = None) -> None:
    await _dispatch(name, data, config, is_async=True)


async def _dispatch(name: str, data: object, config: Config, is_async: bool) -> None:
    scope = find_scope(config)
    invocation = enclosing.get().activity or (scope and scope.activity)
    if not isinstance(invocation, Invocation):  # Nobody listens
        return
    for observer in invocation.observers:
        pending = observer.dispatched(invocation, name, data, is_async)
        if pending:
            await pending


class _Listener(Observer):
    hears_langchain = True

    def __init__(self, filters: Filters) -> None:
        self.outbox: Outbox[StreamEvent] = Outbox()
        self._filters = filters
        self._open: dict[Invocation, bool] = {}  # Whether each has streamed

    def started(self, activity: Activity) -> None:
        if not isinstance(activity, Invocation):
            return
        activity.wants_chunks = True
        self._open[activity] = False
        self._put(activity, "start", self._input_of(activity))

    def streamed(self, activity: Activity, chunk: object) -> None:
        assert isinstance(activity, Invocation)
        self._open[activity] = True
        self._put(activity, "stream", {"chunk": chunk})

    def finished(self, activity: Activity) -> None:
        if not isinstance(activity, Invocation):
            return
        is_root = activity.parent not in self._open
        data = {} if is_root else self._input_of(activity)
        if activity.error is not None:
            self._put(activity, "error", {"error": activity.error, **data})
        else:
            if (is_root or isinstance(activity, NodeRun)) and not self._open[activity]:
                self._put(activity, "stream", {"chunk": activity.output})  # Its one chunk is its output
            self._put(activity, "end", {"output": activity.output, **data})
        del self._open[activity]

    def dispatched(self, activity: Activity, name: str, data: object, is_async: bool) -> None:
        assert isinstance(activity, Invocation)
        self._send(activity, "on_custom_event", name, name, data)

    def _input_of(self, invocation: Invocation) -> dict[str, object]:
        if invocation.kind == "chat_model":
            return {"input": {"messages": [invocation.input]}}
        if invocation.input is None and invocation.parent in self._open:  # A step that streams has none yet
            return {}
        return {"input": invocation.input}

    def _put(self, invocation: Invocation, phase: str, data: dict[str, object]) -> None:
        self._send(invocation, f"on_{invocation.kind}_{phase}", invocation.kind, invocation.run_name, data)

    def _send(self, invocation: Invocation, event: str, kind: str, name: str, data: object) -> None:
        tags = invocation.tags
        if not self._passes({"names": [name], "types": [kind], "tags": tags}):
            return
        self.outbox.put(
            {
                "event": event,
                "name": name,
                "run_id": str(invocation.id),
                "parent_ids": self._parent_ids(invocation),
                "tags": tags,
                "metadata": dict(invocation.config.get("metadata", {})),
                "data": data,
            }
        )

    def _parent_ids(self, invocation: Invocation) -> list[str]:
        ids = []
        parent = invocation.parent
        while isinstance(parent, Invocation) and self in parent.observers:
            ids.append(str(parent.id))
            parent = parent.parent
        return ids[::-1]

    def _passes(self, facts: dict[str, list[str]]) -> bool:
        def matches(prefix: str) -> list[bool]:
            wanted: list[Any] = [self._filters.get(f"{prefix}_{key}") for key in facts]
            return [
                not set(given).isdisjoint(facts[key])
                for key, given in zip(facts, wanted, strict=True)
                if given is not None
            ]

        included = matches("include")
        return (not included or any(included)) and not any(matches("exclude"))
