"""A thread's state and its history."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from starlette.requests import Request
from starlette.responses import Response

from toolbind.concurrency.drivers import ASYNC
from toolbind.errors import InvalidUpdateError
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.runtime.config import RunnableConfig, merge_configs
from toolbind.server.auth.caller import Caller
from toolbind.server.endpoints import Operation
from toolbind.server.errors import ApiError, thread_busy
from toolbind.server.protocol.bodies import (
    CheckpointName,
    HistoryQuery,
    StateAt,
    StateQuery,
    StateUpdate,
    read_body,
    read_query,
)
from toolbind.server.protocol.inputs import read_update
from toolbind.server.protocol.objects import StateObject, selected
from toolbind.server.protocol.snapshots import checkpoint_object, state_object
from toolbind.server.responses import encode, json_response
from toolbind.server.service.queueing import is_kept_for_an_answer, thread_waiting
from toolbind.server.service.requests import config_for
from toolbind.server.service.runs import RunService
from toolbind.server.service.threads import Threads
from toolbind.server.wire import read_thread_id
from toolbind.util.values import JsonObject


class StateRoutes:
    def __init__(self, service: RunService, threads: Threads) -> None:
        self._service = service
        self._threads = threads

    def operations(self) -> list[Operation]:
        state = "/threads/{thread_id}/state"
        return [
            Operation("GET", state, self.get_state, query=StateQuery, gives=StateObject),
            Operation("POST", state, self.update_state, StateUpdate, gives=JsonObject),
            Operation("POST", f"{state}/checkpoint", self.get_state_at, StateAt, gives=StateObject),
            Operation("GET", state + "/{checkpoint_id}", self.get_state_by_id, query=StateQuery, gives=StateObject),
            Operation("POST", "/threads/{thread_id}/history", self.get_history, HistoryQuery, gives=list[StateObject]),
        ]

    async def get_state(self, request: Request, caller: Caller) -> Response:
        """The newest state"""
        return await self._state(request, caller, CheckpointName(), read_query(request, StateQuery))

    async def get_state_by_id(self, request: Request, caller: Caller) -> Response:
        """The state at the checkpoint with this id"""
        name = CheckpointName(checkpoint_id=unquote(request.path_params["checkpoint_id"]))
        return await self._state(request, caller, name, read_query(request, StateQuery))

    async def get_state_at(self, request: Request, caller: Caller) -> Response:
        """The state at a checkpoint, which may be a subgraph's"""
        body = await read_body(request, StateAt)
        return await self._state(request, caller, body.place, body)

    async def _state(self, request: Request, caller: Caller, name: CheckpointName, query: StateQuery) -> Response:
        thread_id, graph = await self._graph(request, caller)
        with _missing_checkpoint_as_404():
            snapshot = await ASYNC.call(graph.get_state, _config(thread_id, name), subgraphs=query.subgraphs)
        return json_response(selected(state_object(snapshot, is_newest=not name.checkpoint_id), query.select))

    async def get_history(self, request: Request, caller: Caller) -> Response:
        """The states of all branches, newest first"""
        query = await read_body(request, HistoryQuery)
        thread_id, graph = await self._graph(request, caller)
        with _missing_checkpoint_as_404():
            return Response(await ASYNC.call(_history, graph, thread_id, query), media_type="application/json")

    async def update_state(self, request: Request, caller: Caller) -> Response:
        """Add a checkpoint, as if a node had returned these values"""
        body = await read_body(request, StateUpdate)
        thread = await self._threads.require(caller, "update", read_thread_id(request))
        if await ASYNC.call(self._service.is_busy, thread.id):
            raise thread_busy()
        if await is_kept_for_an_answer(self._service.saver, self._service.settings, thread.id):
            raise thread_waiting()
        source = await self._threads.source_of(thread.id, thread.metadata)
        config = merge_configs(config_for(thread.id, source.name, caller.user), _config(thread.id, body.place))
        async with source.open(config) as graph:
            try:
                made = await graph.aupdate_state(config, read_update(body.values, graph.program), body.as_node)
            except (ValueError, TypeError, LookupError, InvalidUpdateError) as error:
                raise ApiError.from_error(error, 422, "bad_input") from None
        await ASYNC.call(self._service.rows.release_held, thread.id)
        where = made["configurable"]
        return json_response({"checkpoint": checkpoint_object(made), "checkpoint_id": where["checkpoint_id"], **made})

    async def _graph(self, request: Request, caller: Caller) -> tuple[str, CompiledStateGraph]:
        thread = await self._threads.require(caller, "read", read_thread_id(request))
        return thread.id, await self._threads.graph_of(caller, thread.id, thread.metadata)


def _history(graph: CompiledStateGraph, thread_id: str, query: HistoryQuery) -> bytes:
    """The newest state is shown as it stands now, with its finished tasks and without its answered questions."""
    config = _config(thread_id, query.checkpoint)
    snapshots = graph.get_state_history(config, filter=query.metadata, before=_bound(query.before), limit=query.limit)
    newest = graph.get_state(_config(thread_id, CheckpointName(checkpoint_ns=query.checkpoint.checkpoint_ns)))
    states = []
    for snapshot in snapshots:
        is_newest = snapshot.config == newest.config
        states.append(selected(state_object(newest if is_newest else snapshot, is_newest=is_newest), query.select))
    return encode(states)


def _bound(before: str | JsonObject | None) -> RunnableConfig | None:
    if before is None:
        return None
    where = {"checkpoint_id": before} if isinstance(before, str) else before.get("configurable", before)
    if not isinstance(where, dict) or not isinstance(where.get("checkpoint_id"), str):
        raise ApiError(422, "bad_body", "before: it must be a checkpoint, or a checkpoint's id.")
    return {"configurable": where}


def _config(thread_id: str, name: CheckpointName) -> RunnableConfig:
    where = {"thread_id": thread_id, "checkpoint_ns": name.checkpoint_ns, "checkpoint_id": name.checkpoint_id}
    return {"configurable": where}


@contextmanager
def _missing_checkpoint_as_404() -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError) as error:
        raise ApiError(404, "not_found", str(error)) from None
