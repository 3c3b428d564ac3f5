"""From the body of a request to start a run, to what the graph is given."""

from __future__ import annotations

import re
from collections.abc import Mapping

from toolbind.control import Command
from toolbind.engine.state import Shape
from toolbind.errors import did_you_mean
from toolbind.messages.convert import convert_to_messages
from toolbind.messages.types import BaseMessage, text_of
from toolbind.server.errors import ApiError

_ACTIONS = ("input", "resume", "continue")
_INTERRUPT_ID = re.compile(r"[0-9a-f]{32}")


def graph_input(body: Mapping[str, object], shape: Shape) -> object:
    """The body holds exactly one action: new input, answers to interrupts, or to go on, which gives `None`."""
    match list(body.items()):
        case [("input", value)] if value is not None:
            return _read_input(value, shape)
        case [("resume", answers)]:
            return _read_resume(answers)
        case [("continue", True)]:
            return None
    message = 'Send one of {"input": …}, {"resume": {…}} or {"continue": true}.'
    unknown = [key for key in body if key not in _ACTIONS]
    if unknown:
        message = f"The key {unknown[0]!r:.80} is unknown.{did_you_mean(unknown[0], _ACTIONS)} {message}"
    raise ApiError(422, "bad_body", message)


def _read_resume(answers: object) -> Command:
    if not isinstance(answers, dict) or not answers or not all(map(_INTERRUPT_ID.fullmatch, answers)):
        raise ApiError(422, "bad_resume", "resume must map the ids of the thread's interrupts to answers.")
    return Command(resume=answers)


def _read_input(value: object, shape: Shape) -> object:
    if shape.is_root:
        return value
    takes_messages = "messages" in shape.keys
    if takes_messages and _is_bare_messages(value, shape):
        value = {"messages": value}
    if not isinstance(value, dict) or value.keys() - set(shape.keys):
        forms = "text, a list of messages, or an object" if takes_messages else "an object"
        raise ApiError(422, "bad_input", f"input must be {forms} with keys from: {', '.join(shape.keys)}.")
    if "messages" in value:
        return {**value, "messages": _read_messages(value["messages"])}
    return value


def _is_bare_messages(value: object, shape: Shape) -> bool:
    """Whether the input is a text, one message or a list of them, and not an object of state keys."""
    if isinstance(value, dict):
        return "content" in value and "content" not in shape.keys
    return isinstance(value, str | list)


def _read_messages(value: object) -> list[BaseMessage]:
    """A malformed message is refused here, since once stored it would fail every later run of its thread."""
    if value in ("", []):
        raise ApiError(422, "bad_input", "The input is empty.")
    try:
        messages = convert_to_messages(value)
        for message in messages:
            text_of(message.content)  # Raises on a malformed part
    except ValueError as error:
        raise ApiError(422, "bad_input", str(error)) from None
    except (TypeError, LookupError, AttributeError) as error:
        raise ApiError(422, "bad_input", f"A field of a message has the wrong shape: {error}") from None
    return messages
