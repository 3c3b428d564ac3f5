"""A reply of `/chat/completions`, whole or streamed, with what the compatible servers add to it."""

from __future__ import annotations

from toolbind.messages.endings import is_bad_ending
from toolbind.messages.types import text_of
from toolbind.models.protocols.chat.fragments import CallAssembler
from toolbind.models.protocols.decoder import BaseDecoder, ErrorInReply, PartialCall
from toolbind.util.values import JsonObject

# From an event's keys to those of `response_metadata`
_METADATA = {
    "model": "model_name",
    "id": "id",
    "system_fingerprint": "system_fingerprint",
    "service_tier": "service_tier",
}


class Decoder(BaseDecoder):
    _assembler: CallAssembler | None = None  # Made when a stream's first call begins

    def read(self, body: JsonObject) -> None:
        self._read_envelope(body)
        choice = body["choices"][0]
        message = self._message_in(choice)
        for entry in message.get("tool_calls") or ():
            function = entry.get("function") or entry
            call = self.open_call(function.get("name"), entry.get("id"), function.get("arguments"))
            _keep_signature(call, entry)
        self._read_delta(message)
        self._read_end(choice)

    def feed(self, event: JsonObject) -> None:
        # This runs for every token. Most events hold only text or only a fragment of a call, and skip all other work
        choices = event.get("choices")
        is_first = not self.response_metadata.get("id")
        if is_first or event.get("usage") or "error" in event or "x_groq" in event or not choices:
            self._read_envelope(event)
        for choice in choices or ():
            if choice.get("index"):  # Only the first of several completions is read
                continue
            delta = choice.get("delta")
            if delta:
                text = delta.get("content")
                if len(delta) == 1 and type(text) is str:
                    self.add_text(text)
                else:
                    fragments = delta.get("tool_calls")
                    if fragments:
                        self._read_fragments(fragments)
                    if len(delta) > 1 or not fragments:
                        self._read_delta(delta)
            elif choice.get("message") and not self.texts and not self.calls:
                self.read(event)  # The whole reply as one event
                return
            if choice.get("finish_reason") or choice.get("logprobs") or "error" in choice:
                self._read_end(choice)

    def close(self) -> None:
        if self._assembler:
            self.calls = self._assembler.finished_calls()
        self.layout = [call.slot for call in self.calls]
        if "reasoning_details" in self.replay.get("with", ()) and self.replay.get("field") == "reasoning":
            del self.replay["field"]  # The details hold the same text
        if self.usage and self.usage.get("prompt_cache_hit_tokens"):  # DeepSeek's name
            self.usage.setdefault("prompt_tokens_details", {"cached_tokens": self.usage["prompt_cache_hit_tokens"]})

    def _message_in(self, choice: JsonObject) -> JsonObject:
        message: JsonObject
        if choice.get("message"):
            message = choice["message"]
        elif is_bad_ending(choice.get("finish_reason")):  # A reply that was filtered or cut may have none
            message = {}
        else:
            message = choice["delta"]
        return message

    def _read_envelope(self, event: JsonObject) -> None:
        """Everything outside `choices`."""
        if event.get("error") or event.get("object") == "error":
            raise ErrorInReply(event)
        self.usage = event.get("usage") or (event.get("x_groq") or {}).get("usage") or self.usage
        for theirs, ours in _METADATA.items():
            if event.get(theirs):
                self.response_metadata[ours] = event[theirs]

    def _read_fragments(self, fragments: list[JsonObject]) -> None:
        if self._assembler is None:
            self._assembler = CallAssembler(self)
        for fragment in fragments:
            call = self._assembler.add(fragment)
            if self.ended and not call.pieces:  # A server that says "finished" after each call has begun another
                self.ended = False
            if "extra_content" in fragment:
                _keep_signature(call, fragment)

    def _read_delta(self, delta: JsonObject) -> None:
        """All of a delta, or of a whole message, except its `tool_calls`."""
        # Servers disagree on the thought's field, and some fill both with the same text
        thought = delta.get("reasoning_content")
        if isinstance(thought, str):  # Even an empty one must go back
            self.replay["field"] = "reasoning_content"
            self.add_thought(thought)
        if not thought or not isinstance(thought, str):
            thought = delta.get("reasoning")
            if thought and isinstance(thought, str):
                self.replay["field"] = "reasoning"
                self.add_thought(thought)

        content = delta.get("content")
        if content and isinstance(content, str):
            self.add_text(content)
        elif content:
            self._read_parts(content)
        if delta.get("refusal"):
            self.additional_kwargs["refusal"] = self.additional_kwargs.get("refusal", "") + delta["refusal"]

        for kind in ("audio", "images"):
            if delta.get(kind):
                self.response_metadata["media"] = kind

        for detail in delta.get("reasoning_details") or ():
            details = self.replay.setdefault("with", {}).setdefault("reasoning_details", [])
            _add_reasoning_detail(details, detail)
        if delta.get("extra_content"):
            self.replay.setdefault("with", {})["extra_content"] = delta["extra_content"]

        legacy_call = delta.get("function_call")
        if legacy_call and any(legacy_call.values()) and not delta.get("tool_calls"):
            self._read_fragments([{"index": "function_call", "function": legacy_call}])

    def _read_parts(self, parts: list[JsonObject | str]) -> None:
        for part in parts:
            if isinstance(part, dict) and part.get("type") == "thinking":
                self.replay["field"] = "content"
                self.add_thought(text_of(part.get("thinking") or ""))
            elif isinstance(part, dict) and part.get("type") in ("image", "image_url"):
                self.response_metadata["media"] = "images"
            else:
                self.add_text(text_of([part]))

    def _read_end(self, choice: JsonObject) -> None:
        if choice.get("error"):
            raise ErrorInReply(choice)
        logprobs = choice.get("logprobs") or {}
        if logprobs.get("content"):
            self.add_logprobs(logprobs["content"])
        if not choice.get("finish_reason"):
            return
        self.ended = True
        if not is_bad_ending(self.provider_finish_reason):  # Some servers follow a bad end with a plain "stop"
            self.provider_finish_reason = choice["finish_reason"]
        native = choice.get("native_finish_reason")
        if is_bad_ending(native):  # A router may say "tool_calls" though the model was cut off
            self.finish_reason = self.meaning_of(str(native))
            if self.finish_reason != "length":  # Errors quote the word
                self.provider_finish_reason = native


def _keep_signature(call: PartialCall, entry: JsonObject) -> None:
    if entry.get("extra_content"):
        call.slot["with"] = {"extra_content": entry["extra_content"]}


def _add_reasoning_detail(details: list[JsonObject], piece: JsonObject) -> None:
    """A streamed block of reasoning comes in pieces, with its signature last, and must go back whole."""
    last = details[-1] if details else {}
    is_same_block = last.get("type") == piece.get("type") and last.get("index") == piece.get("index")
    follows_signature = last.get("signature") and piece.get("text")
    if not is_same_block or follows_signature or "data" in piece:
        details.append(dict(piece))
        return
    for key, value in piece.items():
        if not value:
            continue
        if key in ("text", "summary"):
            last[key] = (last.get(key) or "") + value
        else:
            last[key] = value
