"""`ChatLocal`: requests to the embedded engine, and its events as a reply."""

from __future__ import annotations

import logging
import os
from contextlib import aclosing
from dataclasses import InitVar, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from toolbind.concurrency.drivers import Driver, Outbox
from toolbind.errors import ContextOverflowError, ModelError, ToolsUnsupportedError
from toolbind.messages.calls import parse_calls
from toolbind.messages.chunks import AIMessageChunk, add_chunks, call_chunk, live_chunk
from toolbind.messages.convert import RoleDict, to_role_dict
from toolbind.messages.types import AIMessage, BaseMessage, UsageMetadata
from toolbind.models.backend import Options, Parts
from toolbind.models.builtin import BuiltInBackend, BuiltInModel
from toolbind.models.local.engine import Engine, load
from toolbind.models.protocols.translation import TextTranslator, joined_text
from toolbind.models.thinking import asks_for_thinking, check_thinking, for_llama_cpp
from toolbind.runtime.observe import Exchange, finish_exchange, observed
from toolbind.tool_modes.grammar import schema_grammar
from toolbind.tool_modes.turn import Server, Turn
from toolbind.transport.framing import Json
from toolbind.util.values import to_json

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"

_SENT_FIELDS = ("temperature", "max_tokens", "stop", "seed", "thinking", "thinking_budget")


class _LoadedEngine(NamedTuple):
    engine: Engine
    settings: tuple[str, int | None, int | None]


class ChatLocal(BuiltInModel):
    """A model that runs inside this process, with no key and no server. It is fetched and loaded on first use.

    `model` is a Hugging Face name or a path, to a GGUF file or to safetensors. A suffix such as `:q8_0`
    chooses the quantization.
    """

    if TYPE_CHECKING:  # What `__init__` and `__aliases__` add to a subclass's constructor
        model: str = field(default=DEFAULT_MODEL, kw_only=False)
        model_name: InitVar[str] = DEFAULT_MODEL
        n_ctx: InitVar[int | None] = None
        n_threads: InitVar[int | None] = None
        reasoning: InitVar[bool | None] = None
    else:
        model: str = DEFAULT_MODEL
    temperature: float | None = 0.0
    max_tokens: int | None = 1024
    stop: list[str] | None = None
    seed: int | None = None
    thinking: bool | None = None
    thinking_budget: int | None = None
    num_ctx: int | None = None
    threads: int | None = None
    save_prompts: bool = True

    __aliases__ = {"model_name": "model", "n_ctx": "num_ctx", "n_threads": "threads", "reasoning": "thinking"}
    __repr_fields__ = ("model",)

    def __init__(self, model: str | os.PathLike[str] | None = None, **fields: Any) -> None:
        if model is not None:
            fields["model"] = os.fspath(model)
        self.__engine__: _LoadedEngine | None = None
        super().__init__(**fields)
        if self.threads is None:
            self.threads = _threads_in_environment()
        for name in ("threads", "num_ctx", "max_tokens"):
            value = getattr(self, name)
            if value is not None and (type(value) is not int or value < 1):
                raise ValueError(f"{name} must be a whole number above 0, not {value!r}.")
        check_thinking(self.thinking, self.thinking_budget)

    def __backend__(self) -> LocalBackend:
        return LocalBackend(self)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "__engine__": None}


def _threads_in_environment() -> int | None:
    text = os.environ.get("TOOLBIND_THREADS", "").strip()
    if not text:
        return None
    if not text.isdecimal() or int(text) < 1:
        raise ValueError(f"TOOLBIND_THREADS must be a whole number above 0, not {text!r}.")
    return int(text)


class LocalBackend(BuiltInBackend[ChatLocal]):
    apis = ("local",)

    def describe_model(self) -> dict[str, object]:
        described = super().describe_model()
        if self.model.num_ctx:
            described["max_input_tokens"] = self.model.num_ctx
        return described

    async def check_tool_support(self, driver: Driver, turn: Turn) -> None:
        model = self.model
        engine = await self._engine(driver)
        lacks_tools = not engine.has_tools_template
        if lacks_tools and turn.tools and model.tool_mode == "native":
            raise ToolsUnsupportedError(f"The chat template of {model.model} has no tools. Use tool_mode='auto'.")
        if lacks_tools and model.tool_mode == "auto" and not model.__lacks_native_tools__:
            logging.getLogger("toolbind").info("%s has no tools template. Using tool_mode='prompted'.", model.model)
        model.__lacks_native_tools__ = lacks_tools
        model.__template_drops_calls__ = not lacks_tools and not engine.template_keeps_calls

    async def describe_server(self, driver: Driver) -> Server:
        engine = await self._engine(driver)
        name = f"{os.path.basename(self.model.model)} {engine.description}"
        thinks = asks_for_thinking(vars(self.model))
        return Server(name, json_schema=True, grammar=True, logprobs=True, template=engine.template, thinks=thinks)

    async def request(self, driver: Driver, messages: list[BaseMessage], options: Options, stream: bool) -> Parts:
        engine = await self._engine(driver)
        fields = {name: getattr(self.model, name) for name in _SENT_FIELDS}
        body = _encode_request(engine, messages, for_llama_cpp(fields | options))
        decoder = _Decoder(self.model.model)
        exchange = None
        if observed():
            exchange = Exchange(provider="local", model=self.model.model, body=body).start()
            exchange.response = decoder.events
        outbox: Outbox[Json] = Outbox()
        generate = partial(
            driver.call, engine.generate, body, outbox.put, lambda: outbox.abandoned, self.model.save_prompts
        )
        try:
            async with aclosing(driver.relay(generate, outbox)) as events:
                async for event in events:
                    for part in decoder.feed(event):
                        if stream:
                            yield part
            reply = decoder.message()
        except BaseException as error:
            finish_exchange(exchange, None, error)
            raise
        finish_exchange(exchange, reply)
        yield reply

    async def _engine(self, driver: Driver) -> Engine:
        """Loaded on first use, and again when a field that it was loaded with has changed."""
        model = self.model
        settings = (model.model, model.num_ctx, model.threads)
        if model.__engine__ is None or model.__engine__.settings != settings:
            model.__engine__ = _LoadedEngine(await driver.call(load, *settings), settings)
        return model.__engine__.engine


def _encode_request(engine: Engine, messages: list[BaseMessage], options: Options) -> bytes:
    tools = options.pop("tools", None)
    if tools:
        choice = options.get("tool_choice")
        if choice in tools.by_name:  # llama.cpp cannot be given a name
            tools = [{"type": "function", "function": tools.by_name[choice]}]
            options["tool_choice"] = "required"
        options["tools"] = engine.control_tokens.escape(tools)
        options.setdefault("parallel_tool_calls", True)
    schema = options.pop("response_schema", None)
    if schema is not None and tools:  # The template's grammar for calls cannot be joined with ours
        options["response_format"] = {"type": "json_schema", "json_schema": {"schema": schema}}
    elif schema is not None:
        options["grammar"] = schema_grammar(schema)
    if "top_logprobs" in options:
        options["logprobs"] = True
    request = {
        "messages": [_encode_message(engine, message) for message in messages],
        **{name: value for name, value in options.items() if value is not None},
        # Always a stream, with events while the prompt is read too: each event is a chance to stop.
        "stream": True,
        "stream_options": {"include_usage": True},
        "return_progress": True,
    }
    return to_json(request).encode(errors="replace")


def _encode_message(engine: Engine, message: BaseMessage) -> RoleDict:
    try:
        parts = TextTranslator("ChatLocal reads text only, and").parts_of(message)
    except ValueError as error:
        raise ModelError(str(error)) from None
    encoded = {**to_role_dict(message), "content": joined_text(parts, separator="")}
    escaped: RoleDict = engine.control_tokens.escape(encoded, may_call=encoded["role"] in ("system", "assistant"))
    return escaped


class _Decoder:
    """Adds up the engine's events, which have the shape of a Chat Completions stream."""

    def __init__(self, model: str) -> None:
        self.events: list[Json] = []
        self._model = model
        self._chunks = [live_chunk("", None)]
        self._logprobs: list[Json] = []
        self._finish_reason: str | None = None

    def feed(self, event: Json) -> list[str | AIMessageChunk]:
        """Take one event, and return what of it can be shown."""
        self.events.append(event)
        if event.get("error"):
            raise self._error(event["error"])
        parts: list[str | AIMessageChunk] = []
        for choice in event["choices"]:
            self._finish_reason = choice["finish_reason"] or self._finish_reason
            self._logprobs += (choice.get("logprobs") or {}).get("content", ())
            parts += _parts_of(choice["delta"])
        for part in parts:
            self._chunks.append(live_chunk(part, None) if isinstance(part, str) else part)
        return parts

    def message(self) -> AIMessage:
        if self._finish_reason is None or "usage" not in self.events[-1]:
            raise ModelError(f"{self._model} stopped before the end of its reply.")
        last_event = self.events[-1]
        whole = add_chunks(self._chunks)
        calls, invalid = parse_calls((call["name"], call["args"], call["id"]) for call in whole.tool_call_chunks)
        metadata = {
            "model_name": self._model,
            "model_provider": "local",
            "finish_reason": self._finish_reason,
            "token_usage": last_event["usage"],
            "system_fingerprint": last_event.get("system_fingerprint"),
            "service_tier": None,
        }
        if self._logprobs:
            metadata["logprobs"] = {"content": self._logprobs}
        return AIMessage(
            whole.content,
            tool_calls=calls,
            invalid_tool_calls=invalid,
            additional_kwargs=whole.additional_kwargs,
            response_metadata=metadata,
            usage_metadata=_usage_of(last_event["usage"]),
        )

    def _error(self, error: Json) -> ModelError:
        if error.get("type") == "exceed_context_size_error":
            return ContextOverflowError(
                f"The request has {error.get('n_prompt_tokens')} tokens, and the context of {self._model} holds "
                f"{error.get('n_ctx')}. Shorten the conversation, or raise num_ctx if the model allows it."
            )
        return ModelError(f"{self._model} refused the request: {error.get('message')}")


def _parts_of(delta: Json) -> list[str | AIMessageChunk]:
    parts: list[str | AIMessageChunk] = []
    if delta.get("reasoning_content"):
        parts.append(AIMessageChunk(additional_kwargs={"reasoning_content": delta["reasoning_content"]}, id=None))
    if delta.get("content"):
        parts.append(delta["content"])
    for call in delta.get("tool_calls", ()):
        function = call.get("function", {})
        fragment = call_chunk(call["index"], function.get("arguments"), function.get("name"), call.get("id"))
        parts.append(live_chunk("", None, [fragment]))
    return parts


def _usage_of(counts: Json) -> UsageMetadata:
    return {
        "input_tokens": counts["prompt_tokens"],
        "output_tokens": counts["completion_tokens"],
        "total_tokens": counts["total_tokens"],
        "input_token_details": {"cache_read": counts.get("prompt_tokens_details", {}).get("cached_tokens", 0)},
    }
