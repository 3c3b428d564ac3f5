"""`ChatLocal`: requests to the embedded engine, and its events as a reply."""

from __future__ import annotations

import logging
import os
from contextlib import aclosing
from functools import partial
from typing import Any

from toolbind.concurrency.drivers import Driver, Outbox
from toolbind.errors import ContextOverflowError, ModelError, ToolsUnsupportedError
from toolbind.messages.calls import parse_calls
from toolbind.messages.chunks import AIMessageChunk, add_chunks, call_chunk, live_chunk
from toolbind.messages.convert import to_role_dict
from toolbind.messages.types import AIMessage, BaseMessage, UsageMetadata, text_of
from toolbind.models.base import Parts
from toolbind.models.local.engine import Engine, load
from toolbind.models.served import ServedModel
from toolbind.runtime.observe import Exchange, observed
from toolbind.tool_modes.grammar import schema_grammar
from toolbind.tool_modes.turn import Server, ToolMode, Turn
from toolbind.util.values import to_json

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


class ChatLocal(ServedModel):
    """A model that runs inside this process, with no key and no server. It is fetched and loaded on first use.

    `model` is a Hugging Face name or a path, to a GGUF file or to Llama safetensors. A suffix such as `:q8_0`
    chooses the quantization.
    """

    model: str = DEFAULT_MODEL
    temperature: float | None = 0.0
    max_tokens: int | None = 1024
    stop: list[str] | None = None
    seed: int | None = None
    num_ctx: int | None = None
    threads: int | None = None

    _loaded: tuple[tuple[Any, ...], Engine] | None = None
    __aliases__ = {"model_name": "model", "n_ctx": "num_ctx", "n_threads": "threads"}
    __repr_fields__ = ("model",)

    def __init__(self, model: str | os.PathLike[str] | None = None, **fields: Any) -> None:
        if model is not None:
            fields["model"] = os.fspath(model)
        super().__init__(**fields)
        if self.threads is None and (text := os.environ.get("TOOLBIND_THREADS", "").strip()):
            if not text.isdecimal() or int(text) < 1:
                raise ValueError(f"TOOLBIND_THREADS must be a whole number above 0, not {text!r}.")
            self.threads = int(text)
        for name in ("threads", "num_ctx", "max_tokens"):
            if (value := getattr(self, name)) is not None and (type(value) is not int or value < 1):
                raise ValueError(f"{name} must be a whole number above 0, not {value!r}.")

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_loaded": None}

    async def _engine(self, driver: Driver) -> Engine:
        settings = (self.model, self.num_ctx, self.threads)
        if self._loaded is None or self._loaded[0] != settings:
            self._loaded = (settings, await driver.call(load, *settings))
        return self._loaded[1]

    async def _mode(self, driver: Driver, turn: Turn) -> ToolMode:
        lacking = not (await self._engine(driver)).has_tools_template
        if lacking and turn.tools and self.tool_mode == "native":
            raise ToolsUnsupportedError(f"The chat template of {self.model} has no tools. Use tool_mode='auto'.")
        if lacking and self.tool_mode == "auto" and not self._lacks_native_tools:  # As for the default: no warning
            logging.getLogger("toolbind").info("%s has no tools template. Using tool_mode='prompted'.", self.model)
        self._lacks_native_tools = lacking
        return await super()._mode(driver, turn)

    async def _server(self, driver: Driver) -> Server:
        name = f"{os.path.basename(self.model)} {(await self._engine(driver)).description}"
        return Server(name, json_schema=True, grammar=True, logprobs=True)

    async def _ask(self, driver: Driver, messages: list[BaseMessage], options: dict[str, Any], stream: bool) -> Parts:
        engine = await self._engine(driver)
        body = to_json(self._request(engine, messages, options)).encode(errors="replace")
        exchange = Exchange(provider="local", model=self.model, body=body).start() if observed() else None
        outbox: Outbox[Any] = Outbox()
        reply = _Reply(self.model)
        work = partial(driver.call, engine.generate, body, outbox.put, lambda: outbox.abandoned)
        try:
            async with aclosing(driver.relay(work, outbox)) as events:
                async for event in events:
                    for part in reply.feed(event):
                        if stream:
                            yield part
            message = reply.message()
        except BaseException as error:
            if exchange:
                exchange.response = reply.events
                exchange.finish(error)
            raise
        if exchange:
            exchange.response, exchange.message, exchange.usage = reply.events, message, message.usage_metadata
            exchange.finish()
        yield message

    def _request(self, engine: Engine, messages: list[BaseMessage], options: dict[str, Any]) -> dict[str, Any]:
        request = {name: getattr(self, name) for name in ("temperature", "max_tokens", "stop", "seed")} | options
        if tools := request.pop("tools", None):
            if (choice := request.get("tool_choice")) in tools.by_name:  # llama.cpp cannot be given a name
                tools, request["tool_choice"] = [{"type": "function", "function": tools.by_name[choice]}], "required"
            request["tools"] = engine.defused(tools)
            request.setdefault("parallel_tool_calls", True)
        if (schema := request.pop("response_schema", None)) is not None:
            if tools:  # The template's grammar for calls cannot be joined with ours
                request["response_format"] = {"type": "json_schema", "json_schema": {"schema": schema}}
            else:
                request["grammar"] = schema_grammar(schema)
        if "top_logprobs" in request:
            request["logprobs"] = True
        return {
            "messages": engine.defused([_encode(message) for message in messages]),
            **{name: value for name, value in request.items() if value is not None},
            # Always a stream, with events while the prompt is read too: each event is a chance to stop.
            "stream": True,
            "stream_options": {"include_usage": True},
            "return_progress": True,
        }


def _encode(message: BaseMessage) -> dict[str, Any]:
    for part in () if isinstance(message.content, str) else message.content:
        if message.type != "ai" and not isinstance(part, str) and part.get("type") != "text":
            raise ModelError(f"ChatLocal reads text only, and a message has a part of type {part.get('type')!r}.")
    return {**to_role_dict(message), "content": text_of(message.content)}


class _Reply:
    """Adds up the engine's events."""

    def __init__(self, model: str) -> None:
        self.events: list[dict[str, Any]] = []
        self._model = model
        self._chunks = [live_chunk("", None)]
        self._logprobs: list[Any] = []
        self._finish_reason: str | None = None

    def feed(self, event: dict[str, Any]) -> list[str | AIMessageChunk]:
        self.events.append(event)
        if error := event.get("error"):
            raise self._error(error)
        parts: list[str | AIMessageChunk] = []
        for choice in event["choices"]:
            delta = choice["delta"]
            self._finish_reason = choice["finish_reason"] or self._finish_reason
            self._logprobs += (choice.get("logprobs") or {}).get("content", ())
            if reasoning := delta.get("reasoning_content"):
                parts.append(AIMessageChunk(additional_kwargs={"reasoning_content": reasoning}, id=None))
            if text := delta.get("content"):
                parts.append(text)
            for call in delta.get("tool_calls", ()):
                function = call.get("function", {})
                fragment = call_chunk(call["index"], function.get("arguments"), function.get("name"), call.get("id"))
                parts.append(live_chunk("", None, [fragment]))
        self._chunks += [live_chunk(part, None) if isinstance(part, str) else part for part in parts]
        return parts

    def message(self) -> AIMessage:
        if self._finish_reason is None or "usage" not in (last := self.events[-1]):
            raise ModelError(f"{self._model} stopped before the end of its reply.")
        whole, counts = add_chunks(self._chunks), last["usage"]
        calls, invalid = parse_calls((call["name"], call["args"], call["id"]) for call in whole.tool_call_chunks)
        usage: UsageMetadata = {
            "input_tokens": counts["prompt_tokens"],
            "output_tokens": counts["completion_tokens"],
            "total_tokens": counts["total_tokens"],
            "input_token_details": {"cache_read": counts.get("prompt_tokens_details", {}).get("cached_tokens", 0)},
        }
        metadata = {
            "model_name": self._model,
            "model_provider": "local",
            "finish_reason": self._finish_reason,
            "token_usage": counts,
            "system_fingerprint": last.get("system_fingerprint"),
            "service_tier": None,
            **({"logprobs": {"content": self._logprobs}} if self._logprobs else {}),
        }
        return AIMessage(
            whole.content,
            tool_calls=calls,
            invalid_tool_calls=invalid,
            additional_kwargs=whole.additional_kwargs,
            response_metadata=metadata,
            usage_metadata=usage,
        )

    def _error(self, error: dict[str, Any]) -> ModelError:
        if error.get("type") == "exceed_context_size_error":
            return ContextOverflowError(
                f"The request has {error.get('n_prompt_tokens')} tokens, and the context of {self._model} holds "
                f"{error.get('n_ctx')}. Shorten the conversation, or raise num_ctx if the model allows it."
            )
        return ModelError(f"{self._model} refused the request: {error.get('message')}")
