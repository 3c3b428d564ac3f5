"""`BaseStore`: the public API of every store. It turns items into rows of text, which a `StoreBackend` keeps."""

from __future__ import annotations

import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, TypeVar, Unpack

from toolbind.concurrency.workers import Job
from toolbind.errors import StorageError
from toolbind.store.backend import Row, StoreBackend
from toolbind.store.filters import check_filter, ends_with, matches, starts_with

if TYPE_CHECKING:
    from pydantic_core import CoreSchema

T = TypeVar("T")
Namespace: TypeAlias = tuple[str, ...]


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
        """The item as JSON data."""
        fields = asdict(self)
        fields["namespace"] = list(self.namespace)
        fields["created_at"] = self.created_at.isoformat()
        fields["updated_at"] = self.updated_at.isoformat()
        return fields


class SearchOptions(TypedDict, total=False):
    query: str | None
    filter: Mapping[str, object] | None
    limit: int
    offset: int
    refresh_ttl: bool | None


class ListOptions(TypedDict, total=False):
    prefix: Namespace | None
    suffix: Namespace | None
    max_depth: int | None
    limit: int
    offset: int


class BaseStore(ABC):
    """JSON objects, each under a namespace (a tuple of labels, like a folder) and a key."""

    def __init__(self, *, index: object = None, ttl: object = None) -> None:
        if index:
            raise NotImplementedError(
                "toolbind's stores have no embeddings, so index= is not supported. Remove it and search with filter=."
            )
        _refuse_ttl(ttl)

    @property
    @abstractmethod
    def __backend__(self) -> StoreBackend:
        """Where the rows are kept. It is all that one kind of store adds."""

    def put(
        self,
        namespace: Namespace,
        key: str,
        value: Mapping[str, object] | None,
        index: object = None,
        *,
        ttl: object = None,
    ) -> None:
        """Store a copy of the value. `None` deletes the item."""
        _refuse_ttl(ttl)
        path = _to_path(namespace)
        if not path or "" in namespace:
            raise ValueError(f"A namespace needs at least one label, and none may be empty, but got {namespace!r}.")
        self.__backend__.write(path, _encode_key(key), _encode_value(key, value), time.time())

    def get(self, namespace: Namespace, key: str, *, refresh_ttl: bool | None = None) -> Item | None:
        row = self.__backend__.read(_to_path(namespace), _encode_key(key))
        if row is None:
            return None
        return _to_item(row)

    def delete(self, namespace: Namespace, key: str) -> None:
        self.__backend__.write(_to_path(namespace), _encode_key(key), None, time.time())

    def search(
        self,
        namespace_prefix: Namespace,
        /,
        *,
        query: str | None = None,
        filter: Mapping[str, object] | None = None,
        limit: int = 10,
        offset: int = 0,
        refresh_ttl: bool | None = None,
    ) -> list[Item]:
        """The items at or below a namespace whose values match `filter`. `query` is accepted and has no effect."""
        check_filter(filter)
        rows = self.__backend__.scan(_to_path(namespace_prefix))
        items: Iterable[Item] = map(_to_item, rows)
        if filter:
            items = (item for item in items if matches(item.value, filter))
        return _page(items, limit, offset)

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
        prefix = _check_namespace(prefix or ())
        suffix = _check_namespace(suffix or ())
        found = set()
        for path in self.__backend__.paths():
            namespace = _to_namespace(path)
            if starts_with(namespace, prefix) and ends_with(namespace, suffix):
                found.add(namespace[:max_depth])
        return _page(sorted(found), limit, offset)

    # The async forms call the sync ones, which a subclass may have replaced

    async def aput(
        self,
        namespace: Namespace,
        key: str,
        value: Mapping[str, object] | None,
        index: object = None,
        *,
        ttl: object = None,
    ) -> None:
        await _offload(self, partial(self.put, namespace, key, value, index, ttl=ttl))

    async def aget(self, namespace: Namespace, key: str, *, refresh_ttl: bool | None = None) -> Item | None:
        return await _offload(self, partial(self.get, namespace, key))

    async def adelete(self, namespace: Namespace, key: str) -> None:
        await _offload(self, partial(self.delete, namespace, key))

    async def asearch(self, namespace_prefix: Namespace, /, **options: Unpack[SearchOptions]) -> list[Item]:
        return await _offload(self, partial(self.search, namespace_prefix, **options))

    async def alist_namespaces(self, **options: Unpack[ListOptions]) -> list[Namespace]:
        return await _offload(self, partial(self.list_namespaces, **options))

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> CoreSchema:
        """Lets a store be an injected field of a tool's `args_schema`."""
        from pydantic_core import core_schema

        return core_schema.any_schema()


async def _offload(store: BaseStore, work: Callable[[], T]) -> T:
    """Do the work without blocking the event loop."""
    if store.__backend__.is_blocking:
        return await Job.awaited(work)
    return work()


def _refuse_ttl(ttl: object) -> None:
    if ttl is not None:
        raise NotImplementedError("Items never expire, so ttl= is not supported. Compare item.updated_at instead.")


def _check_namespace(namespace: object) -> Namespace:
    if not isinstance(namespace, tuple | list) or not all(isinstance(label, str) for label in namespace):
        raise ValueError(f"A namespace is a tuple of strings, such as ('users', '42'), not {namespace!r:.200}.")
    return tuple(namespace)


def _to_path(namespace: Namespace) -> str:
    """`"a","b",` for ("a", "b"): any label fits, and the paths below a namespace are those that start with its own."""
    return "".join(json.dumps(label) + "," for label in _check_namespace(namespace))


def _to_namespace(path: str) -> Namespace:
    return tuple(json.loads(f"[{path[:-1]}]"))


def _encode_key(key: object) -> str:
    return json.dumps(str(key))


def _encode_value(key: str, value: object) -> str | None:
    if value is None:
        return None
    if not isinstance(value, Mapping):
        raise StorageError(f"The value for {key!r} must be a dict, not {type(value).__name__}.")
    try:
        return json.dumps(dict(value), allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError, RecursionError) as error:
        raise StorageError(
            f"The value for {key!r} is not JSON: {error}. For a pydantic model, store model_dump(mode='json')."
        ) from None


def _to_item(row: Row) -> Item:
    try:
        created_at = datetime.fromtimestamp(row.created_at, UTC)
        updated_at = datetime.fromtimestamp(row.updated_at, UTC)
        return Item(_to_namespace(row.path), json.loads(row.key), json.loads(row.value), created_at, updated_at)
    except (TypeError, ValueError) as error:
        raise StorageError(f"The stored item {row.path}{row.key} is damaged: {error}") from None


def _page(items: Iterable[T], limit: int, offset: int) -> list[T]:
    if limit < 0 or offset < 0:
        raise ValueError("limit and offset cannot be negative.")
    return list(islice(items, offset, offset + limit))
