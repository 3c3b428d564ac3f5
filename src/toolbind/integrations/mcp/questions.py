"""A server's questions to the user (elicitation), and the interrupts that show them.

An interrupt's value and its answer have the shapes that LangChain gives them. A `Pause` is stored format.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, NotRequired, TypeAlias, TypedDict

from toolbind.control import Interrupt
from toolbind.integrations.mcp.forms import ANY_CONTENT, form_of
from toolbind.tools.schema import Schema
from toolbind.util.values import JsonObject

if TYPE_CHECKING:
    from mcp.types import ElicitRequestParams

INTERRUPT_TYPE = "mcp_elicitation"

Responses: TypeAlias = dict[str, JsonObject]  # By a request's key: its "action", and the "content" of a form

ACTIONS = ("accept", "decline", "cancel")
QUESTION_METHOD = "elicitation/create"
ASKING_METHODS = ("tools/call", "resources/read", "prompts/get")  # The requests that a server may ask about
NEEDS_A_CHECKPOINTER = "Only a whole tool call in a graph with a checkpointer can wait for the user's answer."


class Question(TypedDict):
    """What one interrupt asks."""

    id: str
    tool_name: str
    requests: list[JsonObject]


class Pause(TypedDict):
    """What a call waits for, and how it goes on. That is by `open_call` if it has one, or else by `request_state`."""

    question: Question
    is_own: bool  # Only this call could have asked the question, and the same goes for all of its earlier ones
    request_state: str | None
    open_call: str | None
    error: NotRequired[str]  # Why it is asked again: the last answer did not reach the server


def new_question(tool_name: str, requests: list[JsonObject]) -> Question:
    return {"id": os.urandom(16).hex(), "tool_name": tool_name, "requests": requests}


def read_request(key: str, params: ElicitRequestParams) -> JsonObject:
    request: JsonObject = {"key": key, "message": params.message, "mode": params.mode}
    if params.mode == "url":
        request["url"] = params.url
    else:
        request["requested_schema"] = params.requested_schema
    return request


def quote(request: JsonObject) -> str:
    """A request in a sentence for the model."""
    quoted = f'"{request["message"]:.500}"'
    if request["mode"] == "url":
        return f"{quoted} (to be answered at {request['url']})"
    return quoted


def to_interrupt(server: str, pause: Pause, needs_this_process: bool) -> Interrupt:
    question = pause["question"]
    requests = question["requests"]
    if "error" in pause:
        requests = [{**request, "error": pause["error"]} for request in requests]
    value = {
        "type": INTERRUPT_TYPE,
        "server": server,
        "tool_name": question["tool_name"],
        "requests": requests,
        "needs_this_process": needs_this_process,
    }
    return Interrupt(value, question["id"], _answer_schema(requests))


def _answer_schema(requests: list[JsonObject]) -> Schema:
    """The engine checks an answer against this before it stores it."""
    responses = {}
    for request in requests:
        response = _with_exactly({"action": {"enum": list(ACTIONS)}})
        if request["mode"] == "url":
            response["properties"]["content"] = {"type": ["object", "null"], "maxProperties": 0}
        else:
            response["properties"]["content"] = ANY_CONTENT
            response["if"] = {"properties": {"action": {"const": "accept"}}, "required": ["action"]}
            response["then"] = _accepted(form_of(request))
        responses[request["key"]] = response
    return _with_exactly({"responses": _with_exactly(responses)})


def _accepted(form: Schema) -> Schema:
    if form["properties"]:  # Or a misspelt field would be dropped without a word
        form["additionalProperties"] = False
    schema: Schema = {"properties": {"content": form}}
    if form["required"]:
        schema["required"] = ["content"]
    return schema


def _with_exactly(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def to_wire(request: JsonObject, response: JsonObject) -> JsonObject:
    """Only a form that was accepted has content."""
    if response["action"] == "accept" and request["mode"] == "form":
        return {"action": "accept", "content": response.get("content") or {}}
    return {"action": response["action"]}
