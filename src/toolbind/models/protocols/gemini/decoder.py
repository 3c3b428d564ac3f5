"""A reply of `generateContent`. Each event of a stream has the shape of a whole reply, and calls come whole."""

from __future__ import annotations

from typing import Literal

from toolbind.models.protocols.decoder import BaseDecoder, ErrorInReply
from toolbind.models.protocols.replay import Slot
from toolbind.models.protocols.usage import token_usage
from toolbind.util.values import JsonObject

_KEYS_OF_A_REPLY = ("candidates", "promptFeedback", "usageMetadata", "error")


class Decoder(BaseDecoder):
    finish_reasons = {"FINISH_REASON_UNSPECIFIED": "unknown", "CONTINUATION": "length"}
    wait_after_end = 1.0

    def read(self, body: JsonObject | list[JsonObject]) -> None:
        events = body if isinstance(body, list) else [body]
        for event in events:
            # Every field is optional, so any other server's JSON would pass for an empty reply
            if event.keys().isdisjoint(_KEYS_OF_A_REPLY):
                raise KeyError("candidates")
            self.feed(event)

    def feed(self, event: JsonObject) -> None:
        if event.get("error"):
            raise ErrorInReply(event)
        counts = event.get("usageMetadata")
        if counts:
            self.usage = _usage(counts)
            self.response_metadata["service_tier"] = counts.get("serviceTier")
        if "modelVersion" in event:
            self.response_metadata["model_name"] = event["modelVersion"]
        if "responseId" in event:
            self.response_metadata["id"] = event["responseId"]
        feedback = event.get("promptFeedback")
        if feedback and feedback.get("blockReason"):
            self.ended = True
            self.provider_finish_reason = feedback["blockReason"]
            self.finish_reason = "content_filter"
        candidates = event.get("candidates")
        if not candidates:
            return
        candidate = candidates[0]
        content = candidate.get("content") or {}
        for part in content.get("parts") or ():
            self._read_part(part)
        if candidate.get("groundingMetadata"):
            self.additional_kwargs["grounding"] = candidate["groundingMetadata"]
        if candidate.get("finishReason"):
            self._read_end(candidate)

    def _read_part(self, part: JsonObject) -> None:
        function = part.get("functionCall")
        if function is not None:
            call = self.open_call(function.get("name"), function.get("id"), function.get("args") or {})
            slot = call.slot
            self.layout.append(slot)
        elif part.get("text") is not None:
            slot = self._read_text(part["text"], is_thought=bool(part.get("thought")))
        else:
            self.layout.append({"raw": part})
            return
        signature = part.get("thoughtSignature")
        if signature is not None:
            slot["with"] = {"thoughtSignature": signature}

    def _read_text(self, text: str, is_thought: bool) -> Slot:
        """Returns the text's slot. A stream's pieces share one, until a piece is signed."""
        kind: Literal["text", "thought"]
        if is_thought:
            kind = "thought"
            self.add_thought(text)
        else:
            kind = "text"
            self.add_text(text)
        if not self.layout or kind not in self.layout[-1] or "with" in self.layout[-1]:
            self.layout.append({})
        slot = self.layout[-1]
        slot[kind] = slot.get(kind, 0) + len(text)
        return slot

    def _read_end(self, candidate: JsonObject) -> None:
        reason = candidate["finishReason"]
        self.ended = True
        self.provider_finish_reason = reason
        if reason == "CONTINUATION" and candidate.get("continuationToken"):
            self.finish_reason = "paused"
            self.replay["resume"] = candidate["continuationToken"]
        elif reason not in self.finish_reasons and self.meaning_of(reason) == "unknown":
            self.finish_reason = "error"  # Gemini has one word for a good end, and adds more for faults
        if reason == "MALFORMED_FUNCTION_CALL" and not self.calls:  # The call itself is withheld
            explanation = candidate.get("finishMessage") or ""
            call = self.open_call(self._tool_named_in(explanation), None, explanation)
            call.error = "the provider found it malformed"

    def _tool_named_in(self, explanation: str) -> str | None:
        for name in self.request.tools.by_name:
            if f"{name}(" in explanation:
                return str(name)
        return None


def _usage(counts: JsonObject) -> JsonObject:
    """Gemini's counts leave out the prompts of its own tools, and the thinking."""
    reasoning = counts.get("thoughtsTokenCount")
    return token_usage(
        counts.get("promptTokenCount", 0) + counts.get("toolUsePromptTokenCount", 0),
        counts.get("candidatesTokenCount", 0) + (reasoning or 0),
        cache_read=counts.get("cachedContentTokenCount"),
        reasoning=reasoning,
    )
