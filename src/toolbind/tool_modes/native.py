"""Native tool calling: the schemas go in the request's own field, and no text is added."""

from __future__ import annotations

from toolbind.replies.reading import read_reply, reads_text
from toolbind.replies.stream_filter import CallGate
from toolbind.replies.tool_names import offered_tools
from toolbind.tool_modes.turn import Ask, Dialogue, Gate, OpenGate, Turn


def dialogue(turn: Turn) -> Dialogue:
    gate: Gate
    if reads_text(turn):
        gate = CallGate(offered_tools(turn.tools))
    else:
        gate = OpenGate()
    reply = yield Ask(turn.messages, _options_with_tools(turn), gate)
    return read_reply(reply, turn)


def verbatim(turn: Turn) -> Dialogue:
    """For test doubles whose replies must come back exactly as written."""
    return (yield Ask(turn.messages, _options_with_tools(turn), OpenGate()))


def _options_with_tools(turn: Turn) -> dict[str, object]:
    options = dict(turn.options)
    if turn.tools:
        options["tools"] = turn.tools
        if turn.tool_choice is not None:
            options["tool_choice"] = turn.tool_choice
        if turn.parallel_tool_calls is not None:
            options["parallel_tool_calls"] = turn.parallel_tool_calls
    return options
