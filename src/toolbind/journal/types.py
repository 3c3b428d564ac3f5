"""Which class a stored object belongs to. Nothing is imported, and no constructor runs, because data names it."""

from __future__ import annotations

import dataclasses
import sys
from contextlib import suppress
from enum import Enum
from typing import Any, get_args, get_type_hints
from weakref import WeakValueDictionary

from toolbind.messages.types import BaseMessage

UNSET = "__unset__"  # The fields of a pydantic model that nobody gave

# A stored name holds the class's module. When one of ours moves, threads still have it under its former name.
FORMER_NAMES = {
    "toolbind.agents.middleware:ModelRequest": "toolbind.agents.middleware.base:ModelRequest",
    "toolbind.agents.middleware:ModelResponse": "toolbind.agents.middleware.base:ModelResponse",
    "toolbind.graph.drawing:Drawing": "toolbind.graph.drawing.diagram:Drawing",
    "toolbind.graph.drawing:Edge": "toolbind.graph.drawing.diagram:Edge",
    "toolbind.graph.drawing:Node": "toolbind.graph.drawing.diagram:Node",
    "toolbind.observe:Exchange": "toolbind.runtime.observe:Exchange",
    "toolbind.prompts:ChatPromptValue": "toolbind.chains.prompts:ChatPromptValue",
    "toolbind.prompts:MessagesPlaceholder": "toolbind.chains.prompts:MessagesPlaceholder",
    "toolbind.prompts:StringPromptValue": "toolbind.chains.prompts:StringPromptValue",
    "toolbind.runtime:Runtime": "toolbind.runtime.context:Runtime",
}

_known: WeakValueDictionary[str, type] = WeakValueDictionary()


def is_storable(cls: Any) -> bool:
    return isinstance(cls, type) and (
        dataclasses.is_dataclass(cls)
        or issubclass(cls, Enum | BaseMessage)
        or hasattr(cls, "__pydantic_fields__")
        or (issubclass(cls, tuple) and hasattr(cls, "_fields"))
    )


def has_fields(cls: type) -> bool:
    """A dataclass or a pydantic model, other than those that the codec has a tag for."""
    is_record = dataclasses.is_dataclass(cls) or hasattr(cls, "__pydantic_fields__")
    return is_record and cls.__module__ != "toolbind.control"


def name_of(cls: type) -> str:
    _known[name := f"{cls.__module__}:{cls.__qualname__}"] = cls
    return name


def remember_types(hint: Any, seen: set[int] | None = None) -> None:
    """Learn the classes in a schema, so that they are found even if their file ran under another module name."""
    seen = set() if seen is None else seen
    if id(hint) in seen:
        return
    seen.add(id(hint))
    inner = list(get_args(hint))
    if is_storable(hint):
        _known[name_of(hint).partition(":")[2]] = hint
    if is_storable(hint) or hasattr(hint, "__total__"):
        with suppress(NameError, TypeError):
            fields = getattr(hint, "__pydantic_fields__", None)
            inner += [info.annotation for info in fields.values()] if fields else get_type_hints(hint).values()
    for each in inner:
        remember_types(each, seen)


def find_class(name: str) -> type | None:
    module, _, qualified = FORMER_NAMES.get(name, name).partition(":")
    found: Any = sys.modules.get(module)
    for step in qualified.split("."):
        found = getattr(found, "__dict__", {}).get(step)
    return found if is_storable(found) else _known.get(name) or _known.get(qualified)


def contents_of(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, tuple):
        return value._asdict()  # type: ignore[attr-defined]
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return fields | {name: item for name, item in getattr(value, "__dict__", {}).items() if name[:2] != "__"}
    unset = sorted(value.__dict__.keys() - value.model_fields_set)
    return {**value.__dict__, **(value.__pydantic_extra__ or {}), **({UNSET: unset} if unset else {})}


def rebuild(cls: Any, contents: Any) -> Any:
    """Fields that the class has gained since get their defaults."""
    if issubclass(cls, Enum):
        return cls(contents)
    if issubclass(cls, tuple):
        values = {**cls._field_defaults, **contents}
        return tuple.__new__(cls, [values[name] for name in cls._fields])
    if not dataclasses.is_dataclass(cls):
        fields = {name: value for name, value in contents.items() if name != UNSET}
        return cls.model_construct(fields.keys() - contents.get(UNSET, ()), **fields)
    value = object.__new__(cls)  # type: ignore[arg-type]
    for field in dataclasses.fields(cls):
        if field.name in contents:
            object.__setattr__(value, field.name, contents[field.name])
        elif field.default_factory is not dataclasses.MISSING:
            object.__setattr__(value, field.name, field.default_factory())
        elif field.default is not dataclasses.MISSING:
            object.__setattr__(value, field.name, field.default)
    getattr(value, "__dict__", {}).update(contents)  # Also what `__post_init__` added
    return value
