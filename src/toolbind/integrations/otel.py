"""OpenTelemetry spans under the GenAI conventions. They go only where the program's own tracer provider sends them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, Self, TypeAlias
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from toolbind import __version__
from toolbind.control import START, GraphSignal
from toolbind.errors import require
from toolbind.integrations.otel_messages import input_messages, output_messages, system_instructions
from toolbind.messages.types import AIMessage, ToolMessage, UsageMetadata
from toolbind.runtime.invocations import GraphRun, NodeRun, ToolRun
from toolbind.runtime.observe import Activity, Exchange, Observer, process_observers
from toolbind.util.values import to_json

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.trace import Span, Tracer, TracerProvider
else:  # For whatever reads `enable_tracing`'s hints at run time
    TracerProvider = object

Value: TypeAlias = str | int | float | list[str] | None  # An attribute whose value is `None` is left out
Attribute: TypeAlias = tuple[str, Value]

# Our names and those in requests, and what the conventions call them
_PROVIDERS = {"azure_openai": "azure.ai.openai", "google_genai": "gcp.gemini", "mistralai": "mistral_ai", "xai": "x_ai"}
_SETTINGS = {
    "temperature": "temperature",
    "top_p": "top_p",
    "topP": "top_p",
    "top_k": "top_k",
    "topK": "top_k",
    "frequency_penalty": "frequency_penalty",
    "frequencyPenalty": "frequency_penalty",
    "presence_penalty": "presence_penalty",
    "presencePenalty": "presence_penalty",
    "stop": "stop_sequences",
    "stop_sequences": "stop_sequences",
    "stopSequences": "stop_sequences",
    "random_seed": "seed",
    "seed": "seed",
    "stream": "stream",
    "max_tokens": "max_tokens",
    "max_completion_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    "maxOutputTokens": "max_tokens",
    "num_predict": "max_tokens",
}


def enable_tracing(tracer_provider: TracerProvider | None = None, *, content: bool = False) -> Tracing:
    """Trace every run, node, model call and tool in this process, in place of any earlier tracing.

    Messages, arguments, results and the text of errors are recorded only with `content=True`.
    """
    tracing = Tracing(tracer_provider, content)
    others = [observer for observer in process_observers if not isinstance(observer, Tracing)]
    process_observers[:] = [*others, tracing]
    return tracing


class _OpenSpan(NamedTuple):
    span: Span
    token: object | None  # For a span that was made current, what undoes that


class Tracing(Observer):
    """Call `disable()` to stop, or use it in a `with` block."""

    def __init__(self, provider: TracerProvider | None, content: bool) -> None:
        self._trace = require("opentelemetry.trace", "otel")
        self._context = require("opentelemetry.context", "otel")
        self._tracer: Tracer = self._trace.get_tracer("toolbind", __version__, provider)
        self._records_content = content
        self._spans: WeakKeyDictionary[Activity, _OpenSpan] = WeakKeyDictionary()

    def disable(self) -> None:
        with suppress(ValueError):
            process_observers.remove(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.disable()

    def started(self, activity: Activity) -> None:
        if not isinstance(activity, GraphRun | NodeRun | ToolRun | Exchange) or _is_start(activity):
            return
        name, attributes = _name_and_attributes(activity)
        kind = self._trace.SpanKind.INTERNAL
        if isinstance(activity, Exchange) and activity.url:
            kind = self._trace.SpanKind.CLIENT
        present = {key: value for key, value in attributes.items() if value is not None}
        span = self._tracer.start_span(name, self._parent_context(activity), kind, present)
        token = None
        # Only these two start and finish in one context: the others may yield to their consumer in between
        if isinstance(activity, NodeRun | ToolRun):
            token = self._context.attach(self._trace.set_span_in_context(span))
        self._spans[activity] = _OpenSpan(span, token)

    def _parent_context(self, activity: Activity) -> Context | None:
        """`None` stands for the current context."""
        above = activity.parent
        while above is not None and above not in self._spans:  # A turn or a chain's step has no span
            above = above.parent
        parent = self._spans[above] if above else None
        # A parent that was made current needs no help, and the program may have opened a span of its own inside it
        if parent is None or parent.token is not None:
            return None
        context: Context = self._trace.set_span_in_context(parent.span)
        return context

    def finished(self, activity: Activity) -> None:
        if activity not in self._spans:
            return
        span, token = self._spans[activity]
        if token is not None:
            self._context.detach(token)
        if span.is_recording():
            self._record_outcome(span, activity)
            self._record_error(span, activity.error)
        span.end()

    def _record_outcome(self, span: Span, activity: Activity) -> None:
        # An odd value, such as one with no JSON form, must not end the run. The attributes before it are kept.
        with suppress(Exception):
            for key, value in _outcome_attributes(activity, self._records_content):
                if value is not None:
                    span.set_attribute(key, value)

    def _record_error(self, span: Span, error: BaseException | None) -> None:
        if not isinstance(error, Exception) or isinstance(error, GraphSignal):
            return
        description = str(error) if self._records_content else None
        span.set_attribute("error.type", type(error).__name__)
        span.set_status(self._trace.StatusCode.ERROR, description)


def _is_start(activity: Activity) -> bool:
    return isinstance(activity, NodeRun) and activity.name == START


def _name_and_attributes(activity: GraphRun | NodeRun | ToolRun | Exchange) -> tuple[str, dict[str, Value]]:
    """A span's name, and what is known when it starts."""
    if isinstance(activity, GraphRun):
        return f"invoke_agent {activity.name}", {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": activity.name,
            "gen_ai.conversation.id": activity.thread_id,
            "toolbind.tags": activity.tags or None,
            **_metadata_attributes(activity),
        }
    if isinstance(activity, ToolRun):
        return f"execute_tool {activity.name}", {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": activity.name,
            "gen_ai.tool.call.id": activity.call_id,
            "gen_ai.tool.type": "function",
        }
    if isinstance(activity, Exchange):
        return f"chat {activity.model}", {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": _PROVIDERS.get(activity.provider, activity.provider),
            "gen_ai.request.model": activity.model,
            "server.address": urlsplit(activity.url or "").hostname,
        }
    return f"node {activity.name}", {"toolbind.node.name": activity.name, "toolbind.node.step": activity.step}


def _metadata_attributes(run: GraphRun) -> dict[str, Value]:
    """`user_id` and `session_id` also go under the conventions' names, by which back ends group traces."""
    attributes: dict[str, Value] = {f"toolbind.metadata.{key}": value for key, value in run.plain_metadata.items()}
    for key in run.plain_metadata.keys() & {"user_id", "session_id"}:
        attributes[key.replace("_", ".")] = str(run.plain_metadata[key])
    return attributes


def _outcome_attributes(activity: Activity, with_content: bool) -> Iterator[Attribute]:
    if isinstance(activity, Exchange):
        yield from _exchange_attributes(activity, with_content)
    elif isinstance(activity, ToolRun) and with_content:
        yield from _tool_content(activity)


def _tool_content(run: ToolRun) -> Iterator[Attribute]:
    yield "gen_ai.tool.call.arguments", to_json(run.input)
    if run.error is not None:
        return
    result = run.result
    if isinstance(result, ToolMessage):
        result = result.content
    if not isinstance(result, str):
        result = to_json(result)
    yield "gen_ai.tool.call.result", result


def _exchange_attributes(exchange: Exchange, with_content: bool) -> Iterator[Attribute]:
    request = exchange.request
    reply = exchange.message
    # Ollama and Gemini keep their settings one level down
    settings = request | request.get("options", {}) | request.get("generationConfig", {})
    for key, value in settings.items():
        if key in _SETTINGS:
            yield f"gen_ai.request.{_SETTINGS[key]}", value
    yield "server.port", urlsplit(exchange.url or "").port
    usage = exchange.usage
    if not usage and reply is not None:
        usage = reply.usage_metadata
    if usage:
        yield from _usage_attributes(usage)
    if reply is not None:
        yield from _reply_attributes(reply)
    if not with_content:
        return
    yield "toolbind.request.body", exchange.body.decode("utf-8", "replace")
    if reply is not None:
        yield "gen_ai.output.messages", to_json(output_messages(reply))
    instructions = system_instructions(request)
    if instructions:
        yield "gen_ai.system_instructions", to_json(instructions)
    yield "gen_ai.input.messages", to_json(input_messages(request))


def _usage_attributes(usage: UsageMetadata) -> Iterator[Attribute]:
    yield "gen_ai.usage.input_tokens", usage.get("input_tokens")
    yield "gen_ai.usage.output_tokens", usage.get("output_tokens")
    input_details = usage.get("input_token_details", {})
    yield "gen_ai.usage.cache_read.input_tokens", input_details.get("cache_read")
    yield "gen_ai.usage.cache_creation.input_tokens", input_details.get("cache_creation")
    output_details = usage.get("output_token_details", {})
    yield "gen_ai.usage.reasoning.output_tokens", output_details.get("reasoning")


def _reply_attributes(reply: AIMessage) -> Iterator[Attribute]:
    metadata = reply.response_metadata
    yield "gen_ai.response.id", metadata.get("id")
    yield "gen_ai.response.model", metadata.get("model_name")
    if metadata.get("finish_reason"):
        yield "gen_ai.response.finish_reasons", [metadata["finish_reason"]]
