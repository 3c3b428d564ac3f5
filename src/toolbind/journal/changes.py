"""How a state key changed, so that a checkpoint stores the difference and not the whole.

    ["=", value]         set
    ["+", tail]          append to a list or a string, or add to a set
    ["~", keep, tail]    keep the first `keep` items of a list, then append
    ["|", changes]       change some keys of a dict or fields of an object: pairs of the key and one of these

Changes are found by comparing with a fingerprint of the last stored value, not by watching writes,
so a value that a node changes in place is stored too.
"""

from __future__ import annotations

import marshal
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeAlias

from toolbind.errors import StorageError
from toolbind.journal.codec import LONG_STRING, Codec, shared_length
from toolbind.journal.records import Change, Encoded
from toolbind.journal.types import contents_of, has_fields, rebuild
from toolbind.messages.cache import EMPTY_PREFIX, Prefix
from toolbind.messages.types import BaseMessage

Version: TypeAlias = "tuple[Change, Version | None]"  # A change, and the version that it applies to
# Equal exactly as long as the value is unchanged. It keeps the shape of lists, dicts, sets and objects
Fingerprint: TypeAlias = Any

ABSENT = object()
_SCALARS = {int, float, bool, type(None)}


class Conversation(list[int]):
    """The fingerprint of a list of messages: their positions in the thread's table."""

    messages: list[BaseMessage]
    prefix: Prefix  # Checks them all at once


def fingerprint(value: Any, codec: Codec, old: Fingerprint = None) -> Fingerprint:
    """`old` is the value's last fingerprint, which saves work on a conversation that has only grown."""
    kind = type(value)
    if kind is str:
        return value
    if kind is list:
        return _of_conversation(value, codec, old) or [_of_list_item(item, codec) for item in value]
    if kind is dict and all(type(key) in (str, int) for key in value):
        return OrderedDict({key: fingerprint(item, codec) for key, item in value.items()})  # Its equality counts order
    if kind is set:
        return {_as_bytes(item, codec) for item in value}
    if kind not in _SCALARS and has_fields(kind):
        return kind, fingerprint(contents_of(value), codec)
    return _as_bytes(value, codec)


def _of_conversation(value: list[Any], codec: Codec, old: Fingerprint) -> Conversation | None:
    if not value or not isinstance(value[0], BaseMessage):
        return None
    conversation = Conversation()
    known = EMPTY_PREFIX
    if type(old) is Conversation and old.prefix.is_unchanged_in(value):
        conversation += old
        known = old.prefix
    added = value[len(known) :]
    if not all(isinstance(item, BaseMessage) for item in added):
        return None
    conversation += map(codec.position, added)
    conversation.messages = value.copy()
    conversation.prefix = known.extended(added)
    return conversation


def _of_list_item(item: object, codec: Codec) -> int | bytes:
    if isinstance(item, BaseMessage):
        return codec.position(item)
    return _as_bytes(item, codec)


def _as_bytes(value: Any, codec: Codec) -> bytes:
    try:
        return marshal.dumps(value, 2)  # Fast, and it tells 1 from True. These bytes are only ever compared
    except ValueError:
        return marshal.dumps((codec.encode(value), ...), 2)  # The ellipsis tells an object from its encoding


def change_between(old: Fingerprint, new: Fingerprint, value: Any, codec: Codec) -> Change:
    """The change that leads to `value`, given the fingerprints of the stored value and of this one."""
    if old:
        change = _partial_change(old, new, value, codec)
        if change:
            return change
    return ["=", codec.encode(value)]


def _partial_change(old: Fingerprint, new: Fingerprint, value: Any, codec: Codec) -> Change | None:
    if isinstance(new, list) and isinstance(old, list):
        if new[: len(old)] == old:
            return ["+", codec.encode(value[len(old) :])]
        keep = shared_length(old, new)
        return ["~", keep, codec.encode(value[keep:])] if keep else None
    kind = type(new)
    if kind is not type(old):
        return None
    if kind is str and len(old) >= LONG_STRING and new.startswith(old):
        return ["+", codec.encode(value[len(old) :])]
    if kind is OrderedDict and list(new)[: len(old)] == list(old):
        changed = [key for key in new if old.get(key, ABSENT) != new[key]]
        return ["|", [[key, change_between(old.get(key), new[key], value[key], codec)] for key in changed]]
    if kind is set and old <= new:
        return ["+", codec.encode({item for item in value if _as_bytes(item, codec) not in old})]
    if kind is tuple and old[0] is new[0]:  # Objects of one class, with the fingerprints of their fields
        return _partial_change(old[1], new[1], contents_of(value), codec)
    return None


def value_at(version: Version, decode: Callable[[Encoded], object]) -> object:
    """Go back to the last change that set the whole value, and apply those that followed it."""
    change, earlier = version
    changes = [change]
    while change[0] != "=" and earlier is not None:
        change, earlier = earlier
        changes.append(change)
    value = None
    for change in reversed(changes):
        value = _apply(change, value, decode)
    return value


def _apply(change: Change, value: Any, decode: Callable[[Encoded], Any]) -> Any:
    match change:
        case ["=", whole]:
            return decode(whole)
        case ["+", tail] if isinstance(value, set):
            value |= decode(tail)
        case ["+", tail]:
            value += decode(tail)
        case ["~", keep, tail]:
            value[keep:] = decode(tail)
        case ["|", changes] if isinstance(value, dict):
            value.update({key: _apply(inner, value.get(key), decode) for key, inner in changes})
        case ["|", _]:
            return rebuild(type(value), _apply(change, contents_of(value), decode))
        case _:
            raise StorageError(f"A stored change is damaged: {change!r:.80}")
    return value
