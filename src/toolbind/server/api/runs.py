"""The `/api` routes that start, follow and cancel a run."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from uuid import uuid4

from starlette.requests import Request
from starlette.responses import Response

from toolbind.concurrency.drivers import ASYNC
from toolbind.server.api.answers import refuse_if_answered
from toolbind.server.api.base import Api
from toolbind.server.api.dialect import ApiDialect
from toolbind.server.api.edits import edited_request
from toolbind.server.api.inputs import run_request
from toolbind.server.auth.caller import Caller
from toolbind.server.endpoints import Operation
from toolbind.server.errors import ApiError, no_such_thread, shutting_down, thread_busy
from toolbind.server.responses import Stream, encode, frame, json_response
from toolbind.server.service.follower import Follower
from toolbind.server.service.requests import RunRequest
from toolbind.server.service.runs import POLL_SECONDS
from toolbind.server.storage.runs import RunRow
from toolbind.server.wire import read_json_object, read_thread_id

PROGRESS_POLL_SECONDS = 0.3


class RunApi(Api):
    def operations(self) -> list[Operation]:
        return [
            Operation("POST", "/api/threads/{id}/runs", self.start_run, waits_for_run=True),
            Operation("GET", "/api/threads/{id}/events", self.follow_run, waits_for_run=True),
            Operation("POST", "/api/threads/{id}/cancel", self.cancel_run),
        ]

    async def start_run(self, request: Request, caller: Caller) -> Response:
        thread_id = read_thread_id(request, "id")
        body = await read_json_object(request)
        chosen = {"graph_id": self.source_named(body["graph"]).name} if "graph" in body else {}
        source = await self.threads.source_of(thread_id, chosen)
        graph = await self.threads.graph_of(caller, thread_id, chosen)
        wanted = run_request(body, graph.program.input)
        if "edit" in body:
            await self.existing_thread_id(request, caller, "read")
            thread = await self.saver.journal.load_with(ASYNC, thread_id)
            wanted = await ASYNC.call(edited_request, wanted, body["edit"], graph, thread)
        run = RunRow(str(uuid4()), thread_id, source.name, self.service.origin, ApiDialect.name)
        await self.threads.admit(caller, run, wanted, may_create="input" in body)
        if chosen and chosen["graph_id"] != source.name:
            raise ApiError(422, "bad_body", f"The thread runs the graph {source.name!r}, and cannot change to another.")
        if wanted.input is None:
            await self.check_exists(thread_id)
        try:
            return await self._run(request, caller, run, wanted)
        except ApiError as error:
            if error.failure.code == "already_answered":  # The other answer came just before this one's turn
                await self._refuse_if_answered(thread_id, wanted)
            raise

    async def _refuse_if_answered(self, thread_id: str, wanted: RunRequest) -> None:
        answers = (wanted.command or {}).get("resume")
        if isinstance(answers, dict):
            await ASYNC.call(refuse_if_answered, await self.saver.journal.load_with(ASYNC, thread_id), answers)

    async def _run(self, request: Request, caller: Caller, run: RunRow, wanted: RunRequest) -> Response:
        thread_id = run.thread_id
        await self._refuse_if_answered(thread_id, wanted)  # Now, since the call that was approved may take long
        live = await self.service.submit(run, wanted)
        if live is None:
            run = await self._until_its_turn(run)

        if run.status == "held":
            return await self._answer_for_held_run(request, caller, thread_id)
        follower = Follower(self.service, run, live, until_held=True)
        if _wants_events(request) and not await self._failed_before_any_event(run):
            return Stream(self._events_of(follower, caller))
        last = await follower.wait_for_last_event()
        if follower.run.failure:
            raise ApiError(*follower.run.failure)
        if follower.run.status == "held":
            return await self._answer_for_held_run(request, caller, thread_id)
        if last and last.name == "end":
            return Response(last.data, media_type="application/json")
        return json_response(await self.state(caller, thread_id))

    async def _failed_before_any_event(self, run: RunRow) -> bool:
        """Such a run gets its own HTTP status, also if events were asked for."""
        return run.failure is not None and not await ASYNC.call(self.service.events.after, run, 0)

    async def _until_its_turn(self, run: RunRow) -> RunRow:
        """Like a run in a program, it waits for up to the saver's `lock_timeout`."""
        deadline = time.monotonic() + self.saver.lock_timeout
        while True:
            await self.service.until_started_here(run.id, POLL_SECONDS)
            live = self.service.live.get(run.id)
            if live:
                await live.until_begun()
            stored: RunRow | None = await ASYNC.call(self.service.rows.find, run.id)
            if stored is None:
                raise no_such_thread(run.thread_id)
            if stored.status != "pending":
                return stored
            must_give_up = self.service.is_closing or time.monotonic() >= deadline
            if must_give_up and await ASYNC.call(self.service.rows.withdraw, run.id):
                raise shutting_down() if self.service.is_closing else thread_busy()

    async def _answer_for_held_run(self, request: Request, caller: Caller, thread_id: str) -> Response:
        """The answer that it waits for may take days."""
        state = encode(await self.state(caller, thread_id))
        if _wants_events(request):
            return Response(frame("end", state), 202, media_type="text/event-stream")
        return Response(state, 202, media_type="application/json")

    async def follow_run(self, request: Request, caller: Caller) -> Response:
        thread_id = await self.existing_thread_id(request, caller, "read")
        return Stream(self._watch(caller, thread_id))

    async def _watch(self, caller: Caller, thread_id: str) -> AsyncGenerator[bytes, None]:
        """Of a run that these routes did not start, the journal tells only that it has moved on."""
        last_count = None
        while not self.service.is_closed and await ASYNC.call(self.service.is_busy, thread_id):
            run = _running_among(await ASYNC.call(self.service.runs_in_line, thread_id))
            if run and run.api == ApiDialect.name:
                async with aclosing(self._events_of(Follower(self.service, run, until_held=True), caller)) as events:
                    async for chunk in events:
                        yield chunk
                return
            count = (await self.saver.journal.load_with(ASYNC, thread_id)).seq
            if count != last_count:
                yield frame("progress", b"{}")
            last_count = count
            await asyncio.sleep(PROGRESS_POLL_SECONDS)
        yield frame("end", encode(await self.state(caller, thread_id)))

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
            yield frame("end", encode(await self.state(caller, follower.run.thread_id)))

    async def cancel_run(self, request: Request, caller: Caller) -> Response:
        """It answers once the run has let go of the thread."""
        thread_id = await self.existing_thread_id(request, caller, "update")
        in_line: list[RunRow] = await ASYNC.call(self.service.runs_in_line, thread_id)
        run = _running_among(in_line) or next(iter(in_line), None)
        workers = self.service.workers
        if run:
            await self.service.cancel(run)
            await self.service.until_ended(run.id)
        elif not (workers and await workers.cancel(thread_id)):
            if await ASYNC.call(self.service.is_leased, thread_id):
                raise ApiError(409, "thread_busy", "A program runs this thread, and only it can cancel the run.")
            raise ApiError(409, "not_running", "No run is at work on this thread.")
        return json_response(await self.state(caller, thread_id))


def _running_among(runs: list[RunRow]) -> RunRow | None:
    return next((run for run in runs if run.status == "running"), None)


def _wants_events(request: Request) -> bool:
    return "text/event-stream" in request.headers.get("accept", "")
