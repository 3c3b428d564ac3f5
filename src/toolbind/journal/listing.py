"""Finds checkpoints by thread, metadata and age, for `saver.list`."""

from __future__ import annotations

import heapq
import math
import warnings
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from toolbind.journal.journal import Journal, check_thread_id
from toolbind.journal.thread import Checkpoint, Thread
from toolbind.journal.views import NOT_METADATA, CheckpointTuple, checkpoint_tuple, checkpoints_in, metadata_of

CLOCK_SKEW_MS = 60_000  # A checkpoint has its writer's time, and a thread's last use may have the server's


class Rank(NamedTuple):
    """Orders the checkpoints of all threads, with the newest as the least. An id orders only those of one thread."""

    negative_ms: int
    thread_id: str
    negative_seq: int


def list_checkpoints(
    journal: Journal, configurable: Mapping[str, object], wanted: Mapping[str, object], before: Mapping[str, object]
) -> Iterator[CheckpointTuple]:
    """Newest first. `configurable` and `before` are those parts of two configs. Either may be empty."""
    if configurable:
        found = _in_one_thread(journal, configurable, wanted, before)
    else:
        found = _in_all_threads(journal, wanted, before)
    for thread, checkpoint in found:
        yield checkpoint_tuple(thread, checkpoint)


def check_filter(wanted: object) -> None:
    if not isinstance(wanted, Mapping):
        raise TypeError(f"filter= takes a dict of metadata, such as {{'user_id': 'ann'}}, not {type(wanted).__name__}.")
    for key, value in wanted.items():
        if NOT_METADATA.search(key):
            reason = "its name is reserved or suggests a secret"
        elif key != "parents" and not isinstance(value, str | int | float | None):
            reason = "only strings, numbers and booleans are kept"
        else:
            continue
        warnings.warn(f"The filter asks for {key!r}, which runs do not keep as metadata: {reason}.", stacklevel=3)


def _in_one_thread(
    journal: Journal, configurable: Mapping[str, object], wanted: Mapping[str, object], before: Mapping[str, object]
) -> Iterator[tuple[Thread, Checkpoint]]:
    thread = journal.load(check_thread_id(configurable.get("thread_id")))
    checkpoints = _matching(thread, configurable, wanted)
    if before:
        its_thread, bound = _find_bound(journal, {"thread_id": thread.id, **before})
        if its_thread.id == thread.id:
            checkpoints = [each for each in checkpoints if each.seq < bound.seq]
        else:
            checkpoints = [each for each in checkpoints if _rank(thread, each) > _rank(its_thread, bound)]
    for checkpoint in checkpoints:
        yield thread, checkpoint


def _in_all_threads(
    journal: Journal, wanted: Mapping[str, object], before: Mapping[str, object]
) -> Iterator[tuple[Thread, Checkpoint]]:
    """A thread is loaded only once it could hold the next checkpoint, so a short listing reads little."""
    bound = None
    if before:
        bound = _rank(*_find_bound(journal, before))
    waiting: list[tuple[Rank, Thread, Checkpoint]] = []

    def newer_than(ms: float) -> Iterator[tuple[Thread, Checkpoint]]:
        while waiting and -waiting[0][0].negative_ms > ms:
            _, thread, checkpoint = heapq.heappop(waiting)
            yield thread, checkpoint

    for thread_id, written_by in journal.backend.find_threads(_stored_pair(wanted)):
        yield from newer_than(written_by * 1000 + CLOCK_SKEW_MS)
        thread = journal.load(thread_id)
        for checkpoint in _matching(thread, {}, wanted):
            rank = _rank(thread, checkpoint)
            if bound is None or rank > bound:
                heapq.heappush(waiting, (rank, thread, checkpoint))
    yield from newer_than(-math.inf)


def _matching(thread: Thread, configurable: Mapping[str, object], wanted: Mapping[str, object]) -> list[Checkpoint]:
    checkpoints = checkpoints_in(thread, configurable)
    for key, value in wanted.items():
        checkpoints = [each for each in checkpoints if metadata_of(each).get(key) == value]
    return checkpoints


def _stored_pair(wanted: Mapping[str, object]) -> tuple[str, str] | None:
    """An entry of the filter that a matching thread's records must spell out, in the one way that it can be spelt."""
    for key, value in wanted.items():
        is_derived = key == "source"
        if isinstance(value, str) and (key + value).isascii() and not is_derived:
            return key, value
    return None


def _find_bound(journal: Journal, before: Mapping[str, object]) -> tuple[Thread, Checkpoint]:
    if before.get("thread_id") is None or not before.get("checkpoint_id"):
        raise ValueError("before= takes a checkpoint's config, with its thread_id and its checkpoint_id.")
    thread = journal.load(check_thread_id(before["thread_id"]))
    with thread.lock:
        checkpoint = thread.find(str(before.get("checkpoint_ns") or ""), before["checkpoint_id"])
    assert checkpoint is not None  # Given an id, `find` raises instead
    return thread, checkpoint


def _rank(thread: Thread, checkpoint: Checkpoint) -> Rank:
    return Rank(-(thread.created_ms + checkpoint.record["at"]), thread.id, -checkpoint.seq)
