"""A request as the body of `/chat/completions`."""

from __future__ import annotations

import re
from operator import attrgetter

from toolbind.messages.calls import AnyCall
from toolbind.messages.convert import role_of
from toolbind.messages.types import AIMessage, BaseMessage, ToolMessage, all_calls, text_of
from toolbind.models.protocols.chat.parts import message_parts, result_parts
from toolbind.models.protocols.history import EncodedMessage, arguments_of, standard_role, with_media_after_results
from toolbind.models.protocols.names import wire_call_id
from toolbind.models.protocols.openai_shapes import encode_function, hosted_choice, take_response_schema
from toolbind.models.protocols.replay import CallBlock, blocks_of
from toolbind.models.protocols.request import Request
from toolbind.models.protocols.wire import json_array, rename
from toolbind.transport.framing import compact, dump, dump_items
from toolbind.util.values import JsonObject

_SHORT_REPLY = EncodedMessage("assistant", b'{"role":"assistant","content":"OK"}')


def encode(request: Request) -> bytes:
    settings = _settings(request)
    profile = request.profile
    messages = request.encoded_messages(_message, variant=(profile.audio_in_results, profile.blank_replies))
    messages = with_media_after_results(messages, _user_message)
    if not profile.user_after_results:
        messages = _with_replies_after_results(messages)
    return request.body(
        settings,
        messages=json_array(map(attrgetter("json"), messages)),
        tools=request.encoded_tools(_tools),
    )


def _settings(request: Request) -> JsonObject:
    settings = {"model": request.model, **request.settings(), "stream": request.stream}
    wants_usage = settings.pop("stream_usage", True)
    if wants_usage and request.stream and request.profile.stream_options:
        settings.setdefault("stream_options", {"include_usage": True})
    if request.profile.max_completion_tokens:
        rename(settings, "max_tokens", "max_completion_tokens")
    rename(settings, "seed", request.profile.seed_name)
    choice = settings.get("tool_choice")
    if choice in request.tools.by_name:
        settings["tool_choice"] = {"type": "function", "function": {"name": request.names.to_wire(choice)}}
    elif choice in request.tools.hosted:
        settings["tool_choice"] = hosted_choice(request.tools.hosted[choice])
    if "top_logprobs" in settings:
        settings["logprobs"] = True
    json_schema = take_response_schema(settings, request)
    if json_schema is not None:
        settings["response_format"] = {"type": "json_schema", "json_schema": json_schema}
    return settings


def _tools(request: Request) -> list[JsonObject]:
    tools = []
    for tool in request.tools:
        if "function" in tool:
            tool = {**tool, "function": encode_function(tool["function"], request)}
        tools.append(tool)
    return tools


def _user_message(parts: bytes) -> bytes:
    return b'{"role":"user","content":[%s]}' % parts


def _with_replies_after_results(messages: list[EncodedMessage]) -> list[EncodedMessage]:
    arranged: list[EncodedMessage] = []
    for message in filter(attrgetter("json"), messages):
        if message.role == "user" and arranged and arranged[-1].role == "tool":
            arranged.append(_SHORT_REPLY)
        arranged.append(message)
    return arranged


def _message(message: BaseMessage, request: Request) -> EncodedMessage:
    if isinstance(message, ToolMessage):
        return _result(message, request)
    if isinstance(message, AIMessage):
        entry = _reply(message, request)
        if not (entry["content"] or "tool_calls" in entry or request.profile.blank_replies):
            return EncodedMessage("assistant", b"")
    elif isinstance(message.content, str):
        entry = {"role": role_of(message), "content": message.content}
    else:
        parts = message_parts(message.content, standard_role(message), request.profile)
        entry = {"role": role_of(message), "content": parts}
    if message.name and request.profile.message_names:
        entry["name"] = re.sub(r"[\s<|\\/>]", "_", message.name)
    return EncodedMessage(standard_role(message), dump(entry))


def _result(message: ToolMessage, request: Request) -> EncodedMessage:
    """A result can hold only text, so its media are encoded apart."""
    content = message.content
    media = b""
    if not isinstance(content, str):
        content, parts = result_parts(content, request.profile)
        media = dump_items(parts)
    entry = {"role": "tool", "content": content, "tool_call_id": _call_id(message.tool_call_id, request)}
    return EncodedMessage("tool", dump(entry), media)


def _reply(message: AIMessage, request: Request) -> JsonObject:
    text = text_of(message.content)
    calls = all_calls(message)
    replay = request.replay_of(message)
    entry: JsonObject = {"role": "assistant", "content": text}
    if calls and not text:
        entry["content"] = None
    entry.update(replay.get("with", {}))

    if calls and "layout" in replay:
        blocks = [block for block in blocks_of(message, replay) if isinstance(block, CallBlock)]
        entry["tool_calls"] = [{**_call(block.call, request), **block.extra} for block in blocks]
    elif calls:
        entry["tool_calls"] = [_call(call, request) for call in calls]

    # A thought goes back in the field that it came in
    thought = message.additional_kwargs.get("reasoning_content") or ""
    field = replay.get("field")
    if field == "content":
        entry["content"] = _thinking_content(thought, text)
    elif field:
        entry[field] = thought
    elif calls and request.profile.thought_beside_calls:
        entry["reasoning_content"] = thought
    return entry


def _thinking_content(thought: str, text: str) -> list[JsonObject]:
    """Mistral's form, in which the thought is a part of the content."""
    parts: list[JsonObject] = [{"type": "thinking", "thinking": [{"type": "text", "text": thought}]}]
    if text:
        parts.append({"type": "text", "text": text})
    return parts


def _call(call: AnyCall, request: Request) -> JsonObject:
    function = {"name": request.names.to_wire(call["name"]), "arguments": compact(arguments_of(call))}
    return {"id": _call_id(call["id"], request), "type": "function", "function": function}


def _call_id(call_id: str | None, request: Request) -> str:
    return wire_call_id(call_id, request.profile.call_id_pattern)
