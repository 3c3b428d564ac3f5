"""The `/api` routes that read graphs and threads, and rename or delete a thread."""

from __future__ import annotations

from starlette.requests import Request
from starlette.responses import Response

from toolbind.concurrency.drivers import ASYNC
from toolbind.journal.backend import ThreadInfo
from toolbind.journal.timeline import read_request, read_timeline
from toolbind.server.api.base import Api
from toolbind.server.api.costs import prices_of, with_costs
from toolbind.server.api.marks import items_since
from toolbind.server.api.views import (
    MAX_LISTED,
    MAX_TITLE,
    Summaries,
    given_title,
)
from toolbind.server.auth.caller import Caller
from toolbind.server.auth.filters import Filter
from toolbind.server.endpoints import Operation
from toolbind.server.errors import ApiError, no_such_thread, thread_busy
from toolbind.server.responses import json_response
from toolbind.server.schemas import schema_of
from toolbind.server.service.requests import config_for
from toolbind.server.service.runs import RunService
from toolbind.server.service.threads import Threads
from toolbind.server.wire import read_json_object, read_number, read_thread_id
from toolbind.util.values import JsonObject


class ThreadApi(Api):
    def __init__(self, service: RunService, threads: Threads) -> None:
        super().__init__(service, threads)
        self._summaries = Summaries()

    def operations(self) -> list[Operation]:
        return [
            Operation("GET", "/api/graph", self.describe_graph),
            Operation("GET", "/api/threads", self.list_threads),
            Operation("GET", "/api/threads/{id}", self.get_thread),
            Operation("GET", "/api/threads/{id}/summary", self.get_summary),
            Operation("PATCH", "/api/threads/{id}", self.rename_thread),
            Operation("DELETE", "/api/threads/{id}", self.delete_thread),
            Operation("GET", "/api/threads/{id}/timeline", self.get_timeline),
            Operation("GET", "/api/threads/{id}/requests/{entry}", self.get_request),
        ]

    async def describe_graph(self, request: Request, caller: Caller) -> Response:
        source = self.source_named(request.query_params.get("id"))
        await caller.permit("assistants", "read", {"assistant_id": source.assistant_id, "metadata": {}})
        graph = await source.sample(config_for(None, source.name, caller.user))
        return json_response(
            {
                "id": source.name,
                "name": graph.name,
                "input_keys": graph.program.input.keys,
                "input_schema": schema_of(graph.program.input),
                "svg": graph.get_graph(xray=True).draw_svg(),
                "graphs": list(self.service.graphs),
            }
        )

    async def list_threads(self, request: Request, caller: Caller) -> Response:
        limit = read_number(request.query_params.get("limit", "50"))
        if not 1 <= limit <= MAX_LISTED:
            raise ApiError(422, "bad_limit", f"limit must be a whole number from 1 to {MAX_LISTED}.")
        allowed = await caller.permit("threads", "search", {"metadata": {}, "limit": limit, "offset": 0})
        infos = await ASYNC.call(self._latest_threads, allowed, limit)
        return json_response({"threads": await self._summarized(caller, infos)})

    async def get_summary(self, request: Request, caller: Caller) -> Response:
        return json_response(await self._summary(caller, await self.existing_thread_id(request, caller, "read")))

    async def _summary(self, caller: Caller, thread_id: str) -> JsonObject:
        infos = [info for info in await self.saver.alist_threads() if info.thread_id == thread_id]
        if not infos:
            raise no_such_thread(thread_id)
        return (await self._summarized(caller, infos))[0]

    async def _summarized(self, caller: Caller, infos: list[ThreadInfo]) -> list[JsonObject]:
        ids = [info.thread_id for info in infos]
        graphs = [await self.threads.graph_of(caller, id) for id in ids]
        metadata = await ASYNC.call(self.threads.rows.metadata_of, ids)
        summaries = []
        for summary in await ASYNC.call(self._summaries.of, infos, graphs):
            title = given_title(metadata.get(summary["id"], {})) or summary["title"]
            source = await self.threads.source_of(summary["id"])
            summaries.append({**summary, "title": title, "graph": source.name})
        return summaries

    def _latest_threads(self, allowed: Filter, limit: int) -> list[ThreadInfo]:
        if allowed:
            own = {thread.id for thread in self.threads.matching(allowed)}
            return [info for info in self.saver.list_threads() if info.thread_id in own][:limit]
        hidden = self.threads.rows.temporary_ids()
        infos = self.saver.list_threads(limit=limit + len(hidden))
        return [info for info in infos if info.thread_id not in hidden][:limit]

    async def get_thread(self, request: Request, caller: Caller) -> Response:
        state = await self.state(caller, await self.existing_thread_id(request, caller, "read"))
        values = state["values"]
        since = request.query_params.get("since")
        if since is None or not isinstance(values, dict) or not isinstance(values.get("messages"), list):
            return json_response(state)
        messages, position = items_since(values["messages"], since)
        state["values"] = {**values, "messages": messages}
        return json_response({**state, **position})

    async def rename_thread(self, request: Request, caller: Caller) -> Response:
        thread_id = await self.existing_thread_id(request, caller, "update")
        body = await read_json_object(request)
        title = body.get("title")
        if body.keys() != {"title"} or not isinstance(title, str) or len(title) > MAX_TITLE:
            raise ApiError(422, "bad_body", f'Send {{"title": "…"}}, with at most {MAX_TITLE} characters.')
        await self.threads.update(caller, thread_id, {"title": " ".join(title.split())})
        return json_response(await self._summary(caller, thread_id))

    async def delete_thread(self, request: Request, caller: Caller) -> Response:
        thread_id = read_thread_id(request, "id")  # The thread is not read, so a damaged one can go too
        await self.threads.check(caller, "delete", thread_id)
        if await ASYNC.call(self.service.is_busy, thread_id):
            raise thread_busy()
        await self.threads.delete(thread_id)
        return Response(status_code=204)

    async def get_timeline(self, request: Request, caller: Caller) -> Response:
        thread_id = await self.existing_thread_id(request, caller, "read")
        is_running = await ASYNC.call(self.service.is_busy, thread_id)
        timeline = await ASYNC.call(read_timeline, self.saver, thread_id, running=is_running)
        entries, position = items_since(timeline, request.query_params.get("since", ""))
        prices = prices_of(await self.threads.graph_of(caller, thread_id))
        return json_response({"entries": await ASYNC.call(with_costs, entries, prices), **position})

    async def get_request(self, request: Request, caller: Caller) -> Response:
        thread_id = await self.existing_thread_id(request, caller, "read")
        entry_id = read_number(request.path_params["entry"])
        body = await ASYNC.call(read_request, self.saver, thread_id, entry_id)
        if body is None:
            raise ApiError(404, "not_found", "The thread's timeline has no model call with this id.")
        return Response(body, media_type="application/json")
