"""A request as the body of `generateContent`."""

from __future__ import annotations

import re
from dataclasses import replace

from toolbind.messages.types import AIMessage, BaseMessage, ToolMessage
from toolbind.models.protocols.gemini.parts import message_parts, result_parts
from toolbind.models.protocols.history import (
    EncodedMessage,
    Role,
    arguments_of,
    merged_by_role,
    standard_role,
    system_parts,
    with_media_after_results,
    with_results_in_call_order,
)
from toolbind.models.protocols.parameters import as_parameters
from toolbind.models.protocols.replay import CallBlock, TextBlock, blocks_of
from toolbind.models.protocols.request import Request
from toolbind.models.protocols.schemas import for_gemini
from toolbind.models.protocols.wire import take
from toolbind.models.tool_choice import cannot_force
from toolbind.transport.framing import dump_items
from toolbind.util.ignored import warn_ignored
from toolbind.util.values import JsonObject

_NO_SIGNATURE = "skip_thought_signature_validator"  # What Gemini 3 takes for a call that it did not make
_RENAMED = {"max_tokens": "maxOutputTokens", "stop": "stopSequences", "response_schema": "responseJsonSchema"}
_THINKING = ("thinkingBudget", "thinkingLevel", "includeThoughts")
_TOP_LEVEL = ("safetySettings", "cachedContent", "toolConfig", "labels", "serviceTier")
_CALLING_MODES = {"auto": "AUTO", "none": "NONE"}
_TEMPLATES: dict[Role, bytes] = {
    "user": b'{"role":"user","parts":%s}',
    "assistant": b'{"role":"model","parts":%s}',
    "tool": b'{"role":"user","parts":%s}',  # Results are the user's, but share no message with the user's other parts
}


def encode(request: Request) -> bytes:
    settings = _settings(request)
    token = request.messages and request.replay_of(request.messages[-1]).get("resume")
    if token:  # The token stands for the paused reply
        settings["continuationToken"] = token
        request = replace(request, messages=request.messages[:-1])
    messages = with_results_in_call_order(request).encoded_messages(
        _message, variant=(request.profile.media_in_results, request.profile.checks_signatures)
    )
    messages = with_media_after_results(messages, wrap=lambda parts: parts)
    system = system_parts(messages)
    if system:
        system = b'{"parts":%s}' % system
    return request.body(
        settings,
        systemInstruction=system,
        contents=merged_by_role(messages, _TEMPLATES),
        tools=request.encoded_tools(_tools),
    )


def _settings(request: Request) -> JsonObject:
    options = request.settings()
    choice = options.pop("tool_choice", None)
    left_out = take(options, "parallel_tool_calls", "response_strict")  # The protocol has no such settings
    if left_out.get("parallel_tool_calls") is False:
        warn_ignored("parallel_tool_calls=False", "Gemini has no such setting, so a reply may have several calls")
    options = {_RENAMED.get(key) or _camel_case(key): value for key, value in options.items()}

    settings = take(options, *_TOP_LEVEL)
    safety = settings.get("safetySettings")
    if isinstance(safety, dict):
        settings["safetySettings"] = [{"category": key, "threshold": value} for key, value in safety.items()]
    generation_config = _generation_config(options)
    if generation_config:
        settings["generationConfig"] = generation_config
    tool_config = _tool_config(choice, request)
    for key, value in settings.get("toolConfig", {}).items():
        tool_config[_camel_case(key)] = value
    if tool_config:
        settings["toolConfig"] = tool_config
    return settings


def _camel_case(name: str) -> str:
    return re.sub("_([a-z])", lambda found: found[1].upper(), name)


def _generation_config(options: JsonObject) -> JsonObject:
    config = dict(options)
    for key, value in config.pop("generationConfig", {}).items():
        config[_camel_case(key)] = value
    thinking = take(config, *_THINKING)
    if thinking:
        config["thinkingConfig"] = {**thinking, **config.get("thinkingConfig", {})}
    if "responseJsonSchema" in config:
        config["responseMimeType"] = "application/json"
        config["responseJsonSchema"] = for_gemini(config["responseJsonSchema"])
    return config


def _tool_config(choice: str | None, request: Request) -> JsonObject:
    functions = request.tools.by_name
    config: JsonObject = {}
    is_mixed = bool(functions and request.tools.hosted) and request.profile.must_announce_mixed_tools
    if is_mixed:
        config["includeServerSideToolInvocations"] = True
    if choice in functions:
        config["functionCallingConfig"] = {"mode": "ANY", "allowedFunctionNames": [request.names.to_wire(choice)]}
    elif choice in request.tools.hosted:
        raise cannot_force("Gemini", choice)
    elif choice in (None, "auto") and (is_mixed or any(function.get("strict") for function in functions.values())):
        config["functionCallingConfig"] = {"mode": "VALIDATED"}  # With mixed tools, AUTO is refused
    elif choice:
        config["functionCallingConfig"] = {"mode": _CALLING_MODES.get(choice, "ANY")}
    return config


def _tools(request: Request) -> list[JsonObject]:
    declarations = [_declaration(function, request) for function in request.tools.by_name.values()]
    hosted = [tool for tool in request.tools if "function" not in tool]
    if not declarations:
        return hosted
    return [{"functionDeclarations": declarations}, *hosted]


def _declaration(function: JsonObject, request: Request) -> JsonObject:
    return {
        "name": request.names.to_wire(function["name"]),
        "description": function.get("description", ""),
        "parametersJsonSchema": for_gemini(as_parameters(function["parameters"])),
    }


def _message(message: BaseMessage, request: Request) -> EncodedMessage:
    if isinstance(message, AIMessage):
        return EncodedMessage("assistant", dump_items(_reply_parts(message, request)))
    if isinstance(message, ToolMessage):
        return _result(message, request)
    role = standard_role(message)
    return EncodedMessage(role, dump_items(message_parts(message.content, role)))


def _result(message: ToolMessage, request: Request) -> EncodedMessage:
    parts = result_parts(message.content, request.profile)
    key = "error" if message.status == "error" else "output"
    result: JsonObject = {
        "name": request.names.to_wire(message.name),
        **_id_field(message.tool_call_id),
        "response": {key: parts.text},
    }
    if parts.inside:
        result["parts"] = parts.inside
    return EncodedMessage("tool", dump_items([{"functionResponse": result}]), dump_items(parts.after))


def _reply_parts(message: AIMessage, request: Request) -> list[JsonObject]:
    parts = []
    for block in blocks_of(message, request.replay_of(message)):
        if isinstance(block, CallBlock):
            parts.append(_call_part(block, request))
        elif not isinstance(block, TextBlock):
            parts.append(block)
        elif block.is_thought:
            if block.extra:  # A thought goes back only for the sake of its signature
                parts.append({"text": block.text, "thought": True, **block.extra})
        elif block.text or block.extra:
            parts.append({"text": block.text, **block.extra})
    calls = [part for part in parts if "functionCall" in part]
    if calls and request.profile.checks_signatures and not any("thoughtSignature" in part for part in parts):
        calls[0]["thoughtSignature"] = _NO_SIGNATURE
    return parts


def _call_part(block: CallBlock, request: Request) -> JsonObject:
    call = block.call
    function_call = {"name": request.names.to_wire(call["name"]), "args": arguments_of(call), **_id_field(call["id"])}
    return {"functionCall": function_call, **block.extra}


def _id_field(call_id: str | None) -> JsonObject:
    """Gemini often sends no id, and then the one that we gave the call stays with us."""
    if not call_id or re.fullmatch("call_[0-9a-f]{24}", call_id):
        return {}
    return {"id": call_id}
