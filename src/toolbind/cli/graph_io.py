"""How typed text becomes the input of any graph, and what in its final state is the answer."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from toolbind.cli import terminal
from toolbind.engine.program import Program
from toolbind.engine.snapshots import StateSnapshot
from toolbind.engine.state import ROOT, split_hint
from toolbind.errors import ToolbindError
from toolbind.messages.convert import to_message
from toolbind.messages.reducer import add_messages
from toolbind.messages.types import HumanMessage
from toolbind.util.values import strict_json


def takes_messages(program: Program) -> bool:
    return "messages" in program.input.keys or program.channels.reducers.get(ROOT) is add_messages


def to_input(program: Program, text: str, given: Mapping[str, object]) -> object:
    """The text as a message, as JSON, or as the value of the only key, on top of the keys `given` by `--input`."""
    shape = program.input
    if not text:
        return given
    if takes_messages(program):
        messages = [HumanMessage(text)]
        if shape.is_root:
            return messages
        return {**given, "messages": messages}

    with suppress(ValueError):  # The text is not JSON
        value = strict_json(text)
        if shape.is_root and not given:
            return value
        if shape.is_root or isinstance(value, dict):
            return {**given, **value}

    open_keys = [key for key in shape.keys if key not in given]
    if len(open_keys) == 1 and _is_text(shape.hints[open_keys[0]]):
        if shape.is_root:
            return text
        return {**given, open_keys[0]: text}

    if shape.is_root:
        raise ToolbindError("This graph takes no messages. Give it its state as JSON.")
    raise ToolbindError(f"This graph takes no messages. Give it a JSON object with any of: {', '.join(open_keys)}.")


def _is_text(hint: object) -> bool:
    plain_type, _ = split_hint(hint)
    return plain_type is str


def answer_in(program: Program, state: StateSnapshot) -> object:
    """The structured response or the last reply of a graph that takes messages, and the output of any other."""
    if program.output.is_root:
        output = state.values
        fields = {"messages": output}
    else:
        output = program.output.pick(state.values)
        fields = output
    if takes_messages(program):
        return _reply_in(fields)
    return output


def _reply_in(fields: Mapping[str, Any]) -> object:
    if fields.get("structured_response") is not None:
        return fields["structured_response"]
    other_fields = {key: value for key, value in fields.items() if key != "messages"}
    messages = fields.get("messages")
    if not messages:
        return other_fields
    if isinstance(messages[-1], str):
        return messages[-1]
    last = to_message(messages[-1])
    if last.type == "human":  # The graph left its answer in other keys
        return other_fields
    reason = last.response_metadata.get("finish_reason")
    if reason in ("length", "content_filter", "error", "paused", "unknown"):
        terminal.note(f"warning: the reply was cut off ({reason}).", "yellow")
    return str(last.text)
