"""`BaseStore`: the whole public API, written over four storage primitives that deal only in ASCII text."""

from __future__ import annotations

import json
import operator
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import Any, TypeAlias, TypeVar

from toolbind.concurrency.workers import Job
from toolbind.errors import StorageError

T = TypeVar("T")
Namespace: TypeAlias = tuple[str, ...]
Row: TypeAlias = tuple[str, str, str, float, float]  # Path, key as JSON, value as JSON, created, updated

_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_OPERATORS = {"$eq": operator.eq, "$ne": operator.ne, **_ORDERINGS}


@dataclass(frozen=True, slots=True)
class Item:
    """A stored value. `score` is always `None`, since nothing is ranked."""

    namespace: Namespace
    key: str
    value: dict[str, Any]
    created_at: datetime
    updated_at: datetime
    score: float | None = None

    def dict(self) -> dict[str, Any]:
        times = {"created_at": self.created_at.isoformat(), "updated_at": self.updated_at.isoformat()}
        return {**asdict(self), "namespace": list(self.namespace), **times}


class BaseStore(ABC):
    """JSON objects, each under a namespace (a tuple of labels, like a folder) and a key."""

    def __init__(self, *, index: Any = None, ttl: Any = None) -> None:
        if index:
            raise NotImplementedError(
                "toolbind's stores have no embeddings, so index= is not supported. Remove it and search with filter=."
            )
        _refuse_ttl(ttl)

    @abstractmethod
    def _read(self, path: str, key: str) -> Row | None: ...

    @abstractmethod
    def _write(self, path: str, key: str, value: str | None, now: float) -> None:
        """Insert or replace a value, keeping the time of its creation. `None` deletes it."""

    @abstractmethod
    def _scan(self, prefix: str) -> Iterable[Row]:
        """The rows whose path starts with the prefix. The caller may stop early."""

    @abstractmethod
    def _paths(self) -> Iterable[str]: ...

    async def _offload(self, work: Callable[[], T]) -> T:
        return await Job.awaited(work)

    def put(
        self, namespace: Namespace, key: str, value: Mapping[str, Any] | None, index: Any = None, *, ttl: Any = None
    ) -> None:
        """Store a copy of the value. `None` deletes the item."""
        _refuse_ttl(ttl)
        if not (path := _path(namespace)) or "" in namespace:
            raise ValueError(f"A namespace needs at least one label, and none may be empty, but got {namespace!r}.")
        self._write(path, json.dumps(str(key)), None if value is None else _encode(key, value), time.time())

    def get(self, namespace: Namespace, key: str, *, refresh_ttl: bool | None = None) -> Item | None:
        row = self._read(_path(namespace), json.dumps(str(key)))
        return None if row is None else _item(row)

    def delete(self, namespace: Namespace, key: str) -> None:
        self._write(_path(namespace), json.dumps(str(key)), None, time.time())

    def search(
        self,
        namespace_prefix: Namespace,
        /,
        *,
        query: str | None = None,
        filter: Mapping[str, Any] | None = None,
        limit: int = 10,
        offset: int = 0,
        refresh_ttl: bool | None = None,
    ) -> list[Item]:
        """The items at or below a namespace whose values match `filter`. `query` is accepted and has no effect."""
        _check_filter(filter)
        items = map(_item, self._scan(_path(namespace_prefix)))
        return _page((item for item in items if not filter or _matches(item.value, filter)), limit, offset)

    def list_namespaces(
        self,
        *,
        prefix: Namespace | None = None,
        suffix: Namespace | None = None,
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[Namespace]:
        """The namespaces that hold items, sorted. In `prefix` and `suffix`, "*" stands for any one label."""
        start, end = _labels(prefix or ()), _labels(suffix or ())[::-1]
        found = map(_namespace, self._paths())
        kept = {each[:max_depth] for each in found if _starts_with(each, start) and _starts_with(each[::-1], end)}
        return _page(sorted(kept), limit, offset)

    async def aput(
        self, namespace: Namespace, key: str, value: Mapping[str, Any] | None, index: Any = None, *, ttl: Any = None
    ) -> None:
        await self._offload(partial(self.put, namespace, key, value, index, ttl=ttl))

    async def aget(self, namespace: Namespace, key: str, *, refresh_ttl: bool | None = None) -> Item | None:
        return await self._offload(partial(self.get, namespace, key))

    async def adelete(self, namespace: Namespace, key: str) -> None:
        await self._offload(partial(self.delete, namespace, key))

    async def asearch(self, namespace_prefix: Namespace, /, **options: Any) -> list[Item]:
        return await self._offload(partial(self.search, namespace_prefix, **options))

    async def alist_namespaces(self, **options: Any) -> list[Namespace]:
        return await self._offload(partial(self.list_namespaces, **options))

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        """Lets a store be an injected field of a tool's `args_schema`."""
        from pydantic_core import core_schema

        return core_schema.any_schema()


def _refuse_ttl(ttl: Any) -> None:
    if ttl is not None:
        raise NotImplementedError("Items never expire, so ttl= is not supported. Compare item.updated_at instead.")


def _labels(namespace: Any) -> Namespace:
    if not isinstance(namespace, tuple | list) or not all(isinstance(label, str) for label in namespace):
        raise ValueError(f"A namespace is a tuple of strings, such as ('users', '42'), not {namespace!r:.200}.")
    return tuple(namespace)


def _path(namespace: Namespace) -> str:
    """`"a","b",` for ("a", "b"): any label fits, and the paths below a namespace are those that start with its own."""
    return "".join(json.dumps(label) + "," for label in _labels(namespace))


def _namespace(path: str) -> Namespace:
    return tuple(json.loads(f"[{path[:-1]}]"))


def _encode(key: str, value: Mapping[str, Any]) -> str:
    if not isinstance(value, Mapping):
        raise StorageError(f"The value for {key!r} must be a dict, not {type(value).__name__}.")
    try:
        return json.dumps(dict(value), allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError, RecursionError) as error:
        raise StorageError(
            f"The value for {key!r} is not JSON: {error}. For a pydantic model, store model_dump(mode='json')."
        ) from None


def _item(row: Row) -> Item:
    path, key, value, *times = row
    try:
        created, updated = (datetime.fromtimestamp(each, UTC) for each in times)
        return Item(_namespace(path), json.loads(key), json.loads(value), created, updated)
    except (TypeError, ValueError) as error:
        raise StorageError(f"The stored item {path}{key} is damaged: {error}") from None


def _page(items: Iterable[T], limit: int, offset: int) -> list[T]:
    if limit < 0 or offset < 0:
        raise ValueError("limit and offset cannot be negative.")
    return list(islice(items, offset, offset + limit))


def _starts_with(namespace: Sequence[str], pattern: Sequence[str]) -> bool:
    return len(namespace) >= len(pattern) and all(a in ("*", b) for a, b in zip(pattern, namespace, strict=False))


def _check_filter(wanted: Any) -> None:
    for key, inner in wanted.items() if isinstance(wanted, Mapping) else ():
        if str(key).startswith("$") and key not in _OPERATORS:
            raise ValueError(f"Unknown filter operator {key!r}. Use one of {', '.join(_OPERATORS)}.")
        _check_filter(inner)


def _matches(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, list | tuple):
        return isinstance(value, list) and len(value) == len(wanted) and all(map(_matches, value, wanted))
    if not isinstance(wanted, Mapping):
        return bool(value == wanted)
    if wanted and wanted.keys() <= _OPERATORS.keys():
        return all(_compares(value, name, operand) for name, operand in wanted.items())
    return isinstance(value, dict) and all(_matches(value.get(key), inner) for key, inner in wanted.items())


def _compares(value: Any, name: str, operand: Any) -> bool:
    """Numbers, and strings that spell them, are ordered as numbers; other strings as text; nothing else is."""
    if name in _ORDERINGS:
        try:
            value, operand = float(value), float(operand)
        except (TypeError, ValueError, OverflowError):
            if not (isinstance(value, str) and isinstance(operand, str)):
                return False
    return bool(_OPERATORS[name](value, operand))
