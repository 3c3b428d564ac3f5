"""Tells a run's meter of a request. Only a run that counts its usage imports this."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import aclosing
from contextvars import ContextVar

from toolbind.concurrency.drivers import Driver
from toolbind.messages.chunks import AIMessageChunk
from toolbind.messages.types import BaseMessage
from toolbind.models.backend import Backend, Options, Parts
from toolbind.runtime.scope import Meter, MeteredRequest

# A user's model may only pass its request on to other models. Those are counted, and it is not
_inner_requests: ContextVar[list[MeteredRequest] | None] = ContextVar("toolbind_inner_requests", default=None)


async def metered(
    parts: Parts, meter: Meter, driver: Driver, backend: Backend, messages: Sequence[BaseMessage], options: Options
) -> Parts:
    inner_requests: list[MeteredRequest] = []
    async with aclosing(parts):
        while True:
            token = _inner_requests.set(inner_requests)
            try:
                part = await anext(parts)
            except StopAsyncIteration:
                return
            finally:
                _inner_requests.reset(token)
            if not isinstance(part, str | AIMessageChunk):
                name = str(options.get("model") or backend.model_name)
                request = MeteredRequest(name, backend.url, messages, options.get("tools") or (), part)
                outer_requests = _inner_requests.get()
                if outer_requests is not None:
                    outer_requests.append(request)
                if not inner_requests:
                    await meter.count(driver, request)
            yield part
