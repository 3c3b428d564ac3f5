"""A run as the `/api` routes take it and show it."""

from __future__ import annotations

from collections.abc import Iterator

from toolbind.concurrency.drivers import ASYNC
from toolbind.control import INTERRUPT, Command
from toolbind.engine.stream import Event, Mode
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.messages.types import AIMessage
from toolbind.server.api.inputs import read_input
from toolbind.server.api.views import thread_state
from toolbind.server.responses import encode
from toolbind.server.service.requests import Dialect, Shown


class ApiDialect(Dialect):
    name = "api"

    @property
    def modes(self) -> list[Mode]:
        return ["messages", "tasks", "updates", "custom"]

    async def input_for(self, graph: CompiledStateGraph) -> object:
        if self.request.command:
            return Command(resume=self.request.command["resume"])
        if self.request.input is None:
            return None
        return read_input(self.request.input, graph.program.input)

    def show(self, event: Event) -> Iterator[Shown]:
        namespace, mode, data = event
        # A node in a subgraph is named "outer:inner", as in the drawing
        prefix = "".join(f"{part.partition(':')[0]}:" for part in namespace if ":" in part)
        if mode == "tasks":
            yield "node", encode({"node": prefix + data["name"], "task": data["id"], "active": "result" not in data})
        elif mode == "updates":
            for node in data.keys() - {INTERRUPT, "__metadata__"}:
                yield "update", encode({"node": prefix + node, "update": data[node]})
        elif mode == "custom":
            yield "custom", encode({"data": data})
        elif mode == "messages":
            message, metadata = data
            if isinstance(message, AIMessage) and message.text:
                node = prefix + metadata["langgraph_node"]
                yield "token", encode({"node": node, "message": message.id, "text": message.text})

    async def closing(self, graph: CompiledStateGraph) -> Shown:
        return "end", encode(await ASYNC.call(thread_state, graph, self.run.thread_id, is_running=False))
