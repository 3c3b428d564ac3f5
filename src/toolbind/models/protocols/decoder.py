"""The base of every decoder: it collects a reply as it arrives, and builds the same message for every protocol."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from toolbind.messages.calls import InvalidToolCall, RawCall, ToolCall, parse_calls
from toolbind.messages.chunks import AIMessageChunk, add_usage, call_chunk, live_chunk
from toolbind.messages.endings import FinishReason, finish_reason_of
from toolbind.messages.types import AIMessage, set_calls
from toolbind.models.protocols.replay import Replay, Slot
from toolbind.models.protocols.request import Request
from toolbind.models.protocols.usage import usage_metadata
from toolbind.util.values import JsonObject, to_json

CUT_OFF = "the reply was cut off before the call was complete"


class ErrorInReply(Exception):
    """A reply with status 200 holds an error. The argument is the event or body."""


class PartialCall:
    """A call as far as it has arrived. Its arguments are `whole` if they came at once, and otherwise in `pieces`."""

    __slots__ = ("error", "id", "index", "name", "pieces", "slot", "whole")

    def __init__(self, index: int, name: str | None, id: str | None, whole: object = None) -> None:
        self.index = index
        self.name = name  # As on the wire
        self.id = id
        self.whole = whole
        self.pieces: list[str] = []
        self.error: str | None = None  # Why the call must not run, even if its arguments parse
        self.slot: Slot = {"call": 1}

    @property
    def text(self) -> str:
        return "".join(self.pieces)


class BaseDecoder:
    """Reads one reply. A subclass implements `feed`, and reports what it finds through the methods and attributes here.

    If `live`, whatever can be shown at once also collects in `new_chunks`, for the caller to take.
    """

    # The protocol's words that endings.py would read otherwise
    finish_reasons: ClassVar[Mapping[str, FinishReason]] = {}
    # For a protocol with no closing event: the seconds to wait for more, such as token counts, once the reply has ended
    wait_after_end: ClassVar[float | None] = None

    def __init__(self, request: Request, live: bool) -> None:
        self.request = request
        self.live = live
        self.new_chunks: list[str | AIMessageChunk] = []

        self.texts: list[str] = []
        self.thoughts: list[str] = []
        self.calls: list[PartialCall] = []
        self.layout: list[Slot] = []
        self.replay: Replay = {}
        self.additional_kwargs: JsonObject = {}
        self.response_metadata: JsonObject = {}
        self.usage: JsonObject | None = None  # In the Chat Completions shape
        self.side_usages: Sequence[JsonObject] = ()  # Paid for too, but no part of this reply's context

        self.ended = False  # Whether the server has said that the reply is over
        self.has_last_event = False  # Whether the event has come that closes the protocol's streams
        self.provider_finish_reason: str | None = None  # The provider's own word for why
        self.finish_reason: FinishReason | None = None  # Ours, where `finish_reasons` alone does not tell

    # What a protocol overrides

    def feed(self, event: JsonObject) -> None:
        """Take one event of a stream."""
        raise NotImplementedError

    def read(self, body: Any) -> None:
        """Take a reply that was not streamed."""
        self.feed(body)

    def close(self) -> None:
        """Runs after the last event, before the message is built."""

    # What a protocol calls

    def add_text(self, text: str) -> None:
        self.texts.append(text)
        if self.live and text:
            self.new_chunks.append(text)

    def add_thought(self, text: str) -> None:
        self.thoughts.append(text)
        if self.live and text:
            chunk = live_chunk("", None)
            chunk.additional_kwargs["reasoning_content"] = text
            self.new_chunks.append(chunk)

    def open_call(self, name: str | None, id: str | int | None, whole: object = None) -> PartialCall:
        """Begin a call. `whole` is its arguments, as an object or as text, unless they will follow in pieces."""
        call_id = str(id) if id or id == 0 else None
        call = PartialCall(len(self.calls), name, call_id, whole)
        self.calls.append(call)
        if self.live:
            chunk = call_chunk(call.index, _as_text(whole), self.request.names.from_wire(name), call_id)
            self.new_chunks.append(live_chunk("", None, [chunk]))
        return call

    def add_arguments(self, call: PartialCall, piece: str) -> None:
        call.pieces.append(piece)
        if self.live:
            self.new_chunks.append(live_chunk("", None, [call_chunk(call.index, piece)]))

    def add_annotations(self, annotations: list[JsonObject]) -> None:
        if annotations:
            self.additional_kwargs.setdefault("annotations", []).extend(annotations)

    def add_logprobs(self, tokens: list[JsonObject]) -> None:
        logprobs = self.response_metadata.setdefault("logprobs", {"content": []})
        logprobs["content"] += tokens

    def meaning_of(self, word: str | None) -> FinishReason:
        """Some servers end a good reply with no word at all."""
        if not word:
            return "stop"
        return self.finish_reasons.get(word) or finish_reason_of(word)

    # The result

    def message(self) -> AIMessage:
        """The reply. If it did not end well, all its calls are invalid ones."""
        self.live = False
        self.close()
        finish_reason = self._final_finish_reason()
        if finish_reason == "incomplete":
            self._invalidate_calls(CUT_OFF)
        elif finish_reason in ("error", "content_filter", "unknown"):
            self._invalidate_calls(f"the provider stopped the reply ({self.provider_finish_reason})")
        usage = usage_metadata(self.usage)
        for side_usage in self.side_usages:
            usage = add_usage(usage, usage_metadata(side_usage))
        reply = AIMessage(
            "".join(self.texts),
            usage_metadata=usage,
            additional_kwargs=self._final_additional_kwargs(),
            response_metadata=self._final_response_metadata(finish_reason),
        )
        if self.calls:
            set_calls(reply, *self._parsed_calls())
        return reply

    def _final_finish_reason(self) -> FinishReason:
        if not self.ended:
            return "incomplete"
        finish_reason = self.finish_reason or self.meaning_of(self.provider_finish_reason)
        if finish_reason == "stop" and self.calls:
            return "tool_calls"
        return finish_reason

    def _invalidate_calls(self, why: str) -> None:
        for call in self.calls:
            call.error = call.error or why

    def _parsed_calls(self) -> tuple[list[ToolCall], list[InvalidToolCall]]:
        names = self.request.names
        raw_calls: list[RawCall] = []
        for call in self.calls:
            # Without its name, `parse_calls` lists a call among the invalid ones, with its place among them all
            name = None if call.error else names.from_wire(call.name)
            arguments = call.text if call.whole is None else call.whole
            if arguments == "null":  # How Groq writes no arguments
                arguments = {}
            raw_calls.append((name, arguments, call.id))
        valid, invalid = parse_calls(raw_calls)
        for entry in invalid:
            call = self.calls[entry["index"]]
            if call.error:
                entry["name"] = names.from_wire(call.name)
                entry["error"] = call.error
                entry["final"] = True  # type: ignore[typeddict-unknown-key]  # No repair may make it valid
        return valid, invalid

    def _final_additional_kwargs(self) -> JsonObject:
        thought = "".join(self.thoughts)
        if thought:
            self.additional_kwargs["reasoning_content"] = thought
        # A layout of plain text and calls is not worth storing: an encoder needs nothing from it
        if any("with" in slot or "raw" in slot for slot in self.layout):
            self.replay["layout"] = self.layout
        if self.replay:
            self.additional_kwargs["replay"] = {"source": self.request.source, **self.replay}
        return self.additional_kwargs

    def _final_response_metadata(self, finish_reason: FinishReason) -> JsonObject:
        metadata = {
            "model_name": self.request.model,
            "model_provider": self.request.profile.provider,
            "finish_reason": finish_reason,
            "provider_finish_reason": self.provider_finish_reason,
            "token_usage": self.usage,
            "system_fingerprint": None,
            "service_tier": None,
            "id": None,
        }
        for key, value in self.response_metadata.items():
            if value:
                metadata[key] = value
        return metadata


def _as_text(arguments: object) -> str:
    if arguments is None:
        return ""
    if isinstance(arguments, str):
        return arguments
    return to_json(arguments)
