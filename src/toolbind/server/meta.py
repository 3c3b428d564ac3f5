"""The routes that describe the server itself."""

from __future__ import annotations

from functools import cached_property

from starlette.requests import Request
from starlette.responses import Response

from toolbind import __version__
from toolbind.errors import StorageError
from toolbind.server.auth.caller import Caller
from toolbind.server.endpoints import Operation
from toolbind.server.errors import ApiError
from toolbind.server.responses import json_response
from toolbind.server.service.runs import RunService


class MetaRoutes:
    def __init__(self, service: RunService, protocol: list[Operation]) -> None:
        self._service = service
        self._protocol = protocol

    def operations(self) -> list[Operation]:
        return [
            Operation("GET", "/health", self.health, is_open=True),
            Operation("GET", "/ok", self.ok, is_open=True),
            Operation("GET", "/info", self.info, is_open=True),
            Operation("GET", "/api/openapi.json", self.openapi),
        ]

    async def health(self, request: Request, caller: Caller) -> Response:
        await self._check_health()
        return json_response({"status": "ok"})

    async def ok(self, request: Request, caller: Caller) -> Response:
        await self._check_health()
        return json_response({"ok": True})

    async def info(self, request: Request, caller: Caller) -> Response:
        flags = {"assistants": True, "crons": False, "langsmith": False, "strict_resume": True}
        return json_response({"version": __version__, "flags": flags, "host": {"kind": "toolbind"}})

    async def openapi(self, request: Request, caller: Caller) -> Response:
        return json_response(self._document)

    async def _check_health(self) -> None:
        if self._service.is_closing:
            raise ApiError(503, "shutting_down", "The server is shutting down.")
        try:
            await self._service.saver.alist_threads(limit=1)
        except StorageError:  # These routes need no token, so they name no path or host
            raise ApiError(503, "storage_failed", "The database cannot be read.") from None

    @cached_property
    def _document(self) -> object:
        from toolbind.server.openapi import document_with

        return document_with(self._protocol)
