"""Talking to a model that a user wrote, through LangChain's hooks: `_generate`, `_stream` and their async twins."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from toolbind.concurrency.drivers import Driver
from toolbind.errors import ModelError
from toolbind.messages.chunks import AIMessageChunk, add_chunks, live_chunk, to_whole_message
from toolbind.messages.convert import to_message, to_role_dict, unchunked
from toolbind.messages.types import AIMessage, BaseMessage, text_of
from toolbind.models.backend import Backend, Options, Parts
from toolbind.runtime.observe import Exchange, finish_exchange, observed
from toolbind.tool_modes.turn import Server
from toolbind.util.functions import parameters_of
from toolbind.util.values import clone, to_json

Hook: TypeAlias = Callable[..., Any]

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


class CustomBackend(Backend):
    """Calls whichever hooks the model has."""

    def __init__(self, model: object, *, reads_replies: bool = True) -> None:
        self.model = model
        self.reads_replies = reads_replies

    @property
    def model_name(self) -> str:
        name = getattr(self.model, "model", None) or getattr(self.model, "model_name", None)
        return str(name or type(self.model).__name__)

    async def describe_server(self, driver: Driver) -> Server:
        return Server(model=self.model_name)

    def may_mean_empty(self, reply: AIMessage, in_agent: bool) -> bool:
        if not self.reads_replies:
            return True
        is_from_a_real_model = reply.usage_metadata or reply.additional_kwargs.get("reasoning_content")
        return not (in_agent or is_from_a_real_model)

    async def request(self, driver: Driver, messages: list[BaseMessage], options: Options, stream: bool) -> Parts:
        exchange = start_exchange(type(self.model).__name__, self.model_name, messages, options)
        try:
            hook, yields_chunks = self._choose_hook(driver, stream)
            call = _with_arguments(self.model, hook, messages, options)
            if yields_chunks:
                chunks = [live_chunk("", None)]
                async for chunk in _chunks_from(driver, call()):
                    chunks.append(chunk)
                    text = text_of(chunk.content)
                    if stream and text:
                        yield text
                    if stream and chunk.tool_call_chunks:
                        yield live_chunk("", None, chunk.tool_call_chunks)
                reply = to_whole_message(add_chunks(chunks))
            else:
                reply = _reply_in(await driver.call(call))
        except BaseException as error:
            finish_exchange(exchange, None, error)
            raise
        if exchange:
            exchange.response = to_role_dict(reply)
        finish_exchange(exchange, reply)
        yield reply

    def _choose_hook(self, driver: Driver, stream: bool) -> tuple[Hook, bool]:
        """The hook to call, and whether it yields chunks."""
        generate = self._find_hook(driver, "_generate", "_agenerate")
        # Whoever assigns `_generate` to an instance wants to see every request, streamed ones too
        if generate and (not stream or "_generate" in vars(self.model)):
            return generate, False
        streamer = self._find_hook(driver, "_stream", "_astream")
        if streamer:
            return streamer, True
        if generate:
            return generate, False
        raise NotImplementedError(f"{type(self.model).__name__} must define _generate.")

    def _find_hook(self, driver: Driver, sync_name: str, async_name: str) -> Hook | None:
        """The twin that suits the driver, unless the sync one was assigned to the instance."""
        sync_hook: Hook | None = getattr(self.model, sync_name, None)
        async_hook: Hook | None = getattr(self.model, async_name, None)
        if driver.is_async and sync_name not in vars(self.model):
            return async_hook or sync_hook
        return sync_hook or async_hook


def start_exchange(provider: str, model: str, messages: list[BaseMessage], options: Options) -> Exchange | None:
    """For a model whose requests are out of sight: what it was given, in the form of Chat Completions."""
    if not observed():
        return None
    request = {"model": model, "messages": [to_role_dict(message) for message in messages], **options}
    body = to_json(request).encode("utf-8", "backslashreplace")
    return Exchange(provider=provider, model=model, body=body).start()


async def ask_replaced_generate(
    model: object, hook: Hook, driver: Driver, messages: list[BaseMessage], options: Options
) -> Parts:
    """The reply of a user's function that stands in for a built-in model's `_generate`."""
    result = await driver.call(_with_arguments(model, hook, messages, options))
    yield _reply_in(result)


def _with_arguments(model: object, hook: Hook, messages: list[BaseMessage], options: Options) -> Hook:
    parameters = parameters_of(hook)
    keywords: Options = {name: None for name in ("stop", "run_manager") if name in parameters}
    keywords.update(options)
    if "tools" in keywords:
        keywords["tools"] = clone(list(keywords["tools"]))  # The hook may change them, and encoders cache ours
    # A plain function that was assigned to an instance is not bound, but may still expect its `self`
    if inspect.isfunction(hook) and next(iter(parameters), None) == "self":
        return partial(hook, model, list(messages), **keywords)
    return partial(hook, list(messages), **keywords)


def _reply_in(result: object) -> AIMessage:
    """The reply in what `_generate` returned. It is a copy, since a script may return one message many times."""
    generations = getattr(result, "generations", None)  # LangChain's own `ChatResult` will do too
    if not generations:
        raise ModelError(f"_generate must return a ChatResult with one generation, not {result!r:.100}.")
    generation = generations[0]
    message = unchunked(to_message(generation.message))
    if not isinstance(message, AIMessage):
        message = AIMessage(message.content)
    reply = message.model_copy(update=clone(vars(message)))
    reply.response_metadata = {**(generation.generation_info or {}), **reply.response_metadata}
    return reply


async def _chunks_from(
    driver: Driver, source: Iterator[object] | AsyncIterator[object]
) -> AsyncIterator[AIMessageChunk]:
    """What a stream hook yields, as chunks."""
    async for item in items_of(driver, source):
        message = to_message(getattr(item, "message", item))
        if isinstance(message, AIMessageChunk):
            yield message
        else:
            yield AIMessageChunk(**vars(message))


async def items_of(driver: Driver, source: Iterator[object] | AsyncIterator[object]) -> AsyncIterator[Any]:
    """The driver takes each step, so any source serves sync and async callers."""
    advance = _stepper(source)
    while (item := await driver.call(advance)) is not _END:
        yield item


def _stepper(source: Iterator[object] | AsyncIterator[object]) -> Callable[[], object]:
    """A function, sync or async as the source is, that gives its next item or `_END`."""
    if not isinstance(source, AsyncIterator):
        return lambda: next(source, _END)

    async def step() -> object:
        return await anext(source, _END)

    return step
