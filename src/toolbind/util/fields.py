"""Annotated class attributes as constructor fields, the way people subclass models and tools."""

from __future__ import annotations

import copy
import sys
from collections.abc import Mapping
from typing import Any, ClassVar, Self, dataclass_transform

from toolbind.errors import did_you_mean

_REQUIRED = object()


@dataclass_transform(kw_only_default=True, eq_default=False)
class Fields:
    """Takes its annotated attributes as keyword arguments. Values are not validated or converted."""

    __field_names__: ClassVar[tuple[str, ...]] = ()
    __aliases__: ClassVar[Mapping[str, str]] = {}  # Other keywords for a field
    __repr_fields__: ClassVar[tuple[str, ...]] = ()  # Any other field may hold a key, so `repr` leaves it out

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        names = []
        for base in reversed(cls.__mro__):
            names += [name for name, hint in _annotations_of(base).items() if "ClassVar" not in str(hint)]
        cls.__field_names__ = tuple(dict.fromkeys(names))

    def __init__(self, **values: Any) -> None:
        cls = type(self)
        values = {cls.__aliases__.get(name, name): value for name, value in values.items()}
        unknown = [name for name in values if name not in cls.__field_names__]
        if unknown:
            hint = did_you_mean(unknown[0], (name for name in cls.__field_names__ if not name.startswith("_")))
            raise TypeError(f"{cls.__name__} has no field {unknown[0]!r}.{hint}")
        for name in cls.__field_names__:
            declared = getattr(cls, name, _REQUIRED)
            if isinstance(declared, property):
                continue
            value = values[name] if name in values else _default_of(declared)
            if value is not _REQUIRED:
                setattr(self, name, value)
            elif not name.startswith("_"):
                raise TypeError(f"{cls.__name__} needs a value for {name!r}.")
        self.model_post_init(None)

    def model_post_init(self, context: Any, /) -> None:
        """Runs once the fields are set. Override it to check or derive values."""

    def model_copy(self, *, update: Mapping[str, object] | None = None, deep: bool = False) -> Self:
        """A copy with some fields changed."""
        duplicate = copy.copy(self)
        if deep:
            for name in self.__field_names__:
                if not name.startswith("_") and name in vars(self):
                    setattr(duplicate, name, copy.deepcopy(getattr(self, name)))
        for name, value in (update or {}).items():
            setattr(duplicate, self.__aliases__.get(name, name), value)
        return duplicate

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={getattr(self, name)!r}" for name in self.__repr_fields__)
        return f"{type(self).__name__}({shown})"


def _annotations_of(cls: type) -> Mapping[str, object]:
    if sys.version_info >= (3, 14):  # Hints are evaluated when they are read, and may name a type that does not exist
        from annotationlib import Format, get_annotations

        return get_annotations(cls, format=Format.FORWARDREF)
    return getattr(cls, "__annotations__", {})


def _default_of(declared: Any) -> object:
    """pydantic's `Field()` and `PrivateAttr()` are known by name, since importing pydantic is slow."""
    if type(declared).__name__ in ("FieldInfo", "ModelPrivateAttr"):
        if declared.default_factory is not None:
            return declared.default_factory()
        declared = declared.default
        if type(declared).__name__ == "PydanticUndefinedType":
            return _REQUIRED
    if isinstance(declared, list | dict | set):
        return copy.deepcopy(declared)
    return declared
