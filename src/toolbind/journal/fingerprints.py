"""What a value was when it was last stored, in a form that is quick to compare.

Changes are found by comparing, and not by watching writes, so a value that a node changes in place is stored too.
A text is its own fingerprint. A conversation is known by its `Prefix`. Any other value is dumped to bytes in C, and is
taken apart in Python only where its bytes differ. One with large items is taken apart at once, so that its texts are
not copied.

Pickle is quicker for a whole value, and marshal for each of its many parts. Marshal is given only what pickle has found
to be plain, since it would never be done with a value that holds itself.
"""

from __future__ import annotations

import marshal
from collections import OrderedDict
from collections.abc import Sized
from itertools import repeat
from typing import Any, TypeAlias

from toolbind.journal.codec import Codec
from toolbind.journal.pickling import pickled
from toolbind.journal.types import contents_of, has_fields
from toolbind.messages.prefix import Prefix
from toolbind.messages.types import BaseMessage

Fingerprint: TypeAlias = Any  # Equal exactly as long as the value is unchanged. `parts_of` gives its shape

ABSENT = object()

_SCALARS = (int, float, bool, type(None), bytes, str)
_CONTAINERS = (dict, list, set)
_MAY_BE_PLAIN = (*_CONTAINERS, tuple, frozenset)
_FORM = 2  # Of marshal: the last in which equal values have equal bytes. They are only compared, and never stored
_WORTH_DUMPING = 32  # Items. A smaller value with objects in it is quicker to take apart
_LARGE_ITEM = 2000  # Bytes


class Conversation:
    """A list of messages. One that has grown from it shares its prefix and its lists, and has a greater `length`."""

    __slots__ = ("all_messages", "all_positions", "length", "prefix")

    def __init__(self, prefix: Prefix, all_messages: list[BaseMessage], all_positions: list[int]) -> None:
        self.prefix = prefix
        self.all_messages = all_messages
        self.all_positions = all_positions  # In the thread's table
        self.length = len(all_positions)

    def __eq__(self, other: object) -> bool:
        if type(other) is not Conversation or other.length != self.length:
            return False
        return other.prefix is self.prefix or parts_of(other) == parts_of(self)

    def messages_if_unchanged(self) -> list[BaseMessage] | None:
        if self.length == len(self.prefix) and self.prefix.is_unchanged_in(self.all_messages):
            return self.all_messages.copy()
        return None


class Dump:
    """A list, a dict or a set of `length` items.

    `data` is marshal's if the value is plain, and then its `parts` are made when needed. Otherwise it is pickle's.
    """

    __slots__ = ("data", "length", "parts", "pickle")

    def __init__(self, data: bytes, length: int, parts: Fingerprint = None, pickle: bytes | None = None) -> None:
        self.data = data
        self.length = length
        self.parts = parts
        self.pickle = pickle

    def __eq__(self, other: object) -> bool:
        return type(other) is Dump and (other.data == self.data or _have_equal_parts(self, other))


def _have_equal_parts(one: Dump, other: Dump) -> bool:
    """Equal objects may pickle differently."""
    return one.parts is not None and other.parts is not None and bool(one.parts == other.parts)


def fingerprint(value: Any, codec: Codec, old: Fingerprint = None) -> Fingerprint:
    """`old` is the value's last fingerprint, which saves work."""
    kind = type(value)
    if kind is str:
        return value
    if kind in _SCALARS:
        return marshal.dumps(value, _FORM)  # It tells 1 from True
    if kind is list and value and isinstance(value[0], BaseMessage):
        return _of_conversation(value, codec, old) or _parts(value, codec)
    if kind not in _CONTAINERS:
        return _parts(value, codec, old)
    if type(old) is not Dump and _has_large_items(value, size_of(old)):
        return _parts(value, codec, old)
    pickle = pickled(value, codec)
    if pickle is None:
        return _of_objects(value, codec, old)
    if type(old) is Dump and old.pickle == pickle:
        return old
    if _has_large_items(value, len(pickle)):
        return _parts(value, codec, old)
    return Dump(marshal.dumps(value, _FORM), len(value), pickle=pickle)


def _has_large_items(value: Sized, size: int) -> bool:
    return size > _LARGE_ITEM * len(value) > 0


def _of_conversation(value: list[Any], codec: Codec, old: Fingerprint) -> Conversation | None:
    known: Conversation = old
    if type(old) is not Conversation:
        known = Conversation(Prefix(), [], [])
    elif not old.prefix.is_unchanged_in(value):
        kept = old.prefix.settled_part(value)
        known = Conversation(kept, old.all_messages[: len(kept)], old.all_positions[: len(kept)])
    added = value[len(known.prefix) :]
    if not all(isinstance(item, BaseMessage) for item in added):
        return None
    positions = list(map(codec.position, added))  # First, since it may fail
    known.prefix.extend(added)
    known.all_positions += positions
    known.all_messages += added
    return Conversation(known.prefix, known.all_messages, known.all_positions)


def _of_objects(value: Any, codec: Codec, old: Fingerprint) -> Fingerprint:
    """For a value with objects in it, such as dates or dataclasses."""
    if len(value) < _WORTH_DUMPING:
        return _parts(value, codec, old)
    data = pickled(value, codec, with_objects=True)
    if data is None or _has_large_items(value, len(data)):
        return _parts(value, codec, old)
    return old if type(old) is Dump and old.data == data else Dump(data, len(value), _parts(value, codec, old))


def _parts(value: Any, codec: Codec, old: Fingerprint = None) -> Fingerprint:
    """The value's outer shape, with a fingerprint in place of each item."""
    kind = type(value)
    earlier = old.parts if type(old) is Dump else old
    if kind is list:
        return [item if type(item) is str else _of_item(item, codec) for item in value]
    if kind is set:
        return {as_bytes(item, codec) for item in value}
    if kind is dict and all(type(key) in (str, int) for key in value):
        known = earlier if type(earlier) is OrderedDict else {}
        # Unlike a dict's, its equality counts the order
        return OrderedDict({key: fingerprint(item, codec, known.get(key)) for key, item in value.items()})
    if has_fields(kind):
        return kind, fingerprint(contents_of(value), codec, earlier[1] if type(earlier) is tuple else None)
    return as_bytes(value, codec)


def _of_item(item: object, codec: Codec) -> int | bytes:
    return codec.position(item) if isinstance(item, BaseMessage) else as_bytes(item, codec)


def parts_of(known: Fingerprint) -> Fingerprint:
    """A list, a set or an `OrderedDict` of fingerprints, a class with its fields', a text, or bytes for the rest."""
    if type(known) is Conversation:
        return known.all_positions[: known.length]
    if type(known) is not Dump:
        return known
    if known.parts is None:
        known.parts = _plain_parts(marshal.loads(known.data)) or known.data
    return known.parts


def _plain_parts(value: Any) -> Fingerprint:
    if type(value) is list:
        return [item if type(item) is str else marshal.dumps(item, _FORM) for item in value]
    if type(value) is set:
        return set(map(marshal.dumps, value, repeat(_FORM)))
    if not all(type(key) in (str, int) for key in value):
        return None
    return OrderedDict(zip(value, map(_of_plain, value.values()), strict=True))


def _of_plain(value: Any) -> Fingerprint:
    kind = type(value)
    if kind is str:
        return value
    data = marshal.dumps(value, _FORM)
    return Dump(data, len(value)) if kind in _CONTAINERS else data


def as_bytes(value: Any, codec: Codec) -> bytes:
    kind = type(value)
    if kind in _SCALARS or (kind in _MAY_BE_PLAIN and pickled(value, codec)):
        return marshal.dumps(value, _FORM)
    return marshal.dumps((codec.encode(value), ...), _FORM)  # The ellipsis tells an object from its encoding


def size_of(known: Fingerprint) -> int:
    """About how many bytes the value takes. Messages are left out, since the table holds each only once."""
    kind = type(known)
    if kind is str or kind is bytes:
        return len(known)
    if kind is Dump:
        return len(known.data)
    if kind is tuple:
        return size_of(known[1])
    if kind is OrderedDict:
        return sum(map(size_of, known.values())) + 16 * len(known)
    if kind is list or kind is set:
        return sum(map(size_of, known)) + 8 * len(known)
    return 0


def may_be_of(known: Fingerprint, value: Any) -> bool:
    """A quick test, which rules out most other values."""
    if type(known) is bytes:
        return type(value) not in (list, set)
    if type(known) is tuple:
        return known[0] is type(value)
    length = known.length if type(known) is Dump else len(known)
    return type(value) in _CONTAINERS and len(value) == length


def plain_members(parts: set[bytes]) -> list[object] | None:
    """Members of a set from their fingerprints. `None` unless all are texts or whole numbers."""
    members = list(map(marshal.loads, sorted(parts)))
    return members if all(type(member) in (str, int) for member in members) else None
