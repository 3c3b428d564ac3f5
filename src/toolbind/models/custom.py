"""Talking to a model that a user wrote, through `_generate` and its siblings."""

from __future__ import annotations

import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from toolbind.concurrency.drivers import Driver
from toolbind.errors import ModelError
from toolbind.messages.chunks import AIMessageChunk, add_chunks, live_chunk, to_whole_message
from toolbind.messages.convert import to_message, to_role_dict, unchunked
from toolbind.messages.types import AIMessage, BaseMessage, text_of
from toolbind.runtime.observe import Exchange, observed
from toolbind.util.functions import parameters_of
from toolbind.util.values import clone, to_json

_END = object()


@dataclass(kw_only=True)
class ChatGeneration:
    message: BaseMessage
    generation_info: dict[str, Any] | None = None

    @property
    def text(self) -> str:
        return text_of(self.message.content)


class ChatGenerationChunk(ChatGeneration):
    """What `_stream` yields."""


@dataclass(kw_only=True)
class ChatResult:
    """What `_generate` returns."""

    generations: list[ChatGeneration]
    llm_output: dict[str, Any] | None = None


def call_hook(model: Any, hook: Callable[..., Any], messages: list[BaseMessage], options: dict[str, Any]) -> Any:
    """A hook with its arguments. One assigned to an instance as a plain function still gets its `self`."""
    parameters = parameters_of(hook)
    first = [model] if inspect.isfunction(hook) and next(iter(parameters), None) == "self" else []
    arguments: dict[str, Any] = {name: None for name in ("stop", "run_manager") if name in parameters} | options
    if "tools" in arguments:
        arguments["tools"] = clone(list(arguments["tools"]))  # The hook may change them, and encoders cache ours
    return partial(hook, *first, list(messages), **arguments)


def reply_in(result: Any) -> AIMessage:
    """The reply in what `_generate` returned. It is a copy, since a script may return one message many times."""
    if not getattr(result, "generations", None):
        raise ModelError(f"_generate must return a ChatResult with one generation, not {result!r:.100}.")
    generation = result.generations[0]
    message = unchunked(to_message(generation.message))
    reply = message if isinstance(message, AIMessage) else AIMessage(message.content)
    reply = reply.model_copy(update=clone(vars(reply)))
    reply.response_metadata = {**(generation.generation_info or {}), **reply.response_metadata}
    return reply


async def ask_subclass(
    model: Any, driver: Driver, messages: list[BaseMessage], options: dict[str, Any], stream: bool
) -> AsyncGenerator[str | AIMessage, None]:
    exchange = _start_exchange(model, messages, options) if observed() else None
    try:
        streamer = _pick(model, driver, "_stream", "_astream") if stream and "_generate" not in vars(model) else None
        generate = _pick(model, driver, "_generate", "_agenerate")
        if streamer or not generate:
            if not (streamer := streamer or _pick(model, driver, "_stream", "_astream")):
                raise NotImplementedError(f"{type(model).__name__} must define _generate.")
            chunks = [live_chunk("", None)]
            async for chunk in _chunks(driver, call_hook(model, streamer, messages, options)()):
                chunks.append(chunk)
                if stream and (text := text_of(chunk.content)):
                    yield text
                if stream and chunk.tool_call_chunks:
                    yield live_chunk("", None, chunk.tool_call_chunks)
            reply = to_whole_message(add_chunks(chunks))
        else:
            reply = reply_in(await driver.call(call_hook(model, generate, messages, options)))
    except BaseException as error:
        if exchange:
            exchange.finish(error)
        raise
    if exchange:
        exchange.message, exchange.usage, exchange.response = reply, reply.usage_metadata, to_role_dict(reply)
        exchange.finish()
    yield reply


def _pick(model: Any, driver: Driver, sync_name: str, async_name: str) -> Callable[..., Any] | None:
    prefers_async = driver.is_async and sync_name not in vars(model)
    first, second = (async_name, sync_name) if prefers_async else (sync_name, async_name)
    return getattr(model, first, None) or getattr(model, second, None)


async def _chunks(driver: Driver, source: Any) -> AsyncIterator[AIMessageChunk]:
    async def next_async() -> Any:
        return await anext(source, _END)

    advance: Callable[[], Any] = next_async if hasattr(source, "__anext__") else lambda: next(source, _END)
    while (item := await driver.call(advance)) is not _END:
        chunk = to_message(getattr(item, "message", item))
        yield chunk if isinstance(chunk, AIMessageChunk) else AIMessageChunk(**vars(chunk))


def _start_exchange(model: Any, messages: list[BaseMessage], options: dict[str, Any]) -> Exchange:
    request = {"model": model._model_name, "messages": [to_role_dict(message) for message in messages], **options}
    body = to_json(request).encode("utf-8", "backslashreplace")
    return Exchange(provider=type(model).__name__, model=model._model_name, body=body).start()
