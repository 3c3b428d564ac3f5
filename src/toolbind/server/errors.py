"""How a failure becomes a response: a status, a code for programs and a message for people."""

from __future__ import annotations

from collections.abc import Mapping

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from toolbind.errors import AlreadyAnsweredError, ResumeError, StorageError, ThreadBusyError
from toolbind.server.responses import json_response
from toolbind.server.storage.runs import Failure

# A subclass comes before its base
_KNOWN_ERRORS: list[tuple[type[Exception], int, str]] = [
    (AlreadyAnsweredError, 409, "already_answered"),
    (ResumeError, 422, "bad_resume"),
    (ThreadBusyError, 409, "thread_busy"),
    (StorageError, 503, "storage_failed"),
]
_HEADERS_BY_STATUS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}}


class ApiError(Exception):
    """A request that was refused or has failed. openapi.yaml lists every `code`."""

    def __init__(
        self, status: int, code: str, message: str, kind: str = "", headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.failure = Failure(status, code, message, kind or code)
        self.body = {"error": {"code": code, "message": message}}
        self._headers = headers or _HEADERS_BY_STATUS.get(status)

    @classmethod
    def from_error(cls, error: BaseException, status: int, code: str) -> ApiError:
        """With the error's own status and code if it has them, or else with these."""
        if isinstance(error, ApiError):
            return error
        kind = type(error).__name__
        for known, own_status, own_code in _KNOWN_ERRORS:
            if isinstance(error, known):
                return cls(own_status, own_code, str(error), kind)
        if status < 500:
            return cls(status, code, str(error), kind)
        return cls(status, code, f"{kind}: {error}", kind)

    def response(self) -> Response:
        """LangGraph's clients read `detail`."""
        return json_response({"detail": self.failure.message, **self.body}, self.failure.status, self._headers)


def no_such_thread(thread_id: str) -> ApiError:
    """Another user's thread gets the same answer, so that nobody learns of it."""
    return ApiError(404, "not_found", f"There is no thread {thread_id!r}.")


def thread_busy() -> ApiError:
    return ApiError(409, "thread_busy", "A run is at work on this thread. Wait for it to end, or cancel it.")


def shutting_down() -> ApiError:
    return ApiError(503, "shutting_down", "The server is shutting down, and starts no more runs.")


async def handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):  # From the router
        code = "not_found" if error.status_code == 404 else "method_not_allowed"
        message = f"There is no route {request.method} {request.scope['path']:.200}."
        return ApiError(error.status_code, code, message, headers=error.headers).response()
    return ApiError.from_error(error, 500, "server_failed").response()
