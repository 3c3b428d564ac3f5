"""Annotated class attributes as constructor fields, the way people subclass models and tools."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any, ClassVar, Self, dataclass_transform

from toolbind.errors import did_you_mean

_REQUIRED: Any = object()


@dataclass_transform(kw_only_default=True, eq_default=False)
class Fields:
    """Takes its public annotated attributes as keyword arguments. Values are not validated or converted."""

    _fields: ClassVar[dict[str, None]] = {}
    _aliases: ClassVar[Mapping[str, str]] = {}
    _shown: ClassVar[tuple[str, ...]] = ()  # The fields in `repr`. Any other may hold a key.

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._fields = {
            name: None
            for base in reversed(cls.__mro__)
            for name, hint in getattr(base, "__annotations__", {}).items()
            if "ClassVar" not in str(hint)
        }

    def __init__(self, **values: Any) -> None:
        cls = type(self)
        values = {cls._aliases.get(name, name): value for name, value in values.items()}
        for name in values.keys() - cls._fields.keys():
            hint = did_you_mean(name, (field for field in cls._fields if field[0] != "_"))
            raise TypeError(f"{cls.__name__} has no field {name!r}.{hint}")
        for name in cls._fields:
            declared = getattr(cls, name, _REQUIRED)
            if isinstance(declared, property):
                continue
            value = values[name] if name in values else _default(declared)
            if value is not _REQUIRED:
                setattr(self, name, value)
            elif not name.startswith("_"):
                raise TypeError(f"{cls.__name__} needs a value for {name!r}.")
        self.model_post_init(None)

    def model_post_init(self, context: Any, /) -> None:
        """Runs once the fields are set. Override it to check or derive values."""

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """A copy with some fields changed."""
        duplicate = copy.copy(self)
        for name in self._fields if deep else ():
            if not name.startswith("_") and name in vars(self):
                setattr(duplicate, name, copy.deepcopy(getattr(self, name)))
        for name, value in (update or {}).items():
            setattr(duplicate, self._aliases.get(name, name), value)
        return duplicate

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in self._shown)})"


def _default(declared: Any) -> Any:
    if type(declared).__name__ in ("FieldInfo", "ModelPrivateAttr"):  # pydantic's Field() and PrivateAttr()
        if declared.default_factory is not None:
            return declared.default_factory()
        declared = _REQUIRED if type(declared.default).__name__ == "PydanticUndefinedType" else declared.default
    return copy.deepcopy(declared) if isinstance(declared, list | dict | set) else declared
