"""The routes. openapi.yaml describes them, and a test keeps the two in step."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import yaml
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from toolbind import __version__
from toolbind.concurrency.drivers import ASYNC
from toolbind.errors import StorageError
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.journal.timeline import read_request, read_timeline
from toolbind.server.access import AccessControl
from toolbind.server.errors import ApiError, handle_error
from toolbind.server.inputs import graph_input
from toolbind.server.marks import items_since
from toolbind.server.responses import event_stream, json_response
from toolbind.server.runs import RunKeywords, Runner, Runs
from toolbind.server.views import MAX_LISTED, ThreadViews
from toolbind.server.wire import read_json_object, read_number, read_thread_id

FIRST_EVENT_SECONDS = 5

_HERE = Path(__file__).parent
_PAGE_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
# Starlette raises again what only the handler for `Exception` has caught, and uvicorn then logs it
_HANDLED = (ApiError, HTTPException, StorageError, ClientDisconnect, Exception)


class Api:
    """One graph's threads over HTTP. Each route's method is named after its `operationId` in openapi.yaml."""

    def __init__(self, graph: CompiledStateGraph, runner: Runner) -> None:
        self.graph = graph
        self.views = ThreadViews(graph)
        self.runs = Runs(self.views, runner)

    def routes(self) -> list[Route]:
        return [
            Route("/health", self.health),
            Route("/api/openapi.json", self.openapi),
            Route("/api/graph", self.describe_graph),
            Route("/api/threads", self.list_threads),
            Route("/api/threads/{id}", self.get_thread),
            Route("/api/threads/{id}", self.delete_thread, methods=["DELETE"]),
            Route("/api/threads/{id}/runs", self.start_run, methods=["POST"]),
            Route("/api/threads/{id}/events", self.follow_run),
            Route("/api/threads/{id}/cancel", self.cancel_run, methods=["POST"]),
            Route("/api/threads/{id}/timeline", self.get_timeline),
            Route("/api/threads/{id}/requests/{entry}", self.get_request),
        ]

    def application(self, token: str, hosts: Iterable[str]) -> ASGIApp:
        """The routes and the page, behind the access checks."""
        page = [_page_route(file) for file in (_HERE / "page").iterdir() if file.suffix in _PAGE_TYPES]
        app = Starlette(routes=[*self.routes(), *page], exception_handlers=dict.fromkeys(_HANDLED, handle_error))
        app.router.redirect_slashes = False
        return AccessControl(app, token, hosts)

    async def health(self, request: Request) -> Response:
        if self.runs.is_closing:
            raise ApiError(503, "shutting_down", "The server is shutting down.")
        try:
            await self.views.saver.alist_threads(limit=1)
        except StorageError:  # This route needs no token, so it names no path or host
            raise ApiError(503, "storage_failed", "The database cannot be read.") from None
        return json_response({"status": "ok"})

    async def openapi(self, request: Request) -> Response:
        return json_response(_openapi_document())

    async def describe_graph(self, request: Request) -> Response:
        svg = self.graph.get_graph(xray=True).draw_svg()
        return json_response({"name": self.graph.name, "input_keys": self.graph.program.input.keys, "svg": svg})

    async def list_threads(self, request: Request) -> Response:
        limit = read_number(request.query_params.get("limit", "50"))
        if not 1 <= limit <= MAX_LISTED:
            raise ApiError(422, "bad_limit", f"limit must be a whole number from 1 to {MAX_LISTED}.")
        summaries = await ASYNC.call(self.views.summaries, limit)
        return json_response({"threads": summaries})

    async def get_thread(self, request: Request) -> Response:
        thread_id = await self._existing_thread_id(request)
        state = await self.runs.state(thread_id)
        values = state["values"]
        since = request.query_params.get("since")
        if since is None or not isinstance(values, dict) or not isinstance(values.get("messages"), list):
            return json_response(state)
        messages, position = items_since(values["messages"], since)
        state["values"] = {**values, "messages": messages}
        return json_response({**state, **position})

    async def delete_thread(self, request: Request) -> Response:
        thread_id = read_thread_id(request)  # The thread is not read, so a damaged one can go too
        await self.runs.check_free(thread_id)
        await self.views.saver.adelete_thread(thread_id)
        return Response(status_code=204)

    async def start_run(self, request: Request) -> Response:
        thread_id = read_thread_id(request)
        body = await read_json_object(request)
        keywords: RunKeywords = {}
        if "context" in body:
            keywords["context"] = body.pop("context")
        input = graph_input(body, self.graph.program.input)
        if "input" not in body:  # Only new input starts a thread
            await self._existing_thread_id(request)
        run = await self.runs.start(thread_id, input, keywords)

        if "text/event-stream" in request.headers.get("accept", ""):
            await run.wait_for_event(FIRST_EVENT_SECONDS)  # So that a refusal still gets its own status
            if run.has_begun or run.error is None:
                return event_stream(run.follow())
        await asyncio.wait([run.task])  # Awaiting the task itself would let a cancelled request cancel the run
        if run.error is not None:
            return run.error.response()
        return json_response(run.state)

    async def follow_run(self, request: Request) -> Response:
        thread_id = await self._existing_thread_id(request)
        return event_stream(self.runs.watch(thread_id))

    async def cancel_run(self, request: Request) -> Response:
        thread_id = await self._existing_thread_id(request)
        await self.runs.cancel(thread_id)
        return json_response(await self.runs.state(thread_id))

    async def get_timeline(self, request: Request) -> Response:
        thread_id = await self._existing_thread_id(request)
        is_running = await self.runs.is_running(thread_id)
        timeline = await ASYNC.call(read_timeline, self.views.saver, thread_id, running=is_running)
        entries, position = items_since(timeline, request.query_params.get("since", ""))
        return json_response({"entries": entries, **position})

    async def get_request(self, request: Request) -> Response:
        thread_id = await self._existing_thread_id(request)
        entry_id = read_number(request.path_params["entry"])
        body = await ASYNC.call(read_request, self.views.saver, thread_id, entry_id)
        if body is None:
            raise ApiError(404, "not_found", "The thread's timeline has no model call with this id.")
        return Response(body, media_type="application/json")

    async def _existing_thread_id(self, request: Request) -> str:
        thread_id = read_thread_id(request)
        if thread_id in self.runs.live:  # Its first run may have written nothing yet
            return thread_id
        if not await ASYNC.call(self.views.exists, thread_id):
            raise ApiError(404, "not_found", f"There is no thread {thread_id!r}.")
        return thread_id


def _page_route(file: Path) -> Route:
    def send_file(request: Request) -> Response:
        return FileResponse(file, media_type=_PAGE_TYPES[file.suffix])

    if file.name == "index.html":
        return Route("/", send_file)
    return Route(f"/page/{file.name}", send_file)


@cache
def _openapi_document() -> object:
    document = yaml.safe_load((_HERE / "openapi.yaml").read_bytes())
    document["info"]["version"] = __version__
    return document
