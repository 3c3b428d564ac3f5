"""Reads what a client sent, within limits: the JSON body, the thread's id, messages and numbers."""

from __future__ import annotations

from urllib.parse import unquote

from starlette.requests import Request

from toolbind.journal.journal import MAX_THREAD_ID, check_thread_id
from toolbind.messages.convert import convert_to_messages
from toolbind.messages.types import BaseMessage, parts_of, text_of
from toolbind.server.errors import ApiError
from toolbind.util.values import JsonObject, strict_json

MAX_BODY = 4 * 1024 * 1024
MAX_DEPTH = 64

_BODY = "toolbind.body"
_MAX_DIGITS = 18  # Such a number fits a database's 64 bits


async def read_json_object(request: Request) -> JsonObject:
    return _parse(await _read_body(request))


async def read_optional_json(request: Request) -> JsonObject:
    """No body counts as an empty object."""
    return _parse(await _read_body(request) or b"{}")


def _parse(data: bytes) -> JsonObject:
    try:
        body = strict_json(data.decode("utf-8-sig"))
    except ValueError as error:
        raise ApiError(400, "bad_json", f"The body is not JSON in UTF-8: {error!s:.200}.") from None
    if not isinstance(body, dict):
        raise ApiError(422, "bad_body", 'The body must be a JSON object, such as {"input": "Hello"}.')
    if _is_too_deep(body):
        raise ApiError(400, "bad_json", f"The body is nested too deeply: more than {MAX_DEPTH} levels.")
    return body


async def _read_body(request: Request) -> bytes:
    """It is kept, since the program's authentication may ask for it before the route does."""
    if _BODY not in request.scope:
        request.scope[_BODY] = await _receive_body(request)
    body: bytes = request.scope[_BODY]
    return body


async def _receive_body(request: Request) -> bytes:
    too_large = ApiError(413, "too_large", f"A body may have at most {MAX_BODY:,} bytes.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY:
        raise too_large
    data = bytearray()
    async for chunk in request.stream():  # A chunked body states no length
        data += chunk
        if len(data) > MAX_BODY:
            raise too_large
    return bytes(data)


def _is_too_deep(body: dict[str, object]) -> bool:
    containers: list[dict[str, object] | list[object]] = [body]
    for _ in range(MAX_DEPTH):
        inner = []
        for container in containers:
            items = container.values() if isinstance(container, dict) else container
            inner += [item for item in items if isinstance(item, dict | list)]
        containers = inner
    return bool(containers)


def read_thread_id(request: Request, name: str = "thread_id") -> str:
    try:
        return check_thread_id(unquote(request.path_params[name], errors="strict"))
    except ValueError:
        rule = f"A thread id has 1 to {MAX_THREAD_ID} printable characters, percent-encoded as UTF-8."
        raise ApiError(422, "bad_thread_id", rule) from None


def read_messages(value: object) -> list[BaseMessage]:
    """A malformed message is refused here, since once stored it would fail every later run of its thread."""
    try:
        messages = convert_to_messages(value)
        for message in messages:
            text_of(message.content)  # Raises on a malformed part
    except ValueError as error:
        raise ApiError(422, "bad_input", str(error)) from None
    except (TypeError, LookupError, AttributeError) as error:
        raise ApiError(422, "bad_input", f"A field of a message has the wrong shape: {error}") from None
    return messages


def with_text(message: BaseMessage, text: str) -> BaseMessage:
    """A copy with other text. Images and files stay, and a provider's record of the old text goes."""
    media = [part for part in parts_of(message.content) if isinstance(part, dict) and part.get("type") != "text"]
    content = [{"type": "text", "text": text}, *media] if media and message.type != "ai" else text
    return message.model_copy(update={"content": content, "additional_kwargs": {}, "response_metadata": {}})


def read_number(text: str) -> int:
    """A whole number, or 0 for any other text. No limit and no timeline entry is 0."""
    if text.isdecimal() and len(text) <= _MAX_DIGITS:
        return int(text)
    return 0
