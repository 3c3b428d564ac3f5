"""What crosses the wire: request bodies, JSON answers, events and errors."""

from __future__ import annotations

import dataclasses
import json
import math
from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from toolbind.errors import AlreadyAnsweredError, ResumeError, StorageError, ThreadBusyError
from toolbind.util.values import strict_json, to_plain

MAX_BODY = 4 * 1024 * 1024
MAX_DEPTH = 64
UNSETTLED = 8

_REFUSALS: list[tuple[type[Exception], int, str]] = [
    (AlreadyAnsweredError, 409, "already_answered"),
    (ResumeError, 422, "bad_resume"),
    (ThreadBusyError, 409, "thread_busy"),
    (StorageError, 503, "storage_failed"),
]


class ApiError(Exception):
    """An answer other than 200. `code` is for programs, and the message for people."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.body = {"error": {"code": code, "message": message}}

    @classmethod
    def of(cls, error: BaseException, status: int, code: str) -> ApiError:
        """The error's own status and code if it has them, or else these."""
        for kind, own_status, own_code in _REFUSALS:
            if isinstance(error, kind):
                return cls(own_status, own_code, str(error))
        return cls(status, code, str(error) if status < 500 else f"{type(error).__name__}: {error}")

    def response(self, headers: Mapping[str, str] | None = None) -> Response:
        return answer(self.body, self.status, {"www-authenticate": "Bearer"} if self.status == 401 else headers)


def answer(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(_encode(value), status, headers, "application/json")


def event(name: str, value: Any) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), _encode(value))


def unseen(items: list[Any], since: str) -> tuple[list[Any], dict[str, Any]]:
    """The items that a client lacks, with how many were `skipped` and the `mark` to send as `since` next time.

    A mark is a count and a checksum, so a list that was rewritten comes whole. It leaves out the last few items,
    which often still change.
    """
    items, skipped, checksum, mark = _plain(items), 0, blake2b(digest_size=8), ""
    for count, item in enumerate(items[:-UNSETTLED], 1):
        checksum.update(json.dumps(item).encode())
        if (mark := f"{count}-{checksum.hexdigest()}") == since:
            skipped = count
    return items[skipped:], {"skipped": skipped, "mark": mark}


def _encode(value: Any) -> bytes:
    return json.dumps(_plain(value), separators=(",", ":")).encode()


def _plain(value: Any) -> Any:
    """Any state as strict JSON, which has no NaN and only text for keys."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {key if isinstance(key, str) else str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return _plain(to_plain(value))


async def read_object(request: Request) -> dict[str, Any]:
    too_large = ApiError(413, "too_large", f"A body may have at most {MAX_BODY:,} bytes.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY:
        raise too_large
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        if len(data) > MAX_BODY:
            raise too_large
    try:
        body = strict_json(data.decode("utf-8-sig"))
    except ValueError as error:
        raise ApiError(400, "bad_json", f"The body is not JSON in UTF-8: {error!s:.200}.") from None
    if not isinstance(body, dict):
        raise ApiError(422, "bad_body", 'The body must be a JSON object, such as {"input": "Hello"}.')
    level: list[Any] = [body]
    for _ in range(MAX_DEPTH):
        inside = (item for each in level for item in (each.values() if isinstance(each, dict) else each))
        level = [item for item in inside if isinstance(item, dict | list)]
    if level:
        raise ApiError(400, "bad_json", f"The body is nested too deeply: more than {MAX_DEPTH} levels.")
    return body
