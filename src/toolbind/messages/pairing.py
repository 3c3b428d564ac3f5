"""Which result answers which call, and the rule that every call in a request has exactly one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import NamedTuple

from toolbind.messages.calls import AnyCall, is_whole
from toolbind.messages.convert import convert_to_messages, to_message
from toolbind.messages.prefix import History
from toolbind.messages.sealing import readable
from toolbind.messages.tool_results import refusal, unknown_outcome
from toolbind.messages.types import AIMessage, BaseMessage, ToolMessage, all_calls

NO_RESULT = "No result was recorded for this call, so its outcome is unknown: it may or may not have taken effect."

_WORTH_CACHING = 24  # Messages. A shorter history is quicker to check again
_id_of = itemgetter("id")


class Round(NamedTuple):
    """One reply of the model, and the results that have followed it, newest first."""

    reply: AIMessage | None
    results: list[ToolMessage]

    def open_calls(self) -> list[AnyCall]:
        """The reply's calls that have no result yet."""
        if self.reply is None:
            return []
        answered: list[str | None] = [result.tool_call_id for result in self.results]
        calls = []
        for call in all_calls(self.reply):
            if call["id"] in answered:
                answered.remove(call["id"])  # Two calls may share an id, and a result answers only one
            else:
                calls.append(call)
        return calls


def last_round(messages: Sequence[object]) -> Round:
    results: list[ToolMessage] = []
    for item in reversed(messages):
        message = item if isinstance(item, BaseMessage) else to_message(item)
        if isinstance(message, AIMessage):
            return Round(message, results)
        if isinstance(message, ToolMessage):
            results.append(message)
    return Round(None, results)


def to_history(input: object) -> list[BaseMessage]:
    """A model's input as strict servers want it: each call directly followed by one result, and no result on its own.

    Of a long history, only the messages that are new since the last request are converted and checked.
    """
    if type(input) is not list or len(input) < _WORTH_CACHING:
        messages = convert_to_messages(input)
        if not _is_paired(messages):
            return _paired(messages)
        return messages
    history = History(input)
    known = len(history.known)
    new = convert_to_messages(input[known:])
    history[known:] = new
    if not _is_paired(map(readable, new)):
        return _paired(history)
    history.keep_for_next_request()
    return history


def _is_paired(messages: Iterable[BaseMessage]) -> bool:
    waiting: list[str | None] = []
    for message in messages:
        if isinstance(message, ToolMessage):
            if message.tool_call_id not in waiting:
                return False
            waiting.remove(message.tool_call_id)
        elif waiting:
            return False
        elif isinstance(message, AIMessage):
            waiting = [*map(_id_of, (*message.tool_calls, *message.invalid_tool_calls))]
    return not waiting


def _paired(messages: list[BaseMessage]) -> list[BaseMessage]:
    """Each call gets a stand-in result right after its reply. A real result, wherever it stands, takes that place."""
    paired: list[BaseMessage] = []
    open_places: dict[str, list[int]] = {}
    for message in messages:
        if isinstance(message, ToolMessage):
            places = open_places.get(message.tool_call_id)
            if places:
                paired[places.pop(0)] = message
            continue
        paired.append(message)
        if isinstance(message, AIMessage):
            own_places: dict[str, list[int]] = {}
            for call in all_calls(message):
                own_places.setdefault(str(call["id"]), []).append(len(paired))
                paired.append(_stand_in_result(call))
            open_places.update(own_places)  # Models reuse ids, so a result belongs to the latest call with its id
    return paired


def _stand_in_result(call: AnyCall) -> ToolMessage:
    if is_whole(call):
        return unknown_outcome(call, NO_RESULT)
    return refusal(call)
