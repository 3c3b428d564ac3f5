"""`BaseStore`: the public API of every store. It turns items into rows of text, which a `StoreBackend` keeps."""

from __future__ import annotations

import json
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, Required, TypeAlias, TypedDict, TypeVar, Unpack

from toolbind.errors import StorageError
from toolbind.store.backend import Row, StoreBackend, Write
from toolbind.store.calling_loop import on_another_thread
from toolbind.store.filters import check_filter, ends_with, matches, starts_with
from toolbind.store.operations import (
    GetOp,
    ItemIndex,
    ListNamespacesOp,
    Namespace,
    Op,
    PutOp,
    SearchOp,
    as_operation,
    patterns_of,
)

if TYPE_CHECKING:
    from pydantic_core import CoreSchema

    from toolbind.store.index import Index

T = TypeVar("T")

_NO_INDEX = "This store has no index: create it with index={'embed': …, 'dims': …}."


@dataclass(frozen=True, slots=True)
class Item:
    """A stored value. `score` is its cosine with the query, if a search ranked it."""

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


SearchItem = Item
Result: TypeAlias = Item | list[Item] | list[Namespace] | None


class IndexConfig(TypedDict, total=False):
    """How a store searches by meaning."""

    embed: Required[object]  # A function from texts to vectors, sync or async, or an object with `embed_documents`
    dims: int
    fields: Sequence[str] | None  # The paths to embed. By default, the whole value


class StoreOptions(TypedDict, total=False):
    index: IndexConfig | None
    ttl: object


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

    index_config: IndexConfig | None = None
    __index: Index | None = None

    def __init__(self, *, index: IndexConfig | None = None, ttl: object = None) -> None:
        _refuse_ttl(ttl)
        if index:
            from toolbind.store.index import Index

            self.__index = Index(index)
            self.index_config = index

    @property
    @abstractmethod
    def __backend__(self) -> StoreBackend:
        """Where the rows are kept. It is all that one kind of store adds."""

    def put(
        self,
        namespace: Namespace,
        key: str,
        value: Mapping[str, object] | None,
        index: ItemIndex = None,
        *,
        ttl: object = None,
    ) -> None:
        """Store a copy of the value. `None` deletes the item. `index` names the paths to embed, or is `False`."""
        _refuse_ttl(ttl)
        self.__write([PutOp(namespace, key, value, index)])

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
        """The items at or below a namespace whose values match `filter`. Those closest to `query` come first."""
        check_filter(filter)
        _check_page(limit, offset)
        prefix = _to_path(namespace_prefix)
        if query and self.__index is not None:
            if not isinstance(query, str):
                raise TypeError(f"query= takes a string, not {type(query).__name__}.")
            ranked = self.__index.rank(self.__backend__, prefix, query, partial(_fits, filter), offset + limit)
            return [_to_item(row, score) for row, score in ranked[offset:]]
        if query:
            warnings.warn(f"query= has no effect, so the items may be unrelated to it. {_NO_INDEX}", stacklevel=2)
        items: Iterable[Item] = map(_to_item, self.__backend__.scan(prefix))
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
        _check_page(limit, offset)
        prefix = _check_namespace(prefix or ())
        suffix = _check_namespace(suffix or ())
        found = set()
        for path in self.__backend__.paths():
            namespace = _to_namespace(path)
            if starts_with(namespace, prefix) and ends_with(namespace, suffix):
                found.add(namespace[:max_depth])
        return _page(sorted(found), limit, offset)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """A result for each operation. Reads come before all the writes, whose texts are embedded together."""
        operations = [as_operation(each) for each in ops]
        results = [self.__result_of(each) for each in operations]
        self.__write([each for each in operations if isinstance(each, PutOp)])
        return results

    def reindex(self, namespace_prefix: Namespace = (), /, *, force: bool = False) -> int:
        """Embed the items that were stored without this index, or with `force` all. Returns how many there were."""
        if self.__index is None:
            raise ValueError(f"There is nothing to embed with. {_NO_INDEX}")
        return self.__index.reindex(self.__backend__, _to_path(namespace_prefix), force)

    def __result_of(self, operation: Op) -> Result:
        match operation:
            case GetOp(namespace, key):
                return self.get(namespace, key)
            case SearchOp(prefix, filter, limit, offset, query):
                return self.search(prefix, query=query, filter=filter, limit=limit, offset=offset)
            case ListNamespacesOp(_, max_depth, limit, offset):
                start, end = patterns_of(operation)
                return self.list_namespaces(prefix=start, suffix=end, max_depth=max_depth, limit=limit, offset=offset)
        return None

    def __write(self, puts: Sequence[PutOp]) -> None:
        """All are checked and embedded before the first is written, so a bad one changes nothing."""
        writes = [_to_write(put) for put in puts]
        if self.__index is not None:
            self.__index.write(self.__backend__, writes)
            return
        if any(put.index for put in puts):
            warnings.warn(f"index= has no effect on this item. {_NO_INDEX}", stacklevel=3)
        for write in writes:
            self.__backend__.write(write.path, write.key, write.value, time.time())

    # The async forms call the sync ones, which a subclass may have replaced

    async def aput(
        self,
        namespace: Namespace,
        key: str,
        value: Mapping[str, object] | None,
        index: ItemIndex = None,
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

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await _offload(self, partial(self.batch, list(ops)))

    async def areindex(self, namespace_prefix: Namespace = (), /, *, force: bool = False) -> int:
        return await _offload(self, partial(self.reindex, namespace_prefix, force=force))

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> CoreSchema:
        """Lets a store be an injected field of a tool's `args_schema`."""
        from pydantic_core import core_schema

        return core_schema.any_schema()


async def _offload(store: BaseStore, work: Callable[[], T]) -> T:
    """Do the work without blocking the event loop."""
    if store.__backend__.is_blocking or store.index_config is not None:
        return await on_another_thread(work)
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


def _to_write(put: PutOp) -> Write:
    _refuse_ttl(put.ttl)
    path = _to_path(put.namespace)
    if not path or "" in put.namespace:
        raise ValueError(f"A namespace needs at least one label, and none may be empty, but got {put.namespace!r}.")
    return Write(path, _encode_key(put.key), _encode_value(put.key, put.value), put.index)


def _fits(filter: Mapping[str, object] | None, row: Row) -> bool:
    return not filter or matches(_to_item(row).value, filter)


def _to_item(row: Row, score: float | None = None) -> Item:
    try:
        created_at = datetime.fromtimestamp(row.created_at, UTC)
        updated_at = datetime.fromtimestamp(row.updated_at, UTC)
        value = json.loads(row.value)
        return Item(_to_namespace(row.path), json.loads(row.key), value, created_at, updated_at, score)
    except (TypeError, ValueError) as error:
        raise StorageError(f"The stored item {row.path}{row.key} is damaged: {error}") from None


def _check_page(limit: int, offset: int) -> None:
    if limit < 0 or offset < 0:
        raise ValueError("limit and offset cannot be negative.")


def _page(items: Iterable[T], limit: int, offset: int) -> list[T]:
    return list(islice(items, offset, offset + limit))
