"""Which class a stored object belongs to. Nothing is imported, and no constructor runs, because data names it."""

from __future__ import annotations

import dataclasses
import sys
from enum import Enum
from typing import Any, get_args, get_type_hints
from weakref import WeakValueDictionary

from toolbind.control import Command, Interrupt, Overwrite, Send
from toolbind.messages.types import BaseMessage

UNSET = "__unset__"  # The fields of a pydantic model that nobody gave

# A stored name holds the class's module. When one of ours moves, threads still have it under its former name.
FORMER_NAMES = {
    "toolbind.journal.saver:ThreadInfo": "toolbind.journal.backend:ThreadInfo",
    "toolbind.agents.middleware:ModelRequest": "toolbind.agents.middleware.base:ModelRequest",
    "toolbind.agents.middleware:ModelResponse": "toolbind.agents.middleware.base:ModelResponse",
    "toolbind.graph.drawing:Drawing": "toolbind.graph.drawing.diagram:Drawing",
    "toolbind.graph.drawing:Edge": "toolbind.graph.drawing.elements:Edge",
    "toolbind.graph.drawing:Node": "toolbind.graph.drawing.elements:Node",
    "toolbind.observe:Exchange": "toolbind.runtime.observe:Exchange",
    "toolbind.prompts:ChatPromptValue": "toolbind.chains.prompts:ChatPromptValue",
    "toolbind.prompts:MessagesPlaceholder": "toolbind.chains.prompts:MessagesPlaceholder",
    "toolbind.prompts:StringPromptValue": "toolbind.chains.prompts:StringPromptValue",
    "toolbind.runtime:Runtime": "toolbind.runtime.context:Runtime",
}

# By stored name, and by bare name for the classes in a graph's schemas
_known: WeakValueDictionary[str, type] = WeakValueDictionary()


def is_storable(cls: object) -> bool:
    return isinstance(cls, type) and (
        dataclasses.is_dataclass(cls)
        or issubclass(cls, Enum | BaseMessage)
        or hasattr(cls, "__pydantic_fields__")
        or (issubclass(cls, tuple) and hasattr(cls, "_fields"))
    )


def has_fields(cls: type) -> bool:
    """A dataclass or a pydantic model, other than those that the codec has a tag for."""
    if cls in (Send, Command, Overwrite, Interrupt):
        return False
    return dataclasses.is_dataclass(cls) or hasattr(cls, "__pydantic_fields__")


def name_of(cls: type) -> str:
    name = f"{cls.__module__}:{cls.__qualname__}"
    _known[name] = cls
    return name


def remember_types(hint: Any, seen: set[int] | None = None) -> None:
    """Learn the classes in a schema, so that they are found even if their file ran under another module name."""
    if seen is None:
        seen = set()
    if id(hint) in seen:
        return
    seen.add(id(hint))
    inner = list(get_args(hint))
    if is_storable(hint):
        _known[name_of(hint).partition(":")[2]] = hint
    if is_storable(hint) or hasattr(hint, "__total__"):  # A TypedDict
        inner += _field_types(hint)
    for each in inner:
        remember_types(each, seen)


def _field_types(cls: type) -> list[object]:
    pydantic_fields = getattr(cls, "__pydantic_fields__", None)
    if pydantic_fields:
        return [info.annotation for info in pydantic_fields.values()]
    try:
        return list(get_type_hints(cls).values())
    except (NameError, TypeError):
        return []


def find_class(name: str) -> type | None:
    module, _, qualified = FORMER_NAMES.get(name, name).partition(":")
    found = find_loaded(module, qualified)
    if isinstance(found, type) and is_storable(found):
        return found
    return _known.get(name) or _known.get(qualified) or _generic_origin(name)


def _generic_origin(name: str) -> type | None:
    """`Page` for `Page[Row]`, which pydantic makes only once some code has written it. The fields keep their types."""
    origin, bracket, _ = name.partition("[")
    return find_class(origin) if bracket else None


def find_loaded(module: str, qualified_name: str) -> object:
    """It reads `__dict__`, so that no module's `__getattr__` gets to import anything."""
    found: object = sys.modules.get(module)
    for step in qualified_name.split("."):
        found = getattr(found, "__dict__", {}).get(step)
    return found


def contents_of(value: Any) -> Any:
    """An enum's value, or any other storable object's fields."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, tuple):
        return value._asdict()  # type: ignore[attr-defined]
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        attributes = {name: item for name, item in getattr(value, "__dict__", {}).items() if not name.startswith("__")}
        return fields | attributes
    fields = {**value.__dict__, **(value.__pydantic_extra__ or {})}
    unset = sorted(value.__dict__.keys() - value.model_fields_set)
    if unset:
        fields[UNSET] = unset
    return fields


def rebuild(cls: Any, contents: Any) -> object:
    """The reverse of `contents_of`. Fields that the class has gained since get their defaults."""
    if issubclass(cls, Enum):
        return cls(contents)
    if issubclass(cls, tuple):
        values = {**cls._field_defaults, **contents}
        return tuple.__new__(cls, [values[name] for name in cls._fields])
    if dataclasses.is_dataclass(cls):
        return _rebuild_dataclass(cls, contents)
    fields = {name: value for name, value in contents.items() if name != UNSET}
    return cls.model_construct(fields.keys() - contents.get(UNSET, ()), **fields)


def _rebuild_dataclass(cls: Any, contents: dict[str, object]) -> object:
    value = object.__new__(cls)
    for field in dataclasses.fields(cls):
        if field.name in contents:
            object.__setattr__(value, field.name, contents[field.name])
        elif field.default_factory is not dataclasses.MISSING:
            object.__setattr__(value, field.name, field.default_factory())
        elif field.default is not dataclasses.MISSING:
            object.__setattr__(value, field.name, field.default)
    getattr(value, "__dict__", {}).update(contents)  # Also what `__post_init__` added
    return value
