"""A request's messages and its reply, in the shape that OpenTelemetry's GenAI conventions give them.

The input is read from the body that was sent, so a span shows what the model saw. The protocols' forms do not overlap,
which lets one reader serve them all, and a program's own model class too.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

from toolbind.messages.types import AIMessage
from toolbind.models.protocols.content import Media, Text, read_part
from toolbind.transport.framing import load
from toolbind.util.values import JsonObject, as_list

_MODALITIES = {"image": "image", "audio": "audio", "video": "video", "file": "document"}
_THOUGHT_FIELDS = ("reasoning_content", "reasoning", "thinking")


def system_instructions(request: JsonObject) -> list[JsonObject]:
    """Only those that the protocol sends apart from the conversation. Any others are among the input messages."""
    gemini = request.get("systemInstruction") or {}
    return _parts(request.get("system") or request.get("instructions") or gemini.get("parts"))


def input_messages(request: JsonObject) -> list[JsonObject]:
    if "messages" in request or "contents" in request:
        entries = request.get("messages") or request.get("contents") or []
        return [message for entry in entries for message in _messages(entry)]
    return _messages_of_items(request.get("input") or [])


def output_messages(reply: AIMessage) -> list[JsonObject]:
    parts = _thoughts(reply.additional_kwargs) + _parts(reply.content)
    parts += [_call(call["id"], call["name"], call["args"]) for call in reply.tool_calls]
    finish_reason = reply.response_metadata.get("finish_reason") or "stop"
    return [{"role": "assistant", "parts": parts, "finish_reason": finish_reason}]


def _messages(entry: JsonObject) -> Iterator[JsonObject]:
    """Anthropic and Gemini put results in a user's message, where the conventions have a role for them."""
    role = "assistant" if entry["role"] == "model" else entry["role"]
    for is_result, parts in groupby(_parts_of_entry(entry), _is_result):
        message = {"role": "tool" if is_result else role, "parts": list(parts)}
        if entry.get("name"):
            message["name"] = entry["name"]
        yield message


def _is_result(part: JsonObject) -> bool:
    return part.get("type") == "tool_call_response"


def _parts_of_entry(entry: JsonObject) -> list[JsonObject]:
    content = entry.get("parts") or entry.get("content") or ""
    images = [{"type": "image", "base64": image} for image in entry.get("images") or ()]  # Ollama's
    if images:
        content = [*as_list(content), *images]
    if entry["role"] == "tool":
        return [_result(entry.get("tool_call_id"), content)]
    parts = _thoughts(entry) + _parts(content)
    for call in entry.get("tool_calls") or ():
        function = call["function"]
        parts.append(_call(call.get("id"), function["name"], function["arguments"]))
    return parts


def _messages_of_items(items: list[JsonObject]) -> list[JsonObject]:
    """The Responses API spreads one reply over several items, which are joined again here."""
    messages: list[JsonObject] = []
    for item in items:
        for message in _messages(_as_entry(item)):
            if messages and messages[-1]["role"] == message["role"] == "assistant":
                messages[-1]["parts"] += message["parts"]
            else:
                messages.append(message)
    return messages


def _as_entry(item: JsonObject) -> JsonObject:
    if "role" in item:
        return item
    return {"role": "assistant", "content": [item]}


def _parts(content: object) -> list[JsonObject]:
    parts = [_part(part) for part in as_list(content or []) if part]
    return [part for part in parts if part.get("content") != ""]


def _part(part: object) -> JsonObject:
    match part:
        # Anthropic
        case {"type": "tool_use", "id": call_id, "name": name, "input": arguments}:
            return _call(call_id, name, arguments)
        case {"type": "tool_result", "tool_use_id": call_id, **rest}:
            return _result(call_id, rest.get("content", ""))
        case {"type": "thinking", "thinking": thought}:  # Mistral's too
            return _reasoning(thought)
        # Responses
        case {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}:
            return _call(call_id, name, arguments)
        case {"type": "function_call_output", "call_id": call_id, "output": output}:
            return _result(call_id, output)
        case {"type": "reasoning", **rest}:
            return _reasoning(rest.get("summary") or rest.get("content") or rest.get("reasoning") or "")
        # Gemini
        case {"functionCall": dict(call)}:
            return _call(call.get("id"), call["name"], call.get("args"))
        case {"functionResponse": dict(result)}:
            return _gemini_result(result)
        case {"text": str(text), "thought": True}:
            return _reasoning(text)
        case {"text": str(text), **rest} if "type" not in rest:
            return {"type": "text", "content": text}
        case dict() if "type" not in part and part and not isinstance(read_part(part), Media):
            return {"type": next(iter(part)), **part}
    return _content_part(part)


def _content_part(written: object) -> JsonObject:
    """A part that is neither text nor a file stays as it is, which the conventions allow."""
    part = read_part(written)
    if isinstance(part, Text):
        return {"type": "text", "content": part.text}
    if not isinstance(part, Media):
        return part
    described = {"modality": _MODALITIES[part.kind], "mime_type": part.mime_type}
    if part.url:
        return {"type": "uri", **described, "uri": part.url}
    if part.file_id:
        return {"type": "file", **described, "file_id": part.file_id}
    return {"type": "blob", **described, "content": part.data or ""}


def _call(call_id: object, name: object, arguments: object) -> JsonObject:
    if isinstance(arguments, str):
        arguments = load(arguments, default=arguments)
    return {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}


def _result(call_id: object, content: object) -> JsonObject:
    response = _parts(content) if isinstance(content, list) else content
    return {"type": "tool_call_response", "id": call_id, "response": response}


def _gemini_result(result: JsonObject) -> JsonObject:
    response = result["response"]
    content = response.get("output", response.get("error", response))
    if "parts" in result:
        content = [content, *result["parts"]]
    return _result(result.get("id"), content)


def _thoughts(fields: JsonObject) -> list[JsonObject]:
    return [_reasoning(fields[key]) for key in _THOUGHT_FIELDS if fields.get(key) and isinstance(fields[key], str)]


def _reasoning(thought: object) -> JsonObject:
    """A thought is a string, or a list of parts that each have a text. Its signature is left out."""
    pieces = [piece.get("text", "") if isinstance(piece, dict) else str(piece) for piece in as_list(thought)]
    return {"type": "reasoning", "content": "\n".join(pieces)}
