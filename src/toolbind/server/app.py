"""`create_app`: the ASGI application, with both APIs and the page."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from toolbind.errors import ToolbindError, require

require("starlette", "server")
# ruff: noqa: E402

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Match, Route, Router
from starlette.types import Receive, Scope, Send

from toolbind.agents.model_node import ModelLike
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.graph.sources import DEFAULT_NAME, GraphSource
from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.server.access import AccessControl, Cors, with_security_headers
from toolbind.server.api.dialect import ApiDialect
from toolbind.server.api.runs import RunApi
from toolbind.server.api.threads import ThreadApi
from toolbind.server.auth.caller import Authenticator, FunctionAuthenticator, TokenAuthenticator
from toolbind.server.auth.sdk import SdkAuthenticator, is_sdk_auth
from toolbind.server.endpoints import Endpoints
from toolbind.server.errors import ApiError, handle_error
from toolbind.server.meta import MetaRoutes
from toolbind.server.protocol.assistants import AssistantRoutes
from toolbind.server.protocol.dialect import ProtocolDialect
from toolbind.server.protocol.runs import RunRoutes
from toolbind.server.protocol.states import StateRoutes
from toolbind.server.protocol.store import StoreRoutes
from toolbind.server.protocol.threads import ThreadRoutes
from toolbind.server.service.keeper import Keeper
from toolbind.server.service.runs import RunService
from toolbind.server.service.settings import Settings, WhenWaiting
from toolbind.server.service.threads import Threads
from toolbind.server.storage.tables import open_tables
from toolbind.server.trials.cases import CasesFile
from toolbind.server.trials.models import Models
from toolbind.server.trials.routes import TrialRoutes
from toolbind.store.base import BaseStore

if TYPE_CHECKING:
    from toolbind.integrations.temporal.remote import Workers

_PAGE = Path(__file__).parent / "page"
_PAGE_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
# Starlette raises again what only the handler for `Exception` has caught, and uvicorn then logs it
_HANDLED = (ApiError, HTTPException, ToolbindError, ClientDisconnect, Exception)


def create_app(
    graphs: object,
    *,
    checkpointer: BaseCheckpointSaver | None = None,
    store: BaseStore | None = None,
    token: str | None = None,
    auth: object = None,
    allow_origins: Iterable[str] = (),
    when_waiting: WhenWaiting = Settings.when_waiting,
    max_runs: int = Settings.max_runs,
    max_queued: int = Settings.max_queued,
    max_streams: int = Settings.max_streams,
    keep_events: float = Settings.keep_events,
    temporal: str | None = None,
    task_queue: str | None = None,
    models: Iterable[ModelLike] = (),
) -> App:
    """An ASGI app that serves these graphs, to run by itself or to mount in FastAPI or Starlette.

    `graphs` is a graph, or a dict of names to graphs or their factories. Give either a `token` for all callers, or
    `auth`: a `langgraph_sdk.Auth`, or a function from the request to its user.

    A recorded turn can be tried again on `models` and, unless there is `auth`, on those that the graphs refer to.
    """
    definitions = dict(graphs) if isinstance(graphs, Mapping) else {DEFAULT_NAME: graphs}
    if not definitions:
        raise ValueError("create_app needs at least one graph.")
    if isinstance(allow_origins, str):
        allow_origins = [allow_origins]
    if isinstance(models, str) or hasattr(models, "invoke"):
        raise ValueError("models is a list, as in models=['ollama:qwen3'].")
    compiled = [each for each in definitions.values() if isinstance(each, CompiledStateGraph)]
    saver = checkpointer or _shared_saver(compiled)
    if store is None:
        store = next((graph.store for graph in compiled if graph.store is not None), None)

    def equip(graph: CompiledStateGraph) -> CompiledStateGraph:
        return graph.copy({"checkpointer": saver, "store": store if graph.store is None else graph.store})

    return App(
        {name: GraphSource(name, definition, equip) for name, definition in definitions.items()},
        saver,
        store,
        authenticator=authenticator_for(token, auth),
        settings=Settings(max_runs, max_queued, max_streams, keep_events, when_waiting),
        cors={"allow_origins": list(allow_origins)},
        workers=_workers_at(temporal, task_queue, saver),
        models=models,
    )


class App:
    """`origin` names the program, and `hosts` are the names that it answers to. `custom` has routes of the user's."""

    def __init__(
        self,
        graphs: Mapping[str, GraphSource],
        saver: BaseCheckpointSaver,
        store: BaseStore | None,
        *,
        authenticator: Authenticator,
        settings: Settings,
        cors: Cors,
        workers: Workers | None = None,
        origin: str = "",
        hosts: Iterable[str] | None = None,
        custom: Starlette | None = None,
        models: Iterable[ModelLike] = (),
        cases: CasesFile | None = None,
    ) -> None:
        self._access = AccessControl(self._dispatch, hosts, cors)
        dialects = {ApiDialect.name: ApiDialect, ProtocolDialect.name: ProtocolDialect}
        self.service = RunService(graphs, dialects, saver, open_tables(saver), settings, workers, origin)
        threads = Threads(self.service)
        self._keeper = Keeper(self.service, threads)
        self.custom = custom

        protocol = [
            *AssistantRoutes(graphs).operations(),
            *ThreadRoutes(self.service, threads).operations(),
            *StateRoutes(self.service, threads).operations(),
            *RunRoutes(self.service, threads).operations(),
            *StoreRoutes(store).operations(),
        ]
        meta = MetaRoutes(self.service, protocol).operations()
        # A user who is not the server's owner may not spend a model's tokens on prompts of their own, unless it says so
        own_graphs = [
            source.fixed or source.definition
            for source in graphs.values()
            if isinstance(authenticator, TokenAuthenticator)
        ]
        api = [
            *ThreadApi(self.service, threads).operations(),
            *RunApi(self.service, threads).operations(),
            *TrialRoutes(saver, threads, Models(own_graphs, models), cases).operations(),
        ]
        self.operations = [*protocol, *meta, *api]
        endpoints = Endpoints(authenticator, settings.max_streams)
        self._api_routes = [endpoints.route(operation) for operation in self.operations]
        page = [_page_route(file) for file in _PAGE.rglob("*") if file.suffix in _PAGE_TYPES]
        handlers = dict.fromkeys(_HANDLED, handle_error)
        self._own = Starlette(routes=[*self._api_routes, *page], exception_handlers=handlers)
        self._own.router.redirect_slashes = False

    @asynccontextmanager
    async def lifespan(self, host: object = None) -> AsyncIterator[None]:
        """Takes up the queue at the start, and ends the runs in good order. Give it to an app that mounts this one."""
        self.service.is_closing = False  # A test may start the app more than once
        self.service.is_closed = False
        self._keeper.start()
        try:
            yield
        finally:
            await self.service.close()
            await self._keeper.stop()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await Router(lifespan=self.lifespan_with_custom).lifespan(scope, receive, send)
            return
        self._keeper.start()
        await self._access(scope, receive, send)

    @asynccontextmanager
    async def lifespan_with_custom(self, host: object) -> AsyncIterator[Mapping[str, object]]:
        async with AsyncExitStack() as stack:
            state = None
            if self.custom:
                state = await stack.enter_async_context(self.custom.router.lifespan_context(self.custom))
            await stack.enter_async_context(self.lifespan())
            yield state or {}

    async def _dispatch(self, scope: Scope, receive: Receive, send: Send) -> None:
        """The user's routes come after the APIs, so that none can shadow them, and before the page."""
        if self.custom and not _has_route(self._api_routes, scope) and _has_route(self.custom.routes, scope):
            await self.custom(scope, receive, send)
        else:
            await self._own(_with_path_as_sent(scope), receive, with_security_headers(send))


def authenticator_for(token: str | None, auth: object) -> Authenticator:
    if (auth is None) == (not token):
        raise ValueError("Give the server either token=, for all callers, or auth=, to tell its users apart.")
    if token:
        if not re.fullmatch(r"[!-~]+", token):
            raise ValueError("The token must be printable ASCII with no spaces, since it travels in a header.")
        return TokenAuthenticator(token)
    if is_sdk_auth(auth):
        return SdkAuthenticator(auth)
    if callable(auth):
        return FunctionAuthenticator(auth)
    raise ValueError(f"auth is a langgraph_sdk.Auth, or a function of the request, not a {type(auth).__name__}.")


def _shared_saver(graphs: list[CompiledStateGraph]) -> BaseCheckpointSaver:
    savers = {graph.checkpointer for graph in graphs if isinstance(graph.checkpointer, BaseCheckpointSaver)}
    if len(savers) != 1:
        raise ValueError("The graphs need one checkpointer for their threads. Pass checkpointer=SqliteSaver(path).")
    return savers.pop()


def _workers_at(address: str | None, task_queue: str | None, saver: BaseCheckpointSaver) -> Workers | None:
    if address is None:
        if task_queue is not None:
            raise ValueError("task_queue= needs temporal='HOST:PORT'.")
        return None
    from toolbind.integrations.temporal.remote import Workers
    from toolbind.integrations.temporal.workflow import TASK_QUEUE

    return Workers(saver, address, task_queue=task_queue or TASK_QUEUE)


def _has_route(routes: Iterable[BaseRoute], scope: Scope) -> bool:
    return any(route.matches(scope)[0] is Match.FULL for route in routes)


def _with_path_as_sent(scope: Scope) -> Scope:
    """So that an escaped slash stays inside its thread id."""
    raw_path = scope.get("raw_path") or quote(scope["path"]).encode()
    return {**scope, "path": raw_path.decode("latin-1"), "root_path": quote(scope.get("root_path", ""))}


def _page_route(file: Path) -> Route:
    def send_file(request: Request) -> Response:
        return FileResponse(file, media_type=_PAGE_TYPES[file.suffix])

    if file.name == "index.html":
        return Route("/", send_file)
    return Route(f"/page/{file.relative_to(_PAGE).as_posix()}", send_file)
