"""`add_messages`: how a conversation in a graph's state grows."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from toolbind.messages.cache import Key
from toolbind.messages.chunks import AIMessageChunk, to_whole_message
from toolbind.messages.convert import convert_to_messages
from toolbind.messages.prefix import Prefix
from toolbind.messages.sealing import cache_of
from toolbind.messages.types import REMOVE_ALL_MESSAGES, BaseMessage
from toolbind.util.values import new_id

_WORTH_CACHING = 256  # Messages
_TAKEN_IDS: Key[tuple[Prefix, set[str | None]]] = Key("taken ids")
_id_of = attrgetter("id")


def add_messages(left: object, right: object) -> list[BaseMessage]:
    """The reducer for a conversation: append new messages, replace those with a known id, obey `RemoveMessage`."""
    new = with_ids(right)
    if type(left) is list and _only_appends(left, new):
        return left + new
    return _merge_by_id(with_ids(left or []), new)


def with_ids(messages: object) -> list[BaseMessage]:
    """Anything message-like as whole messages that have ids."""
    result = convert_to_messages(messages)
    for index, message in enumerate(result):
        if isinstance(message, AIMessageChunk):
            result[index] = message = to_whole_message(message)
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
        if len(old) < _WORTH_CACHING:
            return {None, *new_ids}.isdisjoint(map(_id_of, old))
        return _lacks_ids(old, {None, *new_ids})
    except (AttributeError, TypeError):  # Something in between is not a message yet
        return False


def _lacks_ids(messages: list[Any], ids: set[str | None]) -> bool:
    """The ids that are taken travel on a message that is neither recent nor likely to open other conversations too."""
    carrier = cache_of(messages[_WORTH_CACHING // 2])
    prefix, taken = carrier.pop(_TAKEN_IDS) or (Prefix(ignores_artifacts=True), set())
    if not prefix.is_unchanged_in(messages):
        prefix = prefix.settled_part(messages)
        taken = set(map(_id_of, messages[: len(prefix)]))
    added = messages[len(prefix) :]
    prefix.extend(added)
    taken.update(map(_id_of, added))
    lacks_them = taken.isdisjoint(ids)
    carrier.set(_TAKEN_IDS, (prefix, taken))
    return lacks_them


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
