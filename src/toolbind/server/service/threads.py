"""Threads as a caller may reach them. Every route of both APIs gets its thread here, and so past the caller's rules."""

from __future__ import annotations

from collections.abc import Iterator

from toolbind.concurrency.drivers import ASYNC
from toolbind.errors import StorageError
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.graph.sources import GraphSource, assistant_id_of
from toolbind.runtime.config import merge_configs
from toolbind.server.auth.caller import Action, Caller, as_uuid
from toolbind.server.auth.filters import Filter, matches, texts_required_by
from toolbind.server.errors import ApiError, no_such_thread
from toolbind.server.service.requests import RunRequest, config_for
from toolbind.server.service.runs import RunService
from toolbind.server.storage.runs import RunRow
from toolbind.server.storage.threads import ThreadRow, ThreadTable
from toolbind.util.values import JsonObject

_HANDLERS_MAY_CHANGE = ("input", "command", "config", "context", "interrupt_before", "interrupt_after")


class Threads:
    def __init__(self, service: RunService) -> None:
        self.rows = ThreadTable(service.tables, service.saver)
        self._service = service

    async def require(self, caller: Caller, action: Action, thread_id: str) -> ThreadRow:
        return await self._find(thread_id, await _filters_for(caller, action, _value_for(thread_id)))

    async def check(self, caller: Caller, action: Action, thread_id: str, details: JsonObject | None = None) -> None:
        """Like `require`, but for a caller who may reach every thread it reads nothing."""
        filters = await _filters_for(caller, action, {**_value_for(thread_id), **(details or {})})
        if any(filters):
            await self._find(thread_id, filters)

    async def _find(self, thread_id: str, filters: list[Filter]) -> ThreadRow:
        return _if_allowed(thread_id, await ASYNC.call(self.rows.find, thread_id), filters)

    async def create(
        self, caller: Caller, thread_id: str, metadata: JsonObject, *, if_exists: str, is_temporary: bool = False
    ) -> ThreadRow | None:
        """`None` if the id is taken."""
        value: JsonObject = {"thread_id": as_uuid(thread_id), "metadata": dict(metadata), "if_exists": if_exists}
        allowed = await caller.permit("threads", "create", value)
        thread = ThreadRow.new(thread_id, value["metadata"], is_temporary)
        _check_stays_own(thread.metadata, [allowed])
        return thread if await ASYNC.call(self.rows.add, thread) else None

    async def update(self, caller: Caller, thread_id: str, metadata: JsonObject) -> ThreadRow:
        value: JsonObject = {"thread_id": as_uuid(thread_id), "metadata": dict(metadata)}
        filters = await _filters_for(caller, "update", value)
        thread = await self._find(thread_id, filters)
        _check_stays_own({**thread.metadata, **value["metadata"]}, filters)
        updated: ThreadRow = await ASYNC.call(self.rows.update, thread, value["metadata"])
        return updated

    async def admit(
        self, caller: Caller, run: RunRow, request: RunRequest, *, may_create: bool, is_temporary: bool = False
    ) -> None:
        """Check that the caller may start this run, and see that its thread has a row."""
        value = _as_handlers_see_it(run, request, may_create)
        allowed = await caller.permit("threads", "create_run", value)
        run.metadata = value["metadata"]
        for name in _HANDLERS_MAY_CHANGE:
            setattr(request, name, value["kwargs"][name])
        request.user = caller.user

        ids = {"graph_id": run.graph, "assistant_id": str(assistant_id_of(run.graph))}  # Clients list threads by these
        found: ThreadRow | None = await ASYNC.call(self.rows.find, run.thread_id)
        if found is None and may_create:
            metadata = {**run.metadata, **ids}
            created = await self.create(caller, run.thread_id, metadata, if_exists="raise", is_temporary=is_temporary)
            if created:
                _if_allowed(run.thread_id, created, [allowed])
                return
            found = await ASYNC.call(self.rows.find, run.thread_id)
        may_read = await caller.permit("threads", "read", _value_for(run.thread_id))  # A run shows the state
        thread = _if_allowed(run.thread_id, found, [allowed, may_read])
        if not ids.items() <= thread.metadata.items():
            await ASYNC.call(self.rows.update, thread, ids)

    def matching(self, allowed: Filter, wanted: JsonObject | None = None) -> Iterator[ThreadRow]:
        """The threads that the filter allows, less some that lack the `wanted` metadata. It blocks."""
        plain = {key: value for key, value in (wanted or {}).items() if isinstance(value, str)}
        candidates = self.rows.candidates([*texts_required_by(allowed), *texts_required_by(plain)])
        return (thread for thread in candidates if matches(thread.metadata, allowed))

    async def delete(self, thread_id: str) -> None:
        await self._service.saver.adelete_thread(thread_id)
        await ASYNC.call(self.rows.delete, thread_id)

    async def graph_of(self, caller: Caller, thread_id: str, metadata: JsonObject | None = None) -> CompiledStateGraph:
        """The graph that reads the thread's state."""
        source = await self.source_of(thread_id, metadata)
        if source.latest:
            return source.latest
        # A factory may need its config, and the plain values of the thread's last one are in the journal
        head = (await self._service.saver.journal.load_with(ASYNC, thread_id)).heads.get("")
        last_config = {"configurable": head.metadata if head else {}}
        return await source.sample(merge_configs(last_config, config_for(thread_id, source.name, caller.user)))

    async def source_of(self, thread_id: str, metadata: JsonObject | None = None) -> GraphSource:
        """The graph that last ran on the thread, or else the one that its metadata names, or else the first."""
        graphs = self._service.graphs
        first = next(iter(graphs.values()))
        if len(graphs) == 1:
            return first
        try:
            thread = await self._service.saver.journal.load_with(ASYNC, thread_id)
        except StorageError:  # Whoever reads it next gets the error
            return first
        head = thread.heads.get("")
        name = (head and head.metadata.get("graph_id")) or (metadata or {}).get("graph_id")
        return graphs.get(str(name), first)


async def _filters_for(caller: Caller, action: Action, value: JsonObject) -> list[Filter]:
    """Nobody may change a thread that they may not read, whatever the handler of that change says."""
    to_read = _value_for(str(value["thread_id"]))  # Before a handler changes `value`
    filters = [await caller.permit("threads", action, value)]
    if action != "read":
        filters.append(await caller.permit("threads", "read", to_read))
    return filters


def _value_for(thread_id: str) -> JsonObject:
    return {"thread_id": as_uuid(thread_id), "metadata": {}}


def _if_allowed(thread_id: str, thread: ThreadRow | None, filters: list[Filter]) -> ThreadRow:
    if thread is None or not all(matches(thread.metadata, each) for each in filters):
        raise no_such_thread(thread_id)
    return thread


def _as_handlers_see_it(run: RunRow, request: RunRequest, may_create: bool) -> JsonObject:
    """The same for both APIs, so that a rule on who may approve holds on each."""
    return {
        "assistant_id": assistant_id_of(run.graph),
        "thread_id": as_uuid(run.thread_id),
        "run_id": as_uuid(run.id),
        "status": "pending",
        "metadata": dict(run.metadata),
        "multitask_strategy": run.strategy,
        "prevent_insert_if_inflight": run.strategy == "reject",
        "if_not_exists": "create" if may_create else "reject",
        "after_seconds": max(0, round(run.due - run.created)),
        "kwargs": {name: getattr(request, name) for name in _HANDLERS_MAY_CHANGE},
    }


def _check_stays_own(metadata: JsonObject, filters: list[Filter]) -> None:
    if not all(matches(metadata, each) for each in filters):
        raise ApiError(403, "forbidden", "With this metadata the thread would not be the caller's own.")
