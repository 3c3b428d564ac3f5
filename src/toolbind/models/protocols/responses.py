"""OpenAI's Responses API, used without state: the provider stores nothing, and reasoning travels encrypted."""

from __future__ import annotations

import re
from typing import Any

from toolbind.messages.convert import role_of
from toolbind.messages.types import AIMessage, BaseMessage, Content, ToolMessage
from toolbind.models.protocols.chat import function_of, output_format
from toolbind.models.protocols.content import Media, Piece, Text, joined_text, picked, pieces_of
from toolbind.models.protocols.draft import CUT_OFF, Call, Draft, Failed, token_usage
from toolbind.models.protocols.request import Request, arguments_of, array, fitted_id
from toolbind.transport.framing import compact, dump_items

LABEL = "responses"  # Stored with replay data, so it never changes

_ID_RULE = re.compile(".{1,64}")
_CANNOT_REASON = re.compile("(ft:)?(gpt-[34]|chatgpt)")
_ENCRYPTED = "reasoning.encrypted_content"
_ENDS = ("response.completed", "response.incomplete", "response.failed")
_THOUGHTS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")


def encode(request: Request) -> bytes:
    settings = {"model": request.model, "store": False, **request.settings(), "stream": request.stream}
    for absent in ("stop", "stream_usage", "logprobs"):
        settings.pop(absent, None)
    if "max_tokens" in settings:
        settings["max_output_tokens"] = settings.pop("max_tokens")
    if "reasoning_effort" in settings:
        settings["reasoning"] = {"effort": settings.pop("reasoning_effort"), **settings.get("reasoning", {})}
    if not settings["store"] and not _CANNOT_REASON.match(request.model):
        settings["include"] = list(dict.fromkeys([*settings.get("include", ()), _ENCRYPTED]))
    if settings.get("tool_choice") in request.tools.by_name:
        settings["tool_choice"] = {"type": "function", "name": request.names.wire(settings["tool_choice"])}
    text = {"verbosity": settings.pop("verbosity")} if "verbosity" in settings else {}
    given = settings.pop("response_format", None) or {}
    if schema := output_format(settings, request) or given.get("json_schema"):
        given = {"type": "json_schema", **schema}
    if text := {**text, **({"format": given} if given else {})}:
        settings["text"] = {**text, **settings.get("text", {})}
    return request.body(settings, input=array(request.encoded_messages(_items)), tools=request.encoded_tools(_tools))


def _tools(request: Request) -> list[Any]:
    # Left out, `strict` would be on, and would make every optional parameter required
    return [
        {"type": "function", "strict": False, **function_of(tool, request)} if "function" in tool else tool
        for tool in request.tools
    ]


def _items(message: BaseMessage, request: Request) -> bytes:
    if isinstance(message, AIMessage):
        return dump_items(_turn(message, request))
    if isinstance(message, ToolMessage):
        pieces = pieces_of(message.content)
        output = _content(message.content) if any(isinstance(p, Media) for p in pieces) else joined_text(pieces)
        call_id = fitted_id(message.tool_call_id, _ID_RULE)
        return dump_items([{"type": "function_call_output", "call_id": call_id, "output": output}])
    return dump_items([{"role": role_of(message), "content": _content(message.content)}])


def _turn(message: AIMessage, request: Request) -> list[dict[str, Any]]:
    items: list[dict[str, Any]] = []
    for kind, value, extra in request.layout(message):
        if kind == "raw":
            items.append(value)
        elif kind == "call":
            call = {"call_id": fitted_id(value["id"], _ID_RULE), "name": request.names.wire(value["name"])}
            items.append({"type": "function_call", **extra, **call, "arguments": compact(arguments_of(value))})
        elif value and "id" in extra:
            content = [{"type": "output_text", "text": value, "annotations": []}]
            items.append({"type": "message", "role": "assistant", "status": "completed", **extra, "content": content})
        elif value:
            items.append({"role": "assistant", **extra, "content": value})
    while items and items[-1].get("type") == "reasoning":  # Refused without the item that followed it
        items.pop()
    return items


def _content(content: Content) -> Content:
    return content if isinstance(content, str) else [_part(piece) for piece in pieces_of(content)]


def _part(piece: Piece) -> dict[str, Any]:
    if isinstance(piece, Text):
        return {"type": "input_text", "text": piece.text}
    if not isinstance(piece, Media):
        return piece
    if piece.kind == "image":
        return {"type": "input_image", "image_url": piece.as_url, "detail": piece.extra.get("detail") or "auto"}
    if piece.url:
        return {"type": "input_file", "file_url": piece.url}
    return {"type": "input_file", "file_data": piece.as_url, "filename": piece.extra.get("filename", "file")}


class Decoder(Draft):
    """Deltas are only for showing. The reply is built from the whole items that follow them."""

    finishes = {"incomplete": "length", "failed": "error", "cancelled": "error"}
    finishes |= {"queued": "incomplete", "in_progress": "incomplete"}

    def __init__(self, request: Request, live: bool) -> None:
        super().__init__(request, live)
        self.open: dict[Any, Call] = {}
        self.items: list[dict[str, Any]] = []

    def feed(self, event: Any) -> None:
        kind = event.get("type")
        if kind == "response.output_text.delta":
            self.say(event["delta"])
        elif kind == "response.function_call_arguments.delta":
            if call := self.open.get(event.get("output_index")):
                self.extend(call, event["delta"])
        elif kind in _THOUGHTS:
            self.think(event["delta"])
        elif kind == "response.output_item.added" and (item := event["item"])["type"] == "function_call":
            self.open[event.get("output_index")] = self.open_call(item.get("name"), item.get("call_id"))
        elif kind == "response.output_item.done":
            self.items.append(event["item"])
        elif kind in _ENDS:
            self.read(event["response"])
        elif kind == "error" or event.get("error"):
            raise Failed(event)

    def read(self, body: Any) -> None:
        if body.get("error") or body.get("status") == "failed":
            raise Failed({"error": body.get("error") or "the response failed"})
        if not self.items or len(body.get("output") or ()) > len(self.items):
            self.items = body["output"]
        self.ended, self.reason = True, body.get("status")
        if (body.get("incomplete_details") or {}).get("reason") == "content_filter":
            self.finish = "content_filter"
        self.about = {"model_name": body.get("model"), **picked(body, "id", "service_tier", "system_fingerprint")}
        if usage := body.get("usage"):
            read, written = usage.get("input_tokens_details") or {}, usage.get("output_tokens_details") or {}
            details = read.get("cached_tokens"), read.get("cache_write_tokens"), written.get("reasoning_tokens")
            self.usage = token_usage(usage.get("input_tokens"), usage.get("output_tokens"), *details)

    def close(self) -> None:
        if not (self.ended and self.items):
            return
        shown, streamed_calls = self.thoughts, self.calls
        self.texts, self.thoughts, self.calls = [], [], []
        for item in self.items:
            self._read_item(item)
        self.thoughts = shown or self.thoughts
        for call in streamed_calls[len(self.calls) :]:  # It was begun, but is not among the finished items
            call.fault = CUT_OFF
            self.calls.append(call)

    def _read_item(self, item: dict[str, Any]) -> None:
        if item["type"] == "function_call":
            call = self.open_call(item.get("name"), item.get("call_id"), item.get("arguments"))
            call.fault = CUT_OFF if item.get("status") in ("incomplete", "in_progress") else None
            self.layout.append({"call": 1, "with": picked(item, "id", "namespace")})
        elif item["type"] == "message":
            parts = item.get("content") or ()
            self.say(text := "".join(part.get("text", "") for part in parts if part["type"] == "output_text"))
            self.layout.append({"text": len(text), "with": picked(item, "id", "phase")})
            if refusal := "".join(part.get("refusal", "") for part in parts):
                self.extra["refusal"] = refusal
            if notes := [note for part in parts for note in part.get("annotations") or ()]:
                self.extra.setdefault("annotations", []).extend(notes)
        elif item["type"] == "reasoning":
            for part in [*(item.get("summary") or ()), *(item.get("content") or ())]:
                self.think(part.get("text", ""))
            kept = {key: value for key, value in item.items() if value and key != "status"}
            self.layout.append({"raw": {"summary": [], **kept}})
        else:
            self.layout.append({"raw": item})
