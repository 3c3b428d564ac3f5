"""`add_messages`: how a conversation in a graph's state grows."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter

from toolbind.messages.convert import convert_to_messages, unchunked
from toolbind.messages.types import REMOVE_ALL_MESSAGES, BaseMessage
from toolbind.util.values import new_id

_id_of = attrgetter("id")


def add_messages(left: object, right: object) -> list[BaseMessage]:
    """The reducer for a conversation: append new messages, replace those with a known id, obey `RemoveMessage`."""
    new = with_ids(right)
    if type(left) is list and _only_appends(left, new):
        return left + new
    return _merge_by_id(with_ids(left or []), new)


def with_ids(messages: object) -> list[BaseMessage]:
    """Anything message-like as whole messages that have ids."""
    result = [unchunked(message) for message in convert_to_messages(messages)]
    for message in result:
        if message.id is None:
            message.id = new_id()
    return result


def _only_appends(old: list[object], new: list[BaseMessage]) -> bool:
    """The usual case, checked in one pass: `old` is a list that this reducer made, and every id in `new` is new."""
    new_ids = {message.id for message in new if message.type != "remove"}
    if len(new_ids) != len(new):
        return False
    if old and not (isinstance(old[0], BaseMessage) and isinstance(old[-1], BaseMessage)):
        return False
    try:
        return {None, *new_ids}.isdisjoint(map(_id_of, old))
    except AttributeError:  # Something in between is not a message yet
        return False


def _merge_by_id(old: Sequence[BaseMessage], new: Sequence[BaseMessage]) -> list[BaseMessage]:
    merged = {message.id: message for message in old}
    for message in new:
        if message.type == "remove" and message.id == REMOVE_ALL_MESSAGES:
            merged.clear()
        elif message.type == "remove" and message.id not in merged:
            raise ValueError(f"Cannot remove the message with id {message.id!r}: there is none.")
        else:
            merged[message.id] = message
    return [message for message in merged.values() if message.type != "remove"]
