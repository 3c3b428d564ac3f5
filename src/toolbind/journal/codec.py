"""Python values as tagged JSON. docs/storage.md has the format.

Messages and long strings go into the thread's table once, and records refer to them by position.
That is what keeps a thread's growth linear.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from toolbind.errors import StorageError
from toolbind.journal.records import FORMAT_2, Change, Encoded, Record, kind_of
from toolbind.journal.stored_messages import POSITION, decoded_message, sealed_messages, to_entry
from toolbind.journal.tags import tagged_types, tags_by_class
from toolbind.journal.types import UNSET, contents_of, find_class, is_storable, name_of, rebuild
from toolbind.journal.versions import Version, apply_change, value_at
from toolbind.messages.sealing import cache_of
from toolbind.messages.types import BaseMessage
from toolbind.util.collector import collector_paused

LONG_STRING = 100
_MAX_INLINE_SPANS = 6
_WORTH_DEFERRING = 128  # Entries. The messages of a smaller table are decoded at once


class Codec:
    """Encodes against one thread's table, whose entries are strings, messages (dicts) and lists of messages."""

    def __init__(self) -> None:
        self.table: list[Encoded] = []
        self.identity = object()  # Messages remember this, not the codec, which would keep the whole thread alive
        self.states: dict[int, dict[str, Version]] = {}  # By the record that made each. A value may refer to one
        self.needs_format_2 = False  # For what has been encoded since the last record
        self._stored = 0  # Entries from here on are new, and go out with the next record
        self._strings: dict[str, int] = {}
        self._lists: dict[int, int] = {}  # By its first message, where the latest list of messages stands

    def has_unstored_entries(self) -> bool:
        return len(self.table) > self._stored

    def take_new(self) -> list[Encoded]:
        new = self.table[self._stored :]
        self._stored = len(self.table)
        return new

    def completed(self, record: Record) -> Record:
        """With what encoding its values has brought: new entries for the table, and the need for format 2."""
        if self.has_unstored_entries():
            record = {**record, "v": self.take_new()}
        if self.needs_format_2:
            record = {**record, "t": kind_of(record) + FORMAT_2}
            self.needs_format_2 = False
        return record

    def add_stored(self, entries: Iterable[Encoded]) -> None:
        for entry in entries:
            if type(entry) is str:
                self._strings[entry] = len(self.table)
            elif type(entry) is list:
                self._lists[entry[0]] = len(self.table)
            self.table.append(entry)
        self._stored = len(self.table)

    # Encoding

    def encode(self, value: Any) -> Encoded:
        kind = type(value)
        if kind is str:
            if len(value) < LONG_STRING:
                return value
            return {"$": self.string_position(value)}
        if value is None or kind is int or kind is bool or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            if value and all(isinstance(item, BaseMessage) for item in value):
                return {"$": self._encode_positions([self.position(item) for item in value])}
            return [self.encode(item) for item in value]
        if kind is dict and "$" not in value and all(type(key) is str for key in value):
            return {key: self.encode(item) for key, item in value.items()}
        if isinstance(value, BaseMessage):
            return {"$": self.position(value)}
        return self._encode_tagged(value)

    def _encode_tagged(self, value: object) -> Encoded:
        kind = type(value)
        tag = tags_by_class().get(kind)
        if tag:
            return {"$": tag, "v": self.encode(tagged_types()[tag].take_apart(value))}
        if is_storable(kind):
            return {"$": "object", "class": name_of(kind), "v": self.encode(contents_of(value))}
        if isinstance(value, str):  # A subclass, such as numpy's
            return self.encode(str.__str__(value))
        if isinstance(value, float):
            return self.encode(float(value))
        if kind.__module__ == "pydantic.networks" and kind.__name__.endswith("Url"):
            return {"$": "url", "v": [kind.__name__, str(value)]}
        raise StorageError(
            f"A {kind.__module__}.{kind.__qualname__} cannot be stored in a thread. Use JSON values, messages, dates, "
            "enums, dataclasses or pydantic models; pass clients and other live objects as the run's context."
        )

    def string_position(self, text: str) -> int:
        if text not in self._strings:
            self._strings[text] = len(self.table)
            self.table.append(text)
        return self._strings[text]

    def position(self, message: BaseMessage) -> int:
        """Where the message, as it is now, stands in the table."""
        position = self.known_position(message)
        if position is None:
            self.table.append(to_entry(message, self.encode))
            position = len(self.table) - 1
            cache_of(message).set(POSITION, (self.identity, position))
        return position

    def known_position(self, message: BaseMessage) -> int | None:
        known = cache_of(message).get(POSITION)
        if known is not None and known[0] is self.identity:
            return known[1]
        return None

    def _encode_positions(self, positions: list[int]) -> list[int] | int:
        """A few spans, or a table entry for a scattered list: what it adds to the last list that began alike."""
        spans = _to_spans(positions)
        if len(spans) <= 2 * _MAX_INLINE_SPANS:
            return spans
        first = positions[0]
        base = self._lists.get(first)
        old = self._positions_at(base)
        if positions != old:
            keep = shared_length(old, positions)
            self.table.append([first, base, keep, _to_spans(positions[keep:])])
            self._lists[first] = len(self.table) - 1
        return self._lists[first]

    def _positions_at(self, position: int | None) -> list[int]:
        chain = []
        while position is not None:
            _first, position, keep, spans = self.table[position]
            chain.append((keep, spans))
        positions: list[int] = []
        for keep, spans in reversed(chain):
            positions[keep:] = _from_spans(spans)
        return positions

    # Decoding

    def decode(self, data: Encoded, lenient: bool = False) -> Any:
        """A fresh value. If `lenient`, an object of an unknown class comes back as its fields."""
        if type(data) is list:
            return [self.decode(item, lenient) for item in data]
        if type(data) is not dict:
            return data
        tag = data.get("$")
        if tag is None:
            # The test saves a call for each string, and most values are strings
            return {key: item if type(item) is str else self.decode(item, lenient) for key, item in data.items()}
        if type(tag) is int:
            return self._decode_entry(tag, lenient)
        if type(tag) is list:
            return self._decode_messages(_from_spans(tag), lenient)
        if tag == "state":
            return self._decode_reference(lenient, *data["v"])
        contents = self.decode(data["v"], lenient)
        if tag == "object":
            return _to_object(data["class"], contents, lenient)
        return tagged_types()[tag].put_together(contents)

    def _decode_entry(self, position: int, lenient: bool) -> object:
        entry = self.table[position]
        if type(entry) is str:
            return entry
        if type(entry) is list:
            return self._decode_messages(self._positions_at(position), lenient)
        return decoded_message(self, position, lenient)

    def _decode_messages(self, positions: list[int], lenient: bool) -> list[BaseMessage]:
        if len(self.table) < _WORTH_DEFERRING:
            return [decoded_message(self, position, lenient) for position in positions]
        with collector_paused(len(positions)):
            return sealed_messages(self, positions, lenient)

    def _decode_reference(self, lenient: bool, seq: int, key: str, change: Change | None = None) -> object:
        decode = partial(self.decode, lenient=lenient)
        value = value_at(self.states[seq][key], decode)
        return apply_change(change, value, decode) if change else value


def _to_object(class_name: str, contents: object, lenient: bool) -> object:
    cls = find_class(class_name)
    if cls:
        try:
            return rebuild(cls, contents)
        except (ValueError, LookupError, TypeError, AttributeError) as error:  # Such as an enum's member that is gone
            if not lenient:
                raise StorageError(
                    f"The thread holds a {class_name!r} that no longer fits its class: {error!r}. "
                    "Give the class back what it has lost."
                ) from None
    if not lenient:
        raise StorageError(
            f"The thread holds a {class_name!r}, and no such dataclass, enum or pydantic model is loaded. "
            "Import the module that defines it before you use the thread."
        )
    if isinstance(contents, dict):
        contents.pop(UNSET, None)
    return contents


def shared_length(one: Sequence[object], other: Sequence[object]) -> int:
    """How many items two sequences begin with alike."""
    for index, (left, right) in enumerate(zip(one, other, strict=False)):
        if left != right:
            return index
    return min(len(one), len(other))


def _to_spans(positions: list[int]) -> list[int]:
    """[4, 5, 6, 9] as [4, 3, 9, 1]: each start, then its count."""
    spans: list[int] = []
    for position in positions:
        if spans and spans[-2] + spans[-1] == position:
            spans[-1] += 1
        else:
            spans += (position, 1)
    return spans


def _from_spans(spans: list[int]) -> list[int]:
    positions: list[int] = []
    for start, count in zip(spans[::2], spans[1::2], strict=True):
        positions += range(start, start + count)
    return positions
