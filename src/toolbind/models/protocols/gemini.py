"""Gemini's `generateContent`."""

from __future__ import annotations

import re
from typing import Any

from toolbind.messages.convert import role_of
from toolbind.messages.types import AIMessage, BaseMessage, ToolMessage
from toolbind.models.protocols.content import Media, Piece, Text, joined_text, picked, pieces_of
from toolbind.models.protocols.draft import Draft, Failed, token_usage
from toolbind.models.protocols.request import Request, arguments_of, array, grouped, with_result_names
from toolbind.models.protocols.schemas import as_object, for_gemini
from toolbind.transport.framing import dump_items

LABEL = "gemini"  # Stored with replay data, so it never changes

_NO_SIGNATURE = "skip_thought_signature_validator"  # What Gemini 3 takes for a call that it did not make
_BEFORE_3 = re.compile(r"(models/)?gemini-[12]\b")
_RENAMED = {"max_tokens": "maxOutputTokens", "stop": "stopSequences", "response_schema": "responseJsonSchema"}
_THINKING = ("thinkingBudget", "thinkingLevel", "includeThoughts")
_TOP_LEVEL = ("safetySettings", "cachedContent", "toolConfig", "labels", "serviceTier")
_MODES = {"auto": "AUTO", "none": "NONE"}


def is_modern(model: str) -> bool:
    """Gemini 3 and later check signatures, take images in results, and can have both tools and an output schema."""
    return not _BEFORE_3.match(model)


def encode(request: Request) -> bytes:
    options = request.settings()
    choice = options.pop("tool_choice", None)
    for absent in ("parallel_tool_calls", "response_strict"):
        options.pop(absent, None)
    config = {_RENAMED.get(key) or _camel(key): value for key, value in options.items()}
    settings = {key: config.pop(key) for key in _TOP_LEVEL if key in config}
    config |= {_camel(key): value for key, value in config.pop("generationConfig", {}).items()}
    if thinking := {key: config.pop(key) for key in _THINKING if key in config}:
        config["thinkingConfig"] = {**thinking, **config.get("thinkingConfig", {})}
    if "responseJsonSchema" in config:
        config |= {
            "responseMimeType": "application/json",
            "responseJsonSchema": for_gemini(config["responseJsonSchema"]),
        }
    if isinstance(safety := settings.get("safetySettings"), dict):
        settings["safetySettings"] = [{"category": key, "threshold": value} for key, value in safety.items()]
    if config:
        settings["generationConfig"] = config
    if calling := _calling(choice, request):
        settings["toolConfig"] = {"functionCallingConfig": calling, **settings.get("toolConfig", {})}
    turns = with_result_names(request).encoded_messages(_turn, variant=is_modern(request.model))
    system = [parts for role, parts, _ in turns if role == "system" and parts]
    return request.body(
        settings,
        systemInstruction=b'{"parts":%s}' % array(system) if system else None,
        contents=grouped(_media_after_results(turns), b"parts"),
        tools=request.encoded_tools(_tools),
    )


def _camel(name: str) -> str:
    return re.sub("_([a-z])", lambda found: found[1].upper(), name)


def _calling(choice: str | None, request: Request) -> dict[str, Any] | None:
    if choice in request.tools.by_name:
        return {"mode": "ANY", "allowedFunctionNames": [request.names.wire(choice)]}
    if choice in (None, "auto") and any(function.get("strict") for function in request.tools.by_name.values()):
        return {"mode": "VALIDATED"}
    return {"mode": _MODES.get(choice, "ANY")} if choice else None


def _tools(request: Request) -> list[Any]:
    functions = [
        {
            "name": request.names.wire(name),
            "description": function.get("description", ""),
            "parametersJsonSchema": for_gemini(as_object(function["parameters"])),
        }
        for name, function in request.tools.by_name.items()
    ]
    hosted = [tool for tool in request.tools if "function" not in tool]
    return [{"functionDeclarations": functions}, *hosted] if functions else hosted


def _media_after_results(turns: list[tuple[str, bytes, bytes | None]]) -> list[tuple[str, bytes]]:
    ordered: list[tuple[str, bytes]] = []
    waiting: list[tuple[str, bytes]] = []
    for role, parts, media in turns:
        if media is None:
            ordered += waiting
            waiting = []
        elif media:
            waiting.append(("user", media))
        ordered.append((role, parts))
    return ordered + waiting


def _turn(message: BaseMessage, request: Request) -> tuple[str, bytes, bytes | None]:
    """The role, the parts and, for a result, the media that cannot go inside it."""
    if isinstance(message, AIMessage):
        return "model", dump_items(_own_parts(message, request)), None
    pieces = pieces_of(message.content)
    if not isinstance(message, ToolMessage):
        role = {"system": "system", "developer": "system", "assistant": "model"}.get(role_of(message), "user")
        return role, dump_items([_part(p) for p in pieces if not isinstance(p, Text) or p.text]), None
    result: dict[str, Any] = {"name": request.names.wire(message.name), **_id(message.tool_call_id)}
    result["response"] = {"error" if message.status == "error" else "output": joined_text(pieces)}
    media = [_part(piece) for piece in pieces if isinstance(piece, Media)]
    if media and is_modern(request.model):
        result["parts"], media = media, []
    return "user results", dump_items([{"functionResponse": result}]), dump_items(media)


def _own_parts(message: AIMessage, request: Request) -> list[dict[str, Any]]:
    parts: list[dict[str, Any]] = []
    for kind, value, extra in request.layout(message):
        if kind == "call":
            call = {"name": request.names.wire(value["name"]), "args": arguments_of(value), **_id(value["id"])}
            parts.append({"functionCall": call, **extra})
        elif kind == "raw":
            parts.append(value)
        elif extra or (value and kind == "text"):
            parts.append({"text": value, **({"thought": True} if kind == "thought" else {}), **extra})
    first_call = next((part for part in parts if "functionCall" in part), None)
    if first_call and is_modern(request.model) and not any("thoughtSignature" in part for part in parts):
        first_call["thoughtSignature"] = _NO_SIGNATURE
    return parts


def _id(call_id: Any) -> dict[str, Any]:
    """Gemini often sends no id, and then the one that we gave the call stays with us."""
    return {} if not call_id or re.fullmatch("call_[0-9a-f]{24}", call_id) else {"id": call_id}


def _part(piece: Piece) -> dict[str, Any]:
    if isinstance(piece, Text):
        return {"text": piece.text}
    if not isinstance(piece, Media):
        return {key: value for key, value in piece.items() if key != "type"}
    if piece.url:
        return {"fileData": {"mimeType": piece.mime_type, "fileUri": piece.url}}
    return {"inlineData": {"mimeType": piece.mime_type, "data": piece.data}}


class Decoder(Draft):
    finishes = {"MAX_TOKENS": "length", "CONTINUATION": "length"}

    def feed(self, event: Any) -> None:
        if event.get("error"):
            raise Failed(event)
        if usage := event.get("usageMetadata"):
            read = usage.get("promptTokenCount", 0) + usage.get("toolUsePromptTokenCount", 0)
            thought = usage.get("thoughtsTokenCount")
            written = usage.get("candidatesTokenCount", 0) + (thought or 0)
            self.usage = token_usage(read, written, usage.get("cachedContentTokenCount"), None, thought)
            self.about["service_tier"] = usage.get("serviceTier")
        self.about |= {"model_name": event.get("modelVersion"), "id": event.get("responseId")}
        if reason := (event.get("promptFeedback") or {}).get("blockReason"):
            self.ended, self.reason, self.finish = True, reason, "content_filter"
        for candidate in (event.get("candidates") or ())[:1]:
            for part in (candidate.get("content") or {}).get("parts") or ():
                self._read_part(part)
            if grounding := candidate.get("groundingMetadata"):
                self.extra["grounding"] = grounding
            if reason := candidate.get("finishReason"):
                self._read_end(reason, candidate.get("finishMessage"))

    def read(self, body: Any) -> None:
        for event in body if isinstance(body, list) else [body]:
            if event.keys().isdisjoint(("candidates", "promptFeedback", "usageMetadata", "error")):
                raise KeyError("candidates")
            self.feed(event)

    def _read_part(self, part: dict[str, Any]) -> None:
        signature = picked(part, "thoughtSignature")
        if (function := part.get("functionCall")) is not None:
            slot = self.open_call(function.get("name"), function.get("id"), function.get("args") or {}).slot
        elif (text := part.get("text")) is not None:
            kind = "thought" if part.get("thought") else "text"
            (self.think if kind == "thought" else self.say)(text)
            if self.layout and list(self.layout[-1]) == [kind]:  # A stream's pieces are one part, until one is signed
                slot = self.layout.pop()
                slot[kind] += len(text)
            else:
                slot = {kind: len(text)}
        else:
            slot, signature = {"raw": part}, {}
        if signature:
            slot["with"] = signature
        self.layout.append(slot)

    def _read_end(self, reason: str, message: str | None) -> None:
        self.ended, self.reason = True, reason
        if re.search("SAFETY|RECITATION|BLOCK|PROHIBITED|SPII|ARMOR", reason):
            self.finish = "content_filter"
        elif reason not in ("STOP", "FINISH_REASON_UNSPECIFIED", *self.finishes):
            self.finish = "error"
        if reason == "MALFORMED_FUNCTION_CALL" and not self.calls:  # The call itself is withheld
            name = next((name for name in self.request.tools.by_name if f"{name}(" in (message or "")), None)
            self.open_call(name, None, message or "").fault = "the provider found it malformed"
