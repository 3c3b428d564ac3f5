"""A message as an entry of a thread's table: its difference from the blank one of its type."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from toolbind.journal.records import Encoded
from toolbind.journal.types import find_class, name_of
from toolbind.messages import types as messages
from toolbind.messages.cache import Key
from toolbind.messages.chunks import AIMessageChunk
from toolbind.messages.sealing import SEALABLE, Fields, Hidden, MessageCache, cache_of, set_fields, set_hidden
from toolbind.messages.types import BaseMessage
from toolbind.util.values import clone

POSITION: Key[tuple[object, int]] = Key("journal position")  # With the identity of the codec whose table it is in

_NO_DEFAULT = object()
_BLANKS: dict[str, BaseMessage] = {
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
_DEFAULTS = {name: vars(blank) for name, blank in _BLANKS.items()}
_CONTAINERS = {
    name: [key for key, value in each.items() if type(value) in (dict, list)] for name, each in _DEFAULTS.items()
}
_SEALABLE = {  # With the keys that an entry may have and still be decoded later
    name: (type(blank), {"type", *_DEFAULTS[name]}) for name, blank in _BLANKS.items() if type(blank) in SEALABLE
}
_NOT_SEALABLE: tuple[type[BaseMessage], set[str]] = (BaseMessage, set())


class Table(Protocol):
    table: list[Encoded]
    identity: object

    def decode(self, data: Encoded, lenient: bool = False) -> Any: ...


def to_entry(message: BaseMessage, encode: Callable[[object], Encoded]) -> Encoded:
    blank = _BLANKS.get(message.type, _BLANKS["base"])
    defaults = _DEFAULTS[blank.type]
    entry = {"type": blank.type}
    if type(message) is not type(blank):
        entry["class"] = name_of(type(message))
    for key, value in vars(message).items():
        default = defaults.get(key, _NO_DEFAULT)
        if type(value) is type(default) and value == default:
            continue
        # The message is in the table itself, so its own text needs no entry
        entry[key] = value if type(value) is str else encode(value)
    return entry


def decoded_message(codec: Table, position: int, lenient: bool) -> BaseMessage:
    fields = _with_defaults(codec.decode(codec.table[position], lenient))
    cls = type(_BLANKS[codec.table[position]["type"]])
    if "class" in fields:
        found = find_class(fields.pop("class"))
        if found and issubclass(found, BaseMessage):
            cls = found
    message = object.__new__(cls)
    set_fields(message, fields)
    cache_of(message).set(POSITION, (codec.identity, position))
    return message


def _with_defaults(stored: Fields) -> Fields:
    kind = stored.pop("type")
    fields = _DEFAULTS[kind].copy()
    for key in _CONTAINERS[kind]:
        fields[key] = fields[key].copy()
    fields.update(stored)
    return fields


def sealed_messages(codec: Table, positions: list[int], lenient: bool) -> list[BaseMessage]:
    """Only the text and the id of each are at hand. The rest is decoded when it is first read."""
    found = []
    for position in positions:
        entry = codec.table[position]
        cls, usual_keys = _SEALABLE.get(entry["type"], _NOT_SEALABLE)
        id = entry.get("id")
        if type(id) is not str or not usual_keys.issuperset(entry) or _has_tags(entry):
            found.append(decoded_message(codec, position, lenient))
            continue
        content = entry.get("content", "")
        message = object.__new__(cls)
        set_fields(message, {"content": content, "id": id} if type(content) is str else {"id": id})
        set_hidden(message, _Stored(entry, codec.identity, position))
        found.append(message)
    return found


def _has_tags(data: Encoded) -> bool:
    """Such an entry is decoded at once: it needs a class that may be gone, or the table, which it would keep alive."""
    if type(data) is dict:
        if "$" in data:
            return True
        data = data.values()
    for item in data:  # noqa: SIM110 (`any` takes twice as long)
        if type(item) in (dict, list) and _has_tags(item):
            return True
    return False


class _Stored(Hidden):
    __slots__ = ("_entry", "_position", "_table")

    gives_copies = True

    def __init__(self, entry: Encoded, table: object, position: int) -> None:
        self.seal = None
        self._entry = entry
        self._table = table
        self._position = position

    def fields(self) -> Fields:
        return _with_defaults(clone(self._entry))

    def new_cache(self) -> MessageCache:
        cache = MessageCache(None)
        cache.set(POSITION, (self._table, self._position))
        return cache
