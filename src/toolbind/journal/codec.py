"""Python values as tagged JSON. docs/storage.md has the format.

Messages and long strings go into the thread's table once, and records refer to them by position.
That is what keeps a thread's growth linear.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from toolbind.control import Command, Interrupt, Overwrite, Send
from toolbind.errors import StorageError
from toolbind.journal.types import UNSET, contents_of, find_class, is_storable, name_of, rebuild
from toolbind.messages import types as messages
from toolbind.messages.cache import Key, cache_of
from toolbind.messages.chunks import AIMessageChunk
from toolbind.messages.types import BaseMessage

LONG_STRING = 100
_SCATTERED = 12
_POSITION: Key[tuple[object, int]] = Key("journal position")

_MESSAGES: dict[str, BaseMessage] = {
    blank.type: blank
    for blank in (
        messages.HumanMessage(id=None),
        messages.AIMessage(id=None),
        messages.SystemMessage(id=None),
        messages.ToolMessage(id=None, tool_call_id=""),
        messages.ChatMessage(id=None, role=""),
        messages.RemoveMessage(""),
        AIMessageChunk(id=None),
        BaseMessage(id=None),
    )
}
_FACTORIES = {factory.__name__: factory for factory in (list, dict, set, int, float, str)}


class _Kind(NamedTuple):
    cls: type | None
    take_apart: Callable[[Any], Any]
    put_together: Callable[[Any], Any]


@cache
def _kinds() -> dict[str, _Kind]:
    import base64
    import datetime as dt
    import decimal
    import pathlib
    import uuid
    import zoneinfo

    def pairs(mapping: Any) -> list[Any]:
        return [list(pair) for pair in mapping.items()]

    def moment(parts: list[Any]) -> dt.datetime:
        value = dt.datetime.fromisoformat(parts[0])
        return value.astimezone(zoneinfo.ZoneInfo(parts[1])) if parts[1] else value

    return {
        "url": _Kind(None, list, _url),
        "bytearray": _Kind(bytearray, bytearray.hex, bytearray.fromhex),
        "dict": _Kind(dict, pairs, dict),
        "tuple": _Kind(tuple, list, tuple),
        "set": _Kind(set, list, set),
        "frozenset": _Kind(frozenset, list, frozenset),
        "float": _Kind(float, repr, float),
        "complex": _Kind(complex, repr, complex),
        "bytes": _Kind(bytes, lambda value: base64.b64encode(value).decode(), base64.b64decode),
        "datetime": _Kind(dt.datetime, lambda value: [value.isoformat(), getattr(value.tzinfo, "key", None)], moment),
        "date": _Kind(dt.date, dt.date.isoformat, dt.date.fromisoformat),
        "time": _Kind(dt.time, dt.time.isoformat, dt.time.fromisoformat),
        "timedelta": _Kind(dt.timedelta, lambda v: [v.days, v.seconds, v.microseconds], lambda v: dt.timedelta(*v)),
        "decimal": _Kind(decimal.Decimal, str, decimal.Decimal),
        "uuid": _Kind(uuid.UUID, str, uuid.UUID),
        "path": _Kind(type(pathlib.Path()), str, pathlib.Path),
        "deque": _Kind(collections.deque, lambda v: [list(v), v.maxlen], lambda v: collections.deque(*v)),
        "ordered": _Kind(collections.OrderedDict, pairs, collections.OrderedDict),
        "counter": _Kind(collections.Counter, pairs, lambda v: collections.Counter(dict(v))),
        "defaultdict": _Kind(
            collections.defaultdict,
            lambda value: [getattr(value.default_factory, "__name__", ""), pairs(value)],
            lambda parts: collections.defaultdict(_FACTORIES.get(parts[0]), parts[1]),
        ),
        "send": _Kind(Send, contents_of, lambda fields: Send(**fields)),
        "command": _Kind(Command, contents_of, lambda fields: Command(**fields)),
        "overwrite": _Kind(Overwrite, contents_of, lambda fields: Overwrite(**fields)),
        "interrupt": _Kind(Interrupt, contents_of, lambda fields: Interrupt(**fields)),
    }


def _url(parts: list[str]) -> Any:
    from pydantic import AnyHttpUrl, AnyUrl, HttpUrl

    return {"HttpUrl": HttpUrl, "AnyHttpUrl": AnyHttpUrl}.get(parts[0], AnyUrl)(parts[1])


@cache
def _tags() -> dict[type | None, str]:
    return {kind.cls: tag for tag, kind in _kinds().items()}


class Codec:
    """Encodes against one thread's table. Entries past `stored` are new, and go out with the next record."""

    def __init__(self) -> None:
        self.table: list[Any] = []
        self.stored = 0
        self.positions: dict[str, int] = {}
        self.lists: dict[int, int] = {}  # By its first message, where the latest scattered list stands
        self.identity = object()  # Messages remember this, not the codec, which would keep the whole thread alive

    def take_new(self) -> list[Any]:
        new, self.stored = self.table[self.stored :], len(self.table)
        return new

    def add_stored(self, entries: list[Any]) -> None:
        for entry in entries:
            if type(entry) is str:
                self.positions[entry] = len(self.table)
            elif type(entry) is list:
                self.lists[entry[0]] = len(self.table)
            self.table.append(entry)
        self.stored = len(self.table)

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if kind is str:
            return value if len(value) < LONG_STRING else {"$": self._string_position(value)}
        if value is None or kind is int or kind is bool or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            if value and all(isinstance(item, BaseMessage) for item in value):
                return {"$": self._spans_or_list([self.position(item) for item in value])}
            return [self.encode(item) for item in value]
        if kind is dict and "$" not in value and all(type(key) is str for key in value):
            return {key: self.encode(item) for key, item in value.items()}
        if isinstance(value, BaseMessage):
            return {"$": self.position(value)}
        if tag := _tags().get(kind):
            return {"$": tag, "v": self.encode(_kinds()[tag].take_apart(value))}
        if is_storable(kind):
            return {"$": "object", "class": name_of(kind), "v": self.encode(contents_of(value))}
        if isinstance(value, str | float):  # Such as numpy's
            return self.encode(str.__str__(value) if isinstance(value, str) else float(value))
        if kind.__module__ == "pydantic.networks" and kind.__name__.endswith("Url"):
            return {"$": "url", "v": [kind.__name__, str(value)]}
        raise StorageError(
            f"A {kind.__module__}.{kind.__qualname__} cannot be stored in a thread. Use JSON values, messages, dates, "
            "enums, dataclasses or pydantic models; pass clients and other live objects as the run's context."
        )

    def _spans_or_list(self, positions: list[int]) -> Any:
        """A scattered list goes into the table, as what it adds to the last one that began alike."""
        if len(spans := _spans(positions)) <= _SCATTERED:
            return spans
        base = self.lists.get(positions[0])
        old = self._positions_in(base)
        keep = next((at for at, (a, b) in enumerate(zip(old, positions, strict=False)) if a != b), None)
        keep = min(len(old), len(positions)) if keep is None else keep
        if keep < len(positions) or keep < len(old):
            self.table.append([positions[0], base, keep, _spans(positions[keep:])])
            self.lists[positions[0]] = len(self.table) - 1
        return self.lists[positions[0]]

    def _positions_in(self, position: int | None) -> list[int]:
        chain, positions = [], list[int]()
        while position is not None:
            chain.append(self.table[position])
            position = chain[-1][1]
        for _, _, keep, spans in reversed(chain):
            positions[keep:] = _expand(spans)
        return positions

    def _string_position(self, text: str) -> int:
        if text not in self.positions:
            self.positions[text] = len(self.table)
            self.table.append(text)
        return self.positions[text]

    def position(self, message: BaseMessage) -> int:
        """Where the message, as it is now, stands in the table."""
        cache = cache_of(message)
        known = cache.get(_POSITION)
        if known is not None and known[0] is self.identity:
            return known[1]
        blank = _MESSAGES.get(message.type, _MESSAGES["base"])
        entry = {"type": blank.type}
        if type(message) is not type(blank):
            entry["class"] = name_of(type(message))
        for key, value in vars(message).items():
            default = vars(blank).get(key, self)
            if type(value) is not type(default) or value != default:
                entry[key] = value if type(value) is str else self.encode(value)
        self.table.append(entry)
        cache.set(_POSITION, (self.identity, len(self.table) - 1))
        return len(self.table) - 1

    def decode(self, data: Any, lenient: bool = False) -> Any:
        """A fresh value. If `lenient`, an object of an unknown class comes back as its fields."""
        if type(data) is list:
            return [self.decode(item, lenient) for item in data]
        if type(data) is not dict:
            return data
        tag = data.get("$")
        if tag is None:
            return {key: item if type(item) is str else self.decode(item, lenient) for key, item in data.items()}
        if type(tag) is int:
            return self._entry(tag, lenient)
        if type(tag) is list:
            return [self._entry(at, lenient) for at in _expand(tag)]
        contents = self.decode(data["v"], lenient)
        if tag != "object":
            return _kinds()[tag].put_together(contents)
        if cls := find_class(data["class"]):
            return rebuild(cls, contents)
        if lenient:
            return {k: v for k, v in contents.items() if k != UNSET} if isinstance(contents, dict) else contents
        raise StorageError(
            f"The thread holds a {data['class']!r}, and no such dataclass, enum or pydantic model is loaded. "
            "Import the module that defines it before you use the thread."
        )

    def _entry(self, position: int, lenient: bool) -> Any:
        entry = self.table[position]
        if type(entry) is str:
            return entry
        if type(entry) is list:
            return [self._entry(at, lenient) for at in self._positions_in(position)]
        fields = self.decode(entry, lenient)
        blank = _MESSAGES[fields.pop("type")]
        cls = find_class(fields.pop("class")) if "class" in fields else None
        message = object.__new__(cls if cls and issubclass(cls, BaseMessage) else type(blank))
        empty = {key: type(value)() if isinstance(value, dict | list) else value for key, value in vars(blank).items()}
        message.__dict__ = empty | fields
        cache_of(message).set(_POSITION, (self.identity, position))
        return message


def _expand(spans: list[int]) -> list[int]:
    return [at for start, count in zip(spans[::2], spans[1::2], strict=True) for at in range(start, start + count)]


def _spans(positions: list[int]) -> list[int]:
    """[4, 5, 6, 9] as [4, 3, 9, 1]: each start, then its count."""
    spans: list[int] = []
    for position in positions:
        if spans and spans[-2] + spans[-1] == position:
            spans[-1] += 1
        else:
            spans += (position, 1)
    return spans
