"""The assistants: one for each graph, which no client can change. They are nobody's, so no filter hides them."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from starlette.requests import Request
from starlette.responses import Response

from toolbind.engine.state import Shape
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.graph.sources import GraphSource
from toolbind.server.auth.caller import Caller
from toolbind.server.endpoints import Operation
from toolbind.server.errors import ApiError
from toolbind.server.protocol.bodies import AssistantSearch, GraphQuery, SubgraphsQuery, read_body, read_query
from toolbind.server.protocol.objects import AssistantObject, contains, iso_time, page_headers, selected
from toolbind.server.responses import json_response
from toolbind.server.schemas import schema_of
from toolbind.server.service.requests import config_for
from toolbind.util.values import JsonObject


def find_source(graphs: Mapping[str, GraphSource], assistant_id: str) -> GraphSource | None:
    """By its name, or by its assistant's id."""
    by_id = (source for source in graphs.values() if str(source.assistant_id) == assistant_id)
    return graphs.get(assistant_id) or next(by_id, None)


class AssistantRoutes:
    def __init__(self, graphs: Mapping[str, GraphSource]) -> None:
        self._graphs = graphs
        self._started = iso_time(time.time())

    def operations(self) -> list[Operation]:
        one = "/assistants/{assistant_id}"
        return [
            Operation(
                "POST", "/assistants/search", self.search_assistants, AssistantSearch, gives=list[AssistantObject]
            ),
            Operation("GET", one, self.get_assistant, gives=AssistantObject),
            Operation("GET", f"{one}/graph", self.get_assistant_graph, query=GraphQuery, gives=JsonObject),
            Operation("GET", f"{one}/schemas", self.get_assistant_schemas, gives=JsonObject),
            Operation("GET", f"{one}/subgraphs", self.get_assistant_subgraphs, query=SubgraphsQuery, gives=JsonObject),
        ]

    async def search_assistants(self, request: Request, caller: Caller) -> Response:
        """The assistants that match"""
        search = await read_body(request, AssistantSearch)
        value = search.model_dump(include={"graph_id", "metadata", "limit", "offset"})
        await caller.permit("assistants", "search", value)
        found = [
            assistant
            for assistant in map(self._assistant_object, self._graphs.values())
            if contains(assistant["metadata"], search.metadata)
            and search.graph_id in (None, assistant["graph_id"])
            and (search.name or "").lower() in assistant["name"].lower()
        ]
        found.sort(key=lambda assistant: assistant[search.sort_by], reverse=search.sort_order == "desc")
        page = [selected(each, search.select) for each in found[search.offset :][: search.limit]]
        return json_response(page, headers=page_headers(search.offset, search.limit, len(found)))

    async def get_assistant(self, request: Request, caller: Caller) -> Response:
        """An assistant, by its id or by its graph's name"""
        return json_response(self._assistant_object(await self._source(request, caller)))

    async def get_assistant_graph(self, request: Request, caller: Caller) -> Response:
        """The nodes and edges of its graph"""
        _, graph = await self._graph(request, caller)
        return json_response(graph.get_graph(xray=read_query(request, GraphQuery).xray).to_json())

    async def get_assistant_schemas(self, request: Request, caller: Caller) -> Response:
        """The JSON Schemas of its input, output, state and context"""
        return json_response(_schemas_of(*await self._graph(request, caller)))

    async def get_assistant_subgraphs(self, request: Request, caller: Caller) -> Response:
        """Those schemas for each of its subgraphs"""
        _, graph = await self._graph(request, caller)
        subgraphs = _subgraphs_of(graph, read_query(request, SubgraphsQuery).recurse)
        return json_response({name: _schemas_of(name, subgraph) for name, subgraph in subgraphs})

    async def _source(self, request: Request, caller: Caller) -> GraphSource:
        assistant_id = unquote(request.path_params["assistant_id"])
        source = find_source(self._graphs, assistant_id)
        if source is None:
            raise ApiError(404, "not_found", f"There is no assistant {assistant_id!r:.80}.")
        await caller.permit("assistants", "read", {"assistant_id": source.assistant_id, "metadata": {}})
        return source

    async def _graph(self, request: Request, caller: Caller) -> tuple[str, CompiledStateGraph]:
        source = await self._source(request, caller)
        return source.name, await source.sample(config_for(None, source.name, caller.user))

    def _assistant_object(self, source: GraphSource) -> AssistantObject:
        return AssistantObject(
            assistant_id=str(source.assistant_id),
            graph_id=source.name,
            name=source.name,
            description=source.description,
            config={},
            context={},
            metadata={"created_by": "system"},
            version=1,
            created_at=self._started,
            updated_at=self._started,
        )


def _subgraphs_of(graph: CompiledStateGraph, recurse: bool) -> Iterator[tuple[str, CompiledStateGraph]]:
    for name, subgraph in graph.get_subgraphs():
        yield name, subgraph
        if recurse:
            yield from ((f"{name}|{inner_name}", inner) for inner_name, inner in _subgraphs_of(subgraph, recurse))


def _schemas_of(name: str, graph: CompiledStateGraph) -> JsonObject:
    program = graph.program
    context = schema_of(Shape(program.context_schema)) if program.context_schema else None
    state_schema = getattr(graph.builder, "state_schema", None)
    return {
        "graph_id": name,
        "input_schema": schema_of(program.input),
        "output_schema": schema_of(program.output),
        "state_schema": schema_of(Shape(state_schema) if state_schema else program.output),
        "config_schema": context,
        "context_schema": context,
    }
