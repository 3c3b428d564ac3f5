"""Ollama's native `/api/chat`."""

from __future__ import annotations

from typing import Any

from toolbind.messages.convert import role_of
from toolbind.messages.types import AIMessage, BaseMessage, ToolMessage, all_calls
from toolbind.models.protocols.content import Media, joined_text, pieces_of
from toolbind.models.protocols.draft import Draft, Failed, token_usage
from toolbind.models.protocols.request import Request, arguments_of, array, with_result_names
from toolbind.models.protocols.schemas import as_object, for_ollama
from toolbind.transport.framing import dump

LABEL = "ollama"  # Stored with replay data, so it never changes

_TOP_LEVEL = ("format", "think", "keep_alive", "logprobs", "top_logprobs", "truncate", "shift")
_RENAMED = {"max_tokens": "num_predict", "response_schema": "format", "reasoning": "think"}


def encode(request: Request) -> bytes:
    options = {_RENAMED.get(key, key): value for key, value in request.settings().items()}
    choice = options.pop("tool_choice", None)
    for unknown in ("parallel_tool_calls", "response_strict"):
        options.pop(unknown, None)
    # By default Ollama makes room by dropping the oldest messages, and says nothing
    settings = {"model": request.model, "stream": request.stream, "truncate": False, "shift": False}
    settings |= {key: options.pop(key) for key in _TOP_LEVEL if key in options}
    if "top_logprobs" in settings:
        settings["logprobs"] = True
    settings["options"] = {**options.pop("options", {}), **options}
    # There is no tool_choice, so the model is shown only what it may call
    if choice in request.tools.by_name:
        tools: bytes | None = dump([_tool(request.tools.by_name[choice], request)])
    else:
        tools = None if choice == "none" else request.encoded_tools(_tools)
    return request.body(settings, messages=array(with_result_names(request).encoded_messages(_message)), tools=tools)


def _tools(request: Request) -> list[Any]:
    return [_tool(function, request) for function in request.tools.by_name.values()]


def _tool(function: dict[str, Any], request: Request) -> dict[str, Any]:
    named = {"name": request.names.wire(function["name"]), "description": function.get("description", "")}
    return {"type": "function", "function": {**named, "parameters": for_ollama(as_object(function["parameters"]))}}


def _message(message: BaseMessage, request: Request) -> bytes:
    pieces = pieces_of(message.content)
    entry: dict[str, Any] = {"role": role_of(message), "content": joined_text(pieces)}
    for piece in pieces:
        if isinstance(piece, Media):
            if piece.kind != "image" or piece.url:
                raise ValueError("Ollama takes only images, and only as base64 data, not by URL.")
            entry.setdefault("images", []).append(piece.data)
    if isinstance(message, ToolMessage):
        entry |= {"tool_name": request.names.wire(message.name), "tool_call_id": message.tool_call_id}
    elif isinstance(message, AIMessage):
        entry["content"] = str(message.text)
        if request.kept(message):
            entry["thinking"] = message.additional_kwargs.get("reasoning_content", "")
        if calls := all_calls(message):
            entry["tool_calls"] = [
                {
                    "id": call["id"],
                    "function": {"name": request.names.wire(call["name"]), "arguments": arguments_of(call)},
                }
                for call in calls
            ]
    return dump(entry)


class Decoder(Draft):
    finishes = {"length": "length"}

    def feed(self, event: Any) -> None:
        if event.get("error"):
            raise Failed(event)
        message = event.get("message") or {} if event.get("done") else event["message"]
        if thought := message.get("thinking"):
            self.kept["field"] = "thinking"
            self.think(thought)
        if text := message.get("content"):
            self.say(text)
        for entry in message.get("tool_calls") or ():
            arguments = entry["function"].get("arguments")
            self.open_call(entry["function"].get("name"), entry.get("id"), {} if arguments is None else arguments)
        if logprobs := event.get("logprobs"):
            self.about.setdefault("logprobs", {"content": []})["content"] += logprobs
        if event.get("done"):
            self.ended, self.reason = True, event.get("done_reason")
            self.about["model_name"] = event.get("model")
            self.usage = token_usage(event.get("prompt_eval_count"), event.get("eval_count"))
