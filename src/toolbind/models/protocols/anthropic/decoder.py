"""A reply of `/v1/messages`: a list of content blocks, each of which a stream opens and then extends."""

from __future__ import annotations

import json

from toolbind.models.protocols.decoder import CUT_OFF, BaseDecoder, ErrorInReply, PartialCall
from toolbind.models.protocols.replay import Slot
from toolbind.models.protocols.request import Request
from toolbind.models.protocols.usage import token_usage
from toolbind.models.protocols.wire import pick
from toolbind.util.values import JsonObject


class Decoder(BaseDecoder):
    finish_reasons = {"pause_turn": "paused", "compaction": "paused"}

    def __init__(self, request: Request, live: bool) -> None:
        super().__init__(request, live)
        self._token_counts: JsonObject = {}
        # By index: a block's slot in the layout, and the call in which its input collects
        self._blocks: dict[int, tuple[Slot, PartialCall]] = {}

    def read(self, body: JsonObject) -> None:
        if body.get("error"):
            raise ErrorInReply(body)
        self._read_envelope(body)
        for index, block in enumerate(body["content"]):
            self._open_block(index, block, is_whole=True)

    def feed(self, event: JsonObject) -> None:
        kind = event.get("type")
        if kind == "content_block_delta":
            self._extend_block(event["index"], event["delta"])
        elif kind == "content_block_start":
            self._open_block(event["index"], event["content_block"], is_whole=False)
        elif kind == "content_block_stop" and event.get("incomplete"):
            _, call = self._blocks[event["index"]]
            call.error = CUT_OFF
        elif kind == "message_start":
            self.read({"content": [], **event["message"]})
        elif kind == "message_delta":
            self._read_envelope({**event, **event.get("delta", {})})
        elif kind == "message_stop":
            self.ended = True
            self.has_last_event = True
        elif kind == "error" or event.get("error"):
            raise ErrorInReply(event)

    def close(self) -> None:
        for slot, call in self._blocks.values():
            if "raw" in slot and call.pieces:
                self._close_hosted_call(slot, call)
            elif call.whole is None and not call.pieces:  # A tool with no parameters gets no deltas
                call.whole = {}
        ending = self.meaning_of(self.provider_finish_reason)
        if ending == "paused":
            self.replay["resume"] = ""
        if ending == "length" and self.layout and "call" in self.layout[-1]:
            self.calls[-1].error = CUT_OFF  # Its input is an object even so, with whatever had come
        if self._token_counts:
            self.usage = _usage(self._token_counts)
            steps = self._token_counts.get("iterations", ())
            self.side_usages = [_usage(step) for step in steps if step.get("type") == "compaction"]
            self.response_metadata["service_tier"] = self._token_counts.get("service_tier")

    def _read_envelope(self, message: JsonObject) -> None:
        """Everything outside `content`."""
        if message.get("model"):
            self.response_metadata["model_name"] = message["model"]
        self.response_metadata.update(pick(message, "id", "container", "stop_details"))
        if message.get("container"):
            self.replay["container"] = message["container"]["id"]
        usage = message.get("usage") or {}
        self._token_counts.update(pick(usage, *usage))  # Running totals, not increments
        if message.get("stop_reason"):
            self.ended = True
            self.provider_finish_reason = message["stop_reason"]

    def _open_block(self, index: int, block: JsonObject, is_whole: bool) -> None:
        kind = block["type"]
        call = PartialCall(-1, None, None)  # Not among `calls`. The input of a tool that the server runs collects here
        slot: Slot
        if kind == "text":
            self.add_text(block["text"])
            self.add_annotations(block.get("citations") or [])
            slot = {"text": len(block["text"])}
        elif kind == "thinking":
            thought = block.get("thinking", "")
            self.add_thought(thought)
            slot = {"thought": len(thought), "with": {"signature": block.get("signature") or ""}}
        elif kind == "tool_use":
            call = self._open_tool_use(block, is_whole)
            slot = call.slot
        else:
            slot = {"raw": dict(block)}
        self.layout.append(slot)
        self._blocks[index] = (slot, call)

    def _open_tool_use(self, block: JsonObject, is_whole: bool) -> PartialCall:
        arguments = block.get("input") or None  # In a stream, an empty input only stands in for the deltas to come
        if arguments is None and is_whole:
            arguments = {}
        call = self.open_call(block.get("name"), block.get("id"), arguments)
        caller = block.get("caller") or {}
        if caller.get("type", "direct") != "direct":
            call.slot["with"] = {"caller": caller}
        return call

    def _extend_block(self, index: int, delta: JsonObject) -> None:
        slot, call = self._blocks[index]
        kind = delta["type"]
        if kind == "text_delta":
            self.add_text(delta["text"])
            slot["text"] += len(delta["text"])
        elif kind == "input_json_delta" and delta["partial_json"]:
            call.whole = None
            if "call" in slot:
                self.add_arguments(call, delta["partial_json"])
            else:
                call.pieces.append(delta["partial_json"])
        elif kind == "thinking_delta":
            self.add_thought(delta["thinking"])
            slot["thought"] += len(delta["thinking"])
        elif kind == "signature_delta":
            slot["with"]["signature"] += delta["signature"]
        elif kind == "citations_delta":
            self.add_annotations([delta["citation"]])
        elif kind == "compaction_delta":
            slot["raw"].update(pick(delta, "content", "encrypted_content"))

    def _close_hosted_call(self, slot: Slot, call: PartialCall) -> None:
        try:
            slot["raw"]["input"] = json.loads(call.text)
        except ValueError:  # It was cut off, so it cannot be sent back
            self.layout.remove(slot)


def _usage(counts: JsonObject) -> JsonObject:
    """Anthropic's `input_tokens` leaves out those of the cache."""
    cache_read = counts.get("cache_read_input_tokens")
    cache_write = counts.get("cache_creation_input_tokens")
    return token_usage(
        counts.get("input_tokens", 0) + (cache_read or 0) + (cache_write or 0),
        counts.get("output_tokens"),
        cache_read=cache_read,
        cache_write=cache_write,
        reasoning=counts.get("output_tokens_details", {}).get("thinking_tokens"),
    )
