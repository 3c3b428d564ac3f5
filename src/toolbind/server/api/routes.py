"""The routes. openapi.yaml describes them, and a test keeps the two in step."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from uuid import uuid4

from starlette.requests import Request
from starlette.responses import Response

from toolbind.concurrency.drivers import ASYNC
from toolbind.journal.backend import ThreadInfo
from toolbind.journal.timeline import read_request, read_timeline
from toolbind.server.api.dialect import ApiDialect
from toolbind.server.api.inputs import run_request
from toolbind.server.api.marks import items_since
from toolbind.server.api.views import MAX_LISTED, Summaries, ThreadState, thread_state
from toolbind.server.auth.caller import Action, Caller
from toolbind.server.auth.filters import Filter
from toolbind.server.endpoints import Operation
from toolbind.server.errors import ApiError, no_such_thread, shutting_down, thread_busy
from toolbind.server.responses import Stream, encode, frame, json_response
from toolbind.server.service.follower import Follower
from toolbind.server.service.requests import config_for
from toolbind.server.service.runs import POLL_SECONDS, RunService
from toolbind.server.service.threads import Threads
from toolbind.server.storage.runs import RunRow
from toolbind.server.wire import read_json_object, read_number, read_thread_id

PROGRESS_POLL_SECONDS = 0.3


class ApiRoutes:
    """A new thread runs the first graph. Each route's method is named after its `operationId` in openapi.yaml."""

    def __init__(self, service: RunService, threads: Threads) -> None:
        self._service = service
        self._threads = threads
        self._saver = service.saver
        self._summaries = Summaries()

    def operations(self) -> list[Operation]:
        return [
            Operation("GET", "/api/graph", self.describe_graph),
            Operation("GET", "/api/threads", self.list_threads),
            Operation("GET", "/api/threads/{id}", self.get_thread),
            Operation("DELETE", "/api/threads/{id}", self.delete_thread),
            Operation("POST", "/api/threads/{id}/runs", self.start_run, waits_for_run=True),
            Operation("GET", "/api/threads/{id}/events", self.follow_run, waits_for_run=True),
            Operation("POST", "/api/threads/{id}/cancel", self.cancel_run),
            Operation("GET", "/api/threads/{id}/timeline", self.get_timeline),
            Operation("GET", "/api/threads/{id}/requests/{entry}", self.get_request),
        ]

    # Threads

    async def describe_graph(self, request: Request, caller: Caller) -> Response:
        source = next(iter(self._service.graphs.values()))
        await caller.permit("assistants", "read", {"assistant_id": source.assistant_id, "metadata": {}})
        graph = await source.sample(config_for(None, source.name, caller.user))
        svg = graph.get_graph(xray=True).draw_svg()
        return json_response({"name": graph.name, "input_keys": graph.program.input.keys, "svg": svg})

    async def list_threads(self, request: Request, caller: Caller) -> Response:
        limit = read_number(request.query_params.get("limit", "50"))
        if not 1 <= limit <= MAX_LISTED:
            raise ApiError(422, "bad_limit", f"limit must be a whole number from 1 to {MAX_LISTED}.")
        allowed = await caller.permit("threads", "search", {"metadata": {}, "limit": limit, "offset": 0})
        infos = await ASYNC.call(self._latest_threads, allowed, limit)
        graphs = [await self._threads.graph_of(caller, info.thread_id) for info in infos]
        return json_response({"threads": await ASYNC.call(self._summaries.of, infos, graphs)})

    def _latest_threads(self, allowed: Filter, limit: int) -> list[ThreadInfo]:
        if allowed:
            own = {thread.id for thread in self._threads.matching(allowed)}
            return [info for info in self._saver.list_threads() if info.thread_id in own][:limit]
        hidden = self._threads.rows.temporary_ids()
        infos = self._saver.list_threads(limit=limit + len(hidden))
        return [info for info in infos if info.thread_id not in hidden][:limit]

    async def get_thread(self, request: Request, caller: Caller) -> Response:
        state = await self._state(caller, await self._existing_thread_id(request, caller, "read"))
        values = state["values"]
        since = request.query_params.get("since")
        if since is None or not isinstance(values, dict) or not isinstance(values.get("messages"), list):
            return json_response(state)
        messages, position = items_since(values["messages"], since)
        state["values"] = {**values, "messages": messages}
        return json_response({**state, **position})

    async def delete_thread(self, request: Request, caller: Caller) -> Response:
        thread_id = read_thread_id(request, "id")  # The thread is not read, so a damaged one can go too
        await self._threads.check(caller, "delete", thread_id)
        if await ASYNC.call(self._service.is_busy, thread_id):
            raise thread_busy()
        await self._threads.delete(thread_id)
        return Response(status_code=204)

    async def get_timeline(self, request: Request, caller: Caller) -> Response:
        thread_id = await self._existing_thread_id(request, caller, "read")
        is_running = await ASYNC.call(self._service.is_busy, thread_id)
        timeline = await ASYNC.call(read_timeline, self._saver, thread_id, running=is_running)
        entries, position = items_since(timeline, request.query_params.get("since", ""))
        return json_response({"entries": entries, **position})

    async def get_request(self, request: Request, caller: Caller) -> Response:
        thread_id = await self._existing_thread_id(request, caller, "read")
        entry_id = read_number(request.path_params["entry"])
        body = await ASYNC.call(read_request, self._saver, thread_id, entry_id)
        if body is None:
            raise ApiError(404, "not_found", "The thread's timeline has no model call with this id.")
        return Response(body, media_type="application/json")

    async def _existing_thread_id(self, request: Request, caller: Caller, action: Action) -> str:
        thread_id = read_thread_id(request, "id")
        await self._threads.check(caller, action, thread_id)
        await self._check_exists(thread_id)
        return thread_id

    async def _check_exists(self, thread_id: str) -> None:
        thread = await self._saver.journal.load_with(ASYNC, thread_id)
        # Its first run may have written nothing yet
        if not thread.heads and not await ASYNC.call(self._service.runs_in_line, thread_id):
            raise no_such_thread(thread_id)

    async def _state(self, caller: Caller, thread_id: str) -> ThreadState:
        graph = await self._threads.graph_of(caller, thread_id)
        # Asked first, so that a thread that is not running comes with its final state
        is_running = await ASYNC.call(self._service.is_busy, thread_id)
        state: ThreadState = await ASYNC.call(thread_state, graph, thread_id, is_running)
        return state

    # Runs

    async def start_run(self, request: Request, caller: Caller) -> Response:
        thread_id = read_thread_id(request, "id")
        source = await self._threads.source_of(thread_id)
        graph = await self._threads.graph_of(caller, thread_id)
        wanted = run_request(await read_json_object(request), graph.program.input)
        run = RunRow(str(uuid4()), thread_id, source.name, self._service.origin, ApiDialect.name)
        await self._threads.admit(caller, run, wanted, may_create=wanted.input is not None)
        if wanted.input is None:
            await self._check_exists(thread_id)
        live = await self._service.submit(run, wanted)
        if live is None:
            run = await self._until_its_turn(run)

        if run.status == "held":
            return await self._answer_for_held_run(request, caller, thread_id)
        follower = Follower(self._service, run, live, until_held=True)
        if _wants_events(request) and not await self._failed_before_any_event(run):
            return Stream(self._events_of(follower, caller))
        last = await follower.wait_for_last_event()
        if follower.run.failure:
            raise ApiError(*follower.run.failure)
        if follower.run.status == "held":
            return await self._answer_for_held_run(request, caller, thread_id)
        if last and last.name == "end":
            return Response(last.data, media_type="application/json")
        return json_response(await self._state(caller, thread_id))

    async def _failed_before_any_event(self, run: RunRow) -> bool:
        """Such a run gets its own HTTP status, also if events were asked for."""
        return run.failure is not None and not await ASYNC.call(self._service.events.after, run, 0)

    async def _until_its_turn(self, run: RunRow) -> RunRow:
        """Like a run in a program, it waits for up to the saver's `lock_timeout`."""
        deadline = time.monotonic() + self._saver.lock_timeout
        while True:
            await self._service.until_started_here(run.id, POLL_SECONDS)
            live = self._service.live.get(run.id)
            if live:
                await live.until_begun()
            stored: RunRow | None = await ASYNC.call(self._service.rows.find, run.id)
            if stored is None:
                raise no_such_thread(run.thread_id)
            if stored.status != "pending":
                return stored
            must_give_up = self._service.is_closing or time.monotonic() >= deadline
            if must_give_up and await ASYNC.call(self._service.rows.withdraw, run.id):
                raise shutting_down() if self._service.is_closing else thread_busy()

    async def _answer_for_held_run(self, request: Request, caller: Caller, thread_id: str) -> Response:
        """The answer that it waits for may take days."""
        state = encode(await self._state(caller, thread_id))
        if _wants_events(request):
            return Response(frame("end", state), 202, media_type="text/event-stream")
        return Response(state, 202, media_type="application/json")

    async def follow_run(self, request: Request, caller: Caller) -> Response:
        thread_id = await self._existing_thread_id(request, caller, "read")
        return Stream(self._watch(caller, thread_id))

    async def _watch(self, caller: Caller, thread_id: str) -> AsyncGenerator[bytes, None]:
        """Of a run that these routes did not start, the journal tells only that it has moved on."""
        last_count = None
        while not self._service.is_closed and await ASYNC.call(self._service.is_busy, thread_id):
            run = _running_among(await ASYNC.call(self._service.runs_in_line, thread_id))
            if run and run.api == ApiDialect.name:
                async with aclosing(self._events_of(Follower(self._service, run, until_held=True), caller)) as events:
                    async for chunk in events:
                        yield chunk
                return
            count = (await self._saver.journal.load_with(ASYNC, thread_id)).seq
            if count != last_count:
                yield frame("progress", b"{}")
            last_count = count
            await asyncio.sleep(PROGRESS_POLL_SECONDS)
        yield frame("end", encode(await self._state(caller, thread_id)))

    async def _events_of(self, follower: Follower, caller: Caller) -> AsyncGenerator[bytes, None]:
        """`end` or `error` is always last."""
        has_end = False
        async with aclosing(follower.batches()) as batches:
            async for events in batches:
                has_end = events[-1].name == "end"
                yield b"".join(frame(event.name, event.data) for event in events)
        if follower.run.failure:
            yield frame("error", encode(ApiError(*follower.run.failure).body))
        elif not has_end:
            yield frame("end", encode(await self._state(caller, follower.run.thread_id)))

    async def cancel_run(self, request: Request, caller: Caller) -> Response:
        """It answers once the run has let go of the thread."""
        thread_id = await self._existing_thread_id(request, caller, "update")
        in_line: list[RunRow] = await ASYNC.call(self._service.runs_in_line, thread_id)
        run = _running_among(in_line) or next(iter(in_line), None)
        workers = self._service.workers
        if run:
            await self._service.cancel(run)
            await self._service.until_ended(run.id)
        elif not (workers and await workers.cancel(thread_id)):
            if await ASYNC.call(self._service.is_leased, thread_id):
                raise ApiError(409, "thread_busy", "A program runs this thread, and only it can cancel the run.")
            raise ApiError(409, "not_running", "No run is at work on this thread.")
        return json_response(await self._state(caller, thread_id))


def _running_among(runs: list[RunRow]) -> RunRow | None:
    return next((run for run in runs if run.status == "running"), None)


def _wants_events(request: Request) -> bool:
    return "text/event-stream" in request.headers.get("accept", "")
