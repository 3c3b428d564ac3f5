"""Anthropic's Messages API."""

from __future__ import annotations

import json
import re
from typing import Any

from toolbind.messages.convert import role_of
from toolbind.messages.types import AIMessage, BaseMessage, Content, ToolMessage
from toolbind.models.protocols.content import Media, Piece, Text, picked, pieces_of
from toolbind.models.protocols.draft import CUT_OFF, Call, Draft, Failed, token_usage
from toolbind.models.protocols.request import Request, arguments_of, array, fitted_id, grouped
from toolbind.models.protocols.schemas import as_object, strict_for_anthropic
from toolbind.transport.framing import dump_items

LABEL = "anthropic"  # Stored with replay data, so it never changes

DEFAULT_MAX_TOKENS = 16_384

_ID_RULE = re.compile("[A-Za-z0-9_-]+")
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
_SMALL_MODELS = re.compile("claude-3-(?!7)")


def encode(request: Request) -> bytes:
    settings = {"model": request.model, **request.settings(), "stream": request.stream}
    room = 4096 if _SMALL_MODELS.match(request.model) else DEFAULT_MAX_TOKENS
    settings.setdefault("max_tokens", room + settings.get("thinking", {}).get("budget_tokens", 0))
    if "stop" in settings:
        settings["stop_sequences"] = settings.pop("stop")
    _put_choice(settings, request)
    output = {"effort": settings.pop("effort")} if "effort" in settings else {}
    settings.pop("response_strict", None)
    if (schema := settings.pop("response_schema", None)) is not None:
        output["format"] = {"type": "json_schema", "schema": strict_for_anthropic(schema) or schema}
    if output:
        settings["output_config"] = {**output, **settings.get("output_config", {})}
    turns = request.encoded_messages(_turn)
    system = [blocks for role, blocks in turns if role == "system" and blocks]
    return request.body(
        settings,
        system=array(system) if system else None,
        messages=grouped(turns, b"content"),
        tools=request.encoded_tools(_tools),
    )


def _put_choice(settings: dict[str, Any], request: Request) -> None:
    choice, parallel = settings.pop("tool_choice", None), settings.pop("parallel_tool_calls", None)
    if choice in request.tools.by_name:
        settings["tool_choice"] = {"type": "tool", "name": request.names.wire(choice)}
    elif choice or parallel is False:
        settings["tool_choice"] = {"type": _CHOICES[choice or "auto"]}
    if parallel is False and choice != "none":
        settings["tool_choice"]["disable_parallel_tool_use"] = True


def _tools(request: Request) -> list[Any]:
    return [_tool(tool["function"], request) if "function" in tool else tool for tool in request.tools]


def _tool(function: dict[str, Any], request: Request) -> dict[str, Any]:
    strict = strict_for_anthropic(function["parameters"]) if function.get("strict") else None
    tool = {"name": request.names.wire(function["name"]), **picked(function, "description", "cache_control")}
    return {**tool, "input_schema": strict or as_object(function["parameters"]), **({"strict": True} if strict else {})}


def _turn(message: BaseMessage, request: Request) -> tuple[str, bytes]:
    if isinstance(message, AIMessage):
        return "assistant", dump_items(_own_blocks(message, request))
    if isinstance(message, ToolMessage):
        content = message.content if isinstance(message.content, str) else _blocks(message.content)
        result: dict[str, Any] = {"type": "tool_result", "tool_use_id": fitted_id(message.tool_call_id, _ID_RULE)}
        result |= {"content": content} if content else {}
        return "user", dump_items([{**result, "is_error": True} if message.status == "error" else result])
    role = {"system": "system", "developer": "system", "assistant": "assistant"}.get(role_of(message), "user")
    return role, dump_items(_blocks(message.content))


def _own_blocks(message: AIMessage, request: Request) -> list[dict[str, Any]]:
    blocks = []
    for kind, value, extra in request.layout(message):
        if kind == "call":
            call = {"id": fitted_id(value["id"], _ID_RULE), "name": request.names.wire(value["name"])}
            blocks.append({"type": "tool_use", **call, "input": arguments_of(value), **extra})
        elif kind == "thought":
            blocks += [{"type": "thinking", "thinking": value, **extra}] if extra.get("signature") else []
        elif kind == "raw":
            blocks.append(value)
        else:
            blocks += _blocks(value)
    return blocks


def _blocks(content: Content) -> list[dict[str, Any]]:
    """Blank text is refused, so it is left out."""
    return [_block(piece) for piece in pieces_of(content) if not isinstance(piece, Text) or piece.text.strip()]


def _block(piece: Piece) -> dict[str, Any]:
    if isinstance(piece, Text):
        return {"type": "text", "text": piece.text, **picked(piece.extra, "cache_control")}
    if not isinstance(piece, Media):
        return piece
    data = {"type": "base64", "media_type": piece.mime_type, "data": piece.data}
    source = {"type": "url", "url": piece.url} if piece.url else data
    kind = "image" if piece.kind == "image" else "document"
    return {"type": kind, "source": source, **picked(piece.extra, "cache_control")}


class Decoder(Draft):
    finishes = {"max_tokens": "length", "model_context_window_exceeded": "length", "refusal": "content_filter"}
    finishes |= {"schema_enforcement_failed": "error"}

    def __init__(self, request: Request, live: bool) -> None:
        super().__init__(request, live)
        self.counts: dict[str, Any] = {}
        self.blocks: dict[Any, tuple[dict[str, Any], Call]] = {}

    def read(self, body: Any) -> None:
        if body.get("error"):
            raise Failed(body)
        self._read_facts(body)
        for index, block in enumerate(body["content"]):
            self._open(index, block, whole=True)

    def feed(self, event: Any) -> None:
        kind = event.get("type")
        if kind == "content_block_delta":
            self._extend(*self.blocks[event["index"]], event["delta"])
        elif kind == "content_block_start":
            self._open(event["index"], event["content_block"], whole=False)
        elif kind == "message_start":
            self.read({"content": [], **event["message"]})
        elif kind == "message_delta":
            self._read_facts({**event, **event.get("delta", {})})
        elif kind == "message_stop":
            self.ended = True
        elif kind == "error" or event.get("error"):
            raise Failed(event)

    def _read_facts(self, facts: dict[str, Any]) -> None:
        self.about |= {"model_name": facts["model"]} if facts.get("model") else {}
        self.about |= picked(facts, "id", "container", "stop_details")
        usage = facts.get("usage") or {}
        self.counts |= picked(usage, *usage)  # Running totals, not increments
        if reason := facts.get("stop_reason"):
            self.ended, self.reason = True, reason

    def _open(self, index: Any, block: dict[str, Any], whole: bool) -> None:
        kind, call = block["type"], Call(-1, None, None)  # A hosted tool's input collects in a call that is not ours
        slot: dict[str, Any]
        if kind == "text":
            self.say(block["text"])
            slot = {"text": len(block["text"])}
            self._cite(block.get("citations") or [])
        elif kind == "thinking":
            self.think(text := block.get("thinking", ""))
            slot = {"thought": len(text), "with": {"signature": block.get("signature") or ""}}
        elif kind == "tool_use":
            call = self.open_call(block.get("name"), block.get("id"), block.get("input") or ({} if whole else None))
            slot = call.slot
            if (block.get("caller") or {}).get("type", "direct") != "direct":
                slot["with"] = {"caller": block["caller"]}
        else:
            slot = {"raw": dict(block)}
        self.layout.append(slot)
        self.blocks[index] = slot, call

    def _extend(self, slot: dict[str, Any], call: Call, delta: dict[str, Any]) -> None:
        kind = delta["type"]
        if kind == "text_delta":
            self.say(delta["text"])
            slot["text"] += len(delta["text"])
        elif kind == "input_json_delta" and (piece := delta["partial_json"]):
            call.whole = None
            self.extend(call, piece) if "call" in slot else call.pieces.append(piece)
        elif kind == "thinking_delta":
            self.think(delta["thinking"])
            slot["thought"] += len(delta["thinking"])
        elif kind == "signature_delta":
            slot["with"]["signature"] += delta["signature"]
        elif kind == "citations_delta":
            self._cite([delta["citation"]])

    def _cite(self, citations: list[Any]) -> None:
        if citations:
            self.extra.setdefault("annotations", []).extend(citations)

    def close(self) -> None:
        for slot, call in self.blocks.values():
            if "raw" in slot and call.pieces:
                try:
                    slot["raw"]["input"] = json.loads("".join(call.pieces))
                except ValueError:
                    self.layout.remove(slot)
            elif call.whole is None and not call.pieces:
                call.whole = {}
        if self.finishes.get(self.reason or "") == "length" and self.layout and "call" in self.layout[-1]:
            self.calls[-1].fault = CUT_OFF  # Its input is an object even so, with whatever had come
        if counts := self.counts:
            cached, written = counts.get("cache_read_input_tokens"), counts.get("cache_creation_input_tokens")
            read = counts.get("input_tokens", 0) + (cached or 0) + (written or 0)
            thought = counts.get("output_tokens_details", {}).get("thinking_tokens")
            self.usage = token_usage(read, counts.get("output_tokens"), cached, written, thought)
            self.about["service_tier"] = counts.get("service_tier")
