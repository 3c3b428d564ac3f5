"""What the server sends: JSON responses, and streams such as server-sent events."""

from __future__ import annotations

import asyncio
import dataclasses
import json
import math
from ast import literal_eval
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from toolbind.messages.types import BaseMessage
from toolbind.util.values import to_plain

KEEP_ALIVE_SECONDS = 5

_FILLERS = {"text/event-stream": b": still running\n\n", "application/json": b"\n"}  # Clients pass over these


class Stream(Response):
    """It is never silent for long. `on_disconnect` is awaited if the client leaves before the last chunk."""

    def __init__(
        self,
        chunks: AsyncGenerator[bytes, None],
        media_type: str = "text/event-stream",
        headers: Mapping[str, str] | None = None,
        on_disconnect: Callable[[], Awaitable[object]] | None = None,
    ) -> None:
        self.status_code = 200
        self.media_type = media_type
        self.background = None
        self.init_headers({"x-accel-buffering": "no", **(headers or {})})  # Or nginx would hold chunks back
        self._filler = _FILLERS[media_type]
        self._chunks = chunks
        self._on_disconnect = on_disconnect

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        sending = asyncio.create_task(self._send_chunks(send))
        leaving = asyncio.create_task(_until_disconnect(receive))
        try:
            while True:
                await asyncio.wait([sending, leaving], timeout=KEEP_ALIVE_SECONDS, return_when=asyncio.FIRST_COMPLETED)
                if sending.done() or leaving.done():
                    break
                await send({"type": "http.response.body", "body": self._filler, "more_body": True})
        finally:
            leaving.cancel()
            has_left = sending.cancel()
        if not has_left:
            sending.result()
            await send({"type": "http.response.body", "body": b""})
        elif self._on_disconnect:
            await self._on_disconnect()

    async def _send_chunks(self, send: Send) -> None:
        async with aclosing(self._chunks):
            async for chunk in self._chunks:
                await send({"type": "http.response.body", "body": chunk, "more_body": True})


async def _until_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def json_response(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(encode(value), status, headers, media_type="application/json")


def frame(name: str, data: bytes) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), data)


def encode(value: object) -> bytes:
    """Any state as strict JSON, on one line and in ASCII."""
    try:
        return _encode_plain(value).encode()
    except (ValueError, TypeError):  # It holds a NaN, or a key that JSON lacks
        return _encode_plain(to_jsonable(value)).encode()


def to_jsonable(value: object) -> object:
    """Strict JSON has no NaN, and only text for keys."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key if isinstance(key, str) else str(key): to_jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_jsonable(item) for item in value]
    return to_jsonable(_opened(value))


def _opened(value: object) -> object:
    """An object as the dict, list or text that stands for it."""
    if isinstance(value, BaseMessage):
        return {"type": value.type, **vars(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return to_plain(value)


_encode_plain = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=_opened).encode


def public_values(values: object) -> object:
    """A state without the keys that middleware keeps for itself."""
    if not isinstance(values, dict):
        return values
    return {key: value for key, value in values.items() if not str(key).startswith("_")}


def readable_error(error: str) -> str:
    """The journal keeps an error's repr: `ValueError('No')` becomes `ValueError: No`."""
    kind, _, arguments = error.partition("(")
    try:
        message = literal_eval(arguments.removesuffix(")"))
    except (ValueError, SyntaxError):
        return error
    if isinstance(message, str):
        return f"{kind}: {message}"
    return error
