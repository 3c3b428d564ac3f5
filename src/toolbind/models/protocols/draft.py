"""What the decoders share: a reply as it builds up, and the one shape in which it ends."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from toolbind.messages.calls import InvalidToolCall, ToolCall, parse_calls
from toolbind.messages.chunks import call_chunk, live_chunk
from toolbind.messages.types import AIMessage, UsageMetadata
from toolbind.models.protocols.request import Request
from toolbind.util.values import to_json

CUT_OFF = "the reply was cut off before the call was complete"


class Failed(Exception):
    """A reply with status 200 holds an error. The argument is the event or body."""


@dataclass(slots=True, eq=False)
class Call:
    """`pieces` are the arguments' text; `whole` is set where a provider sends an object. `fault` forbids running."""

    index: int
    name: str | None
    id: str | None
    pieces: list[str] = field(default_factory=list)
    whole: Any = None
    fault: str | None = None
    slot: dict[str, Any] = field(default_factory=lambda: {"call": 1})


class Draft:
    """A decoder gets a whole body or a stream's events. What can be shown at once collects in `out`, if `live`."""

    finishes: ClassVar[Mapping[str, str]] = {}

    def __init__(self, request: Request, live: bool) -> None:
        self.request, self.live = request, live
        self.out: list[Any] = []
        self.texts: list[str] = []
        self.thoughts: list[str] = []
        self.calls: list[Call] = []
        self.layout: list[dict[str, Any]] = []
        self.kept: dict[str, Any] = {}
        self.extra: dict[str, Any] = {}
        self.about: dict[str, Any] = {}
        self.usage: dict[str, Any] | None = None  # In the Chat Completions shape
        self.reason: str | None = None  # The provider's own word
        self.finish: str | None = None  # Ours, where the word alone does not tell
        self.ended = False

    def feed(self, event: Any) -> None:
        """Take one event of a stream."""
        raise NotImplementedError

    def read(self, body: Any) -> None:
        """Take a reply that was not streamed."""
        self.feed(body)

    def close(self) -> None:
        """Runs after the last event."""

    def say(self, text: str) -> None:
        self.texts.append(text)
        if self.live and text:
            self.out.append(text)

    def think(self, text: str) -> None:
        self.thoughts.append(text)
        if self.live and text:
            self.out.append(chunk := live_chunk("", None))
            chunk.additional_kwargs["reasoning_content"] = text

    def open_call(self, name: str | None, id: Any, whole: Any = None) -> Call:
        call = Call(len(self.calls), name, str(id) if id or id == 0 else None, whole=whole)
        self.calls.append(call)
        if self.live:
            arguments = "" if whole is None else whole if isinstance(whole, str) else to_json(whole)
            self.out.append(live_chunk("", None, [call_chunk(call.index, arguments, self._own(name), call.id)]))
        return call

    def extend(self, call: Call, piece: str) -> None:
        call.pieces.append(piece)
        if self.live:
            self.out.append(live_chunk("", None, [call_chunk(call.index, piece)]))

    def message(self) -> AIMessage:
        self.live = False
        self.close()
        finish = self.finish or self.finishes.get(self.reason or "", "stop") if self.ended else "incomplete"
        if finish in ("incomplete", "error", "content_filter"):
            fault = CUT_OFF if finish == "incomplete" else f"the provider stopped the reply ({self.reason})"
            for call in self.calls:
                call.fault = call.fault or fault
        reply = AIMessage("".join(self.texts), usage_metadata=_usage_metadata(self.usage))
        if self.calls:
            reply.tool_calls, reply.invalid_tool_calls = self._parsed_calls()
        reply.additional_kwargs = self._additional()
        reply.response_metadata = {
            "model_name": self.request.model,
            "model_provider": self.request.provider,
            "finish_reason": "tool_calls" if finish == "stop" and self.calls else finish,
            "provider_finish_reason": self.reason,
            "token_usage": self.usage,
            "system_fingerprint": None,
            "service_tier": None,
            "id": None,
        }
        reply.response_metadata.update((key, value) for key, value in self.about.items() if value)
        return reply

    def _own(self, name: str | None) -> str | None:
        return self.request.names.own.get(name or "", name)

    def _parsed_calls(self) -> tuple[list[ToolCall], list[InvalidToolCall]]:
        raw = [(self._own(c.name), "".join(c.pieces) if c.whole is None else c.whole, c.id) for c in self.calls]
        # An empty name makes `parse_calls` set a call aside, in its place
        valid, invalid = parse_calls((None if c.fault else r[0], *r[1:]) for c, r in zip(self.calls, raw, strict=True))
        for entry in invalid:
            if fault := self.calls[index := entry["index"]].fault:
                entry.update({"name": raw[index][0], "error": fault, "final": True})  # type: ignore[typeddict-item]
        return valid, invalid

    def _additional(self) -> dict[str, Any]:
        if thought := "".join(self.thoughts):
            self.extra["reasoning_content"] = thought
        if any("with" in slot or "raw" in slot for slot in self.layout):
            self.kept["layout"] = self.layout
        if self.kept:
            self.extra["replay"] = {"source": self.request.source, **self.kept}
        return self.extra


def token_usage(
    prompt: int | None, completion: int | None, cached: Any = None, written: Any = None, reasoning: Any = None
) -> dict[str, Any]:
    """Counts in the Chat Completions shape, where the totals include the cached and reasoning tokens."""
    prompt, completion = prompt or 0, completion or 0
    usage: dict[str, Any] = {"prompt_tokens": prompt, "completion_tokens": completion}
    usage["total_tokens"] = prompt + completion
    if cached is not None or written is not None:
        usage["prompt_tokens_details"] = {"cached_tokens": cached or 0, "cache_write_tokens": written or 0}
    if reasoning is not None:
        usage["completion_tokens_details"] = {"reasoning_tokens": reasoning}
    return usage


_DETAILS = {
    ("prompt_tokens_details", "input_token_details"): {
        "cached_tokens": "cache_read",
        "cache_write_tokens": "cache_creation",
        "audio_tokens": "audio",
    },
    ("completion_tokens_details", "output_token_details"): {"reasoning_tokens": "reasoning", "audio_tokens": "audio"},
}


def _usage_metadata(usage: dict[str, Any] | None) -> UsageMetadata | None:
    if not usage:
        return None
    read, written = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
    counts: Any = {"input_tokens": read, "output_tokens": written}
    counts["total_tokens"] = usage.get("total_tokens") or read + written
    for (theirs, ours), names in _DETAILS.items():
        if details := usage.get(theirs):
            counts[ours] = {name: details[key] for key, name in names.items() if details.get(key) is not None}
    return counts  # type: ignore[no-any-return]
