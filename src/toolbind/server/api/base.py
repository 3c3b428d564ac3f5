"""What the `/api` routes share. openapi.yaml describes them, and a test keeps the two in step."""

from __future__ import annotations

from starlette.requests import Request

from toolbind.concurrency.drivers import ASYNC
from toolbind.errors import did_you_mean
from toolbind.graph.sources import GraphSource
from toolbind.server.api.views import (
    ThreadState,
    thread_state,
)
from toolbind.server.auth.caller import Action, Caller
from toolbind.server.errors import ApiError, no_such_thread
from toolbind.server.service.runs import RunService
from toolbind.server.service.threads import Threads
from toolbind.server.wire import read_thread_id


class Api:
    """Each route's method is named after its `operationId` in openapi.yaml."""

    def __init__(self, service: RunService, threads: Threads) -> None:
        self.service = service
        self.threads = threads
        self.saver = service.saver

    def source_named(self, name: object) -> GraphSource:
        """With no name, the first graph."""
        graphs = self.service.graphs
        if name is None:
            return next(iter(graphs.values()))
        if not isinstance(name, str) or name not in graphs:
            raise ApiError(404, "not_found", f"There is no graph {name!r:.80}.{did_you_mean(name, graphs)}")
        return graphs[name]

    async def existing_thread_id(self, request: Request, caller: Caller, action: Action) -> str:
        thread_id = read_thread_id(request, "id")
        await self.threads.check(caller, action, thread_id)
        await self.check_exists(thread_id)
        return thread_id

    async def check_exists(self, thread_id: str) -> None:
        thread = await self.saver.journal.load_with(ASYNC, thread_id)
        # Its first run may have written nothing yet
        if not thread.heads and not await ASYNC.call(self.service.runs_in_line, thread_id):
            raise no_such_thread(thread_id)

    async def state(self, caller: Caller, thread_id: str) -> ThreadState:
        graph = await self.threads.graph_of(caller, thread_id)
        # Asked first, so that a thread that is not running comes with its final state
        is_running = await ASYNC.call(self.service.is_busy, thread_id)
        state: ThreadState = await ASYNC.call(thread_state, graph, thread_id, is_running)
        return state
