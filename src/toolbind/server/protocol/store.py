"""The long-term store. A caller's rules may change the namespace of any request, to confine it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from starlette.requests import Request
from starlette.responses import Response

from toolbind.server.auth.caller import Caller
from toolbind.server.endpoints import Operation
from toolbind.server.errors import ApiError
from toolbind.server.protocol.bodies import (
    ItemName,
    ItemPut,
    ItemQuery,
    ItemSearch,
    NamespaceSearch,
    read_body,
    read_query,
)
from toolbind.server.responses import json_response
from toolbind.store.base import BaseStore
from toolbind.util.values import JsonObject


class StoreRoutes:
    def __init__(self, store: BaseStore | None) -> None:
        self._optional_store = store

    def operations(self) -> list[Operation]:
        return [
            Operation("PUT", "/store/items", self.put_item, ItemPut),
            Operation("GET", "/store/items", self.get_item, query=ItemQuery, gives=JsonObject | None),
            Operation("DELETE", "/store/items", self.delete_item, ItemName),
            Operation("POST", "/store/items/search", self.search_items, ItemSearch, gives=JsonObject),
            Operation("POST", "/store/namespaces", self.list_namespaces, NamespaceSearch, gives=JsonObject),
        ]

    async def put_item(self, request: Request, caller: Caller) -> Response:
        """Store an item"""
        body = await read_body(request, ItemPut)
        item = {**body.model_dump(), "namespace": tuple(body.namespace)}
        await caller.permit("store", "put", item)
        with self._store() as store:
            await store.aput(item["namespace"], item["key"], item["value"], item["index"])
        return Response(status_code=204)

    async def get_item(self, request: Request, caller: Caller) -> Response:
        """An item, or null"""
        query = read_query(request, ItemQuery)
        name: JsonObject = {"namespace": tuple(query.namespace.split(".")) if query.namespace else (), "key": query.key}
        await caller.permit("store", "get", name)
        with self._store() as store:
            item = await store.aget(name["namespace"], name["key"])
        return json_response(item.dict() if item else None)

    async def delete_item(self, request: Request, caller: Caller) -> Response:
        """Remove an item"""
        body = await read_body(request, ItemName)
        name: JsonObject = {"namespace": tuple(body.namespace), "key": body.key}
        await caller.permit("store", "delete", name)
        with self._store() as store:
            await store.adelete(name["namespace"], name["key"])
        return Response(status_code=204)

    async def search_items(self, request: Request, caller: Caller) -> Response:
        """The `items` at or below a namespace"""
        body = await read_body(request, ItemSearch)
        search = body.model_dump(include={"filter", "query", "limit", "offset"})
        search["namespace"] = tuple(body.namespace_prefix)
        await caller.permit("store", "search", search)
        with self._store() as store:
            if search["query"] and not store.index_config:
                raise ValueError("query needs a store with an index. Set store.index in langgraph.json.")
            options = {name: search[name] for name in ("filter", "query", "limit", "offset")}
            items = await store.asearch(search["namespace"], **options)
        return json_response({"items": [item.dict() for item in items]})

    async def list_namespaces(self, request: Request, caller: Caller) -> Response:
        """The `namespaces` that hold items"""
        body = await read_body(request, NamespaceSearch)
        search = body.model_dump(include={"max_depth", "limit", "offset"})
        search["namespace"] = tuple(body.prefix) if body.prefix else None
        search["suffix"] = tuple(body.suffix) if body.suffix else None
        await caller.permit("store", "list_namespaces", search)
        with self._store() as store:
            options = {name: search[name] for name in ("suffix", "max_depth", "limit", "offset")}
            namespaces = await store.alist_namespaces(prefix=search["namespace"], **options)
        return json_response({"namespaces": namespaces})

    @contextmanager
    def _store(self) -> Iterator[BaseStore]:
        if self._optional_store is None:
            raise ApiError(404, "not_found", "The server has no store. Pass store= to create_app.")
        try:
            yield self._optional_store
        except (ValueError, TypeError) as error:
            raise ApiError.from_error(error, 422, "bad_body") from None
