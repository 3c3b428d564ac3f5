"""The routes. openapi.yaml describes them, and a test keeps the two in step."""

from __future__ import annotations

import asyncio
import re
from collections.abc import AsyncIterator, Iterable
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import yaml
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response, StreamingResponse
from starlette.routing import Route

from toolbind import __version__
from toolbind.concurrency.drivers import ASYNC
from toolbind.control import Command
from toolbind.errors import StorageError, did_you_mean
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.journal.journal import MAX_THREAD_ID, check_thread_id
from toolbind.journal.timeline import read_request, read_timeline
from toolbind.messages.convert import convert_to_messages
from toolbind.messages.types import BaseMessage, text_of
from toolbind.server.gate import Gate
from toolbind.server.runs import Runs
from toolbind.server.views import MAX_LISTED, Views
from toolbind.server.wire import ApiError, answer, read_object, unseen

FIRST_EVENT_SECONDS = 5

_HERE = Path(__file__).parent
_PAGE_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_ACTIONS = ("input", "resume", "continue")
_INTERRUPT_ID = re.compile(r"[0-9a-f]{32}")


class Api:
    def __init__(self, graph: CompiledStateGraph, runner: Any) -> None:
        self.graph, self.views = graph, Views(graph)
        self.runs = Runs(self.views, runner)
        self.input_keys = graph.program.input.keys

    def routes(self) -> list[Route]:
        thread = "/api/threads/{id}"
        return [
            Route("/health", self.health),
            Route("/api/openapi.json", self.openapi),
            Route("/api/graph", self.describe_graph),
            Route("/api/threads", self.list_threads),
            Route(thread, self.get_thread),
            Route(thread, self.delete_thread, methods=["DELETE"]),
            Route(f"{thread}/runs", self.start_run, methods=["POST"]),
            Route(f"{thread}/events", self.follow_run),
            Route(f"{thread}/cancel", self.cancel_run, methods=["POST"]),
            Route(f"{thread}/timeline", self.get_timeline),
            Route(f"{thread}/requests/{{entry}}", self.get_request),
        ]

    def application(self, token: str, hosts: Iterable[str]) -> Gate:
        files = [_page_route(file) for file in (_HERE / "page").iterdir() if file.suffix in _PAGE_TYPES]
        failures = (ApiError, HTTPException, StorageError, ClientDisconnect, Exception)
        app = Starlette(routes=[*self.routes(), *files], exception_handlers=dict.fromkeys(failures, _explain))
        app.router.redirect_slashes = False
        return Gate(app, token, hosts)

    async def health(self, request: Request) -> Response:
        if self.runs.is_closing:
            raise ApiError(503, "shutting_down", "The server is shutting down.")
        try:
            await self.views.saver.alist_threads(limit=1)
        except StorageError:  # This route needs no token, so it names no path or host
            raise ApiError(503, "storage_failed", "The database cannot be read.") from None
        return answer({"status": "ok"})

    async def openapi(self, request: Request) -> Response:
        return answer(_openapi())

    async def describe_graph(self, request: Request) -> Response:
        svg = self.graph.get_graph(xray=True).draw_svg()
        return answer({"name": self.graph.name, "input_keys": self.input_keys, "svg": svg})

    async def list_threads(self, request: Request) -> Response:
        limit = _number(request.query_params.get("limit", "50"))
        if not 1 <= limit <= MAX_LISTED:
            raise ApiError(422, "bad_limit", f"limit must be a whole number from 1 to {MAX_LISTED}.")
        return answer({"threads": await ASYNC.call(self.views.listing, limit)})

    async def get_thread(self, request: Request) -> Response:
        thread = await self.runs.state(await self._known_thread(request))
        values, since = thread["values"], request.query_params.get("since")
        if since is not None and isinstance(values, dict) and isinstance(values.get("messages"), list):
            values["messages"], position = unseen(values["messages"], since)
            thread |= position
        return answer(thread)

    async def delete_thread(self, request: Request) -> Response:
        await self.runs.check_free(thread_id := _thread_id(request))  # It is not read, so a damaged one can go too
        await self.views.saver.adelete_thread(thread_id)
        return Response(status_code=204)

    async def start_run(self, request: Request) -> Response:
        thread_id, body = _thread_id(request), await read_object(request)
        options = {"context": body.pop("context")} if "context" in body else {}
        input = self._read_action(body)
        if "input" not in body:
            await self._known_thread(request)
        run = await self.runs.start(thread_id, input, **options)
        if "text/event-stream" in request.headers.get("accept", ""):
            await run.wait_for_news(FIRST_EVENT_SECONDS)  # So that a refusal still gets its own status
            if run.has_begun or not run.error:
                return _stream(run.follow())
        await asyncio.wait([run.task])
        return run.error.response() if run.error else answer(run.state)

    async def follow_run(self, request: Request) -> Response:
        return _stream(self.runs.attach(await self._known_thread(request)))

    async def cancel_run(self, request: Request) -> Response:
        await self.runs.cancel(thread_id := await self._known_thread(request))
        return answer(await self.runs.state(thread_id))

    async def get_timeline(self, request: Request) -> Response:
        running = await self.runs.is_running(thread_id := await self._known_thread(request))
        entries = await ASYNC.call(read_timeline, self.views.saver, thread_id, running=running)
        entries, position = unseen(entries, request.query_params.get("since", ""))
        return answer({"entries": entries, **position})

    async def get_request(self, request: Request) -> Response:
        thread_id, entry = await self._known_thread(request), _number(request.path_params["entry"])
        if (body := await ASYNC.call(read_request, self.views.saver, thread_id, entry)) is None:
            raise ApiError(404, "not_found", "The thread's timeline has no model call with this id.")
        return Response(body, media_type="application/json")

    async def _known_thread(self, request: Request) -> str:
        thread_id = _thread_id(request)
        if thread_id not in self.runs.live and not await ASYNC.call(self.views.exists, thread_id):
            raise ApiError(404, "not_found", f"There is no thread {thread_id!r}.")
        return thread_id

    def _read_action(self, body: dict[str, Any]) -> Any:
        """What to give the graph."""
        match list(body.items()):
            case [("input", value)] if value is not None:
                return self._read_input(value)
            case [("resume", dict(answers))] if answers and all(map(_INTERRUPT_ID.fullmatch, answers)):
                return Command(resume=answers)
            case [("resume", _)]:
                raise ApiError(422, "bad_resume", "resume must map the ids of the thread's interrupts to answers.")
            case [("continue", True)]:
                return None
        message = 'Send one of {"input": …}, {"resume": {…}} or {"continue": true}.'
        if (key := next((key for key in body if key not in _ACTIONS), None)) is not None:
            message = f"The key {key!r:.80} is unknown.{did_you_mean(key, _ACTIONS)} {message}"
        raise ApiError(422, "bad_body", message)

    def _read_input(self, value: Any) -> Any:
        keys = self.input_keys
        if self.graph.program.input.is_root:
            return value
        is_message = isinstance(value, dict) and "content" in value and "content" not in keys
        if "messages" in keys and (is_message or isinstance(value, str | list)):
            value = {"messages": value}
        if not isinstance(value, dict) or value.keys() - set(keys):
            forms = "text, a list of messages, or an object" if "messages" in keys else "an object"
            raise ApiError(422, "bad_input", f"input must be {forms} with keys from: {', '.join(keys)}.")
        return {**value, "messages": _read_messages(value["messages"])} if "messages" in value else value


def _read_messages(value: Any) -> list[BaseMessage]:
    """A malformed message is refused here, since once stored it would fail every later run of its thread."""
    if value in ("", []):
        raise ApiError(422, "bad_input", "The input is empty.")
    try:
        messages = convert_to_messages(value)
        for message in messages:
            text_of(message.content)
    except ValueError as error:
        raise ApiError(422, "bad_input", str(error)) from None
    except (TypeError, LookupError, AttributeError) as error:
        raise ApiError(422, "bad_input", f"A field of a message has the wrong shape: {error}") from None
    return messages


def _page_route(file: Path) -> Route:
    path = "/" if file.name == "index.html" else f"/page/{file.name}"
    return Route(path, lambda request: FileResponse(file, media_type=_PAGE_TYPES[file.suffix]))


@cache
def _openapi() -> dict[str, Any]:
    document: dict[str, Any] = yaml.safe_load((_HERE / "openapi.yaml").read_bytes())
    document["info"]["version"] = __version__
    return document


def _thread_id(request: Request) -> str:
    try:
        return check_thread_id(unquote(request.path_params["id"], errors="strict"))
    except ValueError:
        rule = f"A thread id has 1 to {MAX_THREAD_ID} printable characters, percent-encoded as UTF-8."
        raise ApiError(422, "bad_thread_id", rule) from None


def _number(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 19 else 0


def _stream(events: AsyncIterator[bytes]) -> Response:
    return StreamingResponse(events, media_type="text/event-stream", headers={"x-accel-buffering": "no"})


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        code = "not_found" if error.status_code == 404 else "method_not_allowed"
        message = f"There is no route {request.method} {request.scope['path']:.200}."
        return ApiError(error.status_code, code, message).response(error.headers)
    return (error if isinstance(error, ApiError) else ApiError.of(error, 500, "server_failed")).response()
