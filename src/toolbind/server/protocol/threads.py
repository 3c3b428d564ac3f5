"""Threads and their metadata."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing
from uuid import uuid4

from starlette.requests import Request
from starlette.responses import Response

from toolbind.concurrency.drivers import ASYNC
from toolbind.errors import ToolbindError
from toolbind.server.auth.caller import Caller, as_uuid
from toolbind.server.auth.filters import Filter
from toolbind.server.endpoints import Operation
from toolbind.server.errors import ApiError
from toolbind.server.protocol.bodies import (
    Body,
    ThreadCount,
    ThreadCreate,
    ThreadPatch,
    ThreadSearch,
    read_body,
    read_query,
)
from toolbind.server.protocol.objects import ThreadObject, contains, page_headers, selected
from toolbind.server.protocol.snapshots import thread_object
from toolbind.server.responses import json_response, to_jsonable
from toolbind.server.service.runs import RunService
from toolbind.server.service.threads import Threads
from toolbind.server.storage.threads import ThreadRow
from toolbind.server.wire import read_thread_id
from toolbind.util.values import JsonObject

_WITHOUT_STATE = {"thread_id", "created_at", "updated_at", "metadata", "config", "context"}
_SORT_FIELDS = {"thread_id": "id", "created_at": "created", "updated_at": "updated", "state_updated_at": "updated"}


class ThreadRoutes:
    def __init__(self, service: RunService, threads: Threads) -> None:
        self._service = service
        self._threads = threads

    def operations(self) -> list[Operation]:
        one = "/threads/{thread_id}"
        return [
            Operation("POST", "/threads", self.create_thread, ThreadCreate, gives=ThreadObject),
            Operation("POST", "/threads/search", self.search_threads, ThreadSearch, gives=list[ThreadObject]),
            Operation("POST", "/threads/count", self.count_threads, ThreadCount, gives=int),
            Operation("GET", one, self.read_thread, gives=ThreadObject),
            Operation("PATCH", one, self.patch_thread, ThreadPatch, gives=ThreadObject),
            Operation("DELETE", one, self.remove_thread),
        ]

    async def create_thread(self, request: Request, caller: Caller) -> Response:
        """Make a thread"""
        body = await read_body(request, ThreadCreate)
        thread_id = body.thread_id or str(uuid4())
        thread = await self._threads.create(caller, thread_id, body.metadata, if_exists=body.if_exists)
        if thread:
            return json_response(thread_object(thread, None, is_busy=False))
        if body.if_exists == "raise":
            raise ApiError(409, "thread_exists", f"The thread {thread_id!r} exists already.")
        return json_response(await self._object(caller, await self._threads.require(caller, "read", thread_id)))

    async def read_thread(self, request: Request, caller: Caller) -> Response:
        """A thread, with its status and its values"""
        read_query(request, Body)
        thread = await self._threads.require(caller, "read", read_thread_id(request))
        return json_response(await self._object(caller, thread))

    async def patch_thread(self, request: Request, caller: Caller) -> Response:
        """Add keys to a thread's metadata"""
        body = await read_body(request, ThreadPatch)
        thread = await self._threads.update(caller, read_thread_id(request), body.metadata)
        if request.headers.get("prefer") == "return=minimal":
            return Response(status_code=204)
        return json_response(await self._object(caller, thread))

    async def remove_thread(self, request: Request, caller: Caller) -> Response:
        """Cancel a thread's runs, and remove it for good"""
        thread = await self._threads.require(caller, "delete", read_thread_id(request))
        runs = await ASYNC.call(self._service.rows.open_runs, thread.id)
        for run in reversed(runs):
            await self._service.cancel(run)
        for run in runs:
            await self._service.until_ended(run.id)
        await self._threads.delete(thread.id)
        return Response(status_code=204)

    async def search_threads(self, request: Request, caller: Caller) -> Response:
        """The threads that match"""
        search = await read_body(request, ThreadSearch)
        threads = await self._by_metadata(caller, search)
        end = search.offset + search.limit
        if search.status or search.values:  # Each thread must be read, so it stops once it knows of a next page
            found = await _first(end + 1, self._by_state(caller, threads, search))
            page = found[search.offset : end]
            headers = page_headers(search.offset, search.limit, len(found), is_complete=len(found) <= end)
        else:
            needs_state = not search.select or not set(search.select) <= _WITHOUT_STATE
            page = [await self._listed(caller, each, needs_state) for each in threads[search.offset : end]]
            headers = page_headers(search.offset, search.limit, len(threads))
        return json_response([selected(each, search.select) for each in page], headers=headers)

    async def count_threads(self, request: Request, caller: Caller) -> Response:
        """How many threads match"""
        body = await read_body(request, ThreadCount)
        search = ThreadSearch(metadata=body.metadata, values=body.values, status=body.status)
        threads = await self._by_metadata(caller, search)
        if search.status or search.values:
            return json_response(sum([1 async for _ in self._by_state(caller, threads, search)]))
        return json_response(len(threads))

    async def _by_metadata(self, caller: Caller, search: ThreadSearch) -> list[ThreadRow]:
        value = search.model_dump(include={"metadata", "values", "status", "limit", "offset"})
        value["ids"] = search.ids and list(map(as_uuid, search.ids))
        allowed = await caller.permit("threads", "search", value)
        threads: list[ThreadRow] = await ASYNC.call(self._sorted_matches, allowed, value["metadata"], search)
        return threads

    def _sorted_matches(self, allowed: Filter, wanted: JsonObject, search: ThreadSearch) -> list[ThreadRow]:
        threads = [each for each in self._threads.matching(allowed, wanted) if contains(each.metadata, wanted)]
        if search.ids:
            ids = set(search.ids)
            threads = [each for each in threads if each.id in ids]
        field = _SORT_FIELDS[search.sort_by]
        return sorted(threads, key=lambda each: getattr(each, field), reverse=search.sort_order == "desc")

    async def _by_state(
        self, caller: Caller, threads: list[ThreadRow], search: ThreadSearch
    ) -> AsyncGenerator[ThreadObject, None]:
        for thread in threads:
            shown = await self._listed(caller, thread, needs_state=True)
            has_values = not search.values or contains(to_jsonable(shown["values"]), search.values)
            if has_values and search.status in (None, shown["status"]):
                yield shown

    async def _listed(self, caller: Caller, thread: ThreadRow, needs_state: bool) -> ThreadObject:
        without_state = thread_object(thread, None, is_busy=False)
        try:
            return await self._object(caller, thread) if needs_state else without_state
        except ToolbindError as error:  # One unreadable thread must not hide the others
            return {**without_state, "status": "error", "error": str(error)}

    async def _object(self, caller: Caller, thread: ThreadRow) -> ThreadObject:
        graph = await self._threads.graph_of(caller, thread.id, thread.metadata)

        def read() -> ThreadObject:
            is_busy = self._service.is_busy(thread.id)  # First, so that a thread at rest comes with its final state
            return thread_object(thread, graph.get_state({"configurable": {"thread_id": thread.id}}), is_busy)

        shown: ThreadObject = await ASYNC.call(read)
        return shown


async def _first(count: int, threads: AsyncGenerator[ThreadObject, None]) -> list[ThreadObject]:
    found = []
    async with aclosing(threads):
        async for thread in threads:
            found.append(thread)
            if len(found) == count:
                break
    return found
