"""OpenAI's Chat Completions, as OpenAI and the many compatible servers speak it."""

from __future__ import annotations

import re
from operator import itemgetter
from typing import Any

from toolbind.messages.convert import role_of
from toolbind.messages.types import AIMessage, BaseMessage, ToolMessage, all_calls, text_of
from toolbind.models.protocols.content import Media, Piece, Text, joined_text, picked, pieces_of
from toolbind.models.protocols.draft import Call, Draft, Failed
from toolbind.models.protocols.fragments import Fragments
from toolbind.models.protocols.request import Request, arguments_of, array, fitted_id
from toolbind.models.protocols.schemas import as_object, strict_for_openai
from toolbind.tools.schema import Schema
from toolbind.transport.framing import compact, dump, dump_items

LABEL = "chat"  # Stored with replay data, so it never changes

_OPENAI = ("openai", "azure_openai")
_ANY_ID = re.compile(".+", re.DOTALL)
_ID_RULES = {"mistralai": re.compile("[A-Za-z0-9]{9}"), **dict.fromkeys(_OPENAI, re.compile(".{1,40}"))}
_REASONING_MODEL = re.compile(r"o\d|gpt-[5-9]")
_LENGTH = ("length", "model_length", "max_tokens", "MAX_TOKENS", "max_output_tokens", "model_context_window_exceeded")


def encode(request: Request) -> bytes:
    settings = {"model": request.model, **request.settings(), "stream": request.stream}
    if settings.pop("stream_usage", True) and request.stream and request.provider != "mistralai":
        settings.setdefault("stream_options", {"include_usage": True})
    if "max_tokens" in settings and (request.provider in _OPENAI or _REASONING_MODEL.match(request.model)):
        settings["max_completion_tokens"] = settings.pop("max_tokens")
    if settings.get("tool_choice") in request.tools.by_name:
        settings["tool_choice"] = {
            "type": "function",
            "function": {"name": request.names.wire(settings["tool_choice"])},
        }
    if "top_logprobs" in settings:
        settings["logprobs"] = True
    if (schema := output_format(settings, request)) is not None:
        settings["response_format"] = {"type": "json_schema", "json_schema": schema}
    return request.body(settings, messages=_messages(request), tools=request.encoded_tools(_tools))


def output_format(settings: dict[str, Any], request: Request) -> dict[str, Any] | None:
    """Takes `response_schema` from the settings. Servers that compile a grammar get it unchanged."""
    schema, wants_strict = settings.pop("response_schema", None), settings.pop("response_strict", True)
    if schema is None:
        return None
    is_grammar = request.provider in ("llamacpp", "vllm", "ollama")
    strict = strict_for_openai(schema) if wants_strict and not is_grammar else None
    return {
        "name": request.names.wire(schema.get("title", "output")),
        "schema": strict or schema,
        "strict": bool(strict),
    }


def function_of(tool: dict[str, Any], request: Request) -> dict[str, Any]:
    """A tool's function. One whose schema has no strict form is sent as not strict."""
    function = {**tool["function"], "name": request.names.wire(tool["function"]["name"])}
    function.pop("cache_control", None)
    strict: Schema | None = strict_for_openai(function["parameters"]) if function.get("strict") else None
    function["parameters"] = strict or as_object(function["parameters"])
    return {**function, "strict": bool(strict)} if "strict" in function else function


def _tools(request: Request) -> list[Any]:
    return [{**tool, "function": function_of(tool, request)} if "function" in tool else tool for tool in request.tools]


def _messages(request: Request) -> bytes:
    """A result can hold only text, so its images follow the last result of the round as a user's message."""
    encoded = request.encoded_messages(_message)
    if not any(map(itemgetter(1), encoded)):
        return array(list(map(itemgetter(0), encoded)))
    items: list[bytes] = []
    waiting: list[bytes] = []
    for item, media in encoded:
        if waiting and media is None:
            items.append(b'{"role":"user","content":%s}' % array(waiting))
            waiting = []
        items.append(item)
        if media:
            waiting.append(media)
    return array([*items, b'{"role":"user","content":%s}' % array(waiting)] if waiting else items)


def _message(message: BaseMessage, request: Request) -> tuple[bytes, bytes | None]:
    content, media = message.content, b""
    if isinstance(message, ToolMessage):
        if not isinstance(content, str):
            pieces = pieces_of(content)
            content, media = joined_text(pieces), dump_items([_part(p) for p in pieces if isinstance(p, Media)])
        return dump({"role": "tool", "content": content, "tool_call_id": _id(message.tool_call_id, request)}), media
    if isinstance(message, AIMessage):
        entry = _assistant(message, request)
    else:
        content = content if isinstance(content, str) else [_part(piece) for piece in pieces_of(content)]
        entry = {"role": role_of(message), "content": content}
    if message.name and request.provider != "mistralai":
        entry["name"] = re.sub(r"[\s<|\\/>]", "_", message.name)
    return dump(entry), None


def _assistant(message: AIMessage, request: Request) -> dict[str, Any]:
    text, calls, kept = text_of(message.content), all_calls(message), request.kept(message)
    entry: dict[str, Any] = {"role": "assistant", "content": text or (None if calls else ""), **kept.get("with", {})}
    if calls:
        extras = [extra for kind, _, extra in request.layout(message) if kind == "call"] if "layout" in kept else []
        entry["tool_calls"] = [
            {
                "id": _id(call["id"], request),
                "type": "function",
                "function": {"name": request.names.wire(call["name"]), "arguments": compact(arguments_of(call))},
                **(extras[number] if extras else {}),
            }
            for number, call in enumerate(calls)
        ]
    thought = message.additional_kwargs.get("reasoning_content", "")
    field = kept.get("field") or ("reasoning_content" if calls and request.provider == "deepseek" else None)
    if field == "content":
        thinking = {"type": "thinking", "thinking": [{"type": "text", "text": thought}]}
        entry["content"] = [thinking, {"type": "text", "text": text}] if text else [thinking]
    elif field:
        entry[field] = thought
    return entry


def _id(call_id: Any, request: Request) -> str:
    return fitted_id(call_id, _ID_RULES.get(request.provider, _ANY_ID))


def _part(piece: Piece) -> dict[str, Any]:
    if isinstance(piece, Text):
        return {"type": "text", "text": piece.text, **picked(piece.extra, "cache_control")}
    if not isinstance(piece, Media):
        return piece
    if piece.kind == "image":
        return {"type": "image_url", "image_url": {"url": piece.as_url, **picked(piece.extra, "detail")}}
    if piece.mime_type.startswith("audio/") and piece.data:
        kind = piece.mime_type.removeprefix("audio/").replace("mpeg", "mp3")
        return {"type": "input_audio", "input_audio": {"data": piece.data, "format": kind}}
    return {"type": "file", "file": {"file_data": piece.as_url, "filename": piece.extra.get("filename", "file")}}


class Decoder(Draft):
    finishes = dict.fromkeys(_LENGTH, "length") | dict.fromkeys(("content_filter", "sensitive"), "content_filter")
    finishes |= dict.fromkeys(("error", "network_error", "abort", "cancelled", "insufficient_system_resource"), "error")

    fragments: Fragments | None = None

    def read(self, body: Any) -> None:
        self._read_envelope(body)
        choice = body["choices"][0]
        message = choice.get("message") or ({} if choice.get("finish_reason") in self.finishes else choice["delta"])
        for entry in message.get("tool_calls") or ():
            function = entry.get("function") or entry
            call = self.open_call(function.get("name"), entry.get("id"), function.get("arguments"))
            _keep_signature(call, entry)
        self._read_delta(message)
        self._read_end(choice)

    def feed(self, event: Any) -> None:
        choices = event.get("choices")
        if not self.about.get("id") or event.get("usage") or "error" in event or "x_groq" in event or not choices:
            self._read_envelope(event)
        for choice in choices or ():
            if choice.get("index"):  # Only the first of several completions is read
                continue
            if delta := choice.get("delta"):
                if len(delta) == 1 and type(text := delta.get("content")) is str:
                    self.say(text)
                else:
                    if fragments := delta.get("tool_calls"):
                        self._read_fragments(fragments)
                    if len(delta) > 1 or not fragments:
                        self._read_delta(delta)
            elif choice.get("message") and not (self.texts or self.calls):
                return self.read(event)  # The whole reply as one event
            if choice.get("finish_reason") or choice.get("logprobs") or "error" in choice:
                self._read_end(choice)
        return None

    def _read_fragments(self, fragments: list[dict[str, Any]]) -> None:
        self.fragments = self.fragments or Fragments(self)
        for fragment in fragments:
            call = self.fragments.add(fragment)
            if self.ended and not call.pieces:  # A server that says "finished" after each call has begun another
                self.ended = False
            if "extra_content" in fragment:
                _keep_signature(call, fragment)

    def _read_envelope(self, event: Any) -> None:
        if event.get("error") or event.get("object") == "error":
            raise Failed(event)
        self.usage = event.get("usage") or (event.get("x_groq") or {}).get("usage") or self.usage
        for ours, theirs in _ABOUT:
            if value := event.get(theirs):
                self.about[ours] = value

    def _read_delta(self, delta: dict[str, Any]) -> None:
        for field in ("reasoning_content", "reasoning"):
            if isinstance(thought := delta.get(field), str) and (thought or field == "reasoning_content"):
                self.kept["field"] = field
                self.think(thought)
                if thought:
                    break
        content = delta.get("content") or ()
        for part in [content] if isinstance(content, str) else content:
            if isinstance(part, dict) and part.get("type") == "thinking":
                self.kept["field"] = "content"
                self.think(text_of(part.get("thinking") or ""))
            else:
                self.say(text_of([part]))
        if refusal := delta.get("refusal"):
            self.extra["refusal"] = self.extra.get("refusal", "") + refusal
        for detail in delta.get("reasoning_details") or ():
            _add_detail(self.kept.setdefault("with", {}).setdefault("reasoning_details", []), detail)
        if signature := delta.get("extra_content"):
            self.kept.setdefault("with", {})["extra_content"] = signature
        if (old := delta.get("function_call")) and any(old.values()) and not delta.get("tool_calls"):
            self._read_fragments([{"index": "function_call", "function": old}])

    def _read_end(self, choice: dict[str, Any]) -> None:
        if choice.get("error"):
            raise Failed(choice)
        if logprobs := (choice.get("logprobs") or {}).get("content"):
            self.about.setdefault("logprobs", {"content": []})["content"] += logprobs
        if reason := choice.get("finish_reason"):
            self.ended = True
            if self.reason not in self.finishes:  # Some servers follow a bad end with a plain "stop"
                self.reason = reason
            if choice.get("native_finish_reason") in _LENGTH:
                self.finish = "length"

    def close(self) -> None:
        if self.fragments:
            self.calls = self.fragments.settle()
        self.layout = [call.slot for call in self.calls]
        if "reasoning_details" in self.kept.get("with", ()) and self.kept.get("field") == "reasoning":
            del self.kept["field"]  # The details hold the same text
        if self.usage and (cached := self.usage.get("prompt_cache_hit_tokens")):
            self.usage.setdefault("prompt_tokens_details", {"cached_tokens": cached})


_ABOUT = [("model_name", "model"), *((key, key) for key in ("id", "system_fingerprint", "service_tier"))]


def _keep_signature(call: Call, entry: dict[str, Any]) -> None:
    if signature := entry.get("extra_content"):
        call.slot["with"] = {"extra_content": signature}


def _add_detail(details: list[dict[str, Any]], detail: dict[str, Any]) -> None:
    """A streamed block of reasoning comes in pieces, with its signature last, and must go back whole."""
    last = details[-1] if details else {}
    is_same = all(last.get(key) == detail.get(key) for key in ("type", "index"))
    if not is_same or "data" in detail or (last.get("signature") and detail.get("text")):
        details.append(dict(detail))
        return
    for key, value in detail.items():
        if value:
            last[key] = (last.get(key) or "") + value if key in ("text", "summary") else value
