"""OpenTelemetry spans under the GenAI conventions. They go only where the program's own tracer provider sends them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from toolbind import __version__
from toolbind.control import GraphSignal
from toolbind.errors import require
from toolbind.messages.convert import convert_to_messages, role_of
from toolbind.messages.types import BaseMessage, ToolMessage
from toolbind.runtime.observe import Activity, Exchange, GraphRun, NodeRun, Observer, ToolRun, process_observers
from toolbind.util.values import to_json

_PROVIDERS = {"azure_openai": "azure.ai.openai", "google_genai": "gcp.gemini", "mistralai": "mistral_ai", "xai": "x_ai"}
_SETTINGS = {name: name for name in ("temperature", "top_p", "top_k", "seed", "max_tokens", "stream")}
_SETTINGS |= dict.fromkeys(
    ("max_completion_tokens", "max_output_tokens", "maxOutputTokens", "num_predict"), "max_tokens"
)


def enable_tracing(tracer_provider: Any = None, *, content: bool = False) -> Tracing:
    """Trace every run, node, model call and tool in this process, in place of any earlier tracing.

    Messages, arguments, results and the text of errors are recorded only with `content=True`.
    """
    tracing = Tracing(tracer_provider, content)
    process_observers[:] = [*(each for each in process_observers if not isinstance(each, Tracing)), tracing]
    return tracing


class Tracing(Observer):
    """Call `disable()` to stop, or use it in a `with` block."""

    def __init__(self, provider: Any, content: bool) -> None:
        self._trace = require("opentelemetry.trace", "otel")
        self._context = require("opentelemetry.context", "otel")
        self._tracer = self._trace.get_tracer("toolbind", __version__, provider)
        self._content = content
        self._spans: WeakKeyDictionary[Activity, tuple[Any, object]] = WeakKeyDictionary()

    def disable(self) -> None:
        with suppress(ValueError):
            process_observers.remove(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.disable()

    def started(self, activity: Activity) -> None:
        name, attributes = _opening(activity)
        known = activity.parent and self._spans.get(activity.parent)
        # A parent that was made current needs no help, and the program may have opened a span of its own inside it
        parent = self._trace.set_span_in_context(known[0]) if known and known[1] is None else None
        kind = self._trace.SpanKind.CLIENT if getattr(activity, "url", None) else self._trace.SpanKind.INTERNAL
        span = self._tracer.start_span(name, parent, kind, _set(attributes))
        # Only these two start and finish in one context: the others may yield to their consumer in between
        current = isinstance(activity, NodeRun | ToolRun)
        self._spans[activity] = span, self._context.attach(self._trace.set_span_in_context(span)) if current else None

    def finished(self, activity: Activity) -> None:
        span, token = self._spans[activity]
        if token is not None:
            self._context.detach(token)
        if span.is_recording():
            with suppress(Exception):  # An odd value, such as one with no JSON form, must not end the run
                for key, value in _closing(activity, self._content):
                    span.set_attributes(_set({key: value}))
            if isinstance(error := activity.error, Exception) and not isinstance(error, GraphSignal):
                span.set_attribute("error.type", type(error).__name__)
                span.set_status(self._trace.StatusCode.ERROR, str(error) if self._content else None)
        span.end()


def _set(attributes: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in attributes.items() if value is not None}


def _opening(activity: Activity) -> tuple[str, dict[str, Any]]:
    if isinstance(activity, GraphRun):
        operation, subject = "invoke_agent", activity.name
        known = {"gen_ai.agent.name": activity.name, "gen_ai.conversation.id": activity.thread_id}
    elif isinstance(activity, ToolRun):
        operation, subject = "execute_tool", activity.name
        known = {"gen_ai.tool.name": subject, "gen_ai.tool.call.id": activity.call_id, "gen_ai.tool.type": "function"}
    elif isinstance(activity, Exchange):
        operation, subject = "chat", activity.model
        provider, host = _PROVIDERS.get(activity.provider, activity.provider), urlsplit(activity.url or "").hostname
        known = {"gen_ai.provider.name": provider, "gen_ai.request.model": subject, "server.address": host}
    elif isinstance(activity, NodeRun):
        return f"node {activity.name}", {"toolbind.node.name": activity.name, "toolbind.node.step": activity.step}
    else:
        return type(activity).__name__, {}
    return f"{operation} {subject}", {"gen_ai.operation.name": operation, **known}


def _closing(activity: Activity, content: bool) -> Iterator[tuple[str, Any]]:
    if isinstance(activity, Exchange):
        yield from _model_call(activity, content)
    elif isinstance(activity, ToolRun) and content:
        yield "gen_ai.tool.call.arguments", to_json(activity.args)
        if activity.error is None:
            result = activity.result.content if isinstance(activity.result, ToolMessage) else activity.result
            yield "gen_ai.tool.call.result", result if isinstance(result, str) else to_json(result)


def _model_call(exchange: Exchange, content: bool) -> Iterator[tuple[str, Any]]:
    request, reply = exchange.request, exchange.message
    for key, value in (request | request.get("options", {}) | request.get("generationConfig", {})).items():
        if key in _SETTINGS:
            yield f"gen_ai.request.{_SETTINGS[key]}", value
    yield "server.port", urlsplit(exchange.url or "").port
    usage: Any = exchange.usage or (reply and reply.usage_metadata) or {}
    for side in ("input_tokens", "output_tokens"):
        yield f"gen_ai.usage.{side}", usage.get(side)
    for cache in ("cache_read", "cache_creation"):
        yield f"gen_ai.usage.{cache}.input_tokens", usage.get("input_token_details", {}).get(cache)
    yield "gen_ai.usage.reasoning.output_tokens", usage.get("output_token_details", {}).get("reasoning")
    metadata = reply.response_metadata if reply else {}
    reason = metadata.get("finish_reason")
    yield "gen_ai.response.id", metadata.get("id")
    yield "gen_ai.response.model", metadata.get("model_name")
    yield "gen_ai.response.finish_reasons", [reason] if reason else None
    if content:
        yield "toolbind.request.body", exchange.body.decode("utf-8", "replace")
        yield "gen_ai.output.messages", reply and to_json([{**_described(reply), "finish_reason": reason or "stop"}])
        if "messages" in request:
            sent = convert_to_messages(
                {"tool_call_id": "", **each} for each in request["messages"]
            )  # Ollama has no ids
            yield "gen_ai.input.messages", to_json(list(map(_described, sent)))


def _described(message: BaseMessage) -> dict[str, Any]:
    if isinstance(message, ToolMessage):
        parts = [{"type": "tool_call_response", "id": message.tool_call_id, "response": message.content}]
    else:
        renamed = {"text": "content", "args": "arguments"}
        parts = [{renamed.get(key, key): value for key, value in part.items()} for part in message.content_blocks]
    return {"role": role_of(message), "parts": parts}
