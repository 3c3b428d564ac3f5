"""Going on from an earlier message with other text. The thread branches, and its former course stays in its history."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from toolbind.control import START
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.journal.thread import Checkpoint, Thread
from toolbind.messages.convert import convert_to_messages
from toolbind.messages.types import BaseMessage, HumanMessage
from toolbind.server.errors import ApiError
from toolbind.server.responses import to_jsonable
from toolbind.server.service.requests import RunRequest
from toolbind.server.wire import with_text
from toolbind.util.values import JsonObject, new_id


class _Given(NamedTuple):
    checkpoint: Checkpoint
    input: JsonObject
    position: int  # Among the input's messages
    message: BaseMessage


def edited_request(request: RunRequest, edit: JsonObject, graph: CompiledStateGraph, thread: Thread) -> RunRequest:
    """The input that brought the message is given again, to the state that it was given to. It blocks."""
    values = graph.get_state({"configurable": {"thread_id": thread.id}}).values
    messages = _messages_in(values)
    index = next((at for at, message in enumerate(messages) if edit["message"] in (at, message.id)), None)
    if index is None or not isinstance(messages[index], HumanMessage):
        raise ApiError(422, "bad_input", f"The thread has no message {edit['message']!r:.80} from a user.")
    with thread.lock:
        origin = _origin_of(messages[index], messages[index + 1 :], thread)
    if origin is None:
        raise ApiError(422, "bad_input", "This message did not come as a run's input, so it cannot be edited.")

    checkpoint, input, position, _ = origin
    given = _messages_in(input)
    edited = with_text(given[position], edit["text"])
    edited.id = new_id()
    new_input = {**input, "messages": [*given[:position], edited]}
    return replace(request, input=to_jsonable(new_input), config={"configurable": {"checkpoint_id": checkpoint.id}})


def _origin_of(message: BaseMessage, later: list[BaseMessage], thread: Thread) -> _Given | None:
    """Without `add_messages` an input has no ids, and only their order tells equal messages apart."""
    alike = []
    for given in _given_messages(thread):
        if message.id and given.message.id == message.id:
            return given
        if _is_alike(given.message, message):
            alike.append(given)
    later_twins = sum(_is_alike(each, message) for each in later)
    return alike[later_twins] if later_twins < len(alike) else None


def _given_messages(thread: Thread) -> Iterator[_Given]:
    """Those of the inputs that led to the thread's state, newest first."""
    checkpoint = thread.heads.get("")
    while checkpoint:
        if checkpoint.source == "input" and checkpoint.task_names[:1] == [START]:
            input = thread.codec.decode(checkpoint.tasks[0][1], lenient=True)
            for position, message in reversed(list(enumerate(_messages_in(input)))):
                yield _Given(checkpoint, input, position, message)
        checkpoint = checkpoint.parent


def _is_alike(one: BaseMessage, other: BaseMessage) -> bool:
    return one.type == other.type and one.content == other.content


def _messages_in(values: object) -> list[BaseMessage]:
    if not isinstance(values, Mapping) or not values.get("messages"):
        return []
    try:
        return convert_to_messages(values["messages"])
    except ValueError:
        return []
