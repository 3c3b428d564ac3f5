"""What `store.batch` takes. They have the names and the fields of LangGraph's, which it takes as well."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

Namespace: TypeAlias = tuple[str, ...]
ItemIndex: TypeAlias = Sequence[str] | bool | None  # The paths to embed, False for none, or None for the store's


class GetOp(NamedTuple):
    namespace: Namespace
    key: str
    refresh_ttl: bool = True


class PutOp(NamedTuple):
    """A `value` of `None` deletes the item."""

    namespace: Namespace
    key: str
    value: Mapping[str, object] | None
    index: ItemIndex = None  # type: ignore[assignment]  # It hides the tuple's method
    ttl: float | None = None


class SearchOp(NamedTuple):
    namespace_prefix: Namespace
    filter: Mapping[str, object] | None = None
    limit: int = 10
    offset: int = 0
    query: str | None = None
    refresh_ttl: bool = True


class MatchCondition(NamedTuple):
    match_type: Literal["prefix", "suffix"]
    path: Namespace


class ListNamespacesOp(NamedTuple):
    match_conditions: tuple[MatchCondition, ...] | None = None
    max_depth: int | None = None
    limit: int = 100
    offset: int = 0


Op: TypeAlias = GetOp | PutOp | SearchOp | ListNamespacesOp


def as_operation(given: object) -> Op:
    """Ours as it is, and LangGraph's by its class name and its fields."""
    if isinstance(given, Op):
        return given
    for kind in (GetOp, PutOp, SearchOp, ListNamespacesOp):
        if isinstance(given, tuple) and type(given).__name__ == kind.__name__:
            return kind._make(getattr(given, field) for field in kind._fields)
    raise TypeError(f"A batch holds GetOp, PutOp, SearchOp and ListNamespacesOp, not {type(given).__name__}.")


def patterns_of(operation: ListNamespacesOp) -> tuple[Namespace | None, Namespace | None]:
    """The prefix and the suffix that it asks for."""
    patterns: dict[str, Namespace] = {}
    for match_type, path in operation.match_conditions or ():
        if match_type not in ("prefix", "suffix") or match_type in patterns:
            raise ValueError("A ListNamespacesOp takes at most one 'prefix' condition and one 'suffix' condition.")
        patterns[match_type] = path
    return patterns.get("prefix"), patterns.get("suffix")
