"""A reply of `/api/chat`. Each event of a stream has the shape of a whole reply, and calls come whole."""

from __future__ import annotations

from toolbind.models.protocols.decoder import BaseDecoder, ErrorInReply
from toolbind.models.protocols.usage import token_usage
from toolbind.util.values import JsonObject


class Decoder(BaseDecoder):
    def feed(self, event: JsonObject) -> None:
        if event.get("error"):
            raise ErrorInReply(event)
        is_last = event.get("done")
        if is_last:  # Only the last event may lack a message
            message = event.get("message") or {}
        else:
            message = event["message"]
        thought = message.get("thinking")
        if thought:
            self.replay["field"] = "thinking"
            self.add_thought(thought)
        text = message.get("content")
        if text:
            self.add_text(text)
        for entry in message.get("tool_calls") or ():
            self._read_call(entry)
        if event.get("logprobs"):
            self.add_logprobs(event["logprobs"])
        if is_last:
            self._read_end(event)

    def _read_call(self, entry: JsonObject) -> None:
        function = entry["function"]
        arguments = function.get("arguments")
        if arguments is None:
            arguments = {}
        self.open_call(function.get("name"), entry.get("id"), arguments)

    def _read_end(self, event: JsonObject) -> None:
        self.ended = True
        self.has_last_event = True
        self.provider_finish_reason = event.get("done_reason")
        self.response_metadata["model_name"] = event.get("model")
        self.usage = token_usage(event.get("prompt_eval_count"), event.get("eval_count"))
