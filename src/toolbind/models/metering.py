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

# The tokens of each request that a user's model makes to other models while it answers its own
_inner_requests: ContextVar[list[int] | None] = ContextVar("toolbind_inner_requests", default=None)


async def metered(
    parts: Parts, meter: Meter, driver: Driver, backend: Backend, messages: Sequence[BaseMessage], options: Options
) -> Parts:
    inner_requests: list[int] = []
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
                tokens = part.usage_metadata.get("total_tokens", 0) if part.usage_metadata else 0
                # A model that only passes its request on reports the others' tokens, or none. Those are counted already
                is_passed_on = inner_requests and tokens in (0, sum(inner_requests), *inner_requests)
                outer_requests = _inner_requests.get()
                if outer_requests is not None:
                    outer_requests.append(tokens)
                if not is_passed_on:
                    name = str(options.get("model") or backend.model_name)
                    tools = options.get("tools") or ()
                    await meter.count(driver, MeteredRequest(name, backend.url, messages, tools, part))
            yield part
