"""A request as the body of `/responses`. One message may become several items of its `input`."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from toolbind.messages.convert import role_of
from toolbind.messages.types import AIMessage, BaseMessage, ToolMessage, all_calls
from toolbind.models.protocols.history import arguments_of
from toolbind.models.protocols.names import wire_call_id
from toolbind.models.protocols.openai_shapes import encode_function, hosted_choice, take_response_schema
from toolbind.models.protocols.replay import CallBlock, TextBlock, blocks_of
from toolbind.models.protocols.request import Request
from toolbind.models.protocols.responses.parts import message_content, result_output
from toolbind.models.protocols.wire import json_array, pick, rename, take
from toolbind.transport.framing import compact, dump_items
from toolbind.util.values import JsonObject

CallIds: TypeAlias = list[str | None]

_ALLOWED_ID = re.compile(".{1,64}")


def encode(request: Request) -> bytes:
    if "extra_body" in request.options:
        request = _without_chat_names_in_extra_body(request)
    custom_calls = _custom_calls(request)
    variant = (request.profile.audio_in_results, *custom_calls)
    items = request.encoded_messages(partial(_items, custom_calls), variant)
    return request.body(_settings(request), input=json_array(items), tools=request.encoded_tools(_tools))


def _without_chat_names_in_extra_body(request: Request) -> Request:
    """The program may have been written for Chat Completions, and a lenient gateway would ignore its limits."""
    extra_body = dict(request.options["extra_body"])
    limits = take(extra_body, "max_tokens", "max_completion_tokens", "reasoning_effort", "response_format")
    rename(limits, "max_completion_tokens", "max_tokens")
    return replace(request, options={**request.options, **limits, "extra_body": extra_body})


def _custom_calls(request: Request) -> CallIds:
    """A custom tool takes plain text, and its calls and results have items of their own."""
    names = [name for name, tool in request.tools.hosted.items() if tool.get("type") == "custom"]
    if not names:
        return []
    replies = [message for message in request.messages if isinstance(message, AIMessage)]
    return [call["id"] for reply in replies for call in all_calls(reply) if call["name"] in names]


def _settings(request: Request) -> JsonObject:
    settings: JsonObject = {"model": request.model, "store": False, **request.settings(), "stream": request.stream}
    settings.pop("stream_usage", None)  # The counts always come
    rename(settings, "max_tokens", "max_output_tokens")
    if "reasoning_effort" in settings:
        effort = settings.pop("reasoning_effort")
        settings["reasoning"] = {"effort": effort, **settings.get("reasoning", {})}
    include = list(settings.get("include", ()))
    if not settings["store"] and request.profile.encrypted_reasoning:
        include.append("reasoning.encrypted_content")
    if settings.pop("logprobs", False) or "top_logprobs" in settings:
        include.append("message.output_text.logprobs")
    if include:
        settings["include"] = list(dict.fromkeys(include))
    choice = settings.get("tool_choice")
    if choice in request.tools.by_name:
        settings["tool_choice"] = {"type": "function", "name": request.names.to_wire(choice)}
    elif choice in request.tools.hosted:
        settings["tool_choice"] = hosted_choice(request.tools.hosted[choice])
    text_config = _take_text_config(settings, request)
    if text_config:
        settings["text"] = {**text_config, **settings.get("text", {})}
    return settings


def _take_text_config(settings: JsonObject, request: Request) -> JsonObject:
    """The settings that Chat Completions has at the top, and this protocol under `text`."""
    config = take(settings, "verbosity")
    response_format = settings.pop("response_format", None) or {}
    json_schema = take_response_schema(settings, request) or response_format.get("json_schema")
    if json_schema:
        config["format"] = {"type": "json_schema", **json_schema}
    elif response_format:
        config["format"] = response_format
    return config


def _tools(request: Request) -> list[JsonObject]:
    tools = []
    for tool in request.tools:
        if "function" in tool:
            # Left out, `strict` would be on, and would make every optional parameter required
            function = tool["function"]
            tool = {"type": "function", "strict": False, **encode_function(function, request)}
            tool.update(pick(function, "defer_loading", "allowed_callers"))
        tools.append(tool)
    return tools


def _items(custom_calls: CallIds, message: BaseMessage, request: Request) -> bytes:
    if isinstance(message, AIMessage):
        return dump_items(_reply_items(message, request, custom_calls))
    if isinstance(message, ToolMessage):
        return dump_items([_result_item(message, request, message.tool_call_id in custom_calls)])
    role = role_of(message)
    return dump_items([{"role": role, "content": message_content(message.content, role, request.profile)}])


def _result_item(message: ToolMessage, request: Request, is_custom: bool) -> JsonObject:
    output = result_output(message.content, request.profile)
    call_id = wire_call_id(message.tool_call_id, _ALLOWED_ID)
    kind = "custom_tool_call_output" if is_custom else "function_call_output"
    return {"type": kind, "call_id": call_id, "output": output}


def _reply_items(message: AIMessage, request: Request, custom_calls: CallIds) -> list[JsonObject]:
    items = []
    for block in blocks_of(message, request.replay_of(message)):
        if isinstance(block, CallBlock):
            items.append(_call_item(block, request, block.call["id"] in custom_calls))
        elif not isinstance(block, TextBlock):
            items.append(block)
        elif block.text:
            items.append(_text_item(block))
    while items and items[-1].get("type") == "reasoning":  # Refused without the item that followed it
        items.pop()
    return items


def _call_item(block: CallBlock, request: Request, is_custom: bool) -> JsonObject:
    kind = "custom_tool_call" if is_custom else "function_call"
    item: JsonObject = {"type": kind}
    if block.extra.get("type", "function_call") == kind:  # An item's id is valid only for its own type
        item.update(block.extra)
    item["call_id"] = wire_call_id(block.call["id"], _ALLOWED_ID)
    item["name"] = request.names.to_wire(block.call["name"])
    arguments = arguments_of(block.call)
    if is_custom:
        return {**item, "input": str(arguments.get("input", ""))}
    return {**item, "arguments": compact(arguments)}


def _text_item(block: TextBlock) -> JsonObject:
    """An item with an id goes back in the full form in which it came."""
    if "id" not in block.extra:
        return {"role": "assistant", **block.extra, "content": block.text}
    content = [{"type": "output_text", "text": block.text, "annotations": []}]
    return {"type": "message", "role": "assistant", "status": "completed", **block.extra, "content": content}
