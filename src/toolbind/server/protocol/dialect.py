"""A run as the protocol takes it and shows it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from toolbind.concurrency.drivers import ASYNC
from toolbind.control import INTERRUPT, Interrupt
from toolbind.engine.stream import MODES, Event, Mode
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.messages.chunks import AIMessageChunk, to_whole_message
from toolbind.messages.types import AIMessage, BaseMessage, ToolMessage
from toolbind.server.protocol.cards import shown_interrupts
from toolbind.server.protocol.inputs import graph_input, without_invented_results
from toolbind.server.protocol.placing import check_position
from toolbind.server.responses import encode, public_values
from toolbind.server.service.requests import Dialect, RunRequest, Shown
from toolbind.server.storage.runs import RunRow

RESULT = "result"  # The last event, for those who wait. No stream shows it

_OF_MESSAGES = {"messages-tuple", "messages", "tools"}
_LINE_OR_TAB = re.compile(r"[\t\r\n]")


def mode_of(event_name: str) -> str:
    """The stream mode that an event belongs to."""
    name = event_name.partition("|")[0]
    if name == "messages":
        return "messages-tuple"
    return name.partition("/")[0]


class ProtocolDialect(Dialect):
    name = "protocol"

    def __init__(self, run: RunRow, request: RunRequest) -> None:
        super().__init__(run, request)
        self._wanted = set(request.stream_mode)
        self._values: object = {}
        self._interrupts: tuple[Interrupt, ...] = ()
        self._replies: dict[str | None, BaseMessage] = {}  # What has come of each, for the mode "messages"
        self._metadata: tuple[object, bytes] = (None, b"")  # A reply's chunks share theirs

    @property
    def modes(self) -> list[Mode]:
        modes = [mode for mode in MODES if mode in self._wanted]
        if self._wanted & _OF_MESSAGES:
            modes.append("messages")
        return modes

    async def input_for(self, graph: CompiledStateGraph) -> object:
        if self.request.expected_position and isinstance(graph.checkpointer, BaseCheckpointSaver):
            check_position(self.request, await graph.checkpointer.journal.load_with(ASYNC, self.run.thread_id))
        return await without_invented_results(graph_input(self.request, graph.program), graph, self.run.thread_id)

    def opening(self) -> Iterator[Shown]:
        yield "metadata", encode({"run_id": self.run.id, "thread_id": self.run.thread_id, "attempt": 1})

    def show(self, event: Event) -> Iterator[Shown]:
        namespace, mode, data = event
        suffix = _LINE_OR_TAB.sub(" ", "".join(f"|{part}" for part in namespace)) if namespace else ""
        if mode == "messages":
            message, metadata = data
            yield from self._show_message(message, metadata, suffix)
            return
        if mode == "values" and not namespace:
            data = self._keep_values(data)
        if mode in self._wanted:
            yield mode + suffix, encode(_public(mode, data))

    async def closing(self, graph: CompiledStateGraph) -> Shown:
        return RESULT, encode(_public("values", self._values))

    def _keep_values(self, values: object) -> object:
        """The values that follow a pause still show it, since a client keeps only the latest."""
        if isinstance(values, dict):
            self._interrupts = values.get(INTERRUPT, self._interrupts)
            if self._interrupts:
                values = {**values, INTERRUPT: self._interrupts}
        self._values = values
        return values

    def _show_message(self, message: BaseMessage, metadata: Mapping[str, object], suffix: str) -> Iterator[Shown]:
        if "messages-tuple" in self._wanted:
            if self._metadata[0] is not metadata:
                self._metadata = (metadata, encode(metadata))
            yield f"messages{suffix}", b"[%s,%s]" % (encode(message), self._metadata[1])
        if "messages" in self._wanted:
            yield from self._show_reply_so_far(message, metadata)
        if "tools" in self._wanted:
            yield from ((f"tools{suffix}", encode(each)) for each in _tool_events(message))

    def _show_reply_so_far(self, message: BaseMessage, metadata: Mapping[str, object]) -> Iterator[Shown]:
        earlier = self._replies.get(message.id)
        if earlier is None:
            yield "messages/metadata", encode({message.id: {"metadata": metadata}})
        if not isinstance(message, AIMessageChunk):
            yield "messages/complete", encode([message])
            return
        total = earlier + message if isinstance(earlier, AIMessageChunk) else message
        self._replies[message.id] = total
        yield "messages/partial", encode([to_whole_message(total)])


def _tool_events(message: BaseMessage) -> Iterator[dict[str, object]]:
    """A call starts when the model has asked for it, which may be before it is approved."""
    if isinstance(message, ToolMessage):
        call = {"toolCallId": message.tool_call_id, "name": message.name}
        if message.status == "error":
            yield {"event": "on_tool_error", **call, "error": message.text}
        else:
            yield {"event": "on_tool_end", **call, "output": message}
    elif isinstance(message, AIMessage) and getattr(message, "chunk_position", "last") == "last":
        for each in message.tool_calls:
            yield {"event": "on_tool_start", "toolCallId": each["id"], "name": each["name"], "input": each["args"]}


def _public(mode: str, data: Any) -> object:
    """An event's data without the state's private keys, and with its interrupts as clients draw them."""
    if mode == "custom" or not isinstance(data, dict):
        return data
    if mode == "debug":
        inner_mode = "checkpoints" if data["type"] == "checkpoint" else "tasks"
        return {**data, "payload": _public(inner_mode, data["payload"])}
    if mode == "values":
        shown = {key: value for key, value in data.items() if not str(key).startswith("_")}
    elif mode == "updates":
        shown = {node: _public_update(update) for node, update in data.items()}
    else:
        shown = {
            key: public_values(value) if key in ("values", "input", "result") else value for key, value in data.items()
        }
    if INTERRUPT in data:
        shown[INTERRUPT] = shown_interrupts(data[INTERRUPT])
    return shown


def _public_update(update: object) -> object:
    """A node that writes a key twice has a list of updates."""
    if isinstance(update, list):
        return [public_values(each) for each in update]
    return public_values(update)
