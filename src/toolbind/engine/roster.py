"""Which of a node's earlier subgraph runs a call continues.

A node that is resumed starts again from its first line, and calls its sub-agents again, perhaps in another order. Each
run has a number in its scope, from which all its ids derive. The roster is a note in the ledger that lists the runs by
number, each with digests of its graph and of its input. A call continues the run with the same graph and input.

But an input may hold the time, or a model's words, and a redeploy changes the graph. Starting afresh would then repeat
the run's effects, and ask for each approval for ever. So a call that matches no run may stand in for one:

    it has the same input as an unclaimed run         the graph has changed
    it comes at the same place in the same order      the input has changed, but the job has not (`other_job.py`)

It first waits a moment, in case the run's own caller is just slower. If that caller turns up even later, the node
starts again, and from then on only exact matches count in that scope.
"""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from toolbind.concurrency.drivers import Driver
from toolbind.control import GraphInterrupt, Interrupt
from toolbind.engine.subgraph_calls import SubgraphCall, input_digest, stored_input_of
from toolbind.engine.task import Task
from toolbind.engine.task_ids import subgraph_path
from toolbind.journal.thread import Checkpoint
from toolbind.runtime.children import POLL_SECONDS
from toolbind.runtime.scope import Scope
from toolbind.util.values import digest

WAIT_SECONDS = 1.0

_EXACT_ONLY = "exact"


class Claim(NamedTuple):
    number: int
    has_same_input: bool = True
    is_retry: bool = False  # The run has failed in this very attempt, and the node is trying it again


class Roster:
    """One scope's subgraph runs, during one attempt of its node or tool."""

    def __init__(self, task: Task, scope: Scope) -> None:
        self._task = task
        self._path = scope.path
        self._lock = scope.children.lock
        self._key = f"subgraphs/{scope.key_of(scope.path)}"
        note = dict(task.ledger.read(self._key) or {}) if task.ledger else {}
        self._is_exact_only = bool(note.pop(_EXACT_ONLY, False))
        self._listed = {int(number): SubgraphCall(*entry) for number, entry in note.items()}
        self._unclaimed = dict(sorted((self._unlisted_runs() | self._listed).items()))
        self._order = list(self._unclaimed)
        self._new_numbers = (number for number in count() if number not in self._order)
        self._arrivals = count()
        self._is_in_order = True
        self._taken_by_stand_ins: list[SubgraphCall] = []
        self._failed: dict[int, SubgraphCall] = {}

    @classmethod
    def of(cls, task: Task, scope: Scope) -> Roster:
        children = scope.children
        with children.lock:
            if not isinstance(children.earlier, cls):
                children.earlier = cls(task, scope)
            return children.earlier

    async def claim(self, driver: Driver, call: SubgraphCall, may_continue: Callable[[Checkpoint], bool]) -> Claim:
        """`may_continue` says whether a stand-in should take over the run that has this checkpoint."""
        with self._lock:
            number = _take_match(self._failed, call)
            if number is not None:
                return Claim(number, is_retry=True)
            arrival = next(self._arrivals)
            number = _take_match(self._unclaimed, call)
            if number is not None:
                self._is_in_order &= self._order[arrival : arrival + 1] == [number]
                return Claim(number)
        claim = await self._stand_in(driver, call, arrival, may_continue)
        with self._lock:
            return claim or Claim(next(self._new_numbers))

    async def list_run(self, driver: Driver, number: int, call: SubgraphCall) -> None:
        """Call it before the run with this number takes the call's input in."""
        if self._task.ledger and self._listed.get(number) != call:
            await self._task.ledger.write(driver, self._key, {str(number): list(call)})

    def release(self, number: int, call: SubgraphCall) -> None:
        """The run has failed. The same call again is a retry, which must not repeat the run's effects."""
        with self._lock:
            self._failed[number] = call

    # Stand-ins

    async def _stand_in(
        self, driver: Driver, call: SubgraphCall, arrival: int, may_continue: Callable[[Checkpoint], bool]
    ) -> Claim | None:
        if any(map(call.matches, self._taken_by_stand_ins)):
            await self._restart_task(driver)
        # Only the first stand-in waits
        deadline = time.monotonic() + (0 if self._taken_by_stand_ins else WAIT_SECONDS)
        checked = None
        while True:
            with self._lock:
                number = self._candidate_for(call, arrival)
                if number is None:
                    return None
                head = self._head_of(number)
                if number != checked and head and not may_continue(head):
                    return None
                checked = number
                if time.monotonic() >= deadline:
                    earlier = self._unclaimed.pop(number)
                    self._taken_by_stand_ins.append(earlier)
                    return Claim(number, has_same_input=call.has_input_of(earlier))
            await driver.sleep(POLL_SECONDS)

    def _candidate_for(self, call: SubgraphCall, arrival: int) -> int | None:
        if self._is_exact_only:
            return None
        numbers = [number for number, earlier in self._unclaimed.items() if call.has_input_of(earlier)]
        if self._is_in_order:
            numbers += [number for number in self._order[arrival : arrival + 1] if number in self._unclaimed]
        return next((number for number in numbers if call.resembles(self._unclaimed[number])), None)

    async def _restart_task(self, driver: Driver) -> None:
        assert self._task.ledger is not None
        await self._task.ledger.write(driver, self._key, {_EXACT_ONLY: True})
        self._task.must_restart = True
        raise GraphInterrupt  # As a pause, it leaves the tools around this call free to start again

    # The runs that no call has claimed

    def waiting_questions(self) -> list[Interrupt]:
        writer = self._task.step.writer
        if writer is None:
            return []
        with self._lock:
            heads = self._unclaimed_heads()
        return [question for head in heads for question in writer.thread.unanswered(head)]

    def warn_if_forgotten(self) -> None:
        writer = self._task.step.writer
        if writer and any(map(writer.thread.has_called_tools, self._unclaimed_heads())):
            warnings.warn(
                f"An earlier attempt of the node {self._task.node.name!r} ran a sub-agent that called tools, and this "
                "attempt did not call it with the same input. If that was the same job, its effects may have repeated.",
                stacklevel=2,
            )

    def _unclaimed_heads(self) -> list[Checkpoint]:
        return list(filter(None, map(self._head_of, self._unclaimed)))

    def _head_of(self, number: int) -> Checkpoint | None:
        writer = self._task.step.writer
        if writer is None:
            return None
        return writer.thread.subgraph_heads.get(digest(self._task.id + subgraph_path(self._path, number)))

    def _unlisted_runs(self) -> dict[int, SubgraphCall]:
        """The first release kept no roster. Its runs are known by the input in their first checkpoint."""
        runs = {}
        writer = self._task.step.writer
        for number in count():
            if number in self._listed:
                continue
            head = self._head_of(number)
            if writer is None or head is None:
                break
            runs[number] = SubgraphCall(input_digest(stored_input_of(writer.thread, head)))
        return runs


def _take_match(runs: dict[int, SubgraphCall], call: SubgraphCall) -> int | None:
    for number, earlier in runs.items():
        if call.matches(earlier):
            del runs[number]
            return number
    return None
