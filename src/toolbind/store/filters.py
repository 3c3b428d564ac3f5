"""The `filter` of a search, and the patterns of `list_namespaces`."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_OPERATORS = ("$eq", "$ne", *_ORDERINGS)


def check_filter(wanted: object) -> None:
    """Refuse an unknown operator, which would otherwise be taken for a field and match nothing."""
    if not isinstance(wanted, Mapping):
        return
    for key, inner in wanted.items():
        if str(key).startswith("$") and key not in _OPERATORS:
            raise ValueError(f"Unknown filter operator {key!r}. Use one of {', '.join(_OPERATORS)}.")
        check_filter(inner)


def matches(value: object, wanted: object) -> bool:
    """Whether a stored value fits a filter. An object may have more fields than the filter names."""
    if isinstance(wanted, list | tuple):
        return isinstance(value, list) and len(value) == len(wanted) and all(map(matches, value, wanted))
    if not isinstance(wanted, Mapping):
        return value == wanted
    if wanted and all(key in _OPERATORS for key in wanted):
        return all(_compare(value, name, operand) for name, operand in wanted.items())
    return isinstance(value, dict) and all(matches(value.get(key), inner) for key, inner in wanted.items())


def _compare(value: Any, name: str, operand: Any) -> bool:
    """Numbers, and strings that spell them, are ordered as numbers. Other strings are ordered as text."""
    if name == "$eq":
        return bool(value == operand)
    if name == "$ne":
        return bool(value != operand)
    is_in_order = _ORDERINGS[name]
    try:
        return bool(is_in_order(float(value), float(operand)))
    except (TypeError, ValueError, OverflowError):
        return isinstance(value, str) and isinstance(operand, str) and is_in_order(value, operand)


def starts_with(namespace: Sequence[str], pattern: Sequence[str]) -> bool:
    """In the pattern, "*" stands for any one label."""
    if len(namespace) < len(pattern):
        return False
    return all(wanted in ("*", label) for wanted, label in zip(pattern, namespace, strict=False))


def ends_with(namespace: Sequence[str], pattern: Sequence[str]) -> bool:
    return starts_with(namespace[::-1], pattern[::-1])
