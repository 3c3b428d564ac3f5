"""The objects in LangGraph's checkpoints, as toolbind's own or the program's.

LangGraph's serializer imports whichever module the data names, and gives a plain dict where that fails. Here a class
must be loaded already, and one that is not becomes an `Unreadable`, which is reported with the key that holds it.
"""

from __future__ import annotations

import dataclasses
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from importlib import import_module
from types import ModuleType
from typing import Any

from toolbind.control import Command, Interrupt, Overwrite, Send
from toolbind.journal.types import find_class, is_storable, rebuild
from toolbind.messages.convert import to_message
from toolbind.messages.types import BaseMessage

MAIN = "__main__"

# The codes of msgpack extensions that do not hold a module, a class name and the contents
_ARRAY = 6
_SNAPSHOT = 7
_TRANSCRIPT = 8

_LEFT_TO_LANGGRAPH = {"datetime", "decimal", "pathlib", "pathlib._local", "uuid", "zoneinfo"}
_LEFT_TO_LANGGRAPH |= {"langchain_core.documents.base"}

_CONSTRUCTORS: dict[tuple[str, str], Callable[[Any], object]] = {
    ("builtins", "set"): set,
    ("builtins", "frozenset"): frozenset,
    ("collections", "deque"): deque,
    ("langgraph.types", "Send"): lambda args: Send(args[0], args[1]),
    ("langgraph.types", "Command"): lambda fields: Command(**fields),
    ("langgraph.types", "Overwrite"): lambda fields: Overwrite(fields["value"]),
    ("langgraph.types", "Interrupt"): lambda fields: Interrupt(
        fields["value"], fields.get("id") or "|".join(fields.get("ns") or ()), fields.get("response_schema")
    ),
}


class Unreadable:
    """Stands where a value could not be read. The journal refuses it, so it cannot be stored by mistake."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


class ObjectReader:
    """A serializer for LangGraph's savers that only reads. `script` is the module of FILE. Use one for each thread."""

    def __init__(self, script: ModuleType | None) -> None:
        self.script = script
        self.has_met_main = False  # The program ran as a script, so its classes are known under `__main__`
        self._msgpack = import_module("ormsgpack")
        serializers = import_module("langgraph.checkpoint.serde.jsonplus")
        self._theirs = serializers.JsonPlusSerializer(allowed_msgpack_modules=None)
        # Each checkpoint repeats the whole conversation. As the same objects, its messages are stored only once
        self._messages: dict[bytes, BaseMessage] = {}

    def dumps_typed(self, value: object) -> tuple[str, bytes]:
        raise TypeError("An import does not write to its source.")

    def loads_typed(self, data: tuple[str, bytes]) -> object:
        kind, payload = data
        if kind == "msgpack":
            return self._unpack(payload)
        if kind in ("null", "bytes", "bytearray", "json"):
            return _with_our_messages(self._theirs.loads_typed(data))
        return Unreadable(f"It is stored as {kind!r}. Pickled and encrypted values cannot be read.")

    def _unpack(self, payload: bytes) -> Any:
        return self._msgpack.unpackb(payload, ext_hook=self._extension, option=self._msgpack.OPT_NON_STR_KEYS)

    def _extension(self, code: int, payload: bytes) -> object:
        known = self._messages.get(payload)
        if known is not None:
            return known
        if code == _SNAPSHOT:
            return self._unpack(payload)
        if code == _ARRAY:
            return Unreadable("A numpy array cannot be stored in a thread.")
        if code >= _TRANSCRIPT:
            return Unreadable(f"It is of a kind that toolbind does not know (msgpack extension {code}).")
        module, name, contents, *_ = self._unpack(payload)
        try:
            if module in _LEFT_TO_LANGGRAPH:
                value = self._read_by_langgraph(code, payload, name)
            else:
                value = self._build(module, name, contents)
        except Exception as error:  # The program's own validators run here
            return Unreadable(f"A stored {module}.{name} does not fit its class: {error!s:.300}")
        if isinstance(value, BaseMessage):
            self._messages[payload] = value
        return value

    def _read_by_langgraph(self, code: int, payload: bytes, name: str) -> object:
        value = self._theirs.loads_typed(("msgpack", self._msgpack.packb(self._msgpack.Ext(code, payload))))
        if type(value).__name__ != name:
            raise ValueError("LangGraph could not read it.")
        return value

    def _build(self, module: str, name: str, contents: Any) -> object:
        if (module, name) in _CONSTRUCTORS:
            return _CONSTRUCTORS[module, name](contents)
        if module.startswith("langchain_core.messages."):
            return to_message(contents)
        cls = self._find(module, name)
        if cls is None:
            return Unreadable(
                f"It holds a {module}.{name}, and no such dataclass, enum or pydantic model is loaded. "
                "If it is one, give a FILE that defines or imports it."
            )
        return find_unreadable(contents) or _with_our_messages(_construct(cls, contents))

    def _find(self, module: str, name: str) -> type | None:
        if module == MAIN and self.script is not None:
            self.has_met_main = True
            found: type | None = vars(self.script).get(name)
            if is_storable(found):
                return found
        return find_class(f"{module}:{name}")


def _construct(cls: Any, contents: Any) -> object:
    if issubclass(cls, Enum) or dataclasses.is_dataclass(cls) or issubclass(cls, tuple):
        return rebuild(cls, contents)
    if issubclass(cls, BaseMessage):
        return cls(**{key: value for key, value in contents.items() if key != "type"})
    # LangGraph keeps a model's inner models and messages as dicts, and only validation brings them back
    return cls.model_validate(contents, strict=False, by_name=True)


def _with_our_messages(value: object) -> object:
    """For what other code has built: the JSON of early releases, or a subclass of one of LangChain's messages."""
    if type(value) is list:
        return [_with_our_messages(item) for item in value]
    if type(value) is dict:
        return {key: _with_our_messages(item) for key, item in value.items()}
    if any(base.__module__.startswith("langchain_core.messages.") for base in type(value).__mro__):
        return to_message(value)
    return value


def find_unreadable(value: object) -> Unreadable | None:
    if isinstance(value, Unreadable):
        return value
    return next(filter(None, map(find_unreadable, _parts_of(value))), None)


def _parts_of(value: object) -> Iterable[object]:
    if isinstance(value, Mapping):
        return [*value.keys(), *value.values()]
    if isinstance(value, list | tuple | set | frozenset | deque):
        return value
    if isinstance(value, Send | Command | Overwrite | Interrupt):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(value, BaseMessage):
        return vars(value).values()
    return ()
