"""Runs: start one and stream it, wait for it or leave it, and later join or cancel it."""

from __future__ import annotations

import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection
from contextlib import aclosing
from functools import partial
from typing import Any
from urllib.parse import quote, unquote
from uuid import uuid4

from starlette.requests import Request
from starlette.responses import Response

from toolbind.concurrency.drivers import ASYNC
from toolbind.control import INTERRUPT
from toolbind.graph.sources import assistant_id_of
from toolbind.server.auth.caller import Action, Caller, as_uuid
from toolbind.server.endpoints import Operation
from toolbind.server.errors import ApiError
from toolbind.server.protocol.assistants import find_source
from toolbind.server.protocol.bodies import (
    CancelQuery,
    CheckpointName,
    JoinQuery,
    JoinStreamQuery,
    RunCreate,
    RunsQuery,
    read_body,
    read_query,
)
from toolbind.server.protocol.cards import shown_interrupts
from toolbind.server.protocol.dialect import RESULT, ProtocolDialect, mode_of
from toolbind.server.protocol.inputs import check_request, request_in
from toolbind.server.protocol.objects import RunObject, iso_time, selected
from toolbind.server.protocol.placing import place
from toolbind.server.responses import Stream, encode, frame, json_response, public_values
from toolbind.server.service.follower import Follower
from toolbind.server.service.requests import RunRequest
from toolbind.server.service.runs import RunService
from toolbind.server.service.threads import Threads
from toolbind.server.storage.events import Event
from toolbind.server.storage.runs import RunRow, Status
from toolbind.server.wire import read_number, read_thread_id

_STORED_STATUSES: dict[str | None, list[Status]] = {
    None: ["pending", "held", "running", "success", "error", "interrupted"],
    "pending": ["pending", "held"],
    "running": ["running"],
    "success": ["success"],
    "error": ["error"],
    "interrupted": ["interrupted"],
}


class RunRoutes:
    def __init__(self, service: RunService, threads: Threads) -> None:
        self._service = service
        self._threads = threads

    def operations(self) -> list[Operation]:
        runs = "/threads/{thread_id}/runs"
        one = runs + "/{run_id}"
        waiting = partial(Operation, waits_for_run=True)
        return [
            waiting("POST", f"{runs}/stream", self.stream_run, RunCreate, gives=bytes),
            waiting("POST", f"{runs}/wait", self.wait_for_run, RunCreate, gives=Any),
            Operation("POST", runs, self.create_run, RunCreate, gives=RunObject),
            Operation("GET", runs, self.list_runs, query=RunsQuery, gives=list[RunObject]),
            Operation("GET", one, self.get_run, gives=RunObject),
            Operation("DELETE", one, self.delete_run),
            waiting("GET", f"{one}/stream", self.join_stream, query=JoinStreamQuery, gives=bytes),
            waiting("GET", f"{one}/join", self.join_run, query=JoinQuery, gives=Any),
            Operation("POST", f"{one}/cancel", self.stop_run, query=CancelQuery),
            waiting("POST", "/runs/stream", self.stream_run_alone, RunCreate, gives=bytes),
            waiting("POST", "/runs/wait", self.wait_for_run_alone, RunCreate, gives=Any),
            Operation("POST", "/runs", self.create_run_alone, RunCreate, gives=RunObject),
        ]

    # Starting

    async def stream_run(self, request: Request, caller: Caller) -> Response:
        """Start a run, and stream its events"""
        follower, must_cancel = await self._start(request, caller, default_modes=["values"])
        return self._stream(follower, (), must_cancel)

    async def wait_for_run(self, request: Request, caller: Caller) -> Response:
        """Start a run, and give its last values"""
        follower, must_cancel = await self._start(request, caller, default_modes=[])
        return self._wait(follower, caller, must_cancel)

    async def create_run(self, request: Request, caller: Caller) -> Response:
        """Start a run that goes on in the background"""
        follower, _ = await self._start(request, caller, default_modes=["values"])
        return json_response(_run_object(follower.run), headers={"content-location": _path_of(follower.run)})

    async def stream_run_alone(self, request: Request, caller: Caller) -> Response:
        """Stream a run on a temporary thread"""
        return await self.stream_run(request, caller)

    async def wait_for_run_alone(self, request: Request, caller: Caller) -> Response:
        """Wait for a run on a temporary thread"""
        return await self.wait_for_run(request, caller)

    async def create_run_alone(self, request: Request, caller: Caller) -> Response:
        """Start a background run on a temporary thread"""
        return await self.create_run(request, caller)

    async def _start(self, request: Request, caller: Caller, default_modes: list[str]) -> tuple[Follower, bool]:
        """Also returns whether the run ends with its connection."""
        body = await read_body(request, RunCreate)
        has_thread = "thread_id" in request.path_params
        if has_thread and body.on_completion == "delete":
            raise ApiError(422, "bad_body", "on_completion: 'delete' is for a run that names no thread.")
        source = find_source(self._service.graphs, body.assistant_id)
        if source is None:
            names = ", ".join(self._service.graphs)
            raise ApiError(
                422, "bad_body", f"There is no assistant {body.assistant_id!r:.80}. The graphs are: {names}."
            )
        wanted, checkpoint = request_in(body, default_modes)
        if source.fixed:  # So that bad input gets its answer now, and not when its turn comes
            check_request(wanted, source.fixed.program)

        run = RunRow(
            id=str(uuid4()),
            thread_id=read_thread_id(request) if has_thread else str(uuid4()),
            graph=source.name,
            origin=self._service.origin,
            api=ProtocolDialect.name,
            strategy=body.multitask_strategy,
            metadata=body.metadata,
            due=time.time() + body.after_seconds if body.after_seconds else 0,
        )
        may_create = not has_thread or body.if_not_exists == "create"
        is_temporary = not has_thread and body.on_completion != "keep"
        await self._threads.admit(caller, run, wanted, may_create=may_create, is_temporary=is_temporary)
        if wanted.input is None or checkpoint.checkpoint_id or checkpoint.checkpoint_ns:
            await self._place(wanted, run, checkpoint)
        live = await self._service.submit(run, wanted)
        return Follower(self._service, run, live), body.on_disconnect == "cancel"

    async def _place(self, wanted: RunRequest, run: RunRow, checkpoint: CheckpointName) -> None:
        try:
            await ASYNC.call(place, wanted, self._service.saver.journal, run.thread_id, checkpoint)
        except ValueError as error:
            raise ApiError.from_error(error, 422, "bad_input") from None

    # Following

    async def join_stream(self, request: Request, caller: Caller) -> Response:
        """A run's events after `Last-Event-ID`. Without that header, all of them if the run has not ended"""
        query = read_query(request, JoinStreamQuery)
        run = await self._run(request, caller, "read")
        must_cancel = await self._may_cancel(query, request, caller)
        last_id = request.headers.get("last-event-id")
        if last_id is None and run.has_ended:
            return Response(media_type="text/event-stream")
        follower = Follower(self._service, run, after=read_number(last_id or ""))
        return self._stream(follower, query.stream_mode, must_cancel)

    async def join_run(self, request: Request, caller: Caller) -> Response:
        """Wait for a run, and give its last values"""
        run = await self._run(request, caller, "read")
        must_cancel = await self._may_cancel(read_query(request, JoinQuery), request, caller)
        return self._wait(Follower(self._service, run), caller, must_cancel)

    async def _may_cancel(self, query: JoinQuery, request: Request, caller: Caller) -> bool:
        if query.cancel_on_disconnect:
            await self._run(request, caller, "update", action="interrupt")
        return query.cancel_on_disconnect

    def _stream(self, follower: Follower, only_modes: Collection[str], must_cancel: bool) -> Response:
        path = _path_of(follower.run)
        headers = {"content-location": path, "location": f"{path}/stream"}
        return Stream(
            _frames(follower, only_modes), "text/event-stream", headers, self._canceller(follower, must_cancel)
        )

    def _wait(self, follower: Follower, caller: Caller, must_cancel: bool) -> Response:
        path = _path_of(follower.run)
        headers = {"content-location": path, "location": f"{path}/join"}
        return Stream(
            self._result(follower, caller), "application/json", headers, self._canceller(follower, must_cancel)
        )

    def _canceller(self, follower: Follower, must_cancel: bool) -> Callable[[], Awaitable[bool]] | None:
        return partial(self._service.cancel, follower.run) if must_cancel else None

    async def _result(self, follower: Follower, caller: Caller) -> AsyncGenerator[bytes, None]:
        last = await follower.wait_for_last_event()
        error = _error_of(follower.run)
        if error:
            yield encode({"__error__": error})
        elif not follower.run.has_ended:
            yield encode(
                {"__error__": {"error": "shutting_down", "message": "The server stopped. Join the run again."}}
            )
        elif last and last.name == RESULT:
            yield last.data
        else:  # Its events have been pruned, or it left none
            yield encode(await self._values_now(caller, follower.run.thread_id))

    async def _values_now(self, caller: Caller, thread_id: str) -> object:
        graph = await self._threads.graph_of(caller, thread_id)
        snapshot = await graph.aget_state({"configurable": {"thread_id": thread_id}})
        values = public_values(snapshot.values)
        if snapshot.interrupts and isinstance(values, dict):
            values[INTERRUPT] = shown_interrupts(snapshot.interrupts)
        return values

    # Reading and ending

    async def list_runs(self, request: Request, caller: Caller) -> Response:
        """A thread's runs, newest first"""
        query = read_query(request, RunsQuery)
        thread = await self._threads.require(caller, "read", read_thread_id(request))
        runs = []
        if query.status in _STORED_STATUSES:  # "timeout" is not, since no run has a time limit
            statuses = _STORED_STATUSES[query.status]
            runs = await ASYNC.call(self._service.rows.of_thread, thread.id, statuses, query.limit, query.offset)
        return json_response([selected(_run_object(run), query.select) for run in runs])

    async def get_run(self, request: Request, caller: Caller) -> Response:
        """A run, with its status"""
        return json_response(_run_object(await self._run(request, caller, "read")))

    async def stop_run(self, request: Request, caller: Caller) -> Response:
        """Cancel a run"""
        query = read_query(request, CancelQuery)
        run = await self._run(request, caller, "update", action=query.action)
        if not await self._service.cancel(run, query.action):
            raise ApiError(404, "not_running", "The run has ended already.")
        if not query.wait:
            return Response(status_code=202)
        await self._service.until_ended(run.id)
        return Response(status_code=204)

    async def delete_run(self, request: Request, caller: Caller) -> Response:
        """Forget a run that has ended, and its events. The thread keeps what it wrote"""
        run = await self._run(request, caller, "delete")
        if not run.has_ended:
            raise ApiError(409, "thread_busy", "The run has not ended. Cancel it first.")
        await ASYNC.call(self._service.rows.delete, run.id)
        return Response(status_code=204)

    async def _run(self, request: Request, caller: Caller, needed: Action, /, **details: object) -> RunRow:
        thread_id = read_thread_id(request)
        run_id = unquote(request.path_params["run_id"])
        await self._threads.check(caller, needed, thread_id, {"run_id": as_uuid(run_id), **details})
        run: RunRow | None = await ASYNC.call(self._service.rows.find, run_id) if run_id.isprintable() else None
        if run is None or run.thread_id != thread_id:
            raise ApiError(404, "not_found", f"The thread has no run {run_id!r:.80}.")
        return run


async def _frames(follower: Follower, only_modes: Collection[str]) -> AsyncGenerator[bytes, None]:
    def is_wanted(event: Event) -> bool:
        if follower.run.api != ProtocolDialect.name or event.name == RESULT:
            return False
        return not only_modes or event.name == "metadata" or mode_of(event.name) in only_modes

    async with aclosing(follower.batches()) as batches:
        async for events in batches:
            chunk = b"".join(map(_frame, filter(is_wanted, events)))
            if chunk:
                yield chunk
    error = _error_of(follower.run)
    if error:
        yield frame("error", encode(error))


def _frame(event: Event) -> bytes:
    return b"event: %s\ndata: %s\nid: %d\n\n" % (event.name.encode(), event.data, event.seq)


def _error_of(run: RunRow) -> dict[str, str] | None:
    if run.failure:
        return {"error": run.failure.kind, "message": run.failure.message.removeprefix(f"{run.failure.kind}: ")}
    if run.status == "interrupted" and not run.cancel:
        return {"error": "shutting_down", "message": "The server stopped the run. A run with no input goes on."}
    return None


def _path_of(run: RunRow) -> str:
    """Clients put their own base URL before it."""
    return f"/threads/{quote(run.thread_id, safe='')}/runs/{run.id}"


def _run_object(run: RunRow) -> RunObject:
    return RunObject(
        run_id=run.id,
        thread_id=run.thread_id,
        assistant_id=str(assistant_id_of(run.graph)),
        status="pending" if run.status == "held" else run.status,
        metadata=run.metadata,
        kwargs={},
        multitask_strategy=run.strategy,
        created_at=iso_time(run.created),
        updated_at=iso_time(run.updated),
    )
