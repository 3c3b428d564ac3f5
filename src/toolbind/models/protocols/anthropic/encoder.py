"""A request as the body of `/v1/messages`."""

from __future__ import annotations

import re
from operator import attrgetter

from toolbind.messages.types import AIMessage, BaseMessage, ToolMessage
from toolbind.models.protocols.anthropic.parts import content_blocks, result_blocks
from toolbind.models.protocols.anthropic.server_work import abandoned_calls, container_for
from toolbind.models.protocols.history import (
    EncodedMessage,
    Role,
    arguments_of,
    merged_by_role,
    standard_role,
    system_parts,
)
from toolbind.models.protocols.names import wire_call_id
from toolbind.models.protocols.parameters import as_parameters
from toolbind.models.protocols.replay import CallBlock, TextBlock, blocks_of
from toolbind.models.protocols.request import Request
from toolbind.models.protocols.strict import strict_for_anthropic
from toolbind.models.protocols.wire import pick, rename, take
from toolbind.models.tool_choice import cannot_force
from toolbind.tools.convert import PROVIDER_FIELDS
from toolbind.transport.framing import dump_items
from toolbind.util.values import JsonObject

_DEFAULT_MAX_TOKENS = 16_384
_ADAPTIVE_MAX_TOKENS = 64_000
_ALLOWED_ID = re.compile("[A-Za-z0-9_-]+")
_TOOL_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
_TEMPLATES: dict[Role, bytes] = {
    "user": b'{"role":"user","content":%s}',
    "assistant": b'{"role":"assistant","content":%s}',
}


def encode(request: Request) -> bytes:
    settings = _settings(request)
    messages = request.encoded_messages(_message)
    if any(map(attrgetter("is_paused"), messages)):
        messages = _without_abandoned_calls(messages, request)
    return request.body(
        settings,
        system=system_parts(messages),
        messages=merged_by_role(messages, _TEMPLATES),
        tools=request.encoded_tools(_tools),
    )


def _without_abandoned_calls(messages: list[EncodedMessage], request: Request) -> list[EncodedMessage]:
    """The server refuses a call of its own tools that has no result, except at the end of the history."""
    messages = list(messages)
    for place, call_ids in abandoned_calls(request).items():
        reply = request.messages[place]
        assert isinstance(reply, AIMessage)
        blocks = [block for block in _reply_blocks(reply, request) if block.get("id") not in call_ids]
        messages[place] = EncodedMessage("assistant", dump_items(blocks))
    return messages


def _settings(request: Request) -> JsonObject:
    settings: JsonObject = {"model": request.model, **request.settings(), "stream": request.stream}
    settings.setdefault("max_tokens", _default_max_tokens(request))
    rename(settings, "stop", "stop_sequences")
    container = container_for(request, settings.get("container"))
    if container is not None:
        settings["container"] = container
    tool_choice = _take_tool_choice(settings, request)
    if tool_choice:
        settings["tool_choice"] = tool_choice
    output_config = _take_output_config(settings)
    if output_config:
        settings["output_config"] = {**output_config, **settings.get("output_config", {})}
    return settings


def _default_max_tokens(request: Request) -> int:
    """The server requires a limit, and thinking counts towards it."""
    thinking = request.options.get("thinking", {})
    wanted: int = _DEFAULT_MAX_TOKENS + thinking.get("budget_tokens", 0)
    most = request.profile.max_output_tokens
    if most is None:
        return wanted
    if thinking.get("type") == "adaptive" or (request.profile.thinks_by_default and not thinking):
        wanted = _ADAPTIVE_MAX_TOKENS
    return min(wanted, most)


def _take_tool_choice(settings: JsonObject, request: Request) -> JsonObject | None:
    choice = settings.pop("tool_choice", None)
    if choice in request.tools.hosted and request.messages and "resume" in request.replay_of(request.messages[-1]):
        choice = None  # It was used before the pause, and would else be forced again and again
    one_call_only = settings.pop("parallel_tool_calls", None) is False
    tool_choice: JsonObject
    if choice in request.tools.by_name:
        tool_choice = {"type": "tool", "name": request.names.to_wire(choice)}
    elif choice in request.tools.hosted:
        if "name" not in request.tools.hosted[choice]:
            raise cannot_force("Anthropic", choice)
        tool_choice = {"type": "tool", "name": choice}
    elif choice or one_call_only:
        tool_choice = {"type": _TOOL_CHOICES[choice or "auto"]}
    else:
        return None
    if one_call_only and choice != "none":
        tool_choice["disable_parallel_tool_use"] = True
    return tool_choice


def _take_output_config(settings: JsonObject) -> JsonObject:
    config = take(settings, "effort")
    settings.pop("response_strict", None)
    schema = settings.pop("response_schema", None)
    if schema is not None:
        config["format"] = {"type": "json_schema", "schema": strict_for_anthropic(schema) or schema}
    return config


def _tools(request: Request) -> list[JsonObject]:
    tools = []
    for tool in request.tools:
        if "function" in tool:
            tool = _function(tool["function"], request)
        tools.append(tool)
    return tools


def _function(function: JsonObject, request: Request) -> JsonObject:
    """A function whose schema has no strict form is sent as not strict."""
    tool = {"name": request.names.to_wire(function["name"]), **pick(function, "description", *PROVIDER_FIELDS)}
    if function.get("strict"):
        strict_schema = strict_for_anthropic(function["parameters"])
        if strict_schema:
            return {**tool, "input_schema": strict_schema, "strict": True}
    return {**tool, "input_schema": as_parameters(function["parameters"])}


def _message(message: BaseMessage, request: Request) -> EncodedMessage:
    if isinstance(message, AIMessage):
        is_paused = "resume" in request.replay_of(message)
        return EncodedMessage("assistant", dump_items(_reply_blocks(message, request)), is_paused=is_paused)
    if isinstance(message, ToolMessage):
        return EncodedMessage("user", dump_items([_result_block(message)]))
    role = standard_role(message)
    return EncodedMessage(role, dump_items(content_blocks(message.content, role)))


def _result_block(message: ToolMessage) -> JsonObject:
    block: JsonObject = {"type": "tool_result", "tool_use_id": wire_call_id(message.tool_call_id, _ALLOWED_ID)}
    content = message.content
    if not isinstance(content, str):
        content = result_blocks(content)
    if content:
        block["content"] = content
    if message.status == "error":
        block["is_error"] = True
    return block


def _reply_blocks(message: AIMessage, request: Request) -> list[JsonObject]:
    blocks = []
    for block in blocks_of(message, request.replay_of(message)):
        if isinstance(block, CallBlock):
            blocks.append(_tool_use_block(block, request))
        elif not isinstance(block, TextBlock):
            blocks.append(block)
        elif not block.is_thought:
            blocks += content_blocks(block.text)
        elif block.extra.get("signature"):  # A thought without one is refused
            blocks.append({"type": "thinking", "thinking": block.text, **block.extra})
    return blocks


def _tool_use_block(block: CallBlock, request: Request) -> JsonObject:
    return {
        "type": "tool_use",
        "id": wire_call_id(block.call["id"], _ALLOWED_ID),
        "name": request.names.to_wire(block.call["name"]),
        "input": arguments_of(block.call),
        **block.extra,
    }
