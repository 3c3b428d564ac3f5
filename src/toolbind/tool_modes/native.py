"""Native tool calling: the schemas go in the request's own field, and no text is added."""

from __future__ import annotations

from typing import Any

from toolbind.replies.reading import call_gate, read_reply
from toolbind.tool_modes.turn import Ask, Dialogue, OpenGate, Turn


def dialogue(turn: Turn) -> Dialogue:
    reply = yield Ask(turn.messages, _options(turn), call_gate(turn))
    return read_reply(reply, turn)


def verbatim(turn: Turn) -> Dialogue:
    """For test doubles whose replies must come back exactly as written."""
    return (yield Ask(turn.messages, _options(turn), OpenGate()))


def _options(turn: Turn) -> dict[str, Any]:
    options = dict(turn.options)
    if turn.tools:
        options["tools"] = turn.tools
        if turn.tool_choice is not None:
            options["tool_choice"] = turn.tool_choice
        if turn.parallel_tool_calls is not None:
            options["parallel_tool_calls"] = turn.parallel_tool_calls
    return options
