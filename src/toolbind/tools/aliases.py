"""The names that a pydantic field takes beside the one that its schema shows."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo

# In the schema of an object, for `coerce.py`: by each other name, the one that is shown. No model sees it
OTHER_NAMES = "x-toolbind-aliases"


def other_names_in(cls: type, hints: dict[str, object], shown: set[str]) -> dict[str, str]:
    config = getattr(cls, "model_config", None) or getattr(cls, "__pydantic_config__", {})
    takes_own_name = bool(config.get("populate_by_name") or config.get("validate_by_name"))
    others = {}
    for name, field in _fields_of(cls, hints).items():
        names = _accepted_names(field)
        if takes_own_name:
            names.append(name)
        first = next((each for each in names if each in shown), None)
        if first:
            others.update({each: first for each in names if each not in shown})
    return others


def _accepted_names(field: FieldInfo) -> list[str]:
    alias = field.validation_alias or field.alias
    return [choice for choice in getattr(alias, "choices", [alias]) if isinstance(choice, str)]


def _fields_of(cls: type, hints: dict[str, object]) -> dict[str, FieldInfo]:
    from pydantic.fields import FieldInfo

    own: dict[str, FieldInfo] | None = getattr(cls, "__pydantic_fields__", None)
    if own is not None:
        return own
    markers = [(name, marker) for name, hint in hints.items() for marker in _markers_in(hint)]
    return {name: marker for name, marker in markers if isinstance(marker, FieldInfo)}


def _markers_in(hint: object) -> tuple[object, ...]:
    """Those of `Annotated`, also inside `NotRequired`."""
    inner = getattr(hint, "__args__", ())[:1]
    return getattr(hint, "__metadata__", None) or getattr(next(iter(inner), None), "__metadata__", ())
