"""One run in this process, as the server-sent events that its watchers get."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress

from toolbind.control import INTERRUPT
from toolbind.engine.stream import Event, Mode
from toolbind.messages.types import AIMessage
from toolbind.server.errors import ApiError
from toolbind.server.responses import KEEP_ALIVE, encode_event
from toolbind.server.views import ThreadState

KEEP_ALIVE_SECONDS = 15
STREAM_MODES: list[Mode] = ["messages", "tasks", "updates", "custom"]


class LiveRun:
    """Keeps every event, so that a watcher can join late. In the end it has a final `state` or an `error`."""

    task: asyncio.Task[None]  # Set by whoever starts the run

    def __init__(self) -> None:
        self.state: ThreadState | None = None
        self.error: ApiError | None = None
        self.has_begun = False  # Until then, an error means that the request was refused
        self._is_stoppable = False
        self._events: list[bytes] = []
        self._event_added = asyncio.Event()

    async def relay(self, graph_events: AsyncGenerator[Event, None]) -> None:
        """Send the graph's events on, until it ends or `stop` cancels it."""
        self._is_stoppable = True
        try:
            async with aclosing(graph_events):
                async for event in graph_events:
                    self.has_begun = True
                    self._send_graph_event(event)
                    await asyncio.sleep(0)  # A graph that never waits must not keep other requests out
        finally:
            self._is_stoppable = False

    def finish(self, state: ThreadState) -> None:
        self.state = state
        self._send("end", state)

    def fail(self, error: ApiError) -> None:
        self.error = error
        self._send("error", error.body)

    def stop(self) -> None:
        if self._is_stoppable:  # Only once, or the second cancellation would cut short the release of the thread
            self._is_stoppable = False
            self.task.cancel()

    async def wait_for_event(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._event_added.wait(), seconds)

    async def follow(self) -> AsyncIterator[bytes]:
        """Every event from the first."""
        sent = 0
        while True:
            if sent == len(self._events):
                if self.state or self.error:
                    return
                await self.wait_for_event(KEEP_ALIVE_SECONDS)
            unsent = self._events[sent:]
            sent = len(self._events)
            yield b"".join(unsent) or KEEP_ALIVE

    def _send_graph_event(self, event: Event) -> None:
        namespace, mode, data = event
        # A node in a subgraph is named "outer:inner", as in the drawing
        prefix = "".join(f"{part.partition(':')[0]}:" for part in namespace if ":" in part)
        if mode == "tasks":
            self._send("node", {"node": prefix + data["name"], "task": data["id"], "active": "result" not in data})
        elif mode == "updates":
            for node in data.keys() - {INTERRUPT, "__metadata__"}:
                self._send("update", {"node": prefix + node, "update": data[node]})
        elif mode == "custom":
            self._send("custom", {"data": data})
        else:
            message, metadata = data
            if isinstance(message, AIMessage) and message.text:
                node = prefix + metadata["langgraph_node"]
                self._send("token", {"node": node, "message": message.id, "text": message.text})

    def _send(self, name: str, value: object) -> None:
        self._events.append(encode_event(name, value))
        self._event_added.set()  # Wakes those who wait now. Later ones wait for the next
        self._event_added = asyncio.Event()
