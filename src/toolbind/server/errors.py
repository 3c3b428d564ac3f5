"""How a failure becomes a response: a status, a code for programs and a message for people."""

from __future__ import annotations

from collections.abc import Mapping

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from toolbind.errors import AlreadyAnsweredError, ResumeError, StorageError, ThreadBusyError
from toolbind.server.responses import json_response

# A subclass comes before its base
_KNOWN_ERRORS: list[tuple[type[Exception], int, str]] = [
    (AlreadyAnsweredError, 409, "already_answered"),
    (ResumeError, 422, "bad_resume"),
    (ThreadBusyError, 409, "thread_busy"),
    (StorageError, 503, "storage_failed"),
]


class ApiError(Exception):
    """A request that was refused or has failed. openapi.yaml lists every `code`."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.body = {"error": {"code": code, "message": message}}

    @classmethod
    def from_error(cls, error: BaseException, status: int, code: str) -> ApiError:
        """With the error's own status and code if it has them, or else with these."""
        for kind, own_status, own_code in _KNOWN_ERRORS:
            if isinstance(error, kind):
                return cls(own_status, own_code, str(error))
        if status < 500:
            return cls(status, code, str(error))
        return cls(status, code, f"{type(error).__name__}: {error}")

    def response(self, headers: Mapping[str, str] | None = None) -> Response:
        if self.status == 401:
            headers = {"www-authenticate": "Bearer"}
        return json_response(self.body, self.status, headers)


async def handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, ApiError):
        return error.response()
    if isinstance(error, HTTPException):  # From the router
        code = "not_found" if error.status_code == 404 else "method_not_allowed"
        message = f"There is no route {request.method} {request.scope['path']:.200}."
        return ApiError(error.status_code, code, message).response(error.headers)
    return ApiError.from_error(error, 500, "server_failed").response()
