"""A reply of `/responses`. A stream's deltas are only for showing: the message is built from the whole items."""

from __future__ import annotations

from toolbind.models.protocols.decoder import CUT_OFF, BaseDecoder, ErrorInReply, PartialCall
from toolbind.models.protocols.request import Request
from toolbind.models.protocols.usage import token_usage
from toolbind.models.protocols.wire import pick
from toolbind.util.values import JsonObject

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
# Items that wait for the client, in a form that no `ToolMessage` can answer
_CLIENT_CALLS = ("computer_call", "apply_patch_call", "shell_call", "local_shell_call", "mcp_approval_request")
_THOUGHT_DELTAS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")


class Decoder(BaseDecoder):
    finish_reasons = {"incomplete": "length", "queued": "incomplete", "in_progress": "incomplete"}

    def __init__(self, request: Request, live: bool) -> None:
        super().__init__(request, live)
        self._calls_by_index: dict[int | None, PartialCall] = {}
        self._items: list[JsonObject] = []
        self._streamed_logprobs: list[JsonObject] = []

    def feed(self, event: JsonObject) -> None:
        kind = event.get("type")
        if kind == "response.output_text.delta":
            self.add_text(event["delta"])
            if event.get("logprobs"):
                self._streamed_logprobs += event["logprobs"]
        elif kind == "response.function_call_arguments.delta":
            call = self._calls_by_index.get(event.get("output_index"))
            if call:
                self.add_arguments(call, event["delta"])
        elif kind in _THOUGHT_DELTAS:
            self.add_thought(event["delta"])
        elif kind == "response.output_item.added" and event["item"]["type"] == "function_call":
            item = event["item"]
            self._calls_by_index[event.get("output_index")] = self.open_call(item.get("name"), item.get("call_id"))
        elif kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in _LAST_EVENTS:
            self.read(event["response"])
            self.has_last_event = True
        elif kind == "error" or event.get("error"):
            raise ErrorInReply(event)

    def read(self, body: JsonObject) -> None:
        if body.get("error") or body.get("status") == "failed":
            raise ErrorInReply({"error": body.get("error") or "the response failed"})
        # A stream's last event lists the items again, but either list may lack some
        if not self._items or len(body.get("output") or ()) > len(self._items):
            self._items = body["output"]
        self.ended = True
        self.provider_finish_reason = body.get("status")
        details = body.get("incomplete_details") or {}
        if details.get("reason") == "content_filter":
            self.finish_reason = "content_filter"
        elif details.get("reason") and self.meaning_of(details["reason"]) != "length":
            self.finish_reason = "error"
            self.provider_finish_reason = details["reason"]
        self.response_metadata = pick(body, "id", "service_tier", "system_fingerprint")
        self.response_metadata["model_name"] = body.get("model")
        if body.get("usage"):
            self.usage = _usage(body["usage"])

    def close(self) -> None:
        if not self.ended or not self._items:  # The deltas are all there is
            return
        streamed_thoughts = self.thoughts
        streamed_calls = self.calls
        self.texts = []
        self.thoughts = []
        self.calls = []
        for item in self._items:
            self._read_item(item)
        self.thoughts = streamed_thoughts or self.thoughts
        if self._streamed_logprobs and "logprobs" not in self.response_metadata:
            self.add_logprobs(self._streamed_logprobs)
        for call in streamed_calls[len(self.calls) :]:  # It was begun, but is not among the finished items
            call.error = CUT_OFF
            self.calls.append(call)

    def _read_item(self, item: JsonObject) -> None:
        if item["type"] == "function_call":
            self._read_call(item, item.get("arguments"), pick(item, "id", "namespace"))
        elif item["type"] == "custom_tool_call":
            self._read_call(item, {"input": item.get("input", "")}, pick(item, "type", "id", "namespace"))
        elif item["type"] == "message":
            self._read_message(item)
        elif item["type"] == "reasoning":
            self._read_reasoning(item)
        else:
            self.layout.append({"raw": item})
            if self._waits_for_client(item):
                self.response_metadata["unsupported_call"] = item["type"]

    def _waits_for_client(self, item: JsonObject) -> bool:
        if item["type"] not in _CLIENT_CALLS and item.get("execution") != "client":
            return False
        output = f"{item['type']}_output"  # It follows if the server has run the call itself
        return not any(other["type"] == output and other.get("call_id") == item.get("call_id") for other in self._items)

    def _read_call(self, item: JsonObject, arguments: object, kept: JsonObject) -> None:
        call = self.open_call(item.get("name"), item.get("call_id"), arguments)
        if item.get("status") in ("incomplete", "in_progress"):
            call.error = CUT_OFF
        self.layout.append({"call": 1, "with": kept})

    def _read_message(self, item: JsonObject) -> None:
        parts = item.get("content") or ()
        text = "".join(part.get("text", "") for part in parts if part["type"] == "output_text")
        self.add_text(text)
        self.layout.append({"text": len(text), "with": pick(item, "id", "phase")})
        refusal = "".join(part.get("refusal", "") for part in parts)
        if refusal:
            self.additional_kwargs["refusal"] = refusal
        for part in parts:
            self.add_annotations(part.get("annotations") or [])
            if part.get("logprobs"):
                self.add_logprobs(part["logprobs"])

    def _read_reasoning(self, item: JsonObject) -> None:
        for field in ("summary", "content"):
            for part in item.get(field) or ():
                self.add_thought(part.get("text", ""))
        # As an input, the item has no `status`, and needs a `summary`
        fields = {key: value for key, value in item.items() if value and key != "status"}
        self.layout.append({"raw": {"summary": [], **fields}})


def _usage(counts: JsonObject) -> JsonObject:
    input_details = counts.get("input_tokens_details") or {}
    output_details = counts.get("output_tokens_details") or {}
    return token_usage(
        counts.get("input_tokens"),
        counts.get("output_tokens"),
        cache_read=input_details.get("cached_tokens"),
        cache_write=input_details.get("cache_write_tokens"),
        reasoning=output_details.get("reasoning_tokens"),
    )
