"""A recorded turn, with the changes that somebody wants to try."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from toolbind.errors import did_you_mean
from toolbind.journal.timeline.turns import Turn
from toolbind.messages.types import BaseMessage, SystemMessage
from toolbind.server.errors import ApiError
from toolbind.server.protocol.bodies import Body
from toolbind.server.wire import with_text
from toolbind.util.values import JsonObject, clone


class ToolChanges(Body):
    description: str | None = None
    parameters: dict[str, str] = {}  # New descriptions, by the parameter's name


class Changes(Body):
    model: str | None = None
    system: str | None = None
    messages: dict[Annotated[int, Field(ge=0)], str] = {}  # New texts, by their place after the system prompt
    tools: dict[str, ToolChanges] = {}


def split_prompt(messages: list[BaseMessage]) -> tuple[BaseMessage | None, list[BaseMessage]]:
    """The system prompt, and the other messages."""
    if messages and isinstance(messages[0], SystemMessage):
        return messages[0], messages[1:]
    return None, messages.copy()


def changed(turn: Turn, changes: Changes) -> Turn:
    return turn._replace(messages=_changed_messages(turn.messages, changes), tools=_changed_tools(turn.tools, changes))


def _changed_messages(given: list[BaseMessage], changes: Changes) -> list[BaseMessage]:
    system, messages = split_prompt(given)
    for index, text in changes.messages.items():
        if index >= len(messages):
            raise ApiError(422, "bad_body", f"The turn has no message {index}. It has {len(messages)}, counted from 0.")
        messages[index] = with_text(messages[index], text)
    if changes.system is not None:
        system = SystemMessage(changes.system) if changes.system.strip() else None
    return [system, *messages] if system else messages


def _changed_tools(given: list[JsonObject], changes: Changes) -> list[JsonObject]:
    tools: list[JsonObject] = clone(given)
    functions = {tool["function"]["name"]: tool["function"] for tool in tools}
    for name, change in changes.tools.items():
        function = _named(functions, name, "The turn has no tool")
        if change.description is not None:
            function["description"] = change.description
        for parameter, description in change.parameters.items():
            schema = _named(function["parameters"].get("properties", {}), parameter, f"{name} has no parameter")
            schema["description"] = description
    return tools


def _named(choices: JsonObject, name: str, complaint: str) -> JsonObject:
    found = choices.get(name)
    if not isinstance(found, dict):
        raise ApiError(422, "bad_body", f"{complaint} {name!r:.80}.{did_you_mean(name, choices)}")
    return found
