"""Search by meaning: embeds items as they are written, and ranks them against a query.

The search is exact: it compares the query with every vector under the prefix. An item that was written without this
index has no vectors that fit. It is listed after the ranked ones, with a warning, until `reindex` has embedded it.
"""

from __future__ import annotations

import heapq
import json
import math
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from toolbind.errors import did_you_mean
from toolbind.store.backend import Embedding, Row, StoreBackend, Write
from toolbind.store.embedder import TEXTS_PER_CALL, Embedder
from toolbind.store.fields import WHOLE_VALUE, check_fields, texts_in
from toolbind.store.operations import ItemIndex
from toolbind.store.vectors import best_similarity, pack

_SETTINGS = ("embed", "dims", "fields", "distance_type")


class Source(NamedTuple):
    """What to embed: an item's value as JSON, and as JSON its own paths, or `None` if it takes the store's."""

    value: str
    fields: str | None


class Index:
    def __init__(self, config: Mapping[str, Any]) -> None:
        _check_settings(config)
        self._embedder = Embedder(config.get("embed"), config.get("dims"))
        self._fields = check_fields(config.get("fields") or [WHOLE_VALUE])

    def write(self, backend: StoreBackend, writes: Sequence[Write]) -> None:
        sources = [Source(each.value, _encode_fields(each.item_index)) for each in writes if each.value is not None]
        embeddings = iter(self._embed(sources))
        for path, key, value, _ in writes:
            if value is None:
                backend.write(path, key, None, time.time())
            else:
                backend.write_embedded(path, key, value, time.time(), next(embeddings))

    def rank(
        self, backend: StoreBackend, prefix: str, query: str, is_wanted: Callable[[Row], bool], count: int
    ) -> list[tuple[Row, float | None]]:
        """The `count` best rows with their scores. Those without a vector come last."""
        query_vector = self._embedder.query(query)
        left_out = 0

        def scored() -> Iterator[tuple[Row, float | None]]:
            nonlocal left_out
            for row, embedding in backend.scan_embedded(prefix):
                if not is_wanted(row):
                    continue
                if not self._is_usable(embedding):
                    left_out += 1
                    yield row, None
                elif embedding and embedding.vectors:
                    yield row, best_similarity(query_vector, embedding.vectors)
                else:
                    yield row, None

        best = heapq.nlargest(count, scored(), key=_score_of)
        if left_out:
            warnings.warn(
                f"{left_out} item(s) were stored without this index, or with other dims. The query cannot rank them, "
                "so they come last. Call store.reindex() once to embed them.",
                stacklevel=3,
            )
        return best

    def reindex(self, backend: StoreBackend, prefix: str, force: bool) -> int:
        if self._embedder.dims is None:
            self._embedder.query("dims")  # Only a vector can tell which of the stored ones fit
        due = (each for each in backend.scan_embedded(prefix) if force or not self._is_usable(each[1]))
        count = 0
        while some := list(islice(due, TEXTS_PER_CALL)):
            sources = [Source(row.value, old.fields if old else None) for row, old in some]
            rows = [row for row, _ in some]
            backend.set_embeddings(list(zip(rows, self._embed(sources), strict=True)))
            count += len(some)
        return count

    def _embed(self, sources: Sequence[Source]) -> list[Embedding]:
        texts_by_item = [self._texts_of(source) for source in sources]
        vectors = self._embedder.documents(text for texts in texts_by_item for text in texts)
        embeddings = []
        for source, texts in zip(sources, texts_by_item, strict=True):
            packed = pack(vectors[text] for text in texts)
            embeddings.append(Embedding(source.fields, self._embedder.dims or 0, packed))
        return embeddings

    def _is_usable(self, embedding: Embedding | None) -> bool:
        return embedding is not None and (not embedding.vectors or embedding.dims == self._embedder.dims)

    def _texts_of(self, source: Source) -> list[str]:
        fields = self._fields
        if source.fields is not None:
            fields = json.loads(source.fields)
        return texts_in(json.loads(source.value), fields)


def _encode_fields(index: ItemIndex) -> str | None:
    """The `index=` of a `put`, as a `Source` holds it."""
    if index is None or index is True:
        return None
    if index is False:
        return "[]"
    return json.dumps(check_fields(index))


def _score_of(ranked: tuple[Row, float | None]) -> float:
    _, score = ranked
    if score is None:
        return -math.inf
    return score


def _check_settings(config: Mapping[str, Any]) -> None:
    if not isinstance(config, Mapping):
        raise TypeError(f"index= takes a dict such as {{'embed': function, 'dims': 768}}, not {type(config).__name__}.")
    dims = config.get("dims")
    if dims is not None and (type(dims) is not int or dims < 1):
        raise ValueError(f"'dims' is how many numbers a vector has, such as 768, not {dims!r}.")
    if config.get("distance_type", "cosine") != "cosine":
        raise ValueError(f"A score is a cosine, so 'distance_type' cannot be {config['distance_type']!r}.")
    for key in config:
        if key not in _SETTINGS:
            warnings.warn(f"The index's setting {key!r} has no effect.{did_you_mean(key, _SETTINGS)}", stacklevel=5)
