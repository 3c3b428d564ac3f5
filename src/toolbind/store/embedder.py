"""Calls the user's embedder, whatever its shape, and checks what it returns."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from toolbind.concurrency.drivers import Driver, run_from_thread
from toolbind.store.calling_loop import calling_loop
from toolbind.store.vectors import Vector, unit
from toolbind.util.functions import is_async_callable

TEXTS_PER_CALL = 96  # Within what the common providers take in one request


class Twins(NamedTuple):
    """The sync and the async form of one method. At least one exists."""

    sync_form: Any
    async_form: Callable[..., object] | None

    def __call__(self, argument: object) -> object:
        async def call(driver: Driver) -> object:
            return await driver.call(driver.choose(self.sync_form, self.async_form), argument)

        loop = calling_loop.get() if self.async_form else None  # A sync form can run on this very thread
        return run_from_thread(loop, call)


class Embedder:
    """Its methods block, and give vectors of length one. Without `dims`, the first vector decides."""

    def __init__(self, embed: object, dims: int | None) -> None:
        self.dims = dims
        self._embed_documents = _method(embed, "embed_documents") or _function(embed)
        self._embed_query = _method(embed, "embed_query")

    def documents(self, texts: Iterable[str]) -> dict[str, Vector]:
        distinct = list(dict.fromkeys(texts))
        vectors: dict[str, Vector] = {}
        for start in range(0, len(distinct), TEXTS_PER_CALL):
            some = distinct[start : start + TEXTS_PER_CALL]
            result = self._embed_documents(some)
            if not isinstance(result, Iterable):
                raise ValueError(f"The embedder must return a list of vectors, but gave {result!r:.80}.")
            found = [self._check(vector) for vector in result]
            if len(found) != len(some):
                raise ValueError(f"The embedder gave {len(found)} vector(s) for {len(some)} text(s).")
            vectors.update(zip(some, found, strict=True))
        return vectors

    def query(self, text: str) -> Vector:
        if self._embed_query is None:
            return self.documents([text])[text]
        return self._check(self._embed_query(text))

    def _check(self, vector: Any) -> Vector:
        try:
            numbers = [float(number) for number in vector]
        except (TypeError, ValueError):
            numbers = []
        if not numbers or not all(map(math.isfinite, numbers)):
            raise ValueError(f"The embedder must give a list of finite numbers for each text, not {vector!r:.80}.")
        if self.dims is None:
            self.dims = len(numbers)
        if len(numbers) != self.dims:
            raise ValueError(f"The embedder gave a vector of {len(numbers)} numbers, but 'dims' is {self.dims}.")
        return unit(numbers)


def _method(embed: object, name: str) -> Twins | None:
    twins = Twins(getattr(embed, name, None), getattr(embed, f"a{name}", None))
    if twins.sync_form is None and twins.async_form is None:
        return None
    return twins


def _function(embed: object) -> Twins:
    if isinstance(embed, str):
        raise TypeError(
            f"toolbind has no embedding models, so 'embed' cannot be a name. Pass a function, or an object such as "
            f"LangChain's init_embeddings({embed!r})."
        )
    if not callable(embed):
        raise TypeError(
            "An index needs 'embed': a function from a list of texts to their vectors, or an object with "
            f"embed_documents. Got {type(embed).__name__}."
        )
    if is_async_callable(embed):
        return Twins(None, embed)
    return Twins(embed, None)
