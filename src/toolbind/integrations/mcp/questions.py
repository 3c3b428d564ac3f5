"""A server's questions to the user (elicitation), and the interrupts that show them.

An interrupt's value and its answer have the shapes that LangChain gives them. A `Pause` is stored format.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, TypeAlias, TypedDict

from toolbind.control import Interrupt
from toolbind.tools.schema import Schema
from toolbind.util.values import JsonObject

if TYPE_CHECKING:
    from mcp.types import ElicitRequestParams

INTERRUPT_TYPE = "mcp_elicitation"

Responses: TypeAlias = dict[str, JsonObject]  # By a request's key: its "action", and the "content" of a form

ACTIONS = ("accept", "decline", "cancel")
# All that the protocol can carry in a field. The SDK would refuse anything else, but only once the answer is used up
_FIELD = {"type": ["string", "number", "boolean", "array", "null"], "items": {"type": "string"}, "maxItems": 1000}


class Question(TypedDict):
    """What one interrupt asks."""

    id: str
    tool_name: str
    requests: list[JsonObject]


class Pause(TypedDict):
    """What a call waits for, and how it goes on. That is by `open_call` if it has one, or else by `request_state`."""

    questions: list[Question]  # Its own, and then those of any calls whose questions cannot be told from its own
    request_state: str | None
    open_call: str | None


def new_question(tool_name: str, requests: list[JsonObject]) -> Question:
    return {"id": os.urandom(16).hex(), "tool_name": tool_name, "requests": requests}


def read_request(key: str, params: ElicitRequestParams) -> JsonObject:
    request: JsonObject = {"key": key, "message": params.message, "mode": params.mode}
    if params.mode == "url":
        request["url"] = params.url
    else:
        request["requested_schema"] = params.requested_schema
    return request


def form_of(request: JsonObject) -> Schema:
    """A copy of the schema that a form asks for, without any keyword that is malformed."""
    from toolbind.integrations.mcp.listing import without_faults  # Every command imports this module

    form = without_faults({**request["requested_schema"], "type": "object"}, faults=set(), is_old_draft=False)
    form.pop("$schema", None)
    return form


def quote(request: JsonObject) -> str:
    """A request in a sentence for the model."""
    quoted = f'"{request["message"]:.500}"'
    if request["mode"] == "url":
        return f"{quoted} (to be answered at {request['url']})"
    return quoted


def to_interrupt(server: str, question: Question, needs_this_process: bool) -> Interrupt:
    requests = question["requests"]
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
    definitions: Schema = {}
    for request in requests:
        response = _with_exactly({"action": {"enum": list(ACTIONS)}})
        if request["mode"] == "url":
            response["properties"]["content"] = {"type": ["object", "null"], "maxProperties": 0}
        else:
            form = form_of(request)
            definitions |= form.pop("$defs", {})  # A reference starts from the root
            response["properties"]["content"] = {"additionalProperties": _FIELD}
            response["if"] = {"properties": {"action": {"const": "accept"}}, "required": ["action"]}
            response["then"] = _accepted(form)
        responses[request["key"]] = response
    schema = _with_exactly({"responses": _with_exactly(responses)})
    if definitions:
        schema["$defs"] = definitions
    return schema


def _accepted(form: Schema) -> Schema:
    if form.get("properties"):  # Or a misspelt field would be dropped without a word
        form.setdefault("additionalProperties", False)
    schema: Schema = {"properties": {"content": form}}
    if form.get("required"):
        schema["required"] = ["content"]
    return schema


def _with_exactly(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def to_wire(request: JsonObject, response: JsonObject) -> JsonObject:
    """Only a form that was accepted has content."""
    if response["action"] == "accept" and request["mode"] == "form":
        return {"action": "accept", "content": response.get("content") or {}}
    return {"action": response["action"]}
