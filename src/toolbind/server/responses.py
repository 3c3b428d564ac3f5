"""What the server sends: JSON responses and server-sent events."""

from __future__ import annotations

import dataclasses
import json
import math
from collections.abc import AsyncIterator, Mapping

from starlette.responses import Response, StreamingResponse

from toolbind.util.values import to_plain

KEEP_ALIVE = b": still running\n\n"  # A comment, which clients pass over


def json_response(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(_encode(value), status, headers, media_type="application/json")


def event_stream(events: AsyncIterator[bytes]) -> Response:
    headers = {"x-accel-buffering": "no"}  # Or nginx would hold events back
    return StreamingResponse(events, media_type="text/event-stream", headers=headers)


def encode_event(name: str, value: object) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), _encode(value))


def _encode(value: object) -> bytes:
    return json.dumps(to_jsonable(value), separators=(",", ":")).encode()


def to_jsonable(value: object) -> object:
    """Any state as strict JSON, which has no NaN and only text for keys."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {key if isinstance(key, str) else str(key): to_jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_jsonable(item) for item in value]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: to_jsonable(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return to_jsonable(to_plain(value))
