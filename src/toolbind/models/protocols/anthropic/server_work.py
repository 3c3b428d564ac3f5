"""The work of Claude's own tools that a reply leaves unfinished, when it pauses or calls one of the program's tools."""

from __future__ import annotations

from toolbind.messages.types import AIMessage, BaseMessage, HumanMessage, all_calls
from toolbind.models.protocols.replay import Replay
from toolbind.models.protocols.request import Request
from toolbind.util.values import JsonObject

_HOSTED_CALLS = ("server_tool_use", "mcp_tool_use")


def container_for(request: Request, given: object) -> object:
    """The request's `container`. The user's choice stands, but one that only lists skills still needs the id."""
    if given is not None and (not isinstance(given, dict) or "id" in given):
        return given
    container_id = _busy_container(request)
    if container_id is None:
        return given
    # The skills are loaded by now, and after a pause some models refuse anything but the id
    if given is None or _is_paused(request.messages[-1]):
        return container_id
    return {**given, "id": container_id}


def _busy_container(request: Request) -> str | None:
    """A container expires, so its id is sent only while work in it is pending."""
    if not request.tools.hosted:
        return None
    container_id = None
    is_pending = False
    blocks: list[JsonObject] = []
    for message in reversed(request.messages):
        if not isinstance(message, AIMessage):
            continue
        if message is request.messages[-1] and _is_paused(message):
            is_pending = True
        elif not all_calls(message):  # It ended an earlier turn
            break
        replay = request.replay_of(message)
        container_id = container_id or replay.get("container")
        blocks += _raw_blocks(replay)
    if is_pending or _unanswered(blocks):
        return container_id
    return None


def abandoned_calls(request: Request) -> dict[int, set[str]]:
    """By a paused reply's place: its hosted calls that never got a result, since the user went on without them."""
    messages = request.messages
    abandoned: dict[int, set[str]] = {}
    blocks: list[JsonObject] = []
    has_gone_on = False
    for place in reversed(range(len(messages))):
        blocks += _raw_blocks(request.replay_of(messages[place]))
        if isinstance(messages[place], HumanMessage):
            has_gone_on = True
        elif has_gone_on and _is_paused(messages[place]):
            abandoned[place] = _unanswered(blocks)
    return abandoned


def _is_paused(message: BaseMessage) -> bool:
    replay = message.additional_kwargs.get("replay")
    return isinstance(replay, dict) and "resume" in replay


def _raw_blocks(replay: Replay) -> list[JsonObject]:
    return [slot["raw"] for slot in replay.get("layout", ()) if "raw" in slot]


def _unanswered(blocks: list[JsonObject]) -> set[str]:
    called = {str(block.get("id")) for block in blocks if block.get("type") in _HOSTED_CALLS}
    return called - {block.get("tool_use_id") for block in blocks}
