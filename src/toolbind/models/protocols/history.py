"""Arranges a conversation as servers want it: which results follow which calls, and which messages are merged."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from operator import attrgetter
from typing import Literal, NamedTuple, TypeAlias

from toolbind.messages.calls import AnyCall
from toolbind.messages.convert import role_of
from toolbind.messages.types import AIMessage, BaseMessage, ToolMessage, all_calls
from toolbind.models.protocols.request import Request
from toolbind.models.protocols.wire import json_array
from toolbind.util.values import JsonObject

Role: TypeAlias = Literal["system", "user", "assistant", "tool"]

_ROLES: dict[str, Role] = {"system": "system", "developer": "system", "assistant": "assistant"}


class EncodedMessage(NamedTuple):
    """A message as JSON, with what is needed to arrange it among the others without decoding it again."""

    role: Role
    json: bytes  # The whole message, or only its parts where neighbours will be merged
    media: bytes = b""  # The parts of a tool's result that the protocol has no room for in a result
    is_paused: bool = False


def standard_role(message: BaseMessage) -> Role:
    """The role of a message that is not a tool's result. One that a program made up counts as the user's."""
    return _ROLES.get(role_of(message), "user")


def arguments_of(call: AnyCall) -> JsonObject:
    """An invalid call goes back with no arguments, since strict servers parse the history too."""
    if isinstance(call["args"], dict):
        return call["args"]
    return {}


def with_results_in_call_order(request: Request) -> Request:
    """For servers that match a result to its call by name and order, not by id. Each result gets its call's name."""
    messages: list[BaseMessage | None] = []  # `None` keeps a place for a result
    open_places: dict[str | None, list[tuple[int, str | None]]] = {}  # By call id: a place, and the call's name
    for message in request.messages:
        if isinstance(message, ToolMessage) and open_places.get(message.tool_call_id):
            place, name = open_places[message.tool_call_id].pop(0)
            if message.name != name:
                message = message.model_copy(update={"name": name})
            messages[place] = message
            continue
        messages.append(message)
        if isinstance(message, AIMessage):
            for call in all_calls(message):
                open_places.setdefault(call["id"], []).append((len(messages), call["name"]))
                messages.append(None)
    return replace(request, messages=[message for message in messages if message is not None])


def with_media_after_results(messages: list[EncodedMessage], wrap: Callable[[bytes], bytes]) -> list[EncodedMessage]:
    """Nothing may come between the results of one round, so their media follow the last one, as a user's message.

    `wrap` makes that message's JSON from its parts.
    """
    if not any(map(attrgetter("media"), messages)):
        return messages
    arranged = []
    waiting: list[bytes] = []
    for message in messages:
        if waiting and message.role != "tool":
            arranged.append(EncodedMessage("user", wrap(b",".join(waiting))))
            waiting = []
        arranged.append(message)
        if message.media:
            waiting.append(message.media)
    if waiting:
        arranged.append(EncodedMessage("user", wrap(b",".join(waiting))))
    return arranged


def system_parts(messages: list[EncodedMessage]) -> bytes | None:
    """The parts of all system messages as one array, for servers that take them apart from the conversation."""
    parts = [message.json for message in messages if message.role == "system" and message.json]
    if not parts:
        return None
    return json_array(parts)


def merged_by_role(messages: list[EncodedMessage], templates: Mapping[Role, bytes]) -> bytes:
    """The conversation for servers that want roles to alternate: neighbours with one role become one message.

    A role's template is a message's JSON, with `%s` for the array of its parts. System messages are left out.
    """
    groups: list[tuple[Role, list[bytes]]] = []
    for role, parts, _, _ in messages:
        if not parts or role == "system":
            continue
        if groups and groups[-1][0] == role:
            groups[-1][1].append(parts)
        else:
            groups.append((role, [parts]))
    return json_array([templates[role] % json_array(parts) for role, parts in groups])
