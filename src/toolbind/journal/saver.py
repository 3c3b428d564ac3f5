"""`BaseCheckpointSaver`: a journal, with the methods that programs use on their threads."""

from __future__ import annotations

from collections.abc import AsyncIterator, Generator, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Self, TypedDict

from toolbind.concurrency.drivers import ASYNC, SYNC, run
from toolbind.journal.backend import Backend, ThreadInfo
from toolbind.journal.journal import Journal, check_thread_id
from toolbind.journal.views import CheckpointTuple, ThreadView, view_of
from toolbind.runtime.config import Config

LOCK_TIMEOUT = 60.0
CACHE_MB = 512


class SaverOptions(TypedDict, total=False):
    lock_timeout: float
    cache_mb: float


class AlreadyDone:
    """Lets `setup()` be called with or without `await`."""

    def __await__(self) -> Generator[None, None, None]:
        yield from ()


class BaseCheckpointSaver:
    """Keeps threads as append-only journals. A second run on a thread waits up to `lock_timeout` seconds.

    About `cache_mb` megabytes of threads stay in memory between their runs.
    """

    __backend__: Backend  # Each kind of saver sets it before it calls this constructor

    def __init__(self, *, lock_timeout: float = LOCK_TIMEOUT, cache_mb: float = CACHE_MB) -> None:
        if not hasattr(self, "__backend__"):
            raise TypeError(f"{type(self).__name__} has no database. Use InMemorySaver, SqliteSaver or PostgresSaver.")
        if not isinstance(cache_mb, int | float) or not cache_mb >= 0:
            raise ValueError(f"cache_mb must be a number of megabytes, 0 or more, not {cache_mb!r}.")
        self.lock_timeout = lock_timeout
        self.journal = Journal(self.__backend__, cache_mb)

    def list_threads(self, *, limit: int | None = None) -> Sequence[ThreadInfo]:
        """The stored threads, the most recently used first."""
        return list(self.journal.backend.list_threads(limit))

    async def alist_threads(self, *, limit: int | None = None) -> Sequence[ThreadInfo]:
        return await self.journal.backend.perform(ASYNC, lambda: self.list_threads(limit=limit))

    def read_thread(self, thread_id: object) -> ThreadView | None:
        """The latest state, or `None` if there is no such thread. An object of an unknown class comes as a dict."""
        return view_of(self.journal.load(check_thread_id(thread_id)))

    def delete_thread(self, thread_id: object) -> None:
        """Remove a thread for good, once no run holds it."""
        run(self.journal.delete(SYNC, check_thread_id(thread_id), self.lock_timeout))

    async def adelete_thread(self, thread_id: object) -> None:
        await self.journal.delete(ASYNC, check_thread_id(thread_id), self.lock_timeout)

    def list(
        self,
        config: Config,
        *,
        filter: Mapping[str, object] | None = None,
        before: Config = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """Checkpoints in LangGraph's outline, newest first: a thread's, or with `None` those of all threads.

        `filter` keeps those with this metadata, and `before` those older than the one that its config names.
        """
        from toolbind.journal.listing import check_filter, list_checkpoints

        if limit is not None and limit < 0:
            raise ValueError("limit cannot be negative.")
        wanted = filter or {}
        check_filter(wanted)
        return islice(list_checkpoints(self.journal, _configurable_in(config), wanted, _configurable_in(before)), limit)

    async def alist(
        self,
        config: Config,
        *,
        filter: Mapping[str, object] | None = None,
        before: Config = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        found = self.list(config, filter=filter, before=before, limit=limit)
        while checkpoint := await self.journal.backend.perform(ASYNC, lambda: next(found, None)):
            yield checkpoint

    def get_tuple(self, config: Config) -> CheckpointTuple | None:
        """The checkpoint that the config names, or else the newest of its thread."""
        check_thread_id(_configurable_in(config).get("thread_id"))  # Without one, `list` gives anybody's thread
        return next(self.list(config), None)

    async def aget_tuple(self, config: Config) -> CheckpointTuple | None:
        return await self.journal.backend.perform(ASYNC, self.get_tuple, config)

    def get(self, config: Config) -> dict[str, Any] | None:
        found = self.get_tuple(config)
        return found.checkpoint if found else None

    async def aget(self, config: Config) -> dict[str, Any] | None:
        return await self.journal.backend.perform(ASYNC, self.get, config)

    def setup(self) -> AlreadyDone:
        """Does nothing: tables are created on first use. It is here for programs that call it."""
        return AlreadyDone()

    def close(self) -> None:
        """Close the connections that this saver opened."""
        self.journal.backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.journal.backend.perform(ASYNC, self.close)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # A copy of a graph keeps the same threads


def _configurable_in(config: Config) -> Mapping[str, object]:
    if not config:
        return {}
    if "configurable" not in config:
        raise ValueError('Expected a config such as {"configurable": {"thread_id": "…"}}, or None.')
    return config["configurable"]
