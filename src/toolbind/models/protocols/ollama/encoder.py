"""A request as the body of `/api/chat`."""

from __future__ import annotations

from toolbind.messages.calls import AnyCall
from toolbind.messages.convert import role_of
from toolbind.messages.types import AIMessage, BaseMessage, ToolMessage, all_calls
from toolbind.models.protocols.history import arguments_of, with_results_in_call_order
from toolbind.models.protocols.ollama.parts import content_fields
from toolbind.models.protocols.parameters import as_parameters
from toolbind.models.protocols.request import Request
from toolbind.models.protocols.schemas import for_ollama
from toolbind.models.protocols.wire import json_array, take
from toolbind.models.tool_choice import cannot_force
from toolbind.transport.framing import dump
from toolbind.util.ignored import warn_ignored
from toolbind.util.values import JsonObject

_RENAMED = {"max_tokens": "num_predict", "response_schema": "format", "reasoning": "think"}
_TOP_LEVEL = ("format", "think", "keep_alive", "logprobs", "top_logprobs", "truncate", "shift")


def encode(request: Request) -> bytes:
    settings = _settings(request)
    tools = _offered_tools(request)
    messages = with_results_in_call_order(request).encoded_messages(_message)
    return request.body(settings, messages=json_array(messages), tools=tools)


def _settings(request: Request) -> JsonObject:
    options = {_RENAMED.get(key, key): value for key, value in request.settings().items()}
    left_out = take(options, "tool_choice", "parallel_tool_calls", "response_strict")  # It has no such settings
    if left_out.get("parallel_tool_calls") is False:
        warn_ignored("parallel_tool_calls=False", "Ollama has no such setting, so a reply may have several calls")
    # By default Ollama makes room by dropping the oldest messages, and says nothing
    settings = {"model": request.model, "stream": request.stream, "truncate": False, "shift": False}
    settings.update(take(options, *_TOP_LEVEL))
    if "top_logprobs" in settings:
        settings["logprobs"] = True
    nested_options = options.pop("options", {})
    settings["options"] = {**nested_options, **options}
    return settings


def _offered_tools(request: Request) -> bytes | None:
    """There is no `tool_choice`, so the model is shown only what it may call."""
    choice = request.options.get("tool_choice")
    if choice in request.tools.by_name:
        return dump([_tool(request.tools.by_name[choice], request)])
    if choice in request.tools.hosted:
        raise cannot_force("Ollama", choice)
    if choice == "none":
        return None
    return request.encoded_tools(_tools)


def _tools(request: Request) -> list[JsonObject]:
    if request.tools.hosted:
        import logging

        names = ", ".join(request.tools.hosted)
        logging.getLogger("toolbind").warning("Ollama has no tools of its own, so these are left out: %s", names)
    return [_tool(function, request) for function in request.tools.by_name.values()]


def _tool(function: JsonObject, request: Request) -> JsonObject:
    if function.get("strict"):
        warn_ignored("strict=True", "Ollama does not hold a call's arguments to the tool's schema")
    parameters = for_ollama(as_parameters(function["parameters"]))
    description = function.get("description") or ""
    if parameters.get("description") != function["parameters"].get("description"):  # Ollama drops that of the root
        description = f"{description}\n\n{parameters.pop('description', '')}".strip()
    encoded = {"name": request.names.to_wire(function["name"]), "description": description, "parameters": parameters}
    return {"type": "function", "function": encoded}


def _message(message: BaseMessage, request: Request) -> bytes:
    entry: JsonObject = {"role": role_of(message), **content_fields(message)}
    if isinstance(message, ToolMessage):
        entry["tool_name"] = request.names.to_wire(message.name)
        entry["tool_call_id"] = message.tool_call_id
    elif isinstance(message, AIMessage):
        if request.replay_of(message):
            entry["thinking"] = message.additional_kwargs.get("reasoning_content") or ""
        calls = all_calls(message)
        if calls:
            entry["tool_calls"] = [_call(call, request) for call in calls]
    return dump(entry)


def _call(call: AnyCall, request: Request) -> JsonObject:
    function = {"name": request.names.to_wire(call["name"]), "arguments": arguments_of(call)}
    return {"id": call["id"], "function": function}
