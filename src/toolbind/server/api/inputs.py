"""From the body of a request to start a run, to what the graph is given."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from toolbind.engine.resume import INTERRUPT_ID
from toolbind.engine.state import Shape
from toolbind.errors import did_you_mean
from toolbind.server.errors import ApiError
from toolbind.server.service.requests import RunRequest
from toolbind.server.wire import read_messages

_ACTIONS = ("input", "resume", "continue", "edit")
_BESIDE_AN_ACTION = ("context", "graph")


def run_request(body: Mapping[str, object], shape: Shape) -> RunRequest:
    """The body holds exactly one action: new input, answers to interrupts, to go on, or an edit.

    An edit is only checked here. `edits.py` makes an input of it.
    """
    request = RunRequest(context=body.get("context"), subgraphs=True)
    body = {key: value for key, value in body.items() if key not in _BESIDE_AN_ACTION}
    match list(body.items()):
        case [("input", value)] if value is not None:
            read_input(value, shape)
            return replace(request, input=value)
        case [("resume", answers)]:
            _check_resume(answers)
            return replace(request, command={"resume": answers})
        case [("continue", True)]:
            return request
        case [("edit", edit)]:
            _check_edit(edit)
            return request
    message = 'Send one of {"input": …}, {"resume": {…}}, {"continue": true} or {"edit": {…}}.'
    unknown = [key for key in body if key not in _ACTIONS]
    if unknown:
        message = f"The key {unknown[0]!r:.80} is unknown.{did_you_mean(unknown[0], _ACTIONS)} {message}"
    raise ApiError(422, "bad_body", message)


def _check_edit(edit: object) -> None:
    match edit:
        case {"message": str() | int(), "text": str(text), **rest} if text.strip() and not rest:
            return
    raise ApiError(422, "bad_body", 'edit must have a message\'s id and its new text: {"message": "…", "text": "…"}.')


def _check_resume(answers: object) -> None:
    if not isinstance(answers, dict) or not answers or not all(map(INTERRUPT_ID.fullmatch, answers)):
        raise ApiError(422, "bad_resume", "resume must map the ids of the thread's interrupts to answers.")


def read_input(value: object, shape: Shape) -> object:
    if shape.is_root:
        return value
    takes_messages = "messages" in shape.keys
    if takes_messages and _is_bare_messages(value, shape):
        value = {"messages": value}
    if not isinstance(value, dict) or value.keys() - set(shape.keys):
        forms = "text, a list of messages, or an object" if takes_messages else "an object"
        raise ApiError(422, "bad_input", f"input must be {forms} with keys from: {', '.join(shape.keys)}.")
    if "messages" in value:
        if value["messages"] in ("", []):
            raise ApiError(422, "bad_input", "The input is empty.")
        return {**value, "messages": read_messages(value["messages"])}
    return value


def _is_bare_messages(value: object, shape: Shape) -> bool:
    """Whether the input is a text, one message or a list of them, and not an object of state keys."""
    if isinstance(value, dict):
        return "content" in value and "content" not in shape.keys
    return isinstance(value, str | list)
