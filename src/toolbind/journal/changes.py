"""How a state key changed, so that a checkpoint stores the difference and not the whole.

    ["=", value]         set
    ["+", tail]          append to a list or a string, or add to a set
    ["~", keep, tail]    keep the first `keep` items of a list, then append
    ["|", changes]       change some keys of a dict or fields of an object: pairs of the key and one of these

Changes are found by comparing with an imprint of the last stored value, not by watching writes,
so a value that a node changes in place is stored too.
"""

from __future__ import annotations

import marshal
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeAlias

from toolbind.journal.codec import LONG_STRING, Codec
from toolbind.journal.types import contents_of, has_fields, rebuild
from toolbind.messages.cache import EMPTY_PREFIX, Prefix
from toolbind.messages.types import BaseMessage

Change: TypeAlias = list[Any]
Version: TypeAlias = "tuple[Change, Version | None]"  # A change, and the version that it applies to

ABSENT: Any = object()
_SCALARS = {int, float, bool, type(None)}


class Conversation(list[int]):
    """The imprint of a list of messages, with what is needed to check them all at once."""

    messages: list[BaseMessage]
    prefix: Prefix


def imprint(value: Any, codec: Codec, old: Any = None) -> Any:
    """Something that stays equal exactly as long as the value is unchanged. It keeps the shape of containers."""
    kind = type(value)
    if kind is str:
        return value
    if kind is list and value and isinstance(value[0], BaseMessage) and (found := _conversation(value, codec, old)):
        return found
    if kind is list:
        position = codec.position
        return [position(item) if isinstance(item, BaseMessage) else _leaf(item, codec) for item in value]
    if kind is dict and all(type(key) in (str, int) for key in value):
        return OrderedDict({key: imprint(item, codec) for key, item in value.items()})  # Its equality counts order
    if kind is set:
        return {_leaf(item, codec) for item in value}
    if kind not in _SCALARS and has_fields(kind):
        return kind, imprint(contents_of(value), codec)
    return _leaf(value, codec)


def _conversation(value: list[Any], codec: Codec, old: Any) -> Conversation | None:
    prefix = old.prefix if type(old) is Conversation and old.prefix.is_unchanged_in(value) else EMPTY_PREFIX
    added = value[len(prefix) :]
    if not all(isinstance(item, BaseMessage) for item in added):
        return None
    new = Conversation(old if prefix else ())
    new += map(codec.position, added)
    new.messages, new.prefix = value.copy(), prefix.extended(added)
    return new


def _leaf(value: Any, codec: Codec) -> Any:
    try:
        return marshal.dumps(value, 2)  # Fast, and it tells 1 from True. These bytes are only ever compared
    except ValueError:
        return marshal.dumps((codec.encode(value), ...), 2)


def change_between(old: Any, new: Any, value: Any, codec: Codec) -> Change:
    """The change that leads to `value`, given the imprints of the stored value and of this one."""
    kind = type(new)
    if old and (kind is type(old) or (isinstance(new, list) and isinstance(old, list))):
        if isinstance(new, list):
            if new[: len(old)] == old:
                return ["+", codec.encode(value[len(old) :])]
            keep = next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), len(new))
            if keep:
                return ["~", keep, codec.encode(value[keep:])]
        elif kind is str and len(old) >= LONG_STRING and new.startswith(old):
            return ["+", codec.encode(value[len(old) :])]
        elif kind is OrderedDict and list(new)[: len(old)] == list(old):
            changed = [key for key in new if old.get(key, ABSENT) != new[key]]
            return ["|", [[key, change_between(old.get(key), new[key], value[key], codec)] for key in changed]]
        elif kind is set and old <= new:
            return ["+", codec.encode({item for item in value if _leaf(item, codec) not in old})]
        elif kind is tuple and old[0] is new[0]:
            change = change_between(old[1], new[1], contents_of(value), codec)
            if change[0] == "|":
                return change
    return ["=", codec.encode(value)]


def value_at(version: Version, decode: Callable[[Any], Any]) -> Any:
    changes = []
    link: Version | None = version
    while link is not None:
        changes.append(link[0])
        link = None if link[0][0] == "=" else link[1]
    value = None
    for change in reversed(changes):
        value = _apply(change, value, decode)
    return value


def _apply(change: Change, value: Any, decode: Callable[[Any], Any]) -> Any:
    if change[0] == "|":
        contents = value if isinstance(value, dict) else contents_of(value)
        contents.update({key: _apply(inner, contents.get(key), decode) for key, inner in change[1]})
        return value if contents is value else rebuild(type(value), contents)
    data = decode(change[-1])
    if change[0] == "=":
        return data
    if change[0] == "~":
        del value[change[1] :]
    if isinstance(value, set):
        value |= data
    else:
        value += data
    return value
